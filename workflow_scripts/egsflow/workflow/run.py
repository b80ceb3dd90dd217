"""One run of a stage, whatever schedules its jobs."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.store.files import write_symlink
from egsflow.store.layout import STATE
from egsflow.store.receipts import read_receipt
from egsflow.workflow import publishing
from egsflow.workflow.directory_state import DirectoryState
from egsflow.workflow.disk import disk_needs
from egsflow.workflow.messages import say
from egsflow.workflow.receipts import vouches
from egsflow.workflow.stage import Job, Stage, Task
from egsflow.workflow.wrapper import SCRIPTS, remove_alias, require_wrapper


class Run:
    """Nothing is written before `locked`, and nothing that anyone reads changes before `begin`."""

    def __init__(self, stage: Stage, started: float, run_id: str = "") -> None:
        self.stage, self.id, self._started = stage, run_id or os.urandom(4).hex(), started
        self.goes_on = False
        """Whether the same command has another stage to run after this one."""
        self.state = DirectoryState(stage)
        self.state.refuse_losses(self.state.stale)
        self.folders = self.state.folders() | {SCRIPTS}
        self.chosen: dict[Job, list[Task]] = {}

    def stale_jobs(self) -> dict[Job, list[Task]]:
        return {
            job: stale
            for job, tasks in self.stage.jobs.items()
            if (stale := [task for task in tasks if task.name in self.state.stale])
        }

    def announce(self, is_dry: bool, is_forced: bool = False) -> None:
        stage, needs = self.stage, disk_needs(self.state)
        say(stage.describe_plan(list(map(str, needs))))
        if is_dry and self.state.stale:
            say(stage.describe_jobs(self.stale_jobs(), self.state.removals(self.state.stale)))
        if not self.state.stale and not is_forced:
            say(f"nothing to do: {stage.directory} is complete and up to date")
        for shortage in filter(None, (need.shortage() for need in needs)):
            if not is_dry:
                raise EgsflowError(shortage)
            say(f"warning: {shortage}")
        if not is_dry and (self.state.stale or is_forced) and (wrapper := stage.settings.wrapper()):
            require_wrapper(stage, wrapper[0])

    @contextmanager
    def locked(self) -> Iterator[None]:
        with publishing.lock_directory(self.stage.directory):
            publishing.dismiss_jobs(self.stage.directory, self.folders)
            try:
                yield
            finally:
                publishing.dismiss_jobs(self.stage.directory, self.folders)
                remove_alias(self.stage)

    def begin(self, jobs: Iterable[Job]) -> None:
        """Make room for these jobs, and let them run. One with nothing stale is being forced."""
        stage, stale_jobs, state = self.stage, self.stale_jobs(), DirectoryState(self.stage)
        if not state.stale <= self.state.stale:
            raise EgsflowError(f"{stage.directory} changed during planning; run the command again")
        self.chosen = {job: stale_jobs.get(job, stage.jobs[job]) for job in jobs}
        names, last = self._chosen_names(), stage.last_task.name
        # There may be millions of inputs, and they have been checked against the stale tasks.
        is_forced = not names <= self.state.stale
        state.refuse_losses(names | {last}, checks_inputs=is_forced)
        state.clear(names | {last}, is_partial=last not in names)
        self._link_folders()
        written = {os.path.dirname(name) for name in self.state.planned}
        unused = {os.path.dirname(name) for name in self.state.owned} - written - {STATE}
        publishing.admit_jobs(
            stage.directory, self.folders - unused, self.id, asdict(stage.settings)
        )

    def _link_folders(self) -> None:
        for folder, target in self.stage.linked_folders().items():
            Path(target).mkdir(parents=True, exist_ok=True)
            if (link := self.stage.directory / folder).resolve() != Path(target):
                write_symlink(link, target)

    def _chosen_names(self) -> set[str]:
        return {task.name for tasks in self.chosen.values() for task in tasks}

    def remove_all(self) -> None:
        state = DirectoryState(self.stage)
        state.refuse_losses(self.stage.tasks)
        for name in self.stage.cached_files():
            (self.stage.directory / name).unlink()
        state.clear(self.stage.tasks)

    def is_complete(self) -> bool:
        last, directory = self.stage.last_task, self.stage.directory
        return vouches(read_receipt(last.name, directory), last, directory)

    def describe_result(self) -> str:
        stage = self.stage
        if not self.is_complete():
            return f"the chosen jobs are done, but {stage.directory} is not complete yet"
        return stage.describe_result(self._chosen_names(), time.monotonic() - self._started)
