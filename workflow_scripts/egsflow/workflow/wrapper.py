"""Submitting a job through queue.pl, slurm.pl or their like: `wrapper <log-file> <command...>`."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from egsflow.digests import digest_of
from egsflow.egs_dir import layout
from egsflow.errors import EgsflowError
from egsflow.files import write_bytes, write_symlink
from egsflow.kaldi.io.filenames import UNDER_PATH_SH
from egsflow.plan.store import Plan

LAUNCHER = str(Path(__file__).with_name("launch.py"))
_PLAIN_PATH = re.compile(r"[\w./][\w./+-]*", re.ASCII)


def _alias(plan: Plan) -> Path:
    return Path(plan.launch_dir, f".egsflow-{digest_of(plan.egs_dir)[:12]}")


def remove_alias(plan: Plan) -> None:
    if _alias(plan).is_symlink():
        _alias(plan).unlink()


def _plain_egs_path(plan: Plan) -> str:
    """The wrappers paste their arguments into shell scripts unquoted, and replace `JOB`."""
    for path in (plan.egs_dir, os.path.relpath(plan.egs_dir, plan.launch_dir)):
        if _PLAIN_PATH.fullmatch(path) and "JOB" not in path:
            return path
    write_symlink(_alias(plan), plan.egs_dir)
    return _alias(plan).name


def require_wrapper(plan: Plan, program: str) -> None:
    if _run_in_recipe(plan, ["command", "-v", program], subprocess.DEVNULL):
        raise EgsflowError(f"cmd: {program} is not on PATH, nor does path.sh put it there")


def _run_in_recipe(plan: Plan, words: list[str], output: int | None = None) -> int:
    return subprocess.run(
        ["bash", "-c", UNDER_PATH_SH + shlex.join(words)],
        cwd=plan.launch_dir,
        stdin=subprocess.DEVNULL,
        stdout=output,
        check=False,
    ).returncode


def submit(plan: Plan, wrapper: list[str], job_name: str, arguments: list[str]) -> int:
    """Blocks until the job ends, prints its log, and returns the wrapper's exit status."""
    script, log = f"{layout.STATE}/jobs/{job_name}.sh", f"log/cmd/{job_name}.log"
    command = shlex.join([sys.executable, "-P", LAUNCHER, *arguments])
    egs_dir, plain = Path(plan.egs_dir), _plain_egs_path(plan)
    write_bytes(
        egs_dir / script, os.fsencode(f"cd {shlex.quote(plan.egs_dir)} && exec {command}\n")
    )
    (egs_dir / log).parent.mkdir(parents=True, exist_ok=True)
    (egs_dir / log).unlink(missing_ok=True)
    status = _run_in_recipe(plan, [*wrapper, f"{plain}/{log}", "bash", f"{plain}/{script}"])
    if (egs_dir / log).exists():
        sys.stdout.buffer.write((egs_dir / log).read_bytes())
    return status
