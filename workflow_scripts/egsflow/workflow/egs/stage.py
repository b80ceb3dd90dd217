"""An egs directory and its plan, as a run sees them. `steps` declares the steps."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from egsflow.corpus.pipes import PipeCache
from egsflow.egs_dir import layout
from egsflow.egs_dir.manifest import read_manifest
from egsflow.egs_dir.pipe_cache import keep_only_outputs_of
from egsflow.egs_dir.storage import storage_dirs
from egsflow.errors import EgsflowError
from egsflow.plan.planner import Request, plan_afresh
from egsflow.plan.settings import Settings
from egsflow.plan.split_corpus import SplitCorpus, save_corpus
from egsflow.plan.store import Plan, load_plan
from egsflow.workflow.egs import summary
from egsflow.workflow.stage import Job, Stage, Task


class EgsStage(Stage):
    steps: ClassVar = {}
    reserved_names = layout.ARCHIVE_NAME
    ready_files = layout.READY_FILES

    def __init__(self, plan: Plan, settings: Settings, directory: Path) -> None:
        self.plan, self.settings, self.directory = plan, settings, directory
        self.launch_dir, self.storage = plan.launch_dir, storage_dirs(directory)
        self.folders = [layout.PIPE_CACHE] * bool(plan.num_pipes)
        self.spared = settings.label_map and os.path.relpath(settings.label_map, directory)
        self.pipe_cache = PipeCache(directory / layout.PIPE_CACHE)
        self.new_corpus: SplitCorpus | None = None
        """In the process that has made it, until it is stored."""

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any] | None = None) -> Self:
        plan = load_plan(directory)
        return cls(plan, Settings(**settings) if settings else plan.settings, directory)

    @classmethod
    def listed_files(cls, directory: Path) -> tuple[Path, dict[str, Any]]:
        manifest = read_manifest(directory)
        return Path(manifest["egs_dir"]), manifest["files"]

    def store_corpus(self, _threads: int) -> None:
        plan, corpus, self.new_corpus = self.plan, self.new_corpus, None
        if corpus is None:  # The stored plan held, and the step is forced.
            paths = Path(plan.data_dir), self.directory, Path(plan.launch_dir)
            corpus = plan_afresh(Request(*paths, self.settings), self.pipe_cache)[1]
            if corpus.digest() != plan.corpus_digest:
                raise EgsflowError(f"{plan.data_dir} has changed; run the workflow again")
        keep_only_outputs_of(corpus.utterances, self.pipe_cache)
        save_corpus(corpus, self.directory)

    def describe_plan(self, disk: list[str]) -> str:
        return summary.describe_plan(self.plan, disk)

    def describe_jobs(self, jobs: dict[Job, list[Task]], removals: list[str]) -> str:
        return summary.describe_jobs(self.plan, jobs, removals)

    def describe_result(self, done: set[str], seconds: float) -> str:
        return summary.describe_result(self.plan, self.directory, done, seconds)
