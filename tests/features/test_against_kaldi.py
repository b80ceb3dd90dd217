"""Features, VAD and CMN against Kaldi's programs."""

import random
from pathlib import Path

import numpy as np
import pytest

from egsflow.workflow.request import plan_run
from support.audio import (
    RAW,
    SRE16,
    VOXCELEB,
    kaldi,
    load,
    make_feats,
    speech,
    stored_records,
    write_conf,
    write_folder,
    write_sound,
)
from support.corpora import read_table, write_table
from support.running import run, run_in_process

pytestmark = pytest.mark.kaldi

RECIPES_VAD = "--vad-energy-threshold=5.5 --vad-frames-context=2 --vad-proportion-threshold=0.12"
TRUTH = ["true", "false"]
SPREAD = {
    "sample-frequency": [8000, 16000, 22050],
    "frame-length": [20, 25, 32],
    "frame-shift": [5, 10, 12.5],
    "preemphasis-coefficient": [0, 0.5, 0.97],
    "window-type": ["povey", "hamming", "hanning", "rectangular", "blackman", "sine"],
    "blackman-coeff": [0.4, 0.42],
    "num-mel-bins": [15, 23, 40],
    "low-freq": [0, 20, 100],
    "high-freq": [0, -400, 3500],
    "energy-floor": [0, 1, 1e6],
} | dict.fromkeys(
    ["remove-dc-offset", "snip-edges", "use-energy", "raw-energy", "htk-compat", "subtract-mean"],
    TRUTH,
)
OWN = {
    "mfcc": {"num-ceps": [7, 13], "cepstral-lifter": [0, 22, 10.5]},
    "fbank": {"use-log-fbank": ["true", "true", "false"], "use-power": TRUTH},
}


def drawn(seed):
    kind, generator = ["mfcc", "fbank"][seed % 2], random.Random(seed)
    options = (f"--{name}={generator.choice(own)}" for name, own in (SPREAD | OWN[kind]).items())
    return kind, " ".join(options)


def both(kind, options):
    data = make_feats(**{f"{kind}_config": write_conf(options)}, **RAW)
    theirs = kaldi(f"compute-{kind}-feats --config=conf scp:data/wav.scp")
    return load(data / "feats.scp"), theirs


def assert_close(ours, theirs, is_linear=False):
    assert {k: v.shape for k, v in ours.items()} == {k: v.shape for k, v in theirs.items()}
    ours, theirs = (np.vstack([each[key] for key in theirs]) for each in (ours, theirs))
    errors = abs(ours - theirs) / (np.maximum(abs(theirs), 1) if is_linear else 1)
    assert errors.mean() <= 2e-4
    assert np.quantile(errors, 0.999) <= 5e-3


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mfcc", VOXCELEB),
        ("mfcc", SRE16),
        ("fbank", "--num-mel-bins=80"),
        ("fbank", "--num-mel-bins=128"),
        ("fbank", "--num-mel-bins=128 --use-power=false"),
        ("mfcc", "--num-mel-bins=128 --num-ceps=40"),
        ("fbank", "--round-to-power-of-two=false"),
        *map(drawn, range(24)),
    ],
)
def test_features_are_kaldis(kind, options):
    rate = next((rate for rate in (8000, 22050) if f"frequency={rate}" in options), 16000)
    write_folder(rate=rate)
    assert_close(*both(kind, f"{options} --dither=0"), "log-fbank=false" in options)


def test_segments_and_channels_are_kaldis():
    write_sound("a.wav", np.column_stack([speech(0, 0, 3)[:48000], speech(1, 0, 3)[:48000]]))
    Path("wav").mkdir()
    write_table("wav/wav.scp", {"a": "cat a.wav |"})
    segments = ["0 1.00003 0", "0.50004 -1 1", "2 3.4 0", "1 1.05 1"]
    write_table("wav/segments", {f"s-{n}": f"a {each}" for n, each in enumerate(segments)})
    write_table("wav/utt2spk", {f"s-{n}": "s" for n in range(4)})
    data = make_feats(mfcc_config=write_conf(f"{VOXCELEB} --dither=0"), **RAW)
    cut = "extract-segments scp:wav/wav.scp wav/segments ark:-"
    assert_close(load(data / "feats.scp"), kaldi(f"{cut} | compute-mfcc-feats --config=conf ark:-"))
    assert list(read_table(data / "utts_skipped")) == ["s-3"]


@pytest.mark.parametrize(("kind", "options"), [("mfcc", VOXCELEB), ("fbank", "--dither=2.5")])
def test_dithered_silence_has_kaldis_statistics(kind, options):
    write_sound("wav/s/silence.wav", np.zeros(16000 * 60, np.int16))
    (ours,), (theirs,) = (each.values() for each in both(kind, options))
    assert abs((ours.mean(0) - theirs.mean(0)) / theirs.std(0)).max() < 0.08
    assert abs(ours.std(0) / theirs.std(0) - 1).max() < 0.07
    assert len(np.unique(ours, axis=0)) > 0.99 * len(ours)


def recipes_features():
    """Stage 1 of the VoxCeleb recipe, in raw/."""
    write_folder(speakers=4, each=3, seconds=7)
    make_feats(mfcc_config=write_conf(VOXCELEB), remove_silence=False)
    script = f"""set -e; mkdir raw; cp data/{{wav.scp,utt2spk}} raw
    compute-mfcc-feats --config=conf scp:raw/wav.scp ark:- |
      copy-feats --compress ark:- ark,scp:raw/feats.ark,raw/feats.scp
    compute-vad {RECIPES_VAD} scp:raw/feats.scp ark,scp:raw/vad.ark,raw/vad.scp"""
    run("bash", "-c", script)


def test_vad_agrees_with_the_recipe_for_filterbanks_too():
    recipes_features()
    theirs = np.concatenate(list(load("raw/vad.scp").values()))
    assert 0.5 < theirs.mean() < 0.95
    make_feats(data="fbank", fbank_config=write_conf("--snip-edges=false"), remove_silence=False)
    for data in ("data", "fbank"):
        assert (np.concatenate(list(load(f"{data}/vad.scp").values())) == theirs).mean() >= 0.998


@pytest.mark.parametrize(
    "settings", [{}, {"cmn_window": 77, "center": False}, {"cmn_window": 5000, "norm_vars": True}]
)
def test_prepare_feats_gives_the_recipes_bytes(settings):
    recipes_features()
    write_table("raw/utt2uniq", dict.fromkeys(read_table("raw/utt2spk"), "one"))
    values = {"raw_features": "raw", "data": "out", "feat_dir": "exp/arks"} | settings
    run_in_process(plan_run(values, is_dry=False).stage)
    options = {"cmn_window": 300, "center": True} | settings
    flags = " ".join(f"--{name}={value}" for name, value in options.items())
    script = f"""apply-cmvn-sliding {flags} scp:raw/feats.scp ark:- |
      select-voiced-frames ark:- scp,s,cs:raw/vad.scp ark:- |
      copy-feats --compress ark:- ark,scp:theirs.ark,theirs.scp"""
    run("bash", "-c", script)
    assert stored_records("out/feats.scp") == stored_records("theirs.scp")
    for name in ("utt2uniq", "wav.scp"):
        assert read_table(f"out/{name}") == read_table(f"raw/{name}")
    assert list(Path("exp/arks").rglob("*.ark"))
