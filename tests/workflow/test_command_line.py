import pytest
from hypothesis import given
from hypothesis import strategies as st
from snakemake.cli import parse_config

from egsflow.workflow.snakefile.command_line import CommandLine


@pytest.mark.parametrize(
    "line",
    [
        ["--config", "seed=1", "egs_dir=exp #2", "--cores", "2"],
        ["--config", "egs_dir=first", "-n", "-C", "egs_dir=exp #2"],
        ["-npC", "egs_dir=exp #2"],
        ["--config=egs_dir=exp #2"],
        ["--config", "egs_dir=exp #2", "--set-threads", "egs_dir=3"],
    ],
)
def test_the_words_that_snakemake_takes(line):
    assert CommandLine(line).as_typed({"egs_dir": "exp"}) == {"egs_dir": "exp #2"}


@given(st.text("ab #&*!|>%@-:", min_size=1))
def test_text_is_never_taken_for_other_text(text):
    word = f"egs_dir={text}"
    try:
        config = parse_config([word])
    except AssertionError:  # Snakemake's own, for a value that is only a comment.
        return
    value = CommandLine(["--config", word]).as_typed(config)["egs_dir"]
    assert value == text or not isinstance(value, str)


def test_quotes_of_its_own_are_yamls():
    assert CommandLine(["-C", "data='a #1'"]).as_typed({"data": "a #1"}) == {"data": "a #1"}
