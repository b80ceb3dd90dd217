"""utt2reco and utt2voices, by which get-egs keeps a recording, or a voice, on one side."""

import json
import shutil
from pathlib import Path

import pytest

from support.audio import make_feats, speech, write_folder, write_sound
from support.corpora import read_lines, read_table, write_table
from support.listings import kaldi_dir, listed, shard_times, write_lines
from support.running import tool

CLIPS = [f"id1/{video}/0000{n}.wav" for video in ("1zcIwhmdeo4", "-b_cdefghij") for n in (1, 2)]
VIDEOS = ["id1/1zcIwhmdeo4"] * 2 + ["id1/-b_cdefghij"] * 2


def recordings(audio):
    return {key: entry.recording.decode() for key, entry in listed(audio).items()}


def write_sounds(names, folder="wav"):
    for name in names:
        write_sound(f"{folder}/{name}", speech()[:8000])


def test_a_folders_subfolders_count_once_a_speaker_has_two():
    write_sounds(["a/wav/1.wav", "a/wav/2.wav", "b/wav/x/1.wav", "b/2.wav"])
    assert all(key == name for key, name in recordings("wav").items())
    write_sounds(["b/day 2/1.wav"])
    assert recordings("wav") == {
        "a-wav-1": "a/wav",
        "a-wav-2": "a/wav",
        "b-wav-x-1": "b/wav",
        "b-day_2-1": "b/day_2",
        "b-2": "b-2",
    }


def test_voxcelebs_videos_in_any_listing():
    write_sounds(CLIPS[:2])
    assert set(recordings("wav").values()) == {VIDEOS[0]}
    write_sounds(CLIPS)
    wavs = {f"u{n}": f"wav/{clip}" for n, clip in enumerate(CLIPS)}
    expected = dict(zip(wavs, VIDEOS, strict=True))
    write_lines("raw.list", [{"key": key, "spk": "id1", "wav": wav} for key, wav in wavs.items()])
    assert recordings("raw.list") == expected
    pipes = {key: f": id2/abcdefghijk/00001.wav; cat {wav} |" for key, wav in wavs.items()}
    assert recordings(kaldi_dir(wav_scp=pipes, utt2spk=dict.fromkeys(wavs, "id1"))) == expected


def test_wespeakers_lines_that_share_a_wav():
    write_sounds(["x.wav", "y.wav"], ".")
    wavs = {"s-2": "x.wav", "s-1": "x.wav", "s-3": "y.wav"}
    write_lines("raw.list", [{"key": key, "spk": "s", "wav": wav} for key, wav in wavs.items()])
    assert recordings("raw.list") == {"s-1": "s-1", "s-2": "s-1", "s-3": "s-3"}


@pytest.fixture
def calls():
    write_sound("a.wav", speech())
    write_sound("b.wav", speech())
    segments = {"s-1": "x 0 0.7", "s-2": "x 0.7 1.5", "s-3": "y 0 1"}
    wavs = {"x": "a.wav", "y": "b.wav"}
    return kaldi_dir(wav_scp=wavs, segments=segments, utt2spk=dict.fromkeys(segments, "s"))


def test_kaldis_tables_change_the_recordings_but_no_shard(calls):
    assert read_table(make_feats(calls) / "utt2reco") == {"s-1": "x", "s-2": "x", "s-3": "y"}
    before = shard_times()
    kaldi_dir(reco2file_and_channel={"x": "call A", "y": "call A"})
    assert set(read_table(make_feats(calls) / "utt2reco").values()) == {"call"}
    for name in ("day", "week"):
        kaldi_dir(utt2reco={"s-1": name, "gone": "year"})
        expected = {"s-1": name, "s-2": "call", "s-3": "call"}
        assert read_table(make_feats(calls) / "utt2reco") == expected
    assert shard_times() == before


def test_copies_have_their_originals_recording(calls):
    write_sounds(["n.wav"], "noises")
    data = make_feats(calls, noises="noises", speeds="0.9")
    table = read_table(data / "utt2reco")
    assert len(table) == 9
    assert table == {key: table[own] for key, own in read_table(data / "utt2uniq").items()}
    assert set(table.values()) == {"x", "y"}
    assert read_lines(data / "utt2voices") == []


@pytest.mark.usefixtures("without_snakemake")
def test_prepare_feats_derives_them(calls):
    data = make_feats(calls, remove_silence=False)
    Path("raw").mkdir()
    for name in ("feats.scp", "vad.scp", "utt2spk", "segments"):
        shutil.copy(data / name, "raw")
    write_table("raw/wav.scp", {"x": "a.wav", "y": f"ffmpeg -i {CLIPS[0]} -f wav - |"})
    write_table("raw/utt2voices", {"s-2": "t u"})
    tool("prepare-feats", "raw", "prepared")
    assert read_table("prepared/utt2reco") == {"s-1": "x", "s-2": "x", "s-3": VIDEOS[0]}
    assert read_table("prepared/utt2voices") == {"s-2": "t u"}


def expected_voices(data, speaker_of):
    expected = {}
    for key, line in read_table(data / "utt2augmentation").items():
        heard = {speaker_of(sound["file"]) for sound in json.loads(line).get("sounds", [])}
        if heard - {None}:
            expected[key] = " ".join(sorted(heard - {None}))
    assert expected
    return expected


@pytest.mark.parametrize("setting", ["babble", "music", "noises"])
def test_sounds_that_are_the_corpuss_own_files(setting):
    write_folder()
    write_sounds(["stranger.wav"], "sounds")
    Path("sounds/s1.wav").symlink_to("../wav/s1/u0.wav")
    Path("sounds/s2.wav").hardlink_to("wav/s2/u1.wav")
    data = make_feats(speeds="1.1", babble_counts="2", **{setting: "sounds"})
    speakers = {"s1.wav": "s1", "s2.wav": "s2"}
    expected = expected_voices(data, lambda file: speakers.get(Path(file).name))
    assert read_table(data / "utt2voices") == expected


def test_sounds_that_are_the_same_pipes_add_to_the_sources_voices():
    write_folder(speakers=2, each=1)
    pipes = {"a": "cat wav/s0/u0.wav |", "b": "cat wav/s1/u0.wav |"}
    kaldi_dir(wav_scp=pipes, utt2spk={"a": "a", "b": "b"}, utt2voices={"a": "z"})
    kaldi_dir("sounds", wav_scp={"x": "cat  wav/s1/u0.wav|"})
    voices = read_table(make_feats("kaldi", babble="sounds") / "utt2voices")
    assert voices == {"a": "z", "a-babble": "b z", "b-babble": "b"}


def test_sounds_of_a_speaker_of_the_same_name():
    write_sounds(["a b/1.wav", "a_b/1.wav"])
    write_sounds(["a b/other.wav", "stranger/1.wav"], "sounds")
    speaker = next(e.speaker.decode() for e in listed("wav").values() if b"a b" in e.source)
    data = make_feats(babble="sounds")
    expected = expected_voices(data, lambda file: speaker if "a b/" in file else None)
    assert read_table(data / "utt2voices") == expected
