"""The Slurm profile against a real Slurm."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.audio import make_feats, shard_bytes, write_folder
from support.corpora import read_lines, write_data_dir
from support.running import (
    EGSFLOW,
    ROOT,
    ark_digests,
    build,
    egsflow,
    get_egs_command,
    run,
    snakemake_command,
)

pytestmark = pytest.mark.cluster

WATCH_QUEUE = """
while sleep 0.2; do squeue --noheader --states=PENDING,RUNNING --format=%i | wc -l; done >queued &
"""
CANCEL_FIRST_JOB = """
(until job=$(squeue --noheader --states=RUNNING --format=%i | head -n 1) && [ "$job" ]; do
  sleep 0.2; done; scancel "$job") &
"""
LIST_JOBS = "squeue --noheader --states=all --sort=i --format='%T %k %m %l' >submitted"


def on_slurm(command, *beside):
    if not shutil.which("slurmctld"):
        pytest.skip("Slurm is not installed")
    script = "\n".join(["set -e", *beside, shlex.join(map(str, command)), LIST_JOBS])
    return run(
        "bash", ROOT / "tests/support/with_slurm.sh", Path.cwd() / "slurm", "bash", "-c", script
    )


def test_a_cancelled_job_is_retried_with_more_and_the_bytes_are_local_ones(features):
    data = write_data_dir('it\'s "my" $data', features)
    command = get_egs_command(data, "exp/my egs", nj=2, profile="slurm")
    on_slurm(command, WATCH_QUEUE, CANCEL_FIRST_JOB)
    assert ark_digests("exp/my egs") == ark_digests(build(data, "local"))
    egsflow("verify", "exp/my egs")
    assert max(map(int, read_lines("queued"))) == 2

    jobs = [line.split() for line in read_lines("submitted")]
    assert sorted(state for state, *_ in jobs) == ["CANCELLED"] + ["COMPLETED"] * 4
    assert all("dump_" in name for _, name, *_ in jobs)
    cancelled = next(job for job in jobs if job[0] == "CANCELLED")
    first, second = (
        [int(re.match(r"\d+", x)[0]) for x in job[2:]] for job in jobs if job[1] == cancelled[1]
    )
    assert second == [2 * first[0], 2 * first[1]]


def test_groups_pack_archives_into_one_submission(data):
    shutil.copytree(ROOT / "profiles/slurm", "profiles/slurm")
    packing = ["--groups", "dump_archive=pack", "--group-components", "pack=3"]
    on_slurm([*snakemake_command(nj=2), "--profile", "profiles/slurm", *packing])
    assert len(read_lines("submitted")) == 2
    assert ark_digests("egs") == ark_digests(build(egs="local"))


def test_a_job_that_has_left_the_queue_unseen_is_not_waited_for(data, monkeypatch):
    monkeypatch.setenv("MIN_JOB_AGE", "15")
    # The command stands still until Slurm has forgotten its jobs.
    pause = """(until [ "$(squeue -h | wc -l)" = 2 ]; do sleep 0.2; done; kill -STOP $(cat pid)
    until [ -z "$(squeue -h --states=all)" ]; do sleep 1; done; kill -CONT $(cat pid)) &"""
    command = shlex.join(get_egs_command(num_archives=1, profile="slurm"))
    on_slurm(["bash", "-c", f"echo $$ >pid; exec {command}"], pause)
    assert read_lines("submitted") == []
    assert ark_digests("egs") == ark_digests(build(egs="local", num_archives=1))


def test_shards_are_submitted_and_their_bytes_are_local_ones():
    on_slurm([*EGSFLOW, "make-feats", "--profile", "slurm", write_folder(), "my data"])
    assert [line.split()[0] for line in read_lines("submitted")] == ["COMPLETED"]
    assert shard_bytes("my data") == shard_bytes(make_feats())
