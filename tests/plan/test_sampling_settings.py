import os
from collections import Counter
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from scipy import stats

from egsflow import ChunkSource, EgsflowError, Minibatches
from support import corpora
from support.corpora import read_lines, read_table, write_data_dir, write_table, write_tables_only
from support.running import ark_digests, build, get_egs_arguments, plan_for, ranges_of, run, tool


def augmented(speakers=8, recordings=5, perturbed=False):
    """Three copies of each recording; with `perturbed`, one has a speaker id of its own."""
    uniq, lengths = {}, {}
    for speaker in range(speakers):
        for take in range(recordings):
            name = f"s{speaker}-r{take}"
            for copy, size in (
                (name, 60),
                (f"{name}-noise", 60),
                (f"fast{name}" if perturbed else f"{name}-cut", 30),
            ):
                uniq[copy], lengths[copy] = name, size
    write_table(write_tables_only("data", lengths) / "utt2uniq", uniq)
    return uniq


def ids_of(corpus, set_name):
    return [each.decode() for each in corpus.utterances.ids[corpus.rows[set_name]]]


@pytest.mark.parametrize("perturbed", [False, True])
def test_copies_land_on_one_side_of_the_split(perturbed):
    uniq = augmented(perturbed=perturbed)
    for seed in range(20):
        plan, corpus = plan_for(seed=seed, num_heldout_utts=20)
        train, valid = ids_of(corpus, "train"), ids_of(corpus, "valid")
        assert (len(valid), len(train)) == (21, 99)
        assert not {uniq[each] for each in train} & {uniq[each] for each in valid}
        assert len({each.split("-")[0] for each in train}) == plan.num_labels


def test_settings_that_change_nothing_leave_the_bytes(data, features):
    expected = ark_digests(build(egs="plain"))
    write_table(data / "utt2uniq", {key: key for key in features})
    neutral = {"min_frames_per_utt": 45, "min_utts_per_speaker": 7, "num_archives": 3}
    assert ark_digests(build(label_map="plain/temp/spk2int", **neutral)) == expected


def test_num_archives_replaces_the_formula_and_nothing_else(data):
    usual, more = ark_digests(build(egs="usual")), ark_digests(build(num_archives=5))
    assert more.keys() - usual.keys() == {"egs.4.ark", "egs.5.ark"}
    assert usual.items() <= more.items()
    assert read_lines("egs/info/num_archives") == ["5"]


def test_filters_equal_filtering_by_hand_and_report_what_went(data, features):
    long = {key: each for key, each in features.items() if len(each) >= 55}
    counts = Counter(key[:2] for key in long)
    kept = {key: each for key, each in long.items() if counts[key[:2]] >= 5}
    assert 0 < len(kept) < len(long) < len(features)
    expected = ark_digests(build(write_data_dir("by-hand", kept), "expected"))
    assert ark_digests(build(min_frames_per_utt=55, min_utts_per_speaker=5)) == expected
    assert read_table("egs/temp/utts_removed") == {
        key: f"{key[:2]} {'min_utts_per_speaker' if key in long else 'min_frames_per_utt'}"
        for key in features.keys() - kept.keys()
    }
    notes = plan_for(min_frames_per_utt=55, min_utts_per_speaker=5)[0].notes
    assert (
        notes[0]
        == f"min_frames_per_utt 55 removes {len(features) - len(long)} utterances and 0 speakers"
    )


def test_a_label_map_gives_the_labels_and_the_dimension(data):
    labels = {"gone": 0, "s5": 1, "s0": 2, "s1": 3, "s4": 4, "s3": 5, "s2": 6, "last": 7}
    write_table("map", labels)
    egs = build(label_map="map")
    assert read_lines(egs / "temp/spk2int") == read_lines("map")
    assert (egs / "pdf2num").read_text() == "0 15 15 15 15 15 15 0\n"
    for batch in Minibatches(ChunkSource(egs), 30):
        assert batch.labels.tolist() == [labels[key[:2]] for key in batch.keys]
    before = ark_digests(egs)
    assert ark_digests(build(label_map="egs/temp/spk2int")) == before
    write_table("map", labels | {"s5": 2, "s0": 1})
    assert ark_digests(build(label_map="map")) != before


SIX = {f"s{number}": number for number in range(6)}


@pytest.mark.parametrize(
    ("label_map", "settings", "message"),
    [
        (
            {"s0": 0, "s1": 1},
            {},
            "lacks 4 speakers: s2, s3, s4, s5; add them with the labels from 2",
        ),
        (SIX | {"s5": 4}, {}, r"map, line 5: a label is shared or leaves a gap \(2 ids: s4, s5\)"),
        (SIX | {"s0": 6}, {}, "map, line 1: .*each of 0 to 5"),
        (SIX | {"s0": "first"}, {}, "not a whole number"),
        (SIX, {"label_map": "nowhere"}, "label_map: .*nowhere is not a file"),
        (SIX, {"min_frames_per_utt": 70}, r"min_frames_per_utt \(70\) leaves nothing"),
        (SIX, {"min_utts_per_speaker": 8}, r"min_utts_per_speaker \(8\) leaves nothing"),
        (SIX, {"num_heldout_speakers": 6}, r"num_heldout_speakers \(6\) leaves nothing"),
        (SIX, {"num_heldout_speakers": 7}, "only 6 have the two recordings"),
        (SIX, {"num_heldout_speakers": 1}, "2 or more"),
        (SIX, {"speaker_balance": 1.5}, "speaker_balance is 1.5"),
        (SIX, {"utterance_weighting": "long"}, "'uniform' or 'length'"),
    ],
)
def test_refusals(data, label_map, settings, message):
    write_table("map", label_map)
    with pytest.raises(EgsflowError, match=message):
        plan_for(**{"label_map": "map"} | settings)


def drawn(**settings):
    egs = build(virtual=True, num_heldout_utts=1, min_frames_per_chunk=40, **settings)
    rows = [row for path in egs.glob("temp/ranges.*") for row in ranges_of(path)]
    return rows, {
        key: int(size) for key, size in read_table(egs / "temp/utt2num_frames.train").items()
    }


@pytest.mark.parametrize("weighting", ["uniform", "length"])
def test_utterances_are_drawn_by_their_weight(weighting):
    write_tables_only(
        "data", {f"{speaker}-u{size}": size for speaker in "ab" for size in (30, 40, 90, 200, 700)}
    )
    rows, train = drawn(utterance_weighting=weighting, num_repeats=4000, frames_per_iter=10**9)
    counts = Counter(row[0] for row in rows)
    for speaker in "ab":
        usable = {key: size for key, size in train.items() if key[0] == speaker and size >= 40}
        weights = np.array([size if weighting == "length" else 1 for size in usable.values()])
        assert (
            stats.chisquare([counts[key] for key in usable], 4000 * weights / weights.sum()).pvalue
            > 0.001
        )


@pytest.mark.parametrize("balance", [1, 0.5, 0])
@pytest.mark.parametrize("frames_per_iter", [10**9, 399])
def test_speakers_are_drawn_by_their_speech_to_a_power(balance, frames_per_iter):
    sizes = {"a": 2, "b": 6, "c": 20, "d": 90}
    write_tables_only(
        "data", {f"{name}-u{take}": 50 for name, size in sizes.items() for take in range(size)}
    )
    rows, train = drawn(
        speaker_balance=balance, num_repeats=10, num_archives=60, frames_per_iter=frames_per_iter
    )
    assert len(rows) == 60 * min(40, frames_per_iter // 40 + 1)
    weights = np.array([sum(key[0] == name for key in train) for name in sizes]) ** (1 - balance)
    counts = np.bincount([row[3] for row in rows])
    assert stats.chisquare(counts, len(rows) * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize(("perturbed", "recordings"), [(False, 5), (True, 5), (False, 150)])
def test_held_out_speakers_are_unseen_and_have_balanced_trials(perturbed, recordings):
    uniq = augmented(recordings=recordings, perturbed=perturbed)
    egs = build(num_heldout_speakers=3, num_archives=1)
    utt2spk = read_table(egs / "heldout/utt2spk")
    assert len(set(utt2spk.values())) == 3
    assert not set(utt2spk.values()) & read_table(egs / "temp/spk2int").keys()
    assert not {uniq[key] for key in utt2spk} & {
        uniq[key] for key in read_table(egs / "temp/utt2int")
    }
    assert read_table(egs / "heldout/utt2uniq") == {key: uniq[key] for key in utt2spk}

    trials = [line.split() for line in read_lines(egs / "heldout/trials")]
    kinds = Counter(kind for *_, kind in trials)
    assert kinds["target"] == kinds["nontarget"] == len(trials) / 2 >= 30
    assert len({frozenset(trial[:2]) for trial in trials}) == len(trials) <= 40_000
    for one, other, kind in trials:
        assert (utt2spk[one] == utt2spk[other]) == (kind == "target")
        assert uniq[one] != uniq[other]
    build(num_archives=1)
    assert not (egs / "heldout").exists()


def test_the_label_map_of_a_run_holds_the_same_speakers_out_again(data):
    first = build(egs="first", num_heldout_speakers=2)
    second = build(num_heldout_speakers=2, seed=77, label_map="first/temp/spk2int")
    assert read_lines(second / "heldout/spk2utt") == read_lines(first / "heldout/spk2utt")


@pytest.mark.kaldi
def test_kaldi_scores_the_trials_from_any_directory(features):
    voices = np.eye(6, dtype="f4") * 5
    data = write_data_dir(
        "data",
        {
            key: np.tile(each, 2)[:, :7]
            - int(key[1])
            + np.append(voices[int(key[1])], 0).astype("f4")
            for key, each in features.items()
        },
    )
    write_table(
        data / "feats.scp",
        {key: f"{entry}[:,0:5]" for key, entry in read_table(data / "feats.scp").items()},
    )
    os.chdir(build(num_heldout_speakers=3) / "heldout")
    run("feat-to-len", "scp:feats.scp", "ark,t:lengths")
    assert Path("lengths").read_text().split() == Path("utt2num_frames").read_text().split()
    run("matrix-sum-rows", "scp:feats.scp", "ark:vectors")
    assert {len(vector) for _, vector in kaldiio.load_ark("vectors")} == {6}
    run("ivector-mean", "ark:spk2utt", "ark:vectors", "ark:/dev/null")
    run(
        "ivector-compute-dot-products",
        "cut -d' ' -f1,2 trials |",
        "ark:vectors",
        "ark:vectors",
        "scores",
    )
    scored = [
        f"{score.split()[2]} {trial.split()[2]}\n"
        for score, trial in zip(read_lines("scores"), read_lines("trials"), strict=True)
    ]
    assert "Equal error rate is 0%" in run("compute-eer", "-", input="".join(scored).encode())


@pytest.mark.usefixtures("without_snakemake")
def test_each_setting_shows_in_the_plan_and_works_for_virtual_egs():
    augmented()
    write_table("map", {f"s{number}": number for number in range(8)})
    settings = {
        "num_heldout_speakers": 2,
        "num_archives": 2,
        "label_map": "map",
        "utterance_weighting": "length",
        "speaker_balance": 0.5,
        "min_utts_per_speaker": 3,
        "min_frames_per_utt": 31,
    }
    plan = tool(*get_egs_arguments(dry_run=True, **settings))
    assert [name for name in [*settings, "utt2uniq"] if f"setting:      {name} " not in plan] == []
    tool(*get_egs_arguments(virtual=True, **settings))
    virtual, dumped = (
        list(Minibatches(ChunkSource(egs), 99)) for egs in ("egs", build(egs="dumped", **settings))
    )
    assert [(b.keys, b.features.tobytes()) for b in virtual] == [
        (b.keys, b.features.tobytes()) for b in dumped
    ]
    assert Path("egs/report.html").exists()


def test_a_filtered_utterance_comes_back_when_its_features_grow(data, features):
    (data / "utt2num_frames").unlink()
    corpora.edit_table(data / "feats.scp", **{"s0-u0": "own.mat"})
    for frames, is_used in ((9, False), (50, True)):
        kaldiio.save_mat("own.mat", features["s0-u0"][:1].repeat(frames, 0))
        assert ("s0-u0" in read_table(build(min_frames_per_utt=10) / "temp/utt2int")) == is_used


def test_a_person_is_held_out_once_and_wholly():
    uniq = {f"s{n}-r{take}": f"s{n}-r{take}" for n in range(8) for take in range(6)}
    for prefix, takes in (("a", (0, 1)), ("z", (2, 3))):
        uniq |= {f"{prefix}s{n}-r{take}": f"s{n}-r{take}" for n in range(8) for take in takes}
    write_table(write_tables_only("data", dict.fromkeys(uniq, 50)) / "utt2uniq", uniq)
    for seed in range(10):
        _, corpus = plan_for(num_heldout_speakers=4, seed=seed)
        held_out = set(corpus.held_out.speakers)
        assert len(held_out) == 4
        assert held_out | {name[-2:] for name in corpus.speakers} == {b"s%d" % n for n in range(8)}
        assert len(corpus.speakers) == 12


def test_a_copy_of_a_copy_stays_with_the_original():
    uniq = {}
    for name in (f"s{n}-r{take}" for n in range(4) for take in range(4)):
        uniq |= {name: name, f"{name}-echo": name, f"{name}-echo-noise": f"{name}-echo"}
    write_table(write_tables_only("data", dict.fromkeys(uniq, 50)) / "utt2uniq", uniq)
    for seed in range(10):
        assert set(
            Counter(key[:5] for key in ids_of(plan_for(seed=seed)[1], "valid")).values()
        ) == {3}
