"""What the rules ask of a run: names, inputs, commands and resources.

egsflow, not Snakemake, decides what is stale. It tells Snakemake through tickets: a job touches
a file whose name is new in each run, and only a stale task's ticket is asked for.
"""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from egsflow.egs_dir import layout, tasks
from egsflow.plan.sets import TRAIN
from egsflow.plan.store import Plan
from egsflow.workflow.resources import Needs, dump_needs, step_needs
from egsflow.workflow.state import RunRecord
from egsflow.workflow.summary import Job
from egsflow.workflow.wrapper import LAUNCHER

TICKETS = f"{layout.STATE}/tickets"
# On a cluster node, up to two Snakemake processes stand between the scheduler and the job.
_SNAKEMAKE_MB = 400
DIAGNOSTICS = "diagnostics"
"""Stands for the diagnostic archives, which are small and share one job."""


class Wiring:
    """A name may be a pattern, such as `egs.{n}`, wherever a rule has wildcards."""

    def __init__(self, plan: Plan, record: RunRecord, uses_conda: bool) -> None:
        self.plan, self.record = plan, record
        self._python = "python" if uses_conda else sys.executable
        self._archives = {archive.name: archive for archive in plan.archives}
        planned = tasks.plan_tasks(plan)
        self._tasks, self.final_files = list(planned), planned[tasks.MERGE_SCP].files
        self._stale = set(record.stale)
        diagnostics = [each.name for each in plan.archives if each.archive_set is not TRAIN]
        # Snakemake deletes a job's outputs before it starts, so they must omit fresh archives.
        self.diagnostics = [name for name in diagnostics if name in self._stale] or diagnostics
        self._all_diagnostics = set(diagnostics)

    def jobs(self) -> list[Job]:
        jobs: dict[str, Job] = {}
        for name in self.record.stale:
            if name in self._all_diagnostics:
                jobs[DIAGNOSTICS] = ("dump_diagnostics", self.diagnostics)
            else:
                jobs[name] = ("dump_archive" if name in self._archives else name, [name])
        return list(jobs.values())

    def archives_written(self, egs_dir: Path) -> int:
        names = (self._archives.keys() - self._all_diagnostics) | set(self.diagnostics)
        return sum((egs_dir / self.ticket(name)).exists() for name in names)

    def receipt(self, name: str) -> str:
        return tasks.receipt_name(name)

    def ticket(self, name: str) -> str:
        name = DIAGNOSTICS if name in self._all_diagnostics else name
        return f"{TICKETS}/{self.record.run_id}/{name}"

    def log(self, name: str) -> str:
        return f"log/{DIAGNOSTICS if name in self._all_diagnostics else name}.log"

    def _task_names(self, name: str, wildcards: Any = None) -> list[str]:
        return self.diagnostics if name == DIAGNOSTICS else [name.format(**dict(wildcards or {}))]

    def after(self, name: str, *earlier: str) -> Callable[[Any], list[str]]:
        """The inputs that make a job wait for earlier tasks, but never make it stale."""
        present = [each for each in earlier if each in self._tasks]

        def inputs(wildcards: Any) -> list[str]:
            is_stale = not self._stale.isdisjoint(self._task_names(name, wildcards))
            fresh = [ancient(self.receipt(each)) for each in present if each not in self._stale]
            return fresh + [
                self.ticket(each) for each in present if is_stale and each in self._stale
            ]

        return inputs

    def everything(self, last: bool) -> list[str]:
        """The inputs that ask for the last task, or for all before it."""
        names = self._tasks[-1:] if last else self._tasks[:-1]
        names = [
            name for name in names if name in self.diagnostics or name not in self._all_diagnostics
        ]
        return list(
            {self.ticket(each) if each in self._stale else self.receipt(each): 0 for each in names}
        )

    def needs(self, names: list[str]) -> Needs:
        settings = self.record.settings
        if names[0] in self._archives:
            return dump_needs([self._archives[name] for name in names], settings.buffer_mb)
        return step_needs(names[0], self.plan, settings.nj)

    def _needs(self, name: str, wildcards: Any = None) -> Needs:
        return self.needs(self._task_names(name, wildcards))

    def is_local(self, name: str) -> bool:
        return self._needs(name).is_tiny

    def _is_submitted(self, name: str, wildcards: Any) -> bool:
        return bool(self.record.settings.wrapper()) and not self._needs(name, wildcards).is_tiny

    def threads(self, name: str) -> Callable[[Any], int]:
        """A job that only waits for the `cmd` wrapper takes no core here."""
        return lambda wildcards: (
            0 if self._is_submitted(name, wildcards) else self._needs(name, wildcards).threads
        )

    def mem_mb(self, name: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: (
            (self._needs(name, wildcards).mem_mb + _SNAKEMAKE_MB) * 2 ** (attempt - 1)
        )

    def runtime(self, name: str) -> Callable[[Any, int], int]:
        return lambda wildcards, attempt: self._needs(name, wildcards).minutes * 2 ** (attempt - 1)

    def command(self, name: str) -> Callable[[Any], str]:
        def words(wildcards: Any) -> str:
            submit = ["--submit"] if self._is_submitted(name, wildcards) else []
            start = [self._python, "-P", LAUNCHER, "--run", self.record.run_id, *submit]
            return shlex.join(start + self._task_names(name, wildcards))

        return words
