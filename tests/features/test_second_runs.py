"""A data directory gives its own features, or is refused."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from egsflow import CorpusSource, EgsflowError, Minibatches
from egsflow.egs_dir.verify import verify
from egsflow.workflow.request import plan_run
from support.audio import load, make_feats, shard_bytes, speech, write_folder, write_sound
from support.corpora import edit_table, read_table, write_table
from support.running import ark_digests, ark_identities, build, run_in_process, tool

KALDIS_TABLES = ("feats.scp", "utt2spk", "utt2num_frames")


@pytest.fixture(autouse=True)
def audio(in_own_directory):
    write_folder(speakers=4, each=3)


def values(folder):
    return np.concatenate([b.features for b in Minibatches(CorpusSource(folder, 20), 4)])


def subset(source, target="subset"):
    Path(target).mkdir()
    for name in KALDIS_TABLES:
        shutil.copy(f"{source}/{name}", target)
    return target


def prepare(source, target, **settings):
    values = {"raw_features": str(source), "data": target} | settings
    run_in_process(plan_run(values, is_dry=False).stage)
    return Path(target)


@pytest.mark.parametrize("away", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_directory_gives_its_own_features(away):
    make_feats(remove_silence=False)
    batches, egs = values("data"), ark_digests(build())
    prepared = load(prepare("data", "before") / "feats.scp")
    away("data", "old")
    make_feats(remove_silence=False, seed=2)
    np.testing.assert_array_equal(values("old"), batches)
    assert ark_digests(build("old", "old egs")) == egs
    np.testing.assert_equal(load(prepare("old", "after") / "feats.scp"), prepared)


def test_a_moved_directory_keeps_its_folder_in_a_feat_dir():
    raw = make_feats(data="raw", remove_silence=False)
    batches = values(prepare(raw, "data", feat_dir="arks"))
    shutil.move("data", "old")
    for window in (300, 50):
        prepare(raw, "data", feat_dir="arks", cmn_window=window)
    np.testing.assert_array_equal(values("old"), batches)


def test_a_subset_is_refused_once_its_features_are_recomputed():
    np.testing.assert_array_equal(values(subset(make_feats())), values("data"))
    make_feats(cmn_window=50)
    for read in (values, build):
        with pytest.raises(EgsflowError, match="has been computed again"):
            read("subset")


def test_only_recomputed_shards_get_new_names():
    before = shard_bytes(make_feats(shard_mb=0.1))
    write_sound("wav/s3/u2.wav", speech(3, 2)[::-1])
    after = shard_bytes(make_feats(shard_mb=0.1))
    assert len(before) > 2
    assert len(before.keys() - after.keys()) == len(after.keys() - before.keys()) == 1
    assert all(before[name] == after[name] for name in before.keys() & after.keys())


def zero_some_bytes(path, keeps_date):
    status = path.stat()
    with open(path, "r+b") as file:
        file.seek(5000)
        file.write(bytes(2000))
    later = status.st_mtime_ns if keeps_date else status.st_mtime_ns + 10**10
    os.utime(path, ns=(status.st_atime_ns, later))


@pytest.mark.parametrize(("is_large", "keeps_date"), [(False, True), (True, False), (True, True)])
def test_a_damaged_shard_is_refused_and_then_mended(is_large, keeps_date, monkeypatch):
    if is_large:
        monkeypatch.setattr("egsflow.store.damage._SMALL_DIRECTORY_BYTES", 0)
    expected = shard_bytes(make_feats(remove_silence=False))
    subset("data")
    zero_some_bytes(Path("data/shards", max(expected, key=lambda n: len(expected[n]))), keeps_date)
    if is_large and keeps_date:
        assert "run the workflow again" in tool("verify", "data", fails=True)
    for read in (values, build, lambda folder: prepare("data", "prepared")):
        for folder in ("data", "subset"):
            with pytest.raises(EgsflowError, match="not as its manifest lists it"):
                read(folder)
    assert shard_bytes(make_feats(remove_silence=False)) == expected
    assert verify(Path("data")).problems == []


def script(path, text):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/bash\n{text}\n")
    Path(path).chmod(0o755)


def through(pipe):
    Path("kaldi").mkdir(exist_ok=True)
    files = {f"s0-u{n}": f"wav/s0/u{n}.wav" for n in range(2)}
    write_table("kaldi/wav.scp", files | {"s0-u1": pipe.format(files["s0-u1"])})
    write_table("kaldi/utt2spk", dict.fromkeys(files, "s0"))
    Path("path.sh").write_text('PATH=$PWD/local:$PATH\nfetch() { bash local/get.sh "$1"; }\n')


@pytest.mark.parametrize(
    "pipe",
    [
        "local/get.sh {} |",
        "get.sh {} |",
        "bash local/get.sh {} |",
        "true | A=b get.sh {} |",
        "outer {} |",
        "timeout 60 outer {} |",
        "local/sourcing {} |",
        "fetch {} |",
    ],
)
def test_an_edited_script_outdates_its_features(pipe):
    through(pipe)
    script("local/outer", '$(dirname $0)/get.sh "$1"')
    script("local/sourcing", ". local/inner")
    script("local/inner", 'get.sh "$1"')
    script("local/get.sh", 'cat "$1"')
    before = load(make_feats("kaldi") / "feats.scp")
    script("local/get.sh", "cat wav/s2/u2.wav")
    after = load(make_feats("kaldi") / "feats.scp")
    assert not np.array_equal(after["s0-u1"], before["s0-u1"])


def test_a_file_in_a_quoted_command_is_watched():
    through("sh -c 'cat {}' |")
    make_feats("kaldi")
    write_sound("wav/s0/u1.wav", speech()[:8000])
    assert read_table(make_feats("kaldi") / "utt2dur")["s0-u1"] == "0.5"


def test_skipped_audio_is_tried_again():
    through("decode {} |")
    first = ark_identities(make_feats("kaldi", skip_bad_audio=True) / "shards")
    assert ark_identities(make_feats("kaldi", skip_bad_audio=True) / "shards") == first
    Path("local").mkdir()
    shutil.copy(shutil.which("cat"), "local/decode")
    data = make_feats("kaldi", skip_bad_audio=True)
    assert list(load(data / "feats.scp")) == ["s0-u0", "s0-u1"]
    second = ark_identities(data / "shards")
    assert second.keys().isdisjoint(first)
    assert ark_identities(make_feats("kaldi", skip_bad_audio=True) / "shards") == second


def test_a_subset_is_refused_if_its_shard_was_made_anew_with_more_in_it():
    through("cat {} |")
    edit_table("kaldi/wav.scp", **{"s0-u0": "decode wav/s0/u0.wav |"})
    subset(make_feats("kaldi", skip_bad_audio=True))
    shutil.rmtree("data")
    Path("local").mkdir()
    shutil.copy(shutil.which("cat"), "local/decode")
    make_feats("kaldi", skip_bad_audio=True)
    with pytest.raises(EgsflowError, match="computed again"):
        values("subset")


def test_egs_are_outdated_when_their_recordings_change():
    egs = build(make_feats())
    write_table("data/utt2reco", {key: key[:2] for key in read_table("data/utt2spk")})
    assert "groups its utterances into other recordings" in verify(egs).problems[0]


def test_egs_are_outdated_when_their_data_changes():
    egs = build(make_feats())
    Path("data/utt2spk").write_bytes(Path("data/utt2spk").read_bytes() + b"\n")
    assert verify(egs).problems == []
    Path("data/utt2spk").write_text(Path("data/utt2spk").read_text().replace(" s0", " s1", 1))
    Path("data/spk2utt").unlink()
    assert "gives other speakers to s0-u0" in verify(egs).problems[0]
    shutil.rmtree("data")
    assert verify(egs).problems == []
    shutil.rmtree("wav/s3")
    make_feats()
    assert re.search("outdated: .* has lost 1 speaker: s3", tool("verify", egs, fails=True))
