import json
import logging
import pickle
import shutil
from collections import Counter
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egsflow import ChunkSource, CorpusSource, EgsflowError, Minibatches
from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.minibatch.sources.sweeps import GroupedSweeps
from support.audio import kaldi
from support.corpora import (
    CM,
    CM2,
    edit_table,
    features_of_lengths,
    random_features,
    read_lines,
    read_table,
    write_data_dir,
    write_table,
)
from support.running import build


def keys_of(batches):
    return [key for batch in batches for key in batch.keys]


def ids_of(batches):
    return [key.rsplit("-", 3)[0] for key in keys_of(batches)]


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert (one.keys, one.state) == (other.keys, other.state)
        assert np.array_equal(one.features, other.features)


@pytest.mark.kaldi
@pytest.mark.parametrize(("form", "dim"), [(CM, 4), (CM, 23), (CM, 80), (CM2, 4), (None, 4)])
def test_a_sweep_is_kaldis_values_for_one_chunk_of_every_utterance(form, dim):
    features = random_features(lengths=(5, 90), dim=dim)
    source = CorpusSource(write_data_dir("data", features, compression=form), (8, 60))
    stored = kaldi("copy-feats scp:data/feats.scp")
    assert (source.dim, source.speakers) == (dim, [f"s{n}" for n in range(6)])
    assert source.label_counts().tolist() == [7] * 6
    sweeps = [list(Minibatches(source, 4, epoch=epoch)) for epoch in range(2)]
    for sweep in sweeps:
        assert sorted(ids_of(sweep)) == sorted(features)
        assert len({batch.features.shape[1] for batch in sweep}) > 6
        for batch in sweep:
            for key, values, label in zip(batch.keys, batch.features, batch.labels, strict=True):
                name, start, length, stated = key.rsplit("-", 3)
                assert int(stated) == label == int(name[1])
                assert 8 <= len(values) == int(length) <= 60
                assert int(start) <= max(len(stored[name]) - len(values), 0)
                assert np.array_equal(values, np.resize(stored[name][int(start) :], values.shape))
    assert ids_of(sweeps[0]) != ids_of(sweeps[1])


def test_starts_and_lengths_reach_both_ends():
    source = CorpusSource(write_data_dir("data", features_of_lengths({"a-1": 22})), (20, 21))
    keys = keys_of(Minibatches(source, 1, epoch_frames=200 * source.total_frames))
    assert set(keys) == {f"a-1-{s}-{n}-0" for n in (20, 21) for s in range(23 - n)}


@pytest.mark.parametrize("size", [1, 2])
def test_ranks_share_each_step_and_its_length(data, size):
    source = CorpusSource(data, (20, 40), chunks_per_speaker=size)
    ranks = [list(Minibatches(source, 2, rank=rank, world_size=3)) for rank in range(3)]
    for whole, *parts in zip(Minibatches(source, 6), *ranks, strict=True):
        assert keys_of(part for part in parts if part.mask.all()) == whole.keys
        assert {part.features.shape[1] for part in parts} == {whole.features.shape[1]}


@pytest.mark.parametrize("size", [1, 2])
def test_resuming_is_exact_and_another_batch_size_loses_nothing(data, size):
    source = CorpusSource(data, (20, 40), chunks_per_speaker=size)
    batches = list(Minibatches(source, 4, epoch=3, seed=7))
    state = json.loads(json.dumps(batches[2].state))
    same, other = Minibatches(pickle.loads(pickle.dumps(source)), 4), Minibatches(source, 10)
    same.load_state_dict(state)
    other.load_state_dict(state)
    assert_same(same, batches[3:])
    assert ids_of(other) == ids_of(batches[3:])
    with pytest.raises(EgsflowError, match="another source"):
        Minibatches(CorpusSource(data, (19, 41), chunks_per_speaker=size), 4).load_state_dict(state)


def test_batch_frames_is_filled_at_any_length(data):
    for batch in list(Minibatches(CorpusSource(data, (5, 40)), batch_frames=100))[:-1]:
        assert len(batch.keys) == 100 // batch.features.shape[1]


def test_a_plan_gives_its_filters_split_and_labels(data):
    write_table("labels", {f"s{n}": 7 - n for n in range(8)})
    egs = build(virtual=True, min_frames_per_utt=50, num_heldout_speakers=2, label_map="labels")
    for subset in ("train", "valid", "train_subset"):
        source = CorpusSource(egs, 30, subset=subset)
        labels = {key.rsplit("-", 3)[0]: key[-1] for key in keys_of(Minibatches(source, 5))}
        assert labels == read_table(egs / f"temp/utt2int.{subset}")
        assert source.speakers == ChunkSource(egs).speakers == [f"s{7 - n}" for n in range(8)]


def test_a_batch_is_distinct_speakers_with_chunks_of_distinct_recordings():
    takes = [(s, u) for s in range(12) for u in range(4 + s % 3)]
    ids = [f"s{s}-u{u}{copy}" for s, u in takes for copy in ("", "-noise")]
    source = CorpusSource(
        write_data_dir("data", features_of_lengths(dict.fromkeys(ids, 30))),
        20,
        chunks_per_speaker=3,
    )
    ranks = [list(Minibatches(source, 9, rank=rank, world_size=2)) for rank in range(2)]
    for batch in ranks[0] + ranks[1]:
        assert set(Counter(batch.labels.tolist()).values()) == {3}
        assert len({name.removesuffix("-noise") for name in ids_of([batch])}) == len(batch.keys)
    assert set(ids_of(ranks[0] + ranks[1])) == set(ids)
    labels = np.concatenate([batch.labels[batch.mask] for batch in ranks[0] + ranks[1]])
    assert np.bincount(labels).tolist() == source.label_counts().tolist()


@given(st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=6), min_size=1), st.integers(2, 5))
def test_groups_cover_all_with_as_many_recordings_as_exist(speakers, size):
    rows = [(s, r) for s, own in enumerate(speakers) for r, n in enumerate(own) for _ in range(n)]
    labels, recordings = np.array(rows, np.int32).T
    sweeps = GroupedSweeps(labels, recordings, size, None)
    members, order = sweeps.draw(SeededRandom(0, Purpose.SWEEP))
    assert set(members.ravel()) == set(range(len(rows)))
    assert sorted(order) == list(range(len(members)))
    for group in members:
        (speaker,) = set(labels[group])
        assert len(set(recordings[group])) == min(size, len(speakers[speaker]))


def test_a_dominant_speaker_gets_stand_ins_and_a_warning(caplog):
    lengths = {f"s{s}-u{u}": 30 for s in range(5) for u in range(2 if s else 40)}
    data = write_data_dir("data", features_of_lengths(lengths))
    for batch in Minibatches(CorpusSource(data, 20, chunks_per_speaker=2), 8):
        assert list(Counter(batch.labels.tolist()).values()) == [2] * 4
    assert caplog.text.count("stand in") == 1


def test_pipes_ranges_empty_utterances_and_no_lengths(data, features, caplog):
    kaldiio.save_mat("one.mat", features["s0-u0"])
    kaldiio.save_mat("empty.mat", np.zeros((0, 0), "f4"))
    ranged = read_table(data / "feats.scp")["s0-u2"] + "[0:9]"
    edit_table(
        data / "feats.scp", **{"s0-u0": "cat one.mat |", "s0-u1": "empty.mat", "s0-u2": ranged}
    )
    (data / "utt2num_frames").unlink()
    (batch,) = Minibatches(CorpusSource(data, 70), 50)
    chunks = dict(zip(ids_of([batch]), batch.features, strict=True))
    assert np.array_equal(chunks["s0-u0"], np.resize(features["s0-u0"], (70, 4)))
    assert np.array_equal(chunks["s0-u2"][:60], chunks["s0-u2"][10:])
    assert len(chunks) == 41
    assert "1 utterance of 0 frames left out: s0-u1" in caplog.text


@pytest.mark.parametrize("kind", ["virtual", "plan", "tables"])
def test_a_copy_of_the_features_serves_instead(data, kind):
    def source(**options):
        if kind == "virtual":
            return ChunkSource("egs", **options)
        return CorpusSource("egs" if kind == "plan" else data, 30, **options)

    build(virtual=True)
    expected, content = list(Minibatches(source(), 4)), (data / "feats.ark").read_bytes()
    Path("local/data").mkdir(parents=True)
    with pytest.raises(EgsflowError, match=r"feature_dir lacks .*local/feats\.ark"):
        source(feature_dir="local")
    for wrong in (content[:-1], content[:-1] + bytes([content[-1] ^ 1])):
        Path("local/data/feats.ark").write_bytes(wrong)
        with pytest.raises(EgsflowError, match="differs from"):
            source(feature_dir="local")
    shutil.copy(data / "feats.ark", "local/data")
    (data / "feats.ark").unlink()
    for folder in ("local", "local/data"):
        assert_same(Minibatches(source(feature_dir=folder), 4), expected)


def test_features_that_change_under_a_source_are_an_error(data):
    source = CorpusSource(data, 30)
    write_data_dir("data", random_features(seed=1))
    with pytest.raises(EgsflowError, match="has changed"):
        list(Minibatches(source, 4))


@pytest.mark.parametrize(
    ("options", "size", "message"),
    [
        ({"chunks_per_speaker": 4}, 6, r"\(4\) must divide batch_size \(6\)"),
        ({"chunks_per_speaker": 2}, 14, "needs 7 distinct speakers"),
        ({"frames": (40, 20)}, 4, "shortest, longest"),
        ({"frames": 2.5}, 4, "whole number"),
        ({"subset": "valid"}, 4, "a subset needs an egs directory"),
    ],
)
def test_what_cannot_work_is_refused_at_once(data, options, size, message):
    with pytest.raises(EgsflowError, match=message):
        Minibatches(CorpusSource(data, **options), size)


def test_drop_last_gives_only_full_batches(data, caplog):
    for source, count in ((CorpusSource(data, 30), 5), (ChunkSource(build()), 9)):
        for rank in range(2):
            batches = Minibatches(source, 4, drop_last=True, rank=rank, world_size=2)
            assert [each.mask.sum() for each in batches] == [4] * count == [4] * len(batches)
            assert [each.progress for each in batches][-1] == 1
    assert not [each for each in caplog.records if each.levelno == logging.WARNING]
    with pytest.raises(EgsflowError, match="drop_last leaves no batch"):
        Minibatches(source, 31, drop_last=True)
    assert "3 of 3 archives" in caplog.text
    assert "fewer examples (30) than a step takes (31)" in caplog.text


def add_noise(batch, rng):
    batch.features = batch.features + rng.normal(size=batch.features.shape).astype("f4")
    return batch


@pytest.mark.parametrize("kind", ["corpus", "archives", "virtual"])
def test_threads_and_resuming_leave_a_transforms_draws_alone(data, kind):
    source = (
        CorpusSource(data) if kind == "corpus" else ChunkSource(build(virtual=kind == "virtual"))
    )
    options = {"batch_size": 3, "epoch_frames": 3 * source.total_frames}
    plain = list(Minibatches(source, **options))
    expected = list(Minibatches(source, transform=add_noise, read_ahead=0, **options))
    assert all(each.streams["input"] is each.features for each in expected)
    draws = [(a.features - b.features).flat[0] for a, b in zip(expected, plain, strict=True)]
    assert len(set(np.round(draws, 4))) > len(draws) - 3
    threaded = Minibatches(source, transform=add_noise, threads=5, **options)
    assert_same(threaded, expected)
    threaded.load_state_dict(expected[6].state)
    assert_same(threaded, expected[7:])


def test_a_transform_has_its_ranks_generator_and_must_return_the_batch(data):
    source, draws = CorpusSource(data), []
    for rank in range(2):
        options = {
            "rank": rank,
            "world_size": 2,
            "transform": lambda _, r: draws.append(r.random()),
        }
        with pytest.raises(EgsflowError, match="must return the batch, not NoneType"):
            list(Minibatches(source, 4, read_ahead=0, **options))
    assert draws[0] != draws[1]


def test_heldout_carries_the_other_tables(data, features):
    tables = {
        "segments": {key: f"r{key[1]}{int(key[-1]) % 2} {key[-1]} 9" for key in features},
        "wav.scp": {f"r{n // 2}{n % 2}": f"sox {n}.sph -t wav - |" for n in range(12)},
        "vad.scp": {key: f"vad.ark:{n}" for n, key in enumerate(features)},
        "spk2gender": {f"s{n}": "f" for n in range(6)},
    }
    for name, table in tables.items():
        write_table(data / name, table)
    heldout = build(num_heldout_speakers=2) / "heldout"
    numbers = {line[1] for line in read_lines(heldout / "spk2utt")}
    for name, table in tables.items():
        assert read_table(heldout / name) == {k: v for k, v in table.items() if k[1] in numbers}
    write_table(data / "spk2gender", {f"s{n}": "m" for n in range(6)})
    build(num_heldout_speakers=2)
    assert set(read_table(heldout / "spk2gender").values()) == {"m"}


def test_a_transform_may_crop_and_compute_in_doubles(data):
    def crop(batch, rng):
        batch.features = batch.features[:, :7] + rng.normal(size=1)
        return batch

    batch = next(iter(Minibatches(CorpusSource(data), 2, transform=crop)))
    assert (batch.features.dtype, batch.lengths.tolist()) == (np.float32, [7, 7])
