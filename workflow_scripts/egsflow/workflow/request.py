"""From Snakemake's config, or a command's arguments, to the run that comes first."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from egsflow.errors import EgsflowError
from egsflow.features.settings import FeatureSettings
from egsflow.plan.planner import Request
from egsflow.plan.settings import Settings
from egsflow.store.stage_settings import StageSettings
from egsflow.workflow.egs.planning import plan_egs
from egsflow.workflow.run import Run
from egsflow.workflow.stage import Stage

S = TypeVar("S", bound=StageSettings)
_PATHS = ("audio", "raw_features", "feat_dir", "data", "egs_dir")
_PATH_SETTINGS = ("label_map", "mfcc_config", "fbank_config", "vad_config")


def with_overrides(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The command line's directories never mix with those of config.yaml."""
    values = dict(config)
    if given := [name for name in ("audio", "data", "egs_dir") if overrides.get(name) is not None]:
        if values.get("audio") and "data" in given:
            values["egs_dir"] = overrides.get("egs_dir")
        elif len(given) == 1 or "data" not in given:
            both = (
                "audio=<audio> data=<data>" if "audio" in given else "data=<data> egs_dir=<egs-dir>"
            )
            raise EgsflowError(
                f"only {' and '.join(given)} is given, and the other directory would be "
                f"config.yaml's; give both: --config {both}"
            )
    return values


def plan_run(
    values: Mapping[str, Any], is_dry: bool, run_id: str = "", may_make_egs: bool = True
) -> Run:
    """Of the features, if they are asked for and not done; else of the egs."""
    started = time.monotonic()
    paths = {name: _path(name, values[name]) for name in _PATHS if values.get(name) is not None}
    source = paths.get("audio") or paths.get("raw_features")
    if not may_make_egs and ("egs_dir" in paths or not source):
        raise EgsflowError(
            "the egs rules cannot be imported as a module, because they work inside the egs "
            "directory; call `egsflow get-egs <data> <egs-dir>` from a rule instead. The feature "
            "rules can be, with audio and data in their config and no egs_dir"
        )
    paths |= {name: _path(name, values.get(name)) for name in ("data", *["egs_dir"] * (not source))}
    for name in ("egs_dir", "feat_dir", *["data"] * bool(source)):
        if name in paths and paths[name].exists() and not paths[name].is_dir():
            raise EgsflowError(f"{name}: {paths[name]} is a file, not a directory")
    rest = {str(name).replace("-", "_"): values[name] for name in values if name not in _PATHS}
    egs = _settings(Settings, FeatureSettings, rest)
    features = _settings(FeatureSettings, Settings, rest)
    if source:
        run = Run(_plan_features(source, paths, features, egs), started, run_id)
        run.goes_on = "egs_dir" in paths
        if run.state.stale or not run.goes_on:
            return run
    for name in sorted(features.known().keys() - egs.known().keys()) if not source else ():
        if getattr(features, name) != getattr(FeatureSettings(), name):
            raise EgsflowError(f"{name} is a setting of the features, which need audio=<audio>")
    request = Request(paths["data"], paths["egs_dir"], Path.cwd(), egs)
    return Run(plan_egs(request, is_dry), started, run_id)


def _plan_features(
    source: Path, paths: dict[str, Path], settings: FeatureSettings, egs: Settings
) -> Stage:
    from egsflow.features.augment.kinds import sound_kinds
    from egsflow.features.planner import FeatureRequest, plan_features
    from egsflow.workflow.features.steps import FeatureStage

    if (data := paths["data"]) in (source, paths.get("egs_dir")):
        raise EgsflowError(f"{data} is given twice; the features need a directory of their own")
    if "audio" not in paths and (sound_kinds(settings) or settings.speeds):
        raise EgsflowError("copies are made from audio, not from features; give audio=<audio>")
    feat_dir = str(paths["feat_dir"]) if "feat_dir" in paths else None
    request = FeatureRequest(source, "audio" in paths, data, os.getcwd(), settings, feat_dir)
    plan, entries, sounds = plan_features(request)
    stage = FeatureStage(plan, settings, data)
    stage.entries, stage.sounds = entries, sounds
    stage.egs_settings = egs if "egs_dir" in paths else None
    return stage


def _settings(model: type[S], other: type[StageSettings], values: Mapping[str, Any]) -> S:
    others = (other.known().keys() | other.aliases.keys()) - model.known().keys()
    own = {name: value for name, value in values.items() if name not in others}
    settings = model.make(own, [*others, "audio", "data", "egs_dir"])
    files = {name: getattr(settings, name, None) for name in _PATH_SETTINGS}
    real = {
        name: os.path.realpath(os.path.expanduser(path)) for name, path in files.items() if path
    }
    return replace(settings, **real)


def _path(name: str, value: object) -> Path:
    if isinstance(value, int | float):
        raise EgsflowError(
            f"{name} was read as the number {value}, which may not be how it is spelled; "
            "put ./ before it, as in ./007"
        )
    if not isinstance(value, str) or not value:
        raise EgsflowError(
            f"{name} must be the path of a directory, not {value!r}; try ./ before it"
        )
    path = os.path.realpath(os.path.expanduser(value))
    if "\n" in path or "\r" in path:
        raise EgsflowError(f"{name} holds a line break, which an scp file cannot hold")
    return Path(path)
