"""Noises and impulse responses are packed like speech."""

from pathlib import Path

import numpy as np
import pytest

from egsflow import EgsflowError
from support.audio import raw_features, speech, write_folder, write_sound
from support.corpora import read_table
from support.packing import pack, pack_stage

MUSAN = {
    "noise": ["free-sound", "sound-bible"],
    "music": ["fma", "fma-western-art", "hd-classical", "jamendo", "rfm"],
    "speech": ["librivox", "us-gov"],
}


def noise(seed):
    return np.random.default_rng(seed).integers(-3000, 3000, 4000, np.int16)


def write_musan():
    for kind, origins in MUSAN.items():
        for seed, origin in enumerate(origins):
            write_sound(f"musan/{kind}/{origin}/{kind}-{origin}-0000.wav", noise(seed))
            Path(f"musan/{kind}/{origin}/LICENSE").touch()


def test_the_speakers_of_musan_are_its_three_kinds():
    write_musan()
    pack("musan")
    expected = {f"{kind}-{each}-0000": kind for kind, origins in MUSAN.items() for each in origins}
    assert read_table("packed/utt2spk") == expected
    assert "2 utterances of 2 speakers" in pack("musan/noise", "noises")


def test_a_packed_flat_folder_gives_the_copies_that_the_folder_does():
    for seed in range(3):
        write_sound(f"noises/hum {seed}.wav", noise(seed))
    assert "each file is its own speaker" in pack_stage("noises").describe_plan([])
    pack("noises")
    assert read_table("packed/utt2spk") == {f"hum_{n}": f"hum_{n}" for n in range(3)}
    write_folder(speakers=2, each=1)
    from_packed = raw_features(data="from_packed", noises="packed")
    assert "s0-u0-noise" in from_packed
    np.testing.assert_equal(from_packed, raw_features(noises="noises"))


def test_responses_and_noises_are_not_packed_together():
    lists = {"pointsource_noises": ["noise_list"], "real_rirs": ["noise_list", "rir_list"]}
    for folder, names in lists.items():
        write_sound(f"RIRS_NOISES/{folder}/1.wav", speech())
        for name in names:
            Path(f"RIRS_NOISES/{folder}/{name}").touch()
    for mixed in ("RIRS_NOISES", "RIRS_NOISES/real_rirs"):
        with pytest.raises(EgsflowError, match=r"both impulse responses and noises.*simulated_"):
            pack(mixed)
    assert "1 utterance" in pack("RIRS_NOISES/pointsource_noises")
