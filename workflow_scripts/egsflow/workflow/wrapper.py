"""Submitting a job through queue.pl, slurm.pl or their like: `wrapper <log-file> <command...>`."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import UNDER_PATH_SH
from egsflow.store.digests import digest_of
from egsflow.store.files import write_bytes
from egsflow.store.layout import STATE
from egsflow.workflow.publishing import RUN_VARIABLE
from egsflow.workflow.stage import Stage

LAUNCHER = str(Path(__file__).with_name("launch.py"))
SCRIPTS = f"{STATE}/jobs"
_PLAIN_PATH = re.compile(r"[\w./][\w./+-]*", re.ASCII)


def _alias(stage: Stage) -> Path:
    return Path(stage.launch_dir, f".egsflow-{digest_of(str(stage.directory))[:12]}")


def remove_alias(stage: Stage) -> None:
    if _alias(stage).is_symlink():
        _alias(stage).unlink()


def _plain_path(stage: Stage) -> str:
    """The wrappers paste their arguments into shell scripts unquoted, and replace `JOB`."""
    for path in (str(stage.directory), os.path.relpath(str(stage.directory), stage.launch_dir)):
        if _PLAIN_PATH.fullmatch(path) and "JOB" not in path:
            return path
    with suppress(FileExistsError):
        _alias(stage).symlink_to(stage.directory)
    return _alias(stage).name


def require_wrapper(stage: Stage, program: str) -> None:
    if _run_in_recipe(stage, ["command", "-v", program], subprocess.DEVNULL):
        raise EgsflowError(f"cmd: {program} is not on PATH, nor does path.sh put it there")


def _run_in_recipe(stage: Stage, words: list[str], output: int | None = None) -> int:
    return subprocess.run(
        ["bash", "-c", UNDER_PATH_SH + shlex.join(words)],
        cwd=stage.launch_dir,
        stdin=subprocess.DEVNULL,
        stdout=output,
        check=False,
    ).returncode


def submit(stage: Stage, run_id: str, name: str, arguments: list[str], threads: int) -> int:
    """Blocks until the job ends, prints its log, and returns the wrapper's exit status."""
    wrapper = stage.settings.wrapper()
    if reserved := stage.settings.reserved_threads:
        threads = min(threads, reserved)
    elif threads > 1:
        wrapper += ["--num-threads", str(threads)]
    directory, plain = stage.directory, _plain_path(stage)
    script, log = f"{SCRIPTS}/{name}.sh", f"log/cmd/{name}.log"
    step = [sys.executable, "-P", LAUNCHER, "step", *arguments, f"--threads={threads}", "--here"]
    command = f"cd {shlex.quote(str(directory))} && {RUN_VARIABLE}={run_id} exec {shlex.join(step)}"
    write_bytes(directory / script, os.fsencode(f"{command}\n"))
    (directory / log).parent.mkdir(parents=True, exist_ok=True)
    (directory / log).unlink(missing_ok=True)
    words = [*wrapper, f"{plain}/{log}", "bash", f"{plain}/{script}"]
    status = _run_in_recipe(stage, words)
    if (directory / log).exists():
        sys.stdout.buffer.write((directory / log).read_bytes())
    return status
