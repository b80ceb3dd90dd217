"""Running Snakemake for `egsflow get-egs`, and showing only what matters of its output."""

import gc
import logging
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from egsflow.errors import EgsflowError
from egsflow.workflow.messages import ERROR_PREFIX, PREFIX, say
from egsflow.workflow.packing import pack_config

_PROGRESS = re.compile(r"(\d+) of (\d+) steps \(")
_INTERRUPTION = re.compile(
    "Terminating processes on user request|Will exit after finishing.*scheduler"
)
_LINES_OF_LAST_RESORT = 15


def workflow_root() -> Path:
    """Where the Snakefile is: inside the package in a wheel, above it in a checkout."""
    bundled = Path(__file__).parent / "bundled"
    return bundled if bundled.is_dir() else Path(__file__).parents[3]


def _profile_path(profile: str) -> str:
    for path in (Path(profile), workflow_root() / "profiles" / profile, workflow_root() / profile):
        if path.is_dir() and any(path.glob("*.yaml")):
            return str(path.absolute())
    if os.sep in profile:
        raise EgsflowError(f"the profile {profile} is not a directory with a YAML file")
    return profile


def run_workflow(values: Mapping[str, object], dry_run: bool, profile: str | None) -> int:
    """Snakemake runs in this process, so that a signal to the command reaches it and its lock."""
    root = workflow_root()
    arguments = ["--snakefile", str(root / "Snakefile"), "--nocolor"]
    arguments += ["--workflow-profile", str(root / "profiles" / "default")]
    arguments += ["--profile", _profile_path(profile)] if profile else ["--cores", "all"]
    arguments += ["--dry-run", "--quiet", "rules"] if dry_run else []
    arguments += ["--config", pack_config(values)]
    os.environ.pop("SNAKEMAKE_PROFILE", None)
    logging.getLogger().handlers.clear()
    status = 0
    with _relaying_output() as relay:
        # Collecting garbage while Snakemake is imported, and again at exit, costs half a second.
        gc.disable()
        from snakemake.cli import main

        gc.freeze()
        gc.enable()

        try:
            main(arguments)
        except SystemExit as stop:
            status = 1 if stop.code else 0
    if relay.was_interrupted and status:
        say("error: interrupted; the same command again continues the work")
    elif status and not relay.has_cause:
        say("\n  ".join(["error: Snakemake stopped, with these last words:", *relay.last_lines]))
    return status


class _Relay:
    """Passes egsflow's lines on to the terminal, and turns Snakemake's into progress."""

    def __init__(self, terminal: TextIO) -> None:
        self.has_cause = self.was_interrupted = False
        self.last_lines = deque[str](maxlen=_LINES_OF_LAST_RESORT)
        self._terminal = terminal
        self._bar: Any = None
        self._tenths_shown = 0

    def read(self, descriptor: int) -> None:
        with open(descriptor, errors="backslashreplace") as lines:
            for line in lines:
                # If the terminal is gone, reading must go on, or Snakemake would block.
                with suppress(OSError):
                    self._handle(line)

    def _handle(self, line: str) -> None:
        if line.startswith(PREFIX):
            if self._bar is not None:
                self._bar.close()
            self.has_cause |= line.startswith(ERROR_PREFIX)
            if not (self.was_interrupted and self.has_cause):
                self._terminal.write(line)
        elif progress := _PROGRESS.match(line):
            # Snakemake counts `rule all`, which is no job.
            self._show_progress(int(progress[1]), int(progress[2]) - 1)
        elif _INTERRUPTION.match(line):
            self.was_interrupted = True
            self._terminal.write(f"{PREFIX}stopping; waiting for the running jobs to end\n")
        elif line.startswith("Trying to restart job"):
            self._terminal.write(f"{PREFIX}warning: a job failed or was killed; trying it again\n")
        elif line.strip():
            self.last_lines.append(line.rstrip())

    def _show_progress(self, done: int, total: int) -> None:
        if done <= total and self._terminal.isatty():
            from tqdm import tqdm

            if self._bar is None:
                self._bar = tqdm(
                    total=total, desc="egsflow", unit="job", leave=False, file=self._terminal
                )
            self._bar.update(done - self._bar.n)
        elif done <= total and 10 * done // total > self._tenths_shown:
            self._tenths_shown = 10 * done // total
            self._terminal.write(f"{PREFIX}{done} of {total} jobs done\n")


@contextmanager
def _relaying_output() -> Iterator[_Relay]:
    """By file descriptor, because the commands that Snakemake starts write there too."""
    stdout, stderr = os.dup(1), os.dup(2)
    reading, writing = os.pipe()
    relay = _Relay(open(stderr, "w", buffering=1, errors="backslashreplace"))  # noqa: SIM115
    reader = threading.Thread(target=relay.read, args=[reading], daemon=True)
    reader.start()
    os.dup2(writing, 1)
    os.dup2(writing, 2)
    os.close(writing)
    try:
        yield relay
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        # A daemon that a job left behind can keep the pipe open for ever.
        reader.join(timeout=2)
