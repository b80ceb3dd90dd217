"""Options reach a run however Snakemake would take them."""

import sys
from pathlib import Path

import pytest

from egsflow.workflow.snakefile.command_line import CommandLine


@pytest.fixture
def typed(monkeypatch):
    def typed(*words, program="/venv/bin/snakemake"):
        monkeypatch.setattr(sys, "argv", [program, *words])
        return CommandLine.of_this_process()

    return typed


@pytest.mark.parametrize(
    ("word", "option"),
    [
        ("--delete-all", "delete-all-output"),
        ("--forcer", "forcerun"),
        ("--forcea", "forceall"),
        ("--tou", "touch"),
        ("--dry-r", "dry-run"),
        ("-pU", "until"),
    ],
)
def test_an_abbreviation_counts(typed, word, option):
    assert typed(word).has(option)


def test_a_whole_name_is_not_the_start_of_another(typed):
    assert not typed("--force", "--configfile", "a.yaml").has("forceall", "forcerun", "config")


def test_a_profile_counts_but_the_words_go_first(typed):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text("touch: true\n")
    Path("mine/config.v8+.yaml").write_text(
        "forcerun: [shuffle]\nforceall: false\nexecutor: slurm\nresources: {dumps: 3}\n"
    )
    command = typed("--profile", "mine", "-e", "local")
    assert command.values("forcerun") == ["shuffle"]
    assert command.values("resources") == ["dumps=3"]
    assert command.value("executor") == "local"
    assert not command.has("forceall", "touch")


def test_the_words_of_another_program_do_not_count(typed):
    assert not typed("-n", program="/home/snakemake-runs/go.py").is_dry
    assert typed("-n", program="/lib/snakemake/__main__.py").is_dry
