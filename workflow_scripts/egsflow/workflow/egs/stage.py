"""An egs directory and its plan, as a run sees them. `steps` declares the steps."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from egsflow.corpus.pipes import PipeCache
from egsflow.corpus.stamps import files_read_by
from egsflow.egs_dir import layout
from egsflow.egs_dir.pipe_cache import keep_only_outputs_of
from egsflow.egs_dir.storage import storage_dirs
from egsflow.errors import EgsflowError
from egsflow.plan.sets import TRAIN
from egsflow.plan.settings import Settings
from egsflow.plan.split_corpus import CORPUS, SplitCorpus, load_corpus, save_corpus, stored_sources
from egsflow.plan.store import PLAN, Plan, load_plan
from egsflow.store.layout import EGS_DIRECTORY
from egsflow.workflow.egs import summary
from egsflow.workflow.stage import Job, Stage, Task


class EgsStage(Stage):
    kind = EGS_DIRECTORY
    steps: ClassVar = {}
    plan_file = PLAN
    settings: Settings
    reserved_names = layout.ARCHIVE_NAME
    ready_files = layout.READY_FILES

    def __init__(self, plan: Plan, settings: Settings, directory: Path) -> None:
        self.plan, self.settings, self.directory = plan, settings, directory
        self.launch_dir, self.storage = plan.launch_dir, storage_dirs(directory)
        self.folders = [layout.PIPE_CACHE] * bool(plan.num_pipes)
        if settings.label_map == os.path.realpath(directory / layout.LABELS):
            self.spared = layout.LABELS  # It is written again with the same labels.
        self.num_training_archives = len(plan.archives_of(TRAIN))
        self.pipe_cache = PipeCache(directory / layout.PIPE_CACHE)
        self.new_corpus: SplitCorpus | None = None
        """In the process that has made it, until it is stored."""

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any] | None = None) -> Self:
        plan = load_plan(directory)
        return cls(plan, Settings(**settings) if settings else plan.settings, directory)

    def input_files(self) -> Iterator[str]:
        tables = self.plan.table_checksums.keys() - {"label_map"}
        yield from (f"{self.plan.data_dir}/{name}" for name in sorted(tables))
        if self.settings.label_map and not self.spared:
            yield self.settings.label_map
        if self.new_corpus:
            sources = self.new_corpus.utterances.sources + self.new_corpus.unused_sources
        else:
            sources = stored_sources(self.directory)
        yield from files_read_by(map(os.fsencode, sources), self.launch_dir)

    def is_bulk(self, name: str) -> bool:
        return super().is_bulk(name) or bool(layout.ARCHIVE_NAME.fullmatch(name))

    def logs(self) -> list[str]:
        return [*super().logs(), "log/diagnostics.log"]

    def cached_files(self) -> list[str]:
        return [f"{layout.PIPE_CACHE}/{path.name}" for path in self.pipe_cache.outputs()]

    def keep_corpus(self) -> None:
        """If the stored one holds and is to be written again, it has to be read first."""
        self.new_corpus = self.new_corpus or load_corpus(self.directory)

    def store_corpus(self, _threads: int) -> None:
        corpus, self.new_corpus = self.new_corpus, None
        if corpus is None:
            raise EgsflowError(f"only a run of the workflow can store {CORPUS}")
        keep_only_outputs_of(corpus.utterances, self.pipe_cache)
        save_corpus(corpus, self.directory)

    def describe_plan(self, disk: list[str]) -> str:
        return summary.describe_plan(self.plan, disk)

    def describe_jobs(self, jobs: dict[Job, list[Task]], removals: list[str]) -> str:
        return summary.describe_jobs(self.plan, jobs, removals)

    def describe_result(self, done: set[str], seconds: float) -> str:
        return summary.describe_result(self.plan, self.directory, done, seconds)
