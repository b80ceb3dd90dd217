"""Opening a packed directory by its index."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from egsflow import EgsflowError
from egsflow.audio.packed import read_packed
from egsflow.store.seals import sealed
from support.audio import speech, write_folder, write_sound
from support.listings import kaldi_dir
from support.packing import pack, packed_samples


@pytest.fixture
def packed():
    pack(write_folder(speakers=2, each=2), shard_mb=0.05)
    return Path("packed")


def test_the_index_has_speakers_and_recordings():
    ids = ["a-1", "a-1-reverb", "a-2", "a-3", "b-1"]
    wavs = {key: write_sound(f"{key}.wav", speech(), 8000) for key in ids}
    calls = {"a-2": "call", "a-3": "call", "b-1": "call"}
    kaldi_dir(wav_scp=wavs, utt2spk={key: key[0] for key in ids}, utt2reco=calls)
    pack("kaldi")
    corpus = read_packed(Path("packed"))
    assert corpus.ids.tolist() == [key.encode() for key in ids]
    assert corpus.speakers == [b"a", b"b"]
    assert corpus.labels.tolist() == [0, 0, 0, 0, 1]
    assert corpus.recordings.tolist() == [0, 0, 1, 1, 2]
    assert corpus.rate == 8000

    kaldi_dir(utt2uniq={key: "a-1" if key.startswith("a") else key for key in ids})
    pack("kaldi")
    assert read_packed(Path("packed")).recordings.tolist() == [0, 0, 0, 0, 1]


def test_a_moved_directory_opens_at_once(packed):
    before = packed_samples()
    packed.rename("moved")
    assert all(map(os.path.isabs, read_packed(Path("moved")).shards))
    np.testing.assert_equal(packed_samples("moved"), before)


def test_anything_else_is_not_packed():
    kaldi_dir(wav_scp={"a": "a.wav"}, utt2spk={"a": "a"})
    Path("kaldi/manifest.json").write_text('{"audio_filepath": "a.wav"}\n{}')
    for path in ("kaldi", "kaldi/wav.scp", "missing"):
        assert read_packed(Path(path)) is None


@pytest.mark.parametrize("name", ["wav.scp", "utt2spk", "utt2reco", "utt2uniq", "segments"])
def test_an_edited_or_added_table_makes_it_an_ordinary_directory(packed, name):
    (packed / "utt2lang").write_text("s0-u0 en\n")
    assert read_packed(packed)
    with open(packed / name, "a") as table:
        table.write("a b\n")
    assert read_packed(packed) is None


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("manifest.json", Path.unlink, "is unfinished"),
        ("wav.scp", Path.unlink, "is unfinished"),
        ("packed.npz", Path.unlink, "packed.npz is missing"),
        ("shards/*.tar", Path.unlink, r"\.tar is missing"),
        ("shards/*.tar", lambda tar: os.truncate(tar, 999), r"\.tar has 999 bytes, not"),
    ],
)
def test_a_directory_that_is_not_whole_is_refused(packed, pattern, damage, message):
    damage(min(packed.glob(pattern)))
    with pytest.raises(EgsflowError, match=f"{message}.*pack-audio"):
        read_packed(packed)


def test_a_newer_format_is_refused(packed):
    content = json.loads((packed / "manifest.json").read_text())
    del content["format_version"], content["checksum"]
    (packed / "manifest.json").write_bytes(sealed(content, 2))
    with pytest.raises(EgsflowError, match=r"format version 2.*upgrade egsflow"):
        read_packed(packed)
