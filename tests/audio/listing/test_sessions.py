"""A list's paths show its recordings, as the folder that it lists would."""

import pytest

from support.audio import speech, write_sound
from support.listings import kaldi_dir, listing, write_lines

VIDEOS = ["ann/v1/1.wav", "ann/v1/2.wav", "ann/v2/1.wav", "bob/v1/1.wav", "bob/v1/2.wav"]
LAYOUT = ["ann/wav/1.wav", "ann/wav/2.wav", "bob/wav/1.wav"]


def as_raw_list(paths):
    rows = [{"key": f"u{n}", "spk": path[:3], "wav": path} for n, path in enumerate(paths)]
    return write_lines("lists/raw.list", rows)


def as_kaldi_dir(paths, **tables):
    wav_scp = {f"u{n}": path for n, path in enumerate(paths)}
    utt2spk = {key: path[:3] for key, path in wav_scp.items()}
    return kaldi_dir(wav_scp=wav_scp, utt2spk=utt2spk, **tables)


def recordings(source, paths):
    for path in paths:
        write_sound(path, speech())
    return [entry.recording.decode() for entry in sorted(listing(source).entries)]


@pytest.mark.parametrize("write", [as_raw_list, as_kaldi_dir])
def test_a_subfolder_is_one_recording(write):
    assert recordings(write(VIDEOS), VIDEOS) == ["ann/v1", "ann/v1", "ann/v2", "bob/v1", "bob/v1"]


@pytest.mark.parametrize("write", [as_raw_list, as_kaldi_dir])
def test_one_subfolder_for_each_speaker_is_just_a_layout(write):
    assert recordings(write(LAYOUT), LAYOUT) == ["u0", "u1", "u2"]


def test_utt2reco_has_the_last_word():
    own = {f"u{n}": f"u{n}" for n in range(len(VIDEOS))}
    assert recordings(as_kaldi_dir(VIDEOS, utt2reco=own), VIDEOS) == list(own)


def test_a_call_in_one_speakers_folder_is_one_recording_for_both():
    calls = {"c1": "ann/d1/c.wav", "c2": "ann/d2/c.wav"}
    segments = {f"{name}-{call}": f"{call} 0 0.5" for name in ("ann", "bob") for call in calls}
    utt2spk = {key: key[:3] for key in segments}
    source = kaldi_dir(wav_scp=calls, segments=segments, utt2spk=utt2spk)
    assert recordings(source, calls.values()) == ["ann/d1", "ann/d2", "ann/d1", "ann/d2"]
