"""How far a run has come, and why it failed, from the files in its directory."""

import os
import sys
import threading
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any, Self

from tqdm import tqdm

from egsflow.store.files import size_of
from egsflow.store.layout import RECEIPTS
from egsflow.wording import as_text, size_text
from egsflow.workflow.messages import ERROR_PREFIX, PREFIX
from egsflow.workflow.publishing import draft_files
from egsflow.workflow.run import Run

AGAIN = "the same command again continues the work"
_LAST_WORDS = 5


def say_beside_the_bar(text: str) -> None:
    with suppress(OSError):  # The run goes on if the terminal is gone.
        tqdm.write(PREFIX + text, sys.stderr)


class Progress:
    """Counts bytes: those of the finished jobs, and of the files that are being written.

    Without a bar, it prints a line for each tenth.
    """

    def __init__(self, run: Run, has_bar: bool) -> None:
        self._run = run
        self._has_bar = has_bar
        tasks = run.stale_tasks()
        self._bytes = {f"{task.name}.json": sum(task.disk.values()) for task in tasks}
        self._total = max(sum(self._bytes.values()), 1)
        self._has_ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._watcher.join()

    def _written(self) -> int:
        directory = self._run.stage.directory
        finished = sum(self._bytes.get(name, 0) for name in os.listdir(directory / RECEIPTS))
        drafts = draft_files(directory, self._run.folders)
        return min(finished + sum(size_of(path) or 0 for path in drafts), self._total)

    def _watch(self) -> None:
        started = time.monotonic()
        tenths_told = 0
        options: Any = {"unit": "B", "unit_scale": True, "leave": False, "smoothing": 0.05}
        with tqdm(desc="egsflow", total=self._total, disable=not self._has_bar, **options) as bar:
            while not self._has_ended.wait(0.25 if self._has_bar else 2):
                written = self._written()
                bar.update(max(written - bar.n, 0))
                tenths = 10 * written // self._total
                if not self._has_bar and tenths_told < tenths < 10:
                    tenths_told = tenths
                    share = written / self._total
                    left = tqdm.format_interval((time.monotonic() - started) * (1 / share - 1))
                    size = size_text(self._total)
                    say_beside_the_bar(f"{share:.0%} of {size} written, about {left} left")


def failure(run: Run) -> str | None:
    """The first cause that a job gave, or else the last words of one that gave none."""
    directory = run.stage.directory
    done = run.tasks_done()
    logs = [directory / task.log for name, task in run.stage.tasks.items() if name not in done]
    texts = {
        log: as_text(log.read_bytes()).splitlines() for log in logs if run.is_from_this_run(log)
    }
    for log, lines in texts.items():
        for number, line in enumerate(lines, 1):
            if line.startswith(ERROR_PREFIX):
                details = takewhile(lambda each: each.startswith(f"{PREFIX}  "), lines[number:])
                first = f"{line.removeprefix(ERROR_PREFIX)} (see {log})"
                return "\n".join([first, *(each.removeprefix(PREFIX) for each in details)])
    for log, lines in texts.items():
        if lines[-1:] == ["KeyboardInterrupt"]:  # It came while the job was still loading.
            return f"interrupted; {AGAIN}"
        last = "".join(f"\n  {line}" for line in lines[-_LAST_WORDS:])
        return f"a job was killed or failed without giving a cause (see {log}); {AGAIN}{last}"
    return None
