"""Data directories as they really come."""

import os
import pickle
import random
import struct
import tracemalloc
from pathlib import Path

import kaldiio
import numpy as np
import pytest

from egsflow import EgsflowError
from egsflow.corpus import probe
from support import corpora
from support.corpora import edit_table, read_lines, read_table, write_data_dir, write_table
from support.running import (
    FRONT_ENDS,
    ark_digests,
    ark_identities,
    build,
    egsflow,
    get_egs_command,
    plan_for,
    ranges_of,
    run,
)

TABLES = ("feats.scp", "utt2spk", "utt2num_frames", "spk2utt")
UNTIDY = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n") + "\n",
    "tabs": lambda text: text.replace(" ", "\t"),
    "more spaces": lambda text: text.replace(" ", "  ").replace("\n", " \t\n "),
    "no final newline": str.rstrip,
    "unsorted": lambda text: "".join(
        random.Random(len(text)).sample(text.splitlines(True), text.count("\n"))
    ),
    "repeated line": lambda text: text + text.splitlines(True)[2],
}


@pytest.mark.parametrize("change", UNTIDY.values(), ids=UNTIDY)
def test_untidy_tables_give_the_same_archives(data, change):
    expected = ark_digests(build(egs="clean"))
    for table in TABLES:
        (data / table).write_text(change((data / table).read_text()), newline="")
    assert ark_digests(build()) == expected


def test_absent_tables_are_derived(data):
    expected = ark_digests(build(egs="clean"))
    (data / "spk2utt").unlink()
    lengths = (data / "utt2num_frames").replace("lengths")
    assert ark_digests(build()) == expected
    assert read_lines("egs/temp/utt2num_frames") == read_lines(lengths)


def test_numpy_entries_give_the_same_archives(features):
    expected = ark_digests(build(write_data_dir("plain", features, compression=None), "clean"))
    write_data_dir("data", features, compression=None, write_function="numpy")
    assert ark_digests(build()) == expected


def test_npy_files_give_the_same_archives(features):
    expected = ark_digests(build(write_data_dir("data", features, compression=None), "clean"))
    for number, (key, matrix) in enumerate(features.items()):
        np.save(key, [matrix, np.asfortranarray(matrix), matrix.astype(">f8")][number % 3])
    write_table("data/feats.scp", {key: f"{key}.npy" for key in features})
    os.unlink("data/utt2num_frames")
    assert ark_digests(build()) == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("data/feats.ark:99", "no matrix starts at that offset; the scp may be of another version"),
        ("data/feats.ark:99999", "the file ends before that offset"),
        ("data/feats.ark", "the entry needs an offset, as in feats.ark:6"),
        ("a.wav", "the data is audio"),
        ("a.h5", "the data is HDF5"),
        ("a.h5:s0-u0", "the data is HDF5"),
        ("cat a.wav |", "the data is audio"),
        ("wav.ark:2", "the data is audio"),
        ("cat data/feats.ark |", "starts with a key"),
        ("objects.npy", "a NumPy entry cannot be read"),
        ("cut.npy", "the data ends inside"),
    ],
)
def test_an_entry_that_is_no_matrix_is_told_for_what_it_is(data, entry, message):
    Path("a.wav").write_bytes(b"RIFF\x24\x9e\0\0WAVEfmt " + bytes(99))
    Path("wav.ark").write_bytes(b"k " + Path("a.wav").read_bytes())
    Path("a.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(99))
    np.save("objects.npy", np.array([[Touches()]]))
    np.save("cut.npy", np.zeros((50, 4)))
    os.truncate("cut.npy", 999)
    edit_table(data / "feats.scp", **{"s0-u0": entry})
    with pytest.raises(EgsflowError, match=f"utterance s0-u0 in .*{message}"):
        plan_for()
    assert not Path("ran").exists()


def test_ids_are_opaque():
    names = [
        "NA",
        "nan",
        "001",
        "1",
        "1e5",
        "it's",
        '"q',
        "#1",
        "Zoë",
        "話者",
        "a\u00a0b",
        "%s",
        "{n}",
    ]
    speakers = {f"{name}{suffix}": name for name in names for suffix in ("", "x", "y")}
    write_data_dir("data", corpora.features_of_lengths(dict.fromkeys(speakers, 50)), speakers)
    egs = build(num_repeats=40, frames_per_iter=10**6)
    labels = {name: str(n) for n, name in enumerate(sorted(names, key=str.encode))}
    assert read_table(egs / "temp/spk2int") == labels
    keys = [line.split(" ")[0].rsplit("-", 3) for line in read_lines(egs / "egs.1.scp")]
    assert {(key[0], key[3]) for key in keys} == set(read_table(egs / "temp/utt2int.train").items())
    assert all(labels[speakers[key[0]]] == key[3] for key in keys)


@pytest.mark.parametrize("command", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_odd_paths_work(features, command):
    odd = """JOB {n} it's "$(touch ran)" [é]"""
    Path(f"recipe {odd}").mkdir()
    os.chdir(f"recipe {odd}")
    data = write_data_dir(f"data {odd}", features)
    run(*command(data, f"egs {odd}"))
    assert ark_digests(f"egs {odd}") == ark_digests(build(data, "plain"))
    egsflow("verify", f"egs {odd}")
    assert not list(Path("..").rglob("ran"))


def test_directories_named_like_numbers_work(features):
    write_data_dir("1e5", features)
    run(*get_egs_command("1e5", "007"))
    assert Path("007/info/num_archives").read_text() == "3\n"


def append(path, line):
    with open(path, "a") as stream:
        stream.write(line + "\n")


GONE = {"s1-u0": None, "s1-u1": None}
BAD_TABLES = [
    (
        lambda: edit_table("data/feats.scp", **GONE),
        r"utt2spk, line 8: .* missing from .*feats.scp \(2 ids: s1-u0, s1-u1\).*fix_data_dir",
    ),
    (
        lambda: edit_table("data/utt2spk", **GONE),
        r"feats.scp, line 8: .* missing from .*utt2spk \(2 ids",
    ),
    (
        lambda: edit_table("data/utt2num_frames", **GONE),
        r"feats.scp, line 8: .* missing from .*utt2num_frames",
    ),
    (
        lambda: append("data/utt2spk", "s1-u0 s2"),
        r"utt2spk, line 43: .*two different values \(1 id: s1-u0\)",
    ),
    (lambda: append("data/feats.scp", "s1-u0 x"), "feats.scp, line 43: .*two different values"),
    (
        lambda: edit_table("data/utt2spk", **{"s1-u0": "s2"}),
        r"spk2utt, line 2: .*utt2spk disagrees.*\(1 id: s1-u0\); delete spk2utt",
    ),
    (lambda: edit_table("data/spk2utt", s5=None), r"utt2spk, line 36: .*spk2utt disagrees.*7 ids"),
    (lambda: edit_table("data/spk2utt", s9="ghost"), r"spk2utt, line 7: .*1 id: ghost"),
    (
        lambda: edit_table("data/utt2spk", **{"s1-u0": "Jo Doe"}),
        "utt2spk, line 8: .*more than two fields",
    ),
    (
        lambda: edit_table("data/utt2num_frames", **{"s1-u0": "5.0"}),
        "line 8: '5.0' is not a whole number",
    ),
    (lambda: append("data/utt2spk", "lonely"), "utt2spk, line 43: 'lonely' has no value"),
    (lambda: append("data/feats.scp", "a\x1bb x"), "feats.scp, line 43: .*control character"),
    (
        lambda: edit_table("data/feats.scp", **{"s1-u0": "a.ark:3[1-9]"}),
        "line 8: .* is not a range",
    ),
    (lambda: Path("data/utt2spk").write_text("s0-u0 s0\n", "utf-16"), "utt2spk .*UTF-16"),
    (lambda: Path("data/utt2spk").write_text("\n"), "utt2spk is empty"),
    (lambda: os.unlink("data/feats.scp"), "feats.scp does not exist"),
]


@pytest.mark.parametrize(("damage", "message"), BAD_TABLES)
def test_bad_tables_are_refused_at_planning(data, damage, message):
    damage()
    with pytest.raises(EgsflowError, match=message):
        plan_for()


def test_slightly_long_lengths_move_chunks_back_with_a_counted_warning(data, features):
    write_table(data / "utt2num_frames", {key: len(each) + 3 for key, each in features.items()})
    output = run(*get_egs_command())
    ranges = [row for path in Path("egs/temp").glob("*ranges.*") for row in ranges_of(path)]
    moved = sum(start + length > len(features[key]) for key, start, length, _ in ranges)
    assert f"warning: {moved} chunks moved back" in output


def stored(matrix, **options):
    return lambda: kaldiio.save_ark("bad.ark", {"x": np.asarray(matrix, "f4")}, **options)


def raw(content):
    return lambda: Path("bad.ark").write_bytes(b"x " + content)


def with_some(value):
    matrix = np.zeros((50, 4))
    matrix[::10, 3] = value
    return matrix


class Touches:
    def __reduce__(self):
        return open, ("ran", "w")


BAD_FEATURES = {
    "too short": (stored(np.zeros((46, 4))), "has 46 frames, but utt2num_frames says 50"),
    "too long": (stored(np.zeros((54, 4))), "has 54 frames, but utt2num_frames says 50"),
    "NaN": (stored(with_some(np.nan)), "NaN or Inf"),
    "Inf": (stored(with_some(-np.inf), text=True), "NaN or Inf"),
    "NaN header": (
        raw(b"\0BCM " + struct.pack("<ffii", np.nan, 1, 50, 4) + bytes(232)),
        "NaN or Inf",
    ),
    "other dimension": (
        stored(np.zeros((50, 5))),
        "5 columns, but the first utterance of feats.scp has 4",
    ),
    "truncated": (raw(b"\0BCM " + struct.pack("<ffii", 0, 1, 50, 4) + bytes(231)), "ends inside"),
    "truncated text": (raw(b" [\n 1 2 3 4\n 1 2"), "ends inside"),
    "ragged text": (raw(b" [\n 1 2 3 4\n 1 2 ]"), "differ in length"),
    "missing": (lambda: None, "No such file"),
    "pickle": (raw(b"PKL" + pickle.dumps(Touches())), "pickle"),
    "vector": (stored(np.zeros(50)), "expected a matrix"),
    "absurd": (raw(b"\0BFM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 4)), "the limit is"),
    "large claim": (raw(b"\0BFM " + struct.pack("<bibi", 4, 10**8, 4, 4)), "ends inside"),
    "negative": (raw(b"\0BFM " + struct.pack("<bibi", 4, -5, 4, 4)), "negative"),
}


@pytest.mark.parametrize("stage", ["planning", "dumping"])
@pytest.mark.parametrize(("write", "message"), BAD_FEATURES.values(), ids=BAD_FEATURES)
def test_bad_features_name_the_utterance_and_the_file(features, write, message, stage, monkeypatch):
    data = write_data_dir("data", features | {"zed-u0": np.zeros((50, 4), "f4")})
    edit_table(data / "feats.scp", **{"zed-u0": "bad.ark:2"})
    write()
    if stage == "dumping":
        monkeypatch.setattr(probe, "_rows_to_check", lambda *_: np.arange(0))
    tracemalloc.start()
    with pytest.raises(EgsflowError, match=f"utterance zed-u0 in .*bad.ark:2: .*{message}"):
        build() if stage == "dumping" else plan_for()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert not [
        *Path().glob("ran"),
        *Path().glob("egs/egs.*"),
        *Path().glob("egs/info/num_archives"),
    ]


def test_a_matrix_shorter_than_its_chunk_is_an_error(features):
    data = write_data_dir("data", features | {"zed-u0": np.zeros((38, 4), "f4")})
    edit_table(data / "utt2num_frames", **{"zed-u0": 40})
    with pytest.raises(
        EgsflowError, match=r"zed-u0 in .*feats.ark.* 38 frames, fewer than its chunk of 40"
    ):
        build(min_frames_per_chunk=40)


def through_pipes(data, features, template):
    for key, matrix in features.items():
        kaldiio.save_mat(f"{key}.mat", matrix, compression_method=corpora.CM)
    write_table(data / "feats.scp", {key: template.format(key=key) for key in features})


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_pipe_runs_once_under_path_sh(data, features, has_lengths, monkeypatch):
    expected = ark_digests(build(egs="clean"))
    Path("path.sh").write_text('echo noise; show() { cat "$1"; }\n')
    through_pipes(data, features, "echo {key} >>calls; show {key}.mat |")
    if not has_lengths:
        (data / "utt2num_frames").unlink()
    run(*get_egs_command())
    assert ark_digests("egs") == expected
    assert sorted(read_lines("calls")) == list(features)

    monkeypatch.setattr("egsflow.corpus.pipes._RUN_AGAIN", 2)
    kaldiio.save_mat("s2-u2.mat", features["s2-u2"] + 1)
    build(seed=5)
    assert sorted(read_lines("calls")[len(features) :]) == ["s0-u0", "s2-u2", "s5-u6"]
    assert len(os.listdir("egs/plan/pipes")) == len(features)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("cat s3-u3.mat; exit 3 |", "status 3"),
        ("(cat s3-u3.mat; exit 3) | cat |", "status 3"),
        ("head -c 99 s3-u3.mat |", "ends inside"),
        ("true |", "ends inside"),
    ],
)
def test_a_failing_pipe_names_the_utterance(data, features, command, message):
    through_pipes(data, features, "cat {key}.mat |")
    edit_table(data / "feats.scp", **{"s3-u3": command})
    with pytest.raises(EgsflowError, match=f"utterance s3-u3 in feats.scp: .*{message}"):
        build()


@pytest.mark.parametrize("has_lengths", [True, False])
def test_a_change_that_no_command_names_refreshes_all_pipes(data, features, has_lengths, caplog):
    Path("path.sh").write_text('fetch() { cat "$1.mat"; }\n')
    through_pipes(data, features, "fetch {key} |")
    if not has_lengths:
        (data / "utt2num_frames").unlink()
    before = ark_digests(build())
    changed = {key: matrix[: None if has_lengths else -3] + 1 for key, matrix in features.items()}
    through_pipes(data, changed, "fetch {key} |")
    assert ark_digests(build()) == ark_digests(build(egs="clean")) != before
    assert "all pipes run again" in caplog.text
    identities = ark_identities("egs")
    assert ark_identities(build(num_archives=3)).items() >= identities.items()
    assert len(os.listdir("egs/plan/pipes")) == len(features)


@pytest.mark.parametrize(
    ("later", "warning"),
    [
        ("exit 3", "could not be checked"),
        (
            "echo [ $RANDOM $RANDOM $RANDOM 1 ]",
            "1 cached pipe could not be checked: `fetch |` gives other",
        ),
    ],
)
def test_a_pipe_that_cannot_be_compared_keeps_its_output(data, later, warning, caplog):
    Path("path.sh").write_text("fetch() { tail -c +7 data/feats.ark; }\n")
    edit_table(data / "feats.scp", **{"s0-u0": "fetch |"})
    before = ark_identities(build())
    Path("path.sh").write_text(f"fetch() {{ {later}; }}\n")
    assert ark_identities(build()) == before
    assert warning in caplog.text
