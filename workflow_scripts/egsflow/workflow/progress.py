"""How far a run has come, and why it failed, from the events that Snakemake logs."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent
from tqdm import tqdm

from egsflow.store.files import size_of
from egsflow.wording import as_text, size_text
from egsflow.workflow.messages import ERROR_PREFIX, PREFIX
from egsflow.workflow.publishing import draft_files
from egsflow.workflow.run import Run
from egsflow.workflow.stage import Job

_AGAIN = "the same command again continues the work"


class Progress(logging.Handler):
    """Counts bytes: those of the finished jobs, and of the files that are being written."""

    def __init__(self, run: Run, job_of: Mapping[str, Job], may_draw: bool) -> None:
        super().__init__()
        self._run, self._job_of, self._has_bar = run, job_of, may_draw and sys.stderr.isatty()
        self._unfinished: dict[int, tuple[Job, str]] = {}
        """By Snakemake's number: the job and its log."""
        self._failed: set[int] = set()
        self._done_bytes, self._is_interrupted, self._ended = 0, False, threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, partial(self._interrupt, handler))
        logger.addHandler(self)
        self._watcher.start()

    def stop(self) -> None:
        self._ended.set()
        if self._watcher.is_alive():
            self._watcher.join()

    def _interrupt(self, handler: Any, *arguments: Any) -> None:
        self._is_interrupted = True
        self._say("stopping; waiting for the running jobs to end")
        handler(*arguments)

    def _say(self, text: str) -> None:
        with suppress(OSError):  # The run goes on if the terminal is gone.
            tqdm.write(PREFIX + text, sys.stderr)

    def _bytes_of(self, job: Job) -> int:
        return sum(sum(task.disk.values()) for task in self._run.chosen[job])

    def emit(self, record: Any) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.JOB_INFO and record.output and record.output[0] in self._job_of:
            if record.jobid in self._unfinished:
                self._say("warning: a job failed or was killed; trying it again")
            self._unfinished[record.jobid] = self._job_of[record.output[0]], record.log[0]
        elif event == LogEvent.JOB_FINISHED and record.job_id in self._unfinished:
            self._done_bytes += self._bytes_of(self._unfinished.pop(record.job_id)[0])
        elif event == LogEvent.JOB_ERROR:
            self._failed.add(record.jobid)

    def _watch(self) -> None:
        run, started, tenths = self._run, time.monotonic(), 0
        total = max(sum(map(self._bytes_of, run.chosen)), 1)
        options: Any = {"unit": "B", "unit_scale": True, "leave": False, "smoothing": 0.05}
        with tqdm(desc="egsflow", total=total, disable=not self._has_bar, **options) as bar:
            while not self._ended.wait(0.25 if self._has_bar else 2):
                done = self._done_bytes
                done += sum(size_of(p) or 0 for p in draft_files(run.stage.directory, run.folders))
                bar.update(max(min(done, total) - bar.n, 0))
                if not self._has_bar and tenths < 10 * done // total < 10:
                    tenths, left = (
                        10 * done // total,
                        (time.monotonic() - started) * (total / done - 1),
                    )
                    share = f"{done / total:.0%} of {size_text(total)}"
                    self._say(f"{share} written, about {tqdm.format_interval(left)} left")

    def failure(self) -> str | None:
        """The first cause that a job gave or else the last words of one that gave none."""
        if self._is_interrupted:
            return f"interrupted; {_AGAIN}"
        numbers = sorted(self._unfinished, key=lambda number: number not in self._failed)
        logs = [Path(self._unfinished[number][1]).absolute() for number in numbers]
        texts = {log: as_text(log.read_bytes()).splitlines() for log in logs if log.exists()}
        for log, lines in texts.items():
            for number, line in enumerate(lines, 1):
                if line.startswith(ERROR_PREFIX):
                    details = takewhile(lambda each: each.startswith(f"{PREFIX}  "), lines[number:])
                    first = f"{line.removeprefix(ERROR_PREFIX)} (see {log})"
                    return "\n".join([first, *(each.removeprefix(PREFIX) for each in details)])
        for log, lines in texts.items():
            last = "".join(f"\n  {line}" for line in lines[-5:])
            return f"a job was killed or failed without giving a cause (see {log}); {_AGAIN}{last}"
        return None
