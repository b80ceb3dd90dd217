from pathlib import Path

import pytest

from support.running import build, egsflow, records_of, tool


def test_it_writes_what_the_workflow_writes(data):
    egs = build()
    egsflow("dump-egs", "--num-pdfs=6", egs / "temp/ranges.2", "ark:data/feats.ark", "ark,scp:a,b")
    assert sorted(records_of("b")) == sorted(records_of(egs / "egs.2.scp"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s0-u0 0 1 0 20", "ranges, line 2: expected an utterance and five whole numbers"),
        ("s0-u0 1 1 0 20 0", "ranges, line 2: it names output 1"),
        ("s0-u0 0 1 0 20 6", "ranges, line 2: the label 6 is not below --num-pdfs"),
        ("nobody 0 1 0 20 0", "lacks 1 utterance of ranges: nobody"),
        ("s1-u0 0 1 0 200 0", "fewer than its chunk of 200"),
        ("s1-u0 0 1 90 20 0", "a chunk ends at frame 110"),
    ],
)
def test_it_loses_no_example_silently(data, line, message):
    Path("ranges").write_text(f"s0-u0 0 1 0 20 0\n{line}\n")
    output = tool("dump-egs", "--num-pdfs=6", "ranges", "scp:data/feats.scp", "ark:out", fails=True)
    assert message in output
    assert sorted(path.name for path in Path().iterdir()) == ["data", "ranges"]
