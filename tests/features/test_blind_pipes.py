"""A pipe that names no file is watched by its output."""

from pathlib import Path

import kaldiio
import numpy as np
import pytest

from egsflow import EgsflowError
from egsflow.workflow.request import plan_run
from support.audio import feature_stage, load, make_feats, write_sound
from support.corpora import read_table, write_table
from support.damage import lasting_content
from support.listings import kaldi_dir, voice
from support.packing import pack, pack_stage, packed_samples
from support.running import ark_digests, build, run_in_process


def blind_audio(speaker):
    write_sound("raw/a.wav", voice(speaker))
    return kaldi_dir(wav_scp={"s": "name=a; cat raw/$name.wav |"}, utt2spk={"s": "s"})


def shard_names(stage):
    return [shard.name for shard in stage.plan.shards]


def test_features_follow_the_audio():
    first = shard_names(feature_stage(blind_audio(0)))
    make_feats("kaldi")
    assert shard_names(feature_stage("kaldi")) == first

    features = load(make_feats(blind_audio(1)) / "feats.scp")
    np.testing.assert_equal(features, load(make_feats("kaldi", "clean") / "feats.scp"))
    stored = read_table("data/feats.scp")["s"]
    assert first[0] not in stored
    assert shard_names(feature_stage("kaldi"))[0] in stored


def test_a_pack_follows_the_audio():
    first = shard_names(pack_stage(blind_audio(0)))
    pack("kaldi")
    assert shard_names(pack_stage("kaldi")) == first
    pack(blind_audio(1))
    np.testing.assert_equal(packed_samples(), {"s": voice(1)})


def test_a_pipe_with_random_audio_keeps_its_first(caplog):
    wav = write_sound("raw/a.wav", voice()).read_bytes()
    Path("raw/a.head").write_bytes(wav[:-100])
    pipe = "name=a; cat raw/$name.head; head -c 100 /dev/urandom |"
    kaldi_dir(wav_scp={"s": pipe}, utt2spk={"s": "s"})
    first = shard_names(pack_stage("kaldi"))
    pack("kaldi")
    assert shard_names(pack_stage("kaldi")) == first
    assert "1 pipe could not be checked" in caplog.text


@pytest.mark.parametrize(
    "pipe",
    [
        "name=a; cat $name.mat |",
        "sh -c 'cat a.mat; : scp:a.scp' |",
        "name=a; cat $name.mat |[0:1]",
        "cat a.mat |[:,0:1]",
    ],
)
def test_prepared_features_follow_the_pipe(pipe):
    Path("vad.txt").write_text("[ 1 1 ]\n")
    feats = {"s": pipe}
    kaldi_dir(**{"feats.scp": feats}, vad_scp={"s": "cat vad.txt |"}, utt2spk={"s": "s"})
    values = {"raw_features": "kaldi", "data": "out", "cmn_window": 0, "compress": False}
    for value in (1, 2):
        kaldiio.save_mat("a.mat", np.full((2, 3), value, np.float32))
        run_in_process(plan_run(values, is_dry=False).stage)
        assert (load("out/feats.scp")["s"] == value).all()


def test_egs_follow_a_pipe_outside_the_sample(data, features, monkeypatch):
    monkeypatch.setattr("egsflow.corpus.feature_pipes._RUN_AGAIN", 2)
    entries = read_table(data / "feats.scp")
    for key in ("s1-u1", "s2-u2", "s3-u3"):
        kaldiio.save_mat(f"{key}.mat", features[key])
        entries[key] = f"name={key}; cat $name.mat |"
    write_table(data / "feats.scp", entries)
    build()
    kaldiio.save_mat("s2-u2.mat", features["s2-u2"] + 1)
    assert ark_digests(build()) == ark_digests(build(egs="clean"))
    cached = [kaldiio.load_mat(str(path)) for path in Path("egs/plan/pipes").iterdir()]
    assert any(np.array_equal(each, features["s2-u2"] + 1) for each in cached)


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("make", [make_feats, pack])
def test_a_pipe_that_fails_costs_no_shard(make, skips):
    write_sound("raw/a.wav", voice(0))
    write_sound("raw/t.wav", voice(1))
    pipes = {name: f"name={name}; cat raw/$name.wav |" for name in ("a", "t")}
    kaldi_dir(wav_scp=pipes, utt2spk={"a": "a", "t": "t"})
    directory = make("kaldi", skip_bad_audio=skips)
    before = lasting_content(directory)
    Path("raw/a.wav").unlink()
    with pytest.raises(EgsflowError, match=r"cannot be checked: .*name=a"):
        make("kaldi", skip_bad_audio=skips)
    assert lasting_content(directory) == before


def test_a_pipe_that_fails_costs_no_prepared_features():
    Path("vad.txt").write_text("[ 1 1 ]\n")
    kaldiio.save_mat("a.mat", np.ones((2, 3), np.float32))
    vad = {"s": "name=vad; cat $name.txt |"}
    kaldi_dir(**{"feats.scp": {"s": "cat a.mat |"}}, vad_scp=vad, utt2spk={"s": "s"})
    values = {"raw_features": "kaldi", "data": "out", "cmn_window": 0}
    run_in_process(plan_run(values, is_dry=False).stage)
    before = lasting_content("out")
    Path("vad.txt").unlink()
    with pytest.raises(EgsflowError, match="name=vad"):
        run_in_process(plan_run(values, is_dry=False).stage)
    assert lasting_content("out") == before
