"""What a release stored must open in every later one. Never remake tests/released/ to pass this."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from egsflow import ChunkSource, EgsflowError, Minibatches
from egsflow.egs_dir.verify import verify
from support.running import ROOT, ark_identities, build, rebuilt_since

RELEASED = ROOT / "tests/released"


@pytest.fixture
def stored():
    """Made in /recipe. The features came through pipes, so the virtual egs carry them along."""
    with tarfile.open(RELEASED / "format-1.tar.gz") as archive:
        archive.extractall(filter="tar")
    return json.loads((RELEASED / "format-1.json").read_text())


def summary(batches):
    return [[batch.keys, batch.features.sum(dtype="f8")] for batch in batches]


def test_a_dumped_directory_and_a_state_still_open(stored):
    assert verify(Path("dumped")).problems == [
        "the scp files point into /recipe/dumped, where the directory was written"
    ]
    batches = Minibatches(ChunkSource("dumped"), 4, epoch=1, seed=2)
    assert summary(batches) == stored["batches"]
    resumed = Minibatches(ChunkSource("dumped"), 4)
    resumed.load_state_dict(stored["state_after_two"])
    assert summary(resumed) == stored["batches"][2:]


def test_a_virtual_directory_still_gives_its_batches(stored):
    assert verify(Path("virtual")).problems == []
    assert summary(Minibatches(ChunkSource("virtual"), 4, epoch=1, seed=2)) == stored["batches"]
    resampled = Minibatches(ChunkSource("virtual", resample=True), 4, epoch=1, seed=2)
    assert summary(resampled) == stored["resampled"]


@pytest.fixture
def recipe():
    """The settings of three directories that d758b77 made; `killed` lacks its last jobs.

    feats.scp names /proc/self/cwd/../data/feats.ark, so that the features are where they were.
    """
    with tarfile.open(RELEASED / "d758b77.tar.gz") as archive:
        archive.extractall(filter="tar")
    made = json.loads(Path("made.json").read_text())
    os.utime("data/feats.ark", ns=(made["features_mtime_ns"],) * 2)
    os.chdir("start")
    return made


@pytest.mark.parametrize("has_records", [True, False])
def test_a_rerun_keeps_a_releases_archives(recipe, has_records):
    before, trials = ark_identities("../dumped"), Path("../dumped/heldout/trials").read_bytes()
    if not has_records:
        shutil.rmtree("../dumped/.egsflow")
    egs = build("../data", "../dumped", **recipe["settings"])
    assert len(before) == 6
    assert ark_identities(egs) == before
    assert (egs / "heldout/trials").read_bytes() == trials
    assert verify(egs).problems == []


def test_a_releases_unfinished_run_goes_on(recipe):
    before = ark_identities("../killed")
    egs = build("../data", "../killed", **recipe["settings"])
    assert rebuilt_since(before, egs) == {"egs.2.ark"}
    assert verify(egs).problems == []


def test_a_releases_virtual_egs_are_the_same_before_and_after_a_rerun(recipe):
    assert summary(Minibatches(ChunkSource("../virtual"), 4, seed=2)) == recipe["batches"]
    egs = build("../data", "../virtual", virtual=True, **recipe["settings"])
    resumed = Minibatches(ChunkSource(egs), 4)
    resumed.load_state_dict(recipe["state_after_two"])
    assert summary(resumed) == recipe["batches"][2:]
    assert verify(egs).problems == []


def test_a_releases_damaged_manifest_is_refused(recipe):
    path = Path("../dumped/manifest.json")
    path.write_text(path.read_text().replace('"train"', '"trahn"', 1))
    with pytest.raises(EgsflowError, match="is damaged"):
        ChunkSource("../dumped")
