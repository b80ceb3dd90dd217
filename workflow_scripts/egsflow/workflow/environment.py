"""The variables by which a run's processes find each other, on this machine and on a cluster."""

import base64
import os
import sys
from pathlib import Path

RUN_ID = "EGSFLOW_RUN"
STAGE = "EGSFLOW_STAGE"
"""Its name and its directory, in a form that no shell can alter."""
PARENT = "EGSFLOW_PARENT"
"""The id of the process on the same machine with which this one ends."""
OUTER = "EGSFLOW_OUTER"
"""Likewise, that of the Snakemake that has started this one for the next stage."""
HOST_KEY = "EGSFLOW_HOST_KEY"
"""Set where Snakemake's own process holds the run. It admits a local job to `host`."""
JOINS = "egsflow_joins"
"""A key of the config: a command of egsflow holds the run, and Snakemake only does its jobs."""


def for_run(run_id: str, stage_name: str, directory: Path) -> dict[str, str]:
    place = base64.b16encode(os.fsencode(directory)).decode()
    return {RUN_ID: run_id, STAGE: f"{stage_name}.{place}", PARENT: str(os.getpid())}


def named_stage() -> tuple[str, Path]:
    name, _, place = os.environ[STAGE].partition(".")
    return name, Path(os.fsdecode(base64.b16decode(place)))


def prepare_for_jobs() -> None:
    """Have `egsflow` in a rule's command mean bin/egsflow, and its jobs end with this process."""
    folder = str(Path(__file__).with_name("bin"))
    os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])
    os.environ["EGSFLOW_PYTHON"] = sys.executable
    os.environ["EGSFLOW_CONDA_PREFIX"] = os.environ.get("CONDA_PREFIX", "")
    os.environ[PARENT] = str(os.getpid())
