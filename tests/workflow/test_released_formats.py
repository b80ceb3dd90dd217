"""What a release stored must open in every later one. Never remake tests/released/ to pass this."""

import json
import tarfile
from pathlib import Path

import pytest

from egsflow import ChunkSource, Minibatches
from egsflow.egs_dir.verify import verify
from support.running import ROOT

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
