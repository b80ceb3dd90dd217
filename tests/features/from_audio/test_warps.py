"""VTLN, as make_mfcc.sh and make_fbank.sh apply it."""

import pytest

from egsflow import EgsflowError
from support.audio import RAW, kaldi, load, make_feats, write_conf, write_folder
from support.corpora import write_table
from support.listings import kaldi_dir, shard_times

SPEAKERS = {f"s{n}-u0": f"s{n}" for n in range(3)}
WARPS = {
    "spk2warp": {"s0": "0.85", "s1": "1.0", "s2": "1.2"},
    "utt2warp": {"s0-u0": "1.1", "s1-u0": "0.9", "s2-u0": "1"},
}


@pytest.fixture(autouse=True)
def corpus(in_own_directory):
    write_folder(each=1)
    kaldi_dir(wav_scp={key: f"wav/{own}/u0.wav" for key, own in SPEAKERS.items()}, utt2spk=SPEAKERS)


@pytest.mark.kaldi
@pytest.mark.parametrize("kind", ["mfcc", "fbank"])
@pytest.mark.parametrize("options", ["", "--vtln-low=300 --vtln-high=6000 --vtln-warp=0.9"])
@pytest.mark.parametrize("tables", [["spk2warp", "utt2warp"], ["utt2warp"]])
def test_the_warps_are_kaldis(kind, options, tables):
    kaldi_dir(**{name: WARPS[name] for name in tables})
    conf = write_conf(f"--dither=0 {options}")
    ours = load(make_feats("kaldi", **{f"{kind}_config": conf}, **RAW) / "feats.scp")
    # compute-fbank-feats 5.5 refuses --utt2spk, so each utterance gets its speaker's warp here.
    warps = WARPS[tables[0]]
    write_table("map", {key: warps.get(key) or warps[own] for key, own in SPEAKERS.items()})
    theirs = kaldi(f"compute-{kind}-feats --config=conf --vtln-map=ark:map scp:kaldi/wav.scp")
    assert list(theirs) == list(SPEAKERS)
    for key, features in theirs.items():
        assert abs(ours[key] - features).mean() < 2e-4


def test_only_a_warp_that_changes_the_features_outdates_them():
    make_feats("kaldi", fbank_config=write_conf("--dither=0"))
    before = shard_times()
    kaldi_dir(spk2warp=dict.fromkeys(SPEAKERS.values(), "1.00"))
    make_feats("kaldi", fbank_config=write_conf("--dither=0 --vtln-low=300"))
    assert shard_times() == before
    kaldi_dir(spk2warp=WARPS["spk2warp"])
    make_feats("kaldi", fbank_config=write_conf("--dither=0"))
    assert shard_times() != before


@pytest.mark.parametrize(
    ("warps", "options", "message"),
    [
        ({"s0": "0,9"}, "", "line 1: a warp is not a number"),
        ({"s0": "nan"}, "", "line 1: a warp is not from"),
        ({"s0": "0.9"}, "", "has no warp for s1, s2"),
        (WARPS["spk2warp"], "--high-freq=7000", "for the warp 0.85, --vtln-low and --vtln-high"),
    ],
)
def test_a_warp_that_cannot_be_applied(warps, options, message):
    with pytest.raises(EgsflowError, match=message):
        make_feats(kaldi_dir(spk2warp=warps), fbank_config=write_conf(options))
