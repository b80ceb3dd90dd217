import json
import shutil

import pytest

from support.running import build, tool
from support.samples import binary, text


def facts_of(target):
    return json.loads(tool("inspect", "--json", target))


@pytest.mark.parametrize("path", [binary, text])
def test_an_archive_as_json(path):
    facts = facts_of(f"ark:{path('nnet3_soft_raw')}")
    assert (facts["kind"], facts["count"]) == ("nnet3", 12)
    assert facts["shapes"] == {
        "input": [{"shape": [11, 4], "count": 12}],
        "output": [{"shape": [6, 5], "count": 12}],
    }
    assert facts["labels"]["counts"] == {"0": 27, "1": 27, "2": 6, "3": 6, "4": 6}


def test_an_archive_as_text():
    assert tool("inspect", f"ark:{binary('nnet2_multi')}").splitlines() == [
        "kind: nnet2",
        "examples: 10",
        "shape of input_frames: 11 x 4 (2), 15 x 4 (8)",
        "shape of labels: 4 (2), 8 (8)",
        "shape of spk_info: 0 (10)",
        "labels: 5 occur; per label, min 13, median 15, max 15",
    ]


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("nnet3_disc", "nnet3 discriminative", 6), ("chain", "chain", 6)]
)
def test_other_kinds_are_named_and_counted(name, kind, count):
    facts = facts_of(f"ark:{binary(name)}")
    assert (facts["kind"], facts["count"]) == (kind, count)


def test_a_directory_agrees_with_its_archives_with_or_without_a_manifest(data):
    egs = build()
    facts = facts_of(egs)
    for part, source in (
        (facts, "ark:cat egs/egs.*.ark |"),
        (facts["valid"], "scp:egs/valid_diagnostic.scp"),
    ):
        assert facts_of(source).items() <= part.items()
    assert "train: 3 archives" in tool("inspect", egs)
    (egs / "manifest.json").unlink()
    assert facts_of(egs) == facts
    shutil.rmtree(egs / "info")
    assert "not a finished egs directory" in tool("inspect", egs, fails=True)


def test_a_data_directory_is_described(data, features):
    (data / "utt2num_frames").unlink()
    (data / "frame_shift").write_text("0.5\n")
    lengths = sorted(map(len, features.values()))
    facts = json.loads(tool("inspect", "--json", data))
    assert facts["hours"] == round(sum(lengths) / 7200, 3)
    assert [facts[key] for key in ("speakers", "utterances", "dimension")] == [6, 42, 4]
    assert f"frames per utterance: min {lengths[0]}, median " in (text := tool("inspect", data))
    assert "stored as: CM\n" in text
