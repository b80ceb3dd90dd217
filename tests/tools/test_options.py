"""The tools read their command lines as Kaldi's programs do."""

from pathlib import Path

import pytest

from support.running import run, tool
from support.samples import binary, records_in

SOURCE = f"ark:{binary('nnet2_multi')}"
SPELLINGS = [
    ["--print-args", "--left-context=1"],
    ["--Left_Context=1", "--PRINT-ARGS=F", "--random=0"],
    ["--config=conf"],
    ["--left-context=1", "--config=other"],
    ["--config=nested"],
    ["--verbose=2", "--left-context=1", "--"],
]


@pytest.mark.kaldi
@pytest.mark.parametrize("options", SPELLINGS, ids=" ".join)
def test_each_spelling_gives_kaldis_result(options):
    Path("conf").write_bytes(b"# context\r\n\r\n  --left_context=1  # was 2\r\n--print-args\n")
    Path("other").write_text("--left-context=0\n")
    Path("nested").write_text("--left-context=1\n--config=other\n--help\n")
    run("nnet-copy-egs", *options, SOURCE, "ark:k1", "ark:k2")
    tool("copy-egs", *options, SOURCE, "ark:o1", "ark:o2")
    assert [records_in("ark:o1"), records_in("ark:o2")] == [
        records_in("ark:k1"),
        records_in("ark:k2"),
    ]


def test_a_value_may_still_follow_a_space():
    tool("copy-egs", "--print-args", "0", "--random", "false", "--srand", "3", SOURCE, "ark:out")
    assert records_in("ark:out") == records_in(SOURCE)


def test_a_conf_file_for_the_shell_is_named():
    Path("conf").write_text("srand=1\n")
    assert "conf, line 1: expected --name" in tool(
        "copy-egs", "--config=conf", SOURCE, "ark:o", fails=True
    )
