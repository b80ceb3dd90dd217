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
from egsflow.workflow.environment import RUN_ID
from egsflow.workflow.stage import Job, Needs, Stage, Task
from egsflow.workflow.tasks import wait_for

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


def require_wrapper(stage: Stage) -> None:
    program = stage.settings.wrapper()[0]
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


def submit(stage: Stage, run_id: str, job: Job, tasks: list[Task]) -> int:
    """Blocks until the job ends, prints its log, and returns the wrapper's exit status."""
    wrapper = stage.settings.wrapper()
    threads = Needs.of(tasks).threads
    if reserved := stage.settings.reserved_threads:
        threads = min(threads, reserved)
    elif threads > 1:
        wrapper += ["--num-threads", str(threads)]
    directory = stage.directory
    script = f"{SCRIPTS}/{'.'.join(job)}.sh"
    log = f"log/cmd/{'.'.join(job)}.log"
    step = [sys.executable, "-P", LAUNCHER, "step", *job, f"--threads={threads}", "--here"]
    command = f"cd {shlex.quote(str(directory))} && {RUN_ID}={run_id} exec {shlex.join(step)}"
    write_bytes(directory / script, os.fsencode(f"{command}\n"))
    (directory / log).parent.mkdir(parents=True, exist_ok=True)
    (directory / log).unlink(missing_ok=True)
    plain = _plain_path(stage)
    status = _run_in_recipe(stage, [*wrapper, f"{plain}/{log}", "bash", f"{plain}/{script}"])
    if (directory / log).exists():
        sys.stdout.buffer.write((directory / log).read_bytes())
    if not status:
        wait_for(directory / name for task in tasks for name in task.files)
    return status
