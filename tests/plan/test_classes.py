"""Something other than the speaker as the target."""

from pathlib import Path

import pytest

from egsflow import ChunkSource, CorpusSource, EgsflowError, Minibatches
from egsflow.egs_dir.verify import verify
from egsflow.tools.inspection import inspect
from egsflow.workflow.run import Run
from support.corpora import (
    edit_table,
    read_lines,
    read_table,
    write_table,
    write_tables_only,
)
from support.running import ark_digests, build, plan_for, records_of, run, stage_for

LANGUAGES = {f"s{n}": "en" if n < 6 else "fr" if n < 9 else "zu" for n in range(10)}
LABELS = {"en": 0, "fr": 1, "zu": 2}


def person(key):
    return key.removeprefix("sp0.9-").split("-")[0]


@pytest.fixture(autouse=True)
def languages():
    """One person speaks zu. The table has no lines for the speed copies."""
    clean = [f"{speaker}-u{take}" for speaker in LANGUAGES for take in range(3)]
    ids = sorted(clean + [f"sp0.9-{key}" for key in clean])
    data = write_tables_only("data", dict.fromkeys(ids, 50))
    write_table(data / "utt2spk", {key: key.rpartition("-")[0] for key in ids})
    write_table(data / "utt2lang", {key: LANGUAGES[person(key)] for key in clean})


def sides(**settings):
    plan, corpus = plan_for(class_table="utt2lang", **settings)
    ids = corpus.utterances.ids
    return plan, *([key.decode() for key in ids[corpus.rows[s]]] for s in ("train", "valid"))


def test_classes_are_the_labels_everywhere():
    egs = build(class_table="utt2lang", num_archives=2)
    assert read_lines(egs / "temp/spk2int") == ["en 0", "fr 1", "zu 2"]
    assert read_lines(egs / "pdf2num") == ["10 10 10"]
    assert read_lines(egs / "valid_pdf2num") == ["12 12 0"]
    for key, label in read_table(egs / "temp/utt2int").items():
        assert int(label) == LABELS[LANGUAGES[person(key)]]
    assert inspect("egs")["labels"]["dimension"] == 3
    assert verify(egs).problems == []
    page = (egs / "report.html").read_text()
    assert "<b>20</b>speakers" in page
    assert "<b>3</b>classes" in page
    virtual = build(egs="virtual", class_table="utt2lang", virtual=True)
    sources = [ChunkSource(egs), ChunkSource(virtual, resample=True), ChunkSource(virtual)]
    for source in [*sources, CorpusSource(egs, 20), CorpusSource(egs, 20, subset="valid")]:
        assert source.speakers == list(LABELS)
        for batch in Minibatches(source, 4):
            assert batch.labels.tolist() == [LABELS[LANGUAGES[person(key)]] for key in batch.keys]


def test_a_corpus_source_still_knows_the_people():
    source = CorpusSource(build(class_table="utt2lang"), 20, exclude=["s9"])
    assert source.label_counts().tolist() == [30, 12, 0]


@pytest.mark.parametrize("seed", range(5))
def test_validation_has_unseen_people_of_each_class_that_can_spare_one(seed):
    plan, train, valid = sides(seed=seed)
    assert set(map(person, train)).isdisjoint(map(person, valid))
    assert sorted(LANGUAGES[each] for each in set(map(person, valid))) == ["en", "fr"]
    assert any(warning.endswith("not in validation: zu") for warning in plan.warnings)


def test_a_class_keeps_half_of_its_utterances():
    _, _, valid = sides(num_heldout_utts=1000)
    assert sorted(LANGUAGES[each] for each in set(map(person, valid))) == ["en"] * 3 + ["fr"]


def test_the_only_speaker_of_a_class_trains_in_all_their_classes():
    edit_table("data/utt2lang", **{"s9-u0": "fr"})
    for seed in range(10):
        assert "s9" not in map(person, sides(seed=seed)[2])


def test_validation_voices_leave_the_babble_of_training():
    voice = person(sides()[2][0])
    write_table("data/utt2voices", {"s9-u1": voice})
    assert "s9-u1" not in sides()[1]


def test_classes_are_balanced_as_speakers_are():
    settings = {"num_heldout_utts": 0, "num_archives": 1, "num_repeats": 10}
    egs = build(class_table="utt2lang", speaker_balance=0, **settings)
    assert read_lines(egs / "pdf2num") == ["18 9 3"]


def test_a_table_by_speaker_and_a_label_map_of_classes():
    write_table("spk2lang", LANGUAGES)
    write_table("map", {"zu": 0, "gone": 1, "fr": 2, "en": 3})
    settings = {"label_map": "map", "num_archives": 1}
    egs = build(class_table="spk2lang", **settings)
    assert read_lines(egs / "pdf2num") == ["5 0 5 5"]
    assert ark_digests(egs) == ark_digests(build(egs="other", class_table="utt2lang", **settings))


def test_an_edit_of_the_table_outdates_the_egs():
    egs = build(class_table="utt2lang")
    assert not Run(stage_for(class_table="utt2lang"), 0).state.stale
    edit_table("data/utt2lang", **{"s9-u0": "de"})
    assert "gives other classes to s9-u0, sp0.9-s9-u0" in verify(egs).problems[0]
    assert ChunkSource(build(class_table="utt2lang")).speakers == ["de", "en", "fr", "zu"]


def test_a_class_that_is_held_out_wholly_is_named():
    Path("list").write_text("s0\ns9\n")
    plan, _, _ = sides(heldout_speakers="list")
    assert any(warning.endswith("nothing of 1 class: zu") for warning in plan.warnings)


@pytest.mark.parametrize(
    ("value", "message"), [(None, "no value for 2 utterances"), ("old norse", "several words")]
)
def test_a_bad_table_is_refused(value, message):
    edit_table("data/utt2lang", **{"s0-u0": value})
    with pytest.raises(EgsflowError, match=message):
        sides()


@pytest.mark.kaldi
def test_kaldi_writes_the_same_records():
    egs = build(class_table="utt2lang", requantize=True)
    ranges = egs / "temp/ranges.1"
    used = read_table(ranges)
    write_table("used.scp", {k: v for k, v in read_table("data/feats.scp").items() if k in used})
    run("nnet3-xvector-get-egs", "--num-pdfs=3", ranges, "scp:used.scp", "ark,scp:k.ark,k.scp")
    assert sorted(records_of(egs / "egs.1.scp")) == sorted(records_of("k.scp"))


@pytest.mark.parametrize(
    ("wanted", "left"), [(5, "en en fr fr zu"), (7, "en fr zu")], ids=["two stay", "one stays"]
)
def test_the_draw_of_held_out_speakers_spares_small_classes(wanted, left):
    for seed in range(4):
        _, train, valid = sides(num_heldout_speakers=wanted, seed=seed)
        assert sorted(LANGUAGES[each] for each in set(map(person, train + valid))) == left.split()


def test_the_draw_never_takes_the_last_speaker_of_a_class():
    with pytest.raises(EgsflowError, match="only 7 can go without taking the last speaker"):
        sides(num_heldout_speakers=8)


def test_a_speaker_who_was_held_out_stays_so_whatever_the_class():
    Path("list").write_text("s0\ns9\n")
    build(heldout_speakers="list", virtual=True)
    _, train, valid = sides(num_heldout_speakers=2)
    assert {"s0", "s9"}.isdisjoint(map(person, train + valid))
