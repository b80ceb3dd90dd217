"""The packing stage under the real Snakemake."""

import os
import signal
from pathlib import Path

import pytest

from egsflow import EgsflowError
from egsflow.audio.packed import read_packed
from egsflow.workflow.request import plan_run
from support.audio import write_folder
from support.halting import halted
from support.packing import pack, tar_bytes, tar_identities
from support.running import EGSFLOW, SNAKEMAKE, run, tool

COMMAND = [*EGSFLOW, "pack-audio", "--shard-mb", "0.25", "wav", "packed"]


@pytest.fixture(autouse=True)
def audio(in_own_directory):
    write_folder(speakers=4, each=3)


def assert_as_if_undisturbed():
    pack(packed="clean", shard_mb=0.25)
    assert tar_bytes() == tar_bytes("clean")
    tool("verify", "packed")


def test_a_dry_run_tells_hours_shards_and_disk():
    plan = run(*COMMAND, "--dry-run")
    for fact in ("12 utterances, 4 speakers, about", "16000 Hz", "shards:", "disk:", "pack_shard"):
        assert fact in plan
    assert os.listdir() == ["wav"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"audio": "wav", "data": "data", "sample_rate": 8000}, "sample_rate .* need packed_dir="),
        ({"data": "data", "egs_dir": "egs", "speaker_level": 1}, "speaker_level .* need audio="),
        ({"packed_dir": "packed"}, "give audio="),
        ({"audio": "wav", "packed_dir": "out", "data": "out"}, "given twice"),
    ],
)
def test_a_config_that_would_be_misread_is_refused(values, message):
    with pytest.raises(EgsflowError, match=message):
        plan_run(values, is_dry=True)


@pytest.mark.long
def test_plain_snakemake_packs_and_makes_nothing_else():
    command = [*SNAKEMAKE, "--config", "audio=wav", "packed_dir=packed", "shard_mb=0.25"]
    assert "12 utterances of 4 speakers" in run(*command)
    assert not Path("example").exists()
    assert "nothing to do" in run(*COMMAND)
    assert_as_if_undisturbed()


@pytest.mark.long
def test_a_killed_run_resumes_under_a_profile():
    with halted(COMMAND, "wav.scp", "packed") as (process, _):
        os.killpg(process.pid, signal.SIGKILL)
    with pytest.raises(EgsflowError, match="unfinished"):
        read_packed(Path("packed"))
    min(Path("packed").glob("shards/*.tar")).unlink()
    before = tar_identities()
    Path("profile").mkdir()
    Path("profile/config.yaml").write_text("cores: 2\n")
    assert "1 shard written" in run(*COMMAND, "--profile", "profile")
    assert set() < before < tar_identities()
    assert_as_if_undisturbed()


@pytest.mark.long
def test_shards_go_through_a_wrapper():
    options = '[ "$1" = --num-threads ] && shift 2'
    script = f'#!/bin/bash\n{options}\necho >>submitted; shift; exec bash -c "$*"\n'
    Path("queue.pl").write_text(script)
    Path("queue.pl").chmod(0o755)
    run(*COMMAND, "--cmd", "./queue.pl")
    assert Path("submitted").read_text().count("\n") == len(tar_bytes()) > 1
    assert_as_if_undisturbed()
