"""What a run makes: a directory, in tasks that are rebuilt separately."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from egsflow.errors import EgsflowError
from egsflow.store.digests import digest_of
from egsflow.store.stage_settings import StageSettings

Job = tuple[str, ...]
"""A rule's name and the value of its wildcard, if it has one: ("dump_archive", "2")."""


@dataclass(frozen=True)
class Needs:
    """Beyond what any job takes. Rates leave room for slow disks."""

    extra_mb: float = 0
    extra_minutes: float = 0
    threads: int = 1
    is_tiny: bool = True
    """Whether it takes less time than waiting in a queue."""

    @property
    def mem_mb(self) -> int:
        return math.ceil(250 + self.extra_mb)

    @property
    def minutes(self) -> int:
        return math.ceil(10 + self.extra_minutes)


@dataclass(frozen=True)
class Task:
    name: str
    """Its step's or, if it writes an ark, the ark's without the suffix."""
    work: Callable[[int], Mapping[str, Any] | None]
    """Takes the number of threads, and may return notes for the receipt."""
    files: list[str]
    made_from: Sequence[object]
    """All that decides the files' content."""
    needs: Needs = Needs()
    wildcards: tuple[str, ...] = ()
    disk: dict[str, int] = field(default_factory=dict)
    """The bytes that it writes, by folder."""
    path_files: list[str] = field(default_factory=list)
    """Those of its files that hold the directory's path."""
    checksummed: list[str] = field(default_factory=list)
    """Those of its files that every run reads, to check more than their size."""
    is_intact: Callable[[], bool] = lambda: True
    """A further condition for keeping what it made."""
    prepare: Callable[[], None] = lambda: None
    """A run calls this before it removes the task's outdated files."""

    def digest(self, directory: Path) -> str:
        return digest_of(*self.made_from, *[str(directory)] * bool(self.path_files))


class Stage(ABC):
    kind: ClassVar[str]
    """What its directory is, in words."""
    plan_file: ClassVar[str]
    steps: ClassVar[dict[str, Callable[..., Iterable[Task]]]]
    """By rule, in order. Each gives its tasks: all, or those for a wildcard's value."""
    reserved_names: ClassVar[re.Pattern[str]]
    """Files so named would be taken for part of the output."""
    ready_files: ClassVar[list[str]]
    """Those that declare the directory complete, in the order of writing."""

    directory: Path
    launch_dir: str
    settings: StageSettings
    storage: list[str]
    """Folders, often on other disks, with files that the directory links to."""
    folders: list[str]
    """Those that tasks write into without listing the files."""
    spared: str | None = None
    """An output that is an input too, and so is replaced but never removed."""

    @classmethod
    @abstractmethod
    def load(cls, directory: Path, settings: Mapping[str, Any] | None = None) -> Self:
        """From the plan that a run has stored."""

    @abstractmethod
    def describe_plan(self, disk: list[str]) -> str: ...

    @abstractmethod
    def describe_jobs(self, jobs: dict[Job, list[Task]], removals: list[str]) -> str: ...

    @abstractmethod
    def describe_result(self, done: set[str], seconds: float) -> str: ...

    @abstractmethod
    def input_files(self) -> Iterable[str]:
        """All that a run reads, by absolute paths."""

    def is_bulk(self, name: str) -> bool:
        """Whether the file is one that nobody edits by hand."""
        return name.endswith((".ark", ".npz", ".json"))

    def logs(self) -> list[str]:
        return [f"log/{name}.log" for name in self.tasks]

    def cached_files(self) -> list[str]:
        """Those that are ours by their names and their folder, though no receipt lists them."""
        return []

    def linked_folders(self) -> dict[str, str]:
        """Folders of the directory that are to be links, and where they lead."""
        return {}

    @classmethod
    def step(cls, tasks: Callable[..., Iterable[Task]]) -> None:
        cls.steps[tasks.__name__] = tasks

    @cached_property
    def jobs(self) -> dict[Job, list[Task]]:
        jobs: dict[Job, list[Task]] = {}
        for rule, step in self.steps.items():
            for task in step(self):
                jobs.setdefault((rule, *task.wildcards), []).append(task)
        return jobs

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task.name: task for tasks in self.jobs.values() for task in tasks}

    @property
    def last_task(self) -> Task:
        """It writes the ready files."""
        return next(reversed(self.tasks.values()))

    def tasks_of(self, job: Job) -> list[Task]:
        """Without working out those of the other jobs."""
        rule, *wildcards = job
        takes_them = len(wildcards) < self.steps[rule].__code__.co_argcount
        if tasks := takes_them and list(self.steps[rule](self, *wildcards)):
            return tasks
        raise EgsflowError(f"the plan of {self.directory} has no job {' '.join(job)}")

    def is_submitted(self, needs: Needs) -> bool:
        return bool(self.settings.wrapper()) and not needs.is_tiny


def job_needs(tasks: list[Task]) -> Needs:
    """Of one job that does these, one after the other."""
    largest = max((task.needs for task in tasks), key=lambda needs: needs.extra_mb)
    minutes = sum(task.needs.extra_minutes for task in tasks)
    return Needs(largest.extra_mb, minutes, largest.threads, largest.is_tiny)


def single_threaded(work: Callable[..., Any], *arguments: object) -> Callable[[int], Any]:
    return lambda _: work(*arguments)
