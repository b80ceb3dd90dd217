"""A data directory and its plan, as a run sees them. `steps` declares the steps."""

import re
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, ClassVar, Self

from egsflow.audio.listing import Entry
from egsflow.corpus.own_shards import FEATURE_PLAN, SHARDS
from egsflow.corpus.stamps import files_read_by
from egsflow.errors import EgsflowError
from egsflow.features.augment.sounds import ListedSound, sound_tables
from egsflow.features.plan import FeaturePlan, load_feature_plan
from egsflow.features.settings import FeatureSettings
from egsflow.plan.settings import Settings
from egsflow.store.digests import digest_of
from egsflow.store.layout import DATA_DIRECTORY, MANIFEST
from egsflow.workflow.features import summary
from egsflow.workflow.given import Given
from egsflow.workflow.stage import Job, Stage, Task


class FeatureStage(Stage):
    name = "features"
    order = 10
    kind = DATA_DIRECTORY
    settings_model = FeatureSettings
    path_names = ("audio", "raw_features", "data", "feat_dir")
    asked_by = ("audio", "raw_features")
    plan_file = FEATURE_PLAN
    # Tables that a trainer or a recipe would take to describe our features.
    reserved_names = re.compile(r"(feats|vad|wav)\.scp|segments")
    ready_files: ClassVar = [MANIFEST, "feats.scp"]
    settings: FeatureSettings

    def __init__(self, plan: FeaturePlan, settings: FeatureSettings, directory: Path) -> None:
        self.plan = plan
        self.settings = settings
        self.directory = directory
        self.launch_dir = plan.launch_dir
        self.entries: dict[str, list[Entry]] = {}
        self.sounds: list[ListedSound] = []
        self.egs_settings: Settings | None = None
        """Of the egs that the same command goes on to make."""

    @classmethod
    def planned(cls, given: Given) -> Self:
        # Jobs import this module too, and have no use for the planner.
        from egsflow.features.planner import FeatureRequest, plan_features

        settings = given.settings(FeatureSettings)
        directory = given.output("data")
        source = given.path("audio" if given.has("audio") else "raw_features")
        egs_dir = given.output("egs_dir") if given.has("egs_dir") else None
        if directory in (source, egs_dir):
            raise EgsflowError(
                f"{directory} is given twice; the features need a directory of their own"
            )
        feat_dir = str(given.output("feat_dir")) if given.has("feat_dir") else None
        request = FeatureRequest(
            source, given.has("audio"), directory, given.launch_dir, settings, feat_dir
        )
        plan, entries, sounds = plan_features(request)
        stage = cls(plan, settings, directory)
        stage.entries, stage.sounds = entries, sounds
        if egs_dir:
            stage.egs_settings = given.settings(Settings)
        return stage

    @classmethod
    def load(cls, directory: Path, settings: Mapping[str, Any] | None = None) -> Self:
        plan = load_feature_plan(directory)
        return cls(plan, FeatureSettings(**settings) if settings else plan.settings, directory)

    def input_files(self) -> Iterator[str]:
        plan, settings = self.plan, self.settings
        yield from plan.input_files
        yield from (f"{plan.source}/{name}" for name in plan.side_tables)
        yield from filter(None, [settings.mfcc_config, settings.fbank_config, settings.vad_config])
        yield from map(str, sound_tables(settings))
        entries = [entry for own in self.entries.values() for entry in own]
        sources = [each.source for each in entries] + [each.source for each in self.sounds]
        if not plan.options:
            sources += [entry.part for entry in entries if entry.part]
        yield from files_read_by(dict.fromkeys(sources), self.launch_dir)

    def logs(self) -> list[str]:
        return [*super().logs(), "log/bad_audio"]

    def linked_folders(self) -> dict[str, str]:
        """A feat-dir may serve several data directories, each with a folder of its own."""
        if not self.plan.feat_dir:
            return {}
        feat_dir = Path(self.plan.feat_dir)
        link = self.directory / SHARDS
        if link.is_symlink() and link.resolve().parent == feat_dir:
            return {SHARDS: str(link.resolve())}
        # One that is in use may be that of a directory that has since moved away from here.
        marks = (digest_of(str(self.directory), number)[:8] for number in count())
        folders = (feat_dir / f"{self.directory.name}.{mark}" for mark in marks)
        return {SHARDS: str(next(each for each in folders if not any(each.glob("*"))))}

    def describe_plan(self, disk: list[str]) -> str:
        return summary.describe_plan(self.plan, self.directory, disk, self.egs_settings)

    def describe_jobs(self, jobs: dict[Job, Task], removals: list[str]) -> str:
        return summary.describe_jobs(self.plan, jobs)

    def describe_result(self, done: set[str], seconds: float) -> str:
        return summary.describe_result(self.plan, self.directory, done, seconds)
