"""Several corpora, labels that stay put, and label tables. Both sources take every test."""

import json
import pickle
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

from egsflow import AudioSource, Augment, CorpusSource, EgsflowError, Minibatches
from support.audio import make_feats, write_conf, write_folder, write_sound
from support.corpora import write_data_dir, write_table
from support.packing import pack

BOTH = {"vox": "vox", "cn": "cn"}
LANGUAGES = {"s0": "en", "s1": "en", "s2": "en", "s3": "fr"}


@dataclass
class Corpora:
    """Each utterance holds one number throughout, so that a chunk shows whose it is."""

    kind: type
    numbers: dict = field(default_factory=dict)

    def write(self, folder, counts, frames=30):
        """`counts` are the utterances of each speaker."""
        speakers = {f"{name}-u{n}": name for name, count in counts.items() for n in range(count)}
        numbers = {each: len(self.numbers) + n + 1 for n, each in enumerate(speakers)}
        self.numbers |= {f"{folder}-{each}": number for each, number in numbers.items()}
        if self.kind is CorpusSource:
            values = {each: np.full((frames, 3), n, np.float32) for each, n in numbers.items()}
            write_data_dir(folder, values, speakers, compression=None)
            return
        for each, number in numbers.items():
            write_sound(f"{folder}/{each}.wav", np.full(160 * frames, number, np.int16))
        write_table(f"{folder}/wav.scp", sorted((each, f"{folder}/{each}.wav") for each in numbers))
        write_table(f"{folder}/utt2spk", sorted(speakers.items()))

    def source(self, paths=BOTH, **arguments):
        return self.kind(paths, 10, **arguments)

    def number_in(self, chunk):
        [value] = np.unique(chunk)
        return round(value * (1 if self.kind is CorpusSource else 32768))


@pytest.fixture(params=[CorpusSource, AudioSource])
def corpora(request):
    made = Corpora(request.param)
    made.write("vox", {"s0": 12, "s1": 6, "s2": 4, "s3": 2})
    made.write("cn", {"s0": 4, "z": 4}, frames=60)
    write_table("vox/spk2lang", LANGUAGES.items())
    write_table("cn/spk2lang", [("s0", "zh"), ("z", "zh")])
    return made


def drawn(source, sweeps=1, batch_size=2, stream="output"):
    """The id and the label of each example."""
    return [
        (key.rsplit("-", 3)[0], label)
        for epoch in range(sweeps)
        for batch in Minibatches(source, batch_size, epoch=epoch)
        for key, label in zip(batch.keys, batch.streams[stream].tolist(), strict=True)
    ]


def speaker_of(utterance):
    return utterance.rpartition("-")[0]


def corpus_counts(source, **options):
    return Counter(each.partition("-")[0] for each, _ in drawn(source, **options))


def test_ids_and_speakers_get_their_corpus_as_a_prefix(corpora):
    source = corpora.source()
    assert source.speakers == ["vox-s0", "vox-s1", "vox-s2", "vox-s3", "cn-s0", "cn-z"]
    assert source.label_counts().tolist() == [12, 6, 4, 2, 4, 4]
    seen = []
    for batch in Minibatches(source, 5):
        for key, chunk, label in zip(batch.keys, batch.features, batch.labels, strict=True):
            utterance, _, _, stated = key.rsplit("-", 3)
            assert corpora.number_in(chunk) == corpora.numbers[utterance]
            assert (source.speakers[label], int(stated)) == (speaker_of(utterance), label)
            seen.append(utterance)
    assert sorted(seen) == sorted(corpora.numbers)


def test_merged_speakers_are_one_class(corpora):
    source = corpora.source(merge_speakers=True)
    assert source.speakers == ["s0", "s1", "s2", "s3", "z"]
    assert source.label_counts().tolist() == [16, 6, 4, 2, 4]
    assert {each[:2] for each, label in drawn(source) if label == 0} == {"vo", "cn"}


@pytest.mark.parametrize("size", [1, 2])
def test_weights_are_the_shares_of_every_sweep(corpora, size):
    source = corpora.source(weights={"vox": 1, "cn": 3}, chunks_per_speaker=size)
    assert corpus_counts(source) == {"vox": 8, "cn": 24}
    assert source.label_counts()[4:].tolist() == [12, 12]
    uses = Counter(each for each, _ in drawn(source, sweeps=60))
    assert set(uses) == set(corpora.numbers)
    assert max(uses[f"vox-s0-u{n}"] for n in range(12)) < 40


def test_a_weight_of_0_keeps_the_labels_alone(corpora):
    source = corpora.source(weights={"vox": 0, "cn": 1})
    assert source.speakers == corpora.source().speakers
    assert corpus_counts(source) == {"cn": 8}


def test_a_printed_source_tells_its_corpora(corpora):
    assert str(corpora.source(weights={"vox": 3, "cn": 1})).splitlines() == [
        f"{corpora.kind.__name__}(32 utterances, 6 speakers, 12.0 seconds",
        "  vox: 24 utterances, 4 speakers, 7.2 seconds, 75.0% of a sweep",
        "  cn: 8 utterances, 2 speakers, 4.8 seconds, 25.0% of a sweep",
        ")",
    ]


def test_saved_speakers_keep_their_places(corpora):
    source = corpora.source("vox", speakers=["s2", "gone", "s0"])
    assert source.speakers == ["s2", "gone", "s0", "s1", "s3"]
    assert source.label_counts().tolist() == [4, 0, 12, 6, 2]
    assert all(source.speakers[label] == speaker_of(each) for each, label in drawn(source))
    plain = corpora.source("vox")
    assert corpora.source("vox", speakers=plain.speakers).fingerprint == plain.fingerprint


def test_saved_speakers_that_lack_the_prefix_are_refused(corpora):
    with pytest.raises(EgsflowError, match=r"speakers matches nobody.*named like vox-s0"):
        corpora.source(speakers=corpora.source("vox").speakers)


def test_excluded_speakers_lose_their_label_unless_it_was_saved(corpora):
    source = corpora.source(exclude=["vox-s0", "cn-z"])
    assert source.speakers == ["vox-s1", "vox-s2", "vox-s3", "cn-s0"]
    assert {speaker_of(each) for each, _ in drawn(source)} == set(source.speakers)
    saved = corpora.source().speakers
    source = corpora.source(exclude=["vox-s0"], speakers=saved)
    assert (source.speakers, source.label_counts()[0]) == (saved, 0)


def test_an_excluded_speakers_speed_copies_go_too(corpora):
    corpora.write("fast", {"a": 2, "b": 2, "sp0.9-a": 2, "sp0.9-b": 2})
    assert corpora.source("fast", exclude=["a"]).speakers == ["b", "sp0.9-b"]


@pytest.mark.parametrize("size", [1, 2])
def test_speaker_balance_goes_from_speech_to_speakers(corpora, size):
    def counts(balance):
        source = corpora.source(speaker_balance=balance, chunks_per_speaker=size)
        counted = np.bincount([label for _, label in drawn(source, sweeps=50)]) / 50
        assert abs(counted - source.label_counts()).max() < 1
        return counted

    speech = np.array([12, 6, 4, 2, 8, 8])
    for balance in (0, 0.5, 1):
        shares = speech ** (1 - balance)
        assert np.allclose(counts(balance), 32 * shares / shares.sum(), atol=0.5)


def test_speakers_are_balanced_within_a_weighted_corpus(corpora):
    source = corpora.source(weights={"vox": 1, "cn": 1}, speaker_balance=1)
    assert np.bincount([label for _, label in drawn(source)]).tolist() == [4, 4, 4, 4, 8, 8]


def test_label_streams_come_from_tables_by_utterance_or_speaker(corpora):
    write_table("takes", ((each, each[-1]) for each in corpora.numbers))
    labels = {"language": "spk2lang", "take": "takes", "corpus": "utt2corpus"}
    source = corpora.source(labels=labels, label_names={"language": ["zh", "de"]})
    assert source.label_names["language"] == ["zh", "de", "en", "fr"]
    assert source.label_counts("language").tolist() == [8, 0, 22, 2]
    expected = {
        "language": lambda each: LANGUAGES.get(speaker_of(each).removeprefix("vox-"), "zh"),
        "take": lambda each: each[-1],
        "corpus": lambda each: each.partition("-")[0],
    }
    for stream, value_of in expected.items():
        names = source.label_names[stream]
        assert all(names[label] == value_of(each) for each, label in drawn(source, stream=stream))


def test_a_class_table_gives_the_labels_and_is_balanced(corpora):
    source = corpora.source("vox", class_table="spk2lang", speaker_balance=1)
    assert source.speakers == ["en", "fr"]
    examples = drawn(source)
    assert all(source.speakers[label] == LANGUAGES[speaker_of(each)] for each, label in examples)
    assert Counter(label for _, label in examples) == {0: 12, 1: 12}


def test_the_copy_of_a_duplicate_takes_its_own_originals_class(corpora):
    corpora.write("twins", {"a": 1, "b": 1, "sp0.9-b": 1})
    write_table("twins/utt2uniq", [(each, "a-u0") for each in ("a-u0", "b-u0", "sp0.9-b-u0")])
    write_table("twins/utt2lang", [("a-u0", "en"), ("b-u0", "fr")])
    assert corpora.source("twins", class_table="utt2lang").label_counts().tolist() == [1, 2]


def test_speed_copies_take_the_class_of_their_speaker(corpora):
    corpora.write("fast", {"a": 2, "b": 2, "sp0.9-a": 2, "sp0.9-b": 2})
    write_table("fast/spk2lang", [("a", "en"), ("b", "fr")])
    assert corpora.source("fast", class_table="spk2lang").label_counts().tolist() == [4, 4]


@pytest.mark.parametrize("size", [1, 2])
def test_ranks_threads_copies_and_a_resume_give_the_same_batches(corpora, size):
    def source():
        return corpora.source(
            weights={"vox": 2, "cn": 1},
            speaker_balance=0.5,
            exclude=["vox-s3"],
            labels={"language": "spk2lang"},
            chunks_per_speaker=size,
        )

    def content(batches):
        return [
            (batch.keys, batch.features.tobytes(), batch.streams["language"].tolist())
            for batch in batches
        ]

    whole = list(Minibatches(source(), 2, epoch=3))
    copy = pickle.loads(pickle.dumps(source()))
    assert content(Minibatches(copy, 2, epoch=3, threads=3)) == content(whole)
    resumed = Minibatches(source(), 2)
    resumed.load_state_dict(json.loads(json.dumps(whole[4].state)))
    assert content(resumed) == content(whole[5:])

    ranks = [list(Minibatches(source(), 2, epoch=3, rank=n, world_size=2)) for n in range(2)]
    assert len(ranks[0]) == len(ranks[1])
    shared = [key for batch in ranks[0] + ranks[1] for key in np.array(batch.keys)[batch.mask]]
    assert Counter(key.rsplit("-", 3)[0] for key in shared) == Counter(
        key.rsplit("-", 3)[0] for batch in whole for key in batch.keys
    )


def test_whatever_changes_the_batches_changes_the_fingerprint(corpora):
    changes = [
        {},
        {"paths": {"a": "vox", "b": "cn"}},
        {"weights": {"vox": 1, "cn": 1}},
        {"weights": {"vox": 2, "cn": 1}},
        {"merge_speakers": True},
        {"speakers": ["cn-z"]},
        {"exclude": ["cn-z"]},
        {"speaker_balance": 0},
        {"speaker_balance": 1},
        {"class_table": "spk2lang"},
        {"labels": {"language": "spk2lang"}},
    ]
    assert len({corpora.source(**change).fingerprint for change in changes}) == len(changes)


REFUSALS = [
    ({"paths": {}}, "is an empty dict"),
    ({"paths": {"a b": "vox"}}, "must be one word"),
    ({"paths": {"a": ""}}, "must be a path"),
    ({"paths": "vox", "weights": {"vox": 1}}, "weights are for several corpora"),
    ({"weights": {"vox": 1}}, "weights must name just the corpora vox, cn"),
    ({"weights": {"vox": -1, "cn": 1}}, "must be a number of 0 or more"),
    ({"weights": {"vox": 0, "cn": 0}}, "all weights are 0"),
    ({"exclude": ["s0"]}, "match nobody: s0; speakers are named like vox-s0"),
    ({"exclude": "cn-z"}, "must be a list of names"),
    ({"paths": "cn", "exclude": ["s0", "z"]}, "leaves no utterance"),
    ({"speakers": ["cn-z", "cn-z"]}, "has names twice"),
    ({"speakers": {"cn-z"}}, "must be a list of names"),
    ({"speaker_balance": 2}, "from 0 to 1"),
    ({"labels": {"output": "spk2lang"}}, "needs a name other than"),
    ({"labels": {"age": "utt2age"}}, "there is no table .*vox/utt2age"),
    ({"class_table": "vox/spk2lang"}, "has no value for 4 utterances: z-u0"),
]


def test_refusals_name_their_cause(corpora):
    for arguments, message in REFUSALS:
        with pytest.raises(EgsflowError, match=message):
            corpora.source(**arguments)


def test_features_of_another_dimension_or_front_end_are_refused():
    write_folder()
    make_feats("wav", "plain")
    make_feats("wav", "same")
    make_feats("wav", "hamming", fbank_config=write_conf("--num-mel-bins=80 --window-type=hanning"))
    make_feats("wav", "narrow", fbank_config=write_conf("--num-mel-bins=40"))
    assert len(CorpusSource({"a": "plain", "b": "same"}).speakers) == 6
    with pytest.raises(EgsflowError, match=r"a and b differ: .*window_type is \w+ and hanning"):
        CorpusSource({"a": "plain", "b": "hamming"})
    with pytest.raises(EgsflowError, match="the dimension is 80 and 40"):
        CorpusSource({"a": "plain", "b": "narrow"})


def test_audio_of_several_rates_needs_a_rate():
    write_folder("wide")
    write_folder("narrow", rate=8000)
    pack("wide", "packed")
    paths = {"wide": "packed", "narrow": "narrow"}
    with pytest.raises(EgsflowError, match=r"8000 Hz \(narrow\) and 16000 Hz \(wide\)"):
        AudioSource(paths)
    source = AudioSource(paths, sample_rate=16000, speaker_level={"narrow": 1})
    assert corpus_counts(source) == {"wide": 6, "narrow": 6}


def test_speed_classes_keep_their_places_when_a_speaker_is_added():
    corpora = Corpora(AudioSource)
    corpora.write("old", {"b": 9, "c": 9})
    corpora.write("new", {"a": 9, "b": 9, "c": 9})
    augment = Augment(speeds=(0.9, 1.0), speed_labels=True)
    saved = corpora.source("old", augment=augment).speakers
    source = corpora.source("new", augment=augment, speakers=saved)
    assert source.speakers == ["b", "c", "sp0.9-b", "sp0.9-c", "a", "sp0.9-a"]
    examples = drawn(source, sweeps=3)
    assert {label for _, label in examples} == set(range(6))
    assert all(source.speakers[label][-1] == each[0] for each, label in examples)

    write_table("new/spk2lang", zip("abc", ["en", "en", "fr"], strict=True))
    assert corpora.source("new", augment=augment, class_table="spk2lang").speakers == ["en", "fr"]


@pytest.mark.parametrize("babble", ["wav", "packed"])
def test_an_excluded_speaker_is_not_heard_in_the_babble(babble):
    for name, level in (("a/1", 1000), ("a/2", 1001), ("b/1", -1000), ("b/2", -1001)):
        write_sound(f"wav/{name}.wav", np.full(4000, level, np.int16))
    pack()
    augment = Augment(babble=babble, noise_prob=1, babble_voices=1, babble_snr=6)

    def least_sample(**arguments):
        source = AudioSource({"vox": "wav"}, 10, augment=augment, **arguments)
        batches = [batch for epoch in range(9) for batch in Minibatches(source, 4, epoch=epoch)]
        return min(abs(batch.features).min() for batch in batches) * 32768

    # The two speakers' voices would cancel.
    assert least_sample(exclude=["vox-b"]) > 1400
    assert least_sample() < 600


def test_a_stand_in_brings_its_own_labels():
    corpora = Corpora(AudioSource)
    corpora.write("vox", {"a": 2})
    corpora.write("cn", {"a": 1})
    Path("cn/a-u0.wav").write_bytes(b"no audio")
    corpora.write("more", {"a": 1})
    Path("cn/wav.scp").write_text("a-u0 cn/a-u0.wav\nb-u0 more/a-u0.wav\n")
    write_table("cn/utt2spk", [("a-u0", "a"), ("b-u0", "b")])
    source = corpora.source(
        merge_speakers=True, skip_bad_audio=True, labels={"corpus": "utt2corpus"}
    )
    names = source.label_names["corpus"]
    examples = drawn(source, stream="corpus")
    assert sorted(names[label] for _, label in examples) == ["cn", "vox", "vox", "vox"]
    assert all(each.startswith(names[label]) for each, label in examples)
