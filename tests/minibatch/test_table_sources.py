"""FrameSource and UtteranceSource."""

import pickle
import tracemalloc
from pathlib import Path

import kaldiio
import numpy as np
import pytest

from egsflow import EgsflowError, FrameSource, Minibatches, UtteranceSource
from support import corpora
from support.corpora import CM, CM2, CM3, write_table
from support.running import run
from support.samples import SAMPLES

FEATS, ALI, PHONES, LATTICES = (
    f"ark:{SAMPLES}/inputs/{name}.txt" for name in ("feats", "ali", "phones", "lat")
)
MATRICES = dict(kaldiio.load_ark(FEATS[4:]))
ALIGNMENTS = {
    key: list(map(int, line.split())) for key, line in corpora.read_table(ALI[4:]).items()
}


def rows_of(batches):
    return {key: (batch, row) for batch in batches for row, key in enumerate(batch.keys)}


@pytest.mark.parametrize("window_frames", [1, 40, 1000])
def test_each_frame_comes_once_with_its_context_and_labels(window_frames):
    write_table("speaker", {"utt1": 0, "utt2": 2, "utt3": 2})
    kaldiio.save_ark("doubled", {key: 2 * each[:, :1] for key, each in MATRICES.items()})
    source = FrameSource(
        {"mfcc": FEATS, "doubled": "ark:cat doubled |"},
        {"state": ALI, "speaker": "ark:speaker", "pdf": f"ark:{SAMPLES}/inputs/hard.post"},
        left_context=2,
        right_context=1,
        window_frames=window_frames,
    )
    batches = list(Minibatches(source, 10))
    assert [len(batch.keys) for batch in batches] == [10] * 7 + [2]
    rows = rows_of(batches)
    assert source.total_frames == len(rows) == 72
    for key, (batch, row) in rows.items():
        utterance, time = key.split("-")
        expected = np.pad(MATRICES[utterance], ((2, 1), (0, 0)), "edge")[int(time) :][:4]
        assert np.array_equal(batch.features[row], expected)
        assert np.array_equal(batch.streams["doubled"][row], 2 * expected[:, :1])
        assert batch.labels[row] == ALIGNMENTS[utterance][int(time)]
        assert batch.streams["pdf"][row] == (int(utterance[3]) + int(time)) % 5
    assert (
        source.label_counts().tolist()
        == np.bincount(np.concatenate([*ALIGNMENTS.values()])).tolist()
    )
    assert source.label_counts("speaker").tolist() == [24, 0, 48]
    assert list(rows) != list(rows_of(Minibatches(source, 10, epoch=1)))
    copy = pickle.loads(pickle.dumps(source))
    assert list(rows_of(Minibatches(copy, 7, start_frame=33, end_frame=72))) == list(rows)[33:]


def test_a_frame_source_holds_only_its_window():
    features = corpora.random_features(speakers=30, each=10, lengths=(200, 201), dim=100)
    corpora.write_data_dir("data", features, compression=None)
    next(iter(Minibatches(FrameSource(FEATS), 1)))  # Compiling is not the source's memory.
    tracemalloc.start()
    source = FrameSource("scp:data/feats.scp", window_frames=4000)
    speakers = [
        len({key.split("-")[0] for key in batch.keys}) for batch in Minibatches(source, 250)
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("data/feats.ark").stat().st_size / 5
    assert len(speakers) == 240
    assert min(speakers) > 8


@pytest.mark.kaldi
@pytest.mark.parametrize("method", [CM, CM2, CM3])
def test_both_sources_decode_as_kaldi_does(method):
    run("copy-feats", "--compress", f"--compression-method={method}", FEATS, "ark,scp:cm,cm.scp")
    run("copy-feats", "ark:cm", "ark:decoded")
    run("copy-int-vector", ALI, "ark:ali")
    decoded = dict(kaldiio.load_ark("decoded"))
    for key, (batch, row) in rows_of(Minibatches(FrameSource("scp:cm.scp", "ark:ali"), 9)).items():
        utterance, time = key.split("-")
        assert batch.features[row].tobytes() == decoded[utterance][int(time)].tobytes()
        assert batch.labels[row] == ALIGNMENTS[utterance][int(time)]
    for key, (batch, row) in rows_of(Minibatches(UtteranceSource("ark:cm"), 2)).items():
        assert batch.features[row, : batch.lengths[row]].tobytes() == decoded[key].tobytes()


def test_utterances_come_whole_and_padded_with_all_that_describes_them():
    Path("text").write_text("\ufeffutt1 grüß  dich\r\nutt2\r\nutt3 bye")
    write_table("speaker", {"utt1": 0, "utt2": 2, "utt3": 2})
    source = UtteranceSource(
        FEATS,
        {"state": ALI, "speaker": "ark:speaker"},
        phones=PHONES,
        transcripts="text",
        lattices=LATTICES,
    )
    (batch,) = Minibatches(source, batch_frames=72)
    assert batch.features.shape == (3, 36, 4)
    assert dict(zip(batch.keys, batch.transcripts, strict=True)) == {
        "utt1": ["grüß", "dich"],
        "utt2": [],
        "utt3": ["bye"],
    }
    for row, key in enumerate(batch.keys):
        frames = len(MATRICES[key])
        assert batch.lengths[row] == batch.lattices[row].num_frames == frames
        assert np.array_equal(
            batch.features[row], np.pad(MATRICES[key], ((0, 36 - frames), (0, 0)))
        )
        assert batch.labels[row].tolist() == ALIGNMENTS[key] + [-1] * (36 - frames)
        assert np.flatnonzero(batch.sentence_ends[row]).tolist() == [frames - 1]
        phones = [
            (int(key[3]) + t // 3) % 3 + 1 if t % 3 == 0 and t < frames else 0 for t in range(36)
        ]
        assert batch.phone_boundaries[row].tolist() == phones
    assert sorted(batch.streams["speaker"]) == [0, 2, 2]
    assert source.label_counts("speaker").tolist() == [1, 0, 2]
    assert all(
        batch.lengths.sum() <= 36
        for batch in Minibatches(source, batch_frames=36, epoch_frames=720)
    )


def printed_lattices(path, compact):
    """Arcs and final weights, from the text that lattice-copy wrote."""
    lattices = {}
    for entry in Path(path).read_text().strip().split("\n\n"):
        key, *lines = entry.split("\n")
        arcs, finals = lattices[key.strip()] = [], {}
        for words in map(str.split, lines):
            graph, acoustic, *string = (words.pop() if "," in words[-1] else "0,0").split(",")
            ids = "".join(string).split("_") if compact or len(words) == 1 else words[2:3]
            weight = (
                float(graph),
                float(acoustic),
                tuple(int(each) for each in ids if each not in ("", "0")),
            )
            if len(words) == 1:
                finals[int(words[0])] = weight
            else:
                arcs.append((int(words[0]), int(words[1]), int(words[-1]), *weight))
    return lattices


@pytest.mark.kaldi
@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize(
    "source", ["ark:binary", "scp:binary.scp", "ark:text", "ark:gzip -c binary | gunzip |"]
)
def test_lattices_have_the_arcs_that_lattice_copy_prints(compact, source):
    lattices = Path(LATTICES[4:]).read_text().replace("3 4 1 0.5,3.25,1_1_2", "3 4 1 0,0,1_1_2")
    Path("given").write_text(lattices.replace("\n4 0,0,\n", "\n4 5 0 0,0,\n5 1.5,-2,\n"))
    form = f"--write-compact={str(compact).lower()}"
    run("lattice-copy", form, "ark:given", "ark,scp:binary,binary.scp")
    run("lattice-copy", form, "ark:given", "ark,t:text")
    (batch,) = Minibatches(UtteranceSource(FEATS, lattices=source), 3)
    found = {
        key: (each.arcs, each.finals) for key, each in zip(batch.keys, batch.lattices, strict=True)
    }
    assert found == printed_lattices("text", compact)


@pytest.mark.kaldi
def test_binary_phone_lengths_are_read():
    run("gmm-init-mono", SAMPLES / "inputs/topo", "4", "model", "tree")
    run("ali-to-phones", "--write-lengths", "model", ALI, "ark:phones")
    binary, text = (
        next(iter(Minibatches(UtteranceSource(FEATS, phones=each), 3)))
        for each in ("ark:phones", PHONES)
    )
    assert np.array_equal(binary.phone_boundaries, text.phone_boundaries)


def swapped(table):
    return f"ark:sed -e s/utt1/x/ -e s/utt2/utt1/ -e s/x/utt2/ {table[4:]} |"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"lattices": swapped(LATTICES)},
            r"utterance utt. in ark:sed.*it has .. frames, but the features have",
        ),
        ({"phones": swapped(PHONES)}, "but the features have"),
        ({"labels": swapped(ALI)}, "utt1 .* 36 frames, but the features have 24"),
        ({"features": {"a": FEATS, "b": swapped(FEATS)}}, "but the features have"),
        (
            {"features": {"a": FEATS, "b": f"ark:head -n 25 {FEATS[4:]} |"}},
            "lacks the utterance utt2",
        ),
        ({"features": f"ark:cat {FEATS[4:]} {FEATS[4:]} |"}, "has utt1 twice"),
        ({"phones": ALI}, "--write-lengths"),
        ({"labels": f"ark:{SAMPLES}/inputs/soft.post"}, "one label of weight 1"),
        ({"labels": "ark:echo other 1 |"}, "3 utterances without"),
        ({"labels": {"input": ALI}}, "names both"),
    ],
)
def test_tables_that_disagree_are_errors(options, message):
    with pytest.raises(EgsflowError, match=message):
        list(Minibatches(UtteranceSource(**{"features": FEATS} | options), 3))


def test_an_unaligned_utterance_is_left_out_with_a_warning(caplog):
    assert FrameSource(FEATS, f"ark:grep -v utt2 {ALI[4:]} |").total_frames == 36
    assert "leaving out 1 utterance without" in caplog.text


@pytest.mark.kaldi
@pytest.mark.parametrize("table", ["ark:post", "scp:post.scp"])
def test_binary_posteriors_are_not_taken_for_integers(table):
    run("ali-to-post", ALI, "ark,scp:post,post.scp")
    assert np.array_equal(
        FrameSource(FEATS, table).label_counts(), FrameSource(FEATS, ALI).label_counts()
    )
    run("copy-post", f"ark:{SAMPLES}/inputs/soft.post", "ark,scp:post,post.scp")
    with pytest.raises(EgsflowError, match="one label of weight 1"):
        FrameSource(FEATS, table)


def test_a_permissive_scp_leaves_out_what_cannot_be_read():
    kaldiio.save_ark("feats", MATRICES, scp="feats.scp")
    corpora.edit_table("feats.scp", utt2="nowhere:7")
    assert UtteranceSource("scp,p:feats.scp").total_frames == 36


@pytest.mark.parametrize("kind", [FrameSource, UtteranceSource])
@pytest.mark.parametrize("rspecifier", ["scp:data/feats.scp", "ark:data/feats.ark"])
def test_features_rewritten_between_epochs_are_an_error(kind, rspecifier):
    features = corpora.random_features()
    corpora.write_data_dir("data", features)
    source = kind(rspecifier)
    list(Minibatches(source, 64))
    corpora.write_data_dir("data", {key: each + 1 for key, each in features.items()})
    with pytest.raises(EgsflowError, match=r"feats\.ark has changed"):
        list(Minibatches(source, 64, epoch=1))
