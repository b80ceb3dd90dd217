"""From Snakemake's config to a planned stage."""

import atexit
import fcntl
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from egsflow.digests import digest_of
from egsflow.egs_dir.pipe_cache import checked_cache
from egsflow.errors import EgsflowError
from egsflow.files import nearest_existing
from egsflow.plan.planner import Request, make_plan
from egsflow.plan.settings import make_settings
from egsflow.workflow.egs.steps import EgsStage
from egsflow.workflow.packing import unpack_config

_DIRECTORIES = ("data", "egs_dir")


def plan_egs(config: Mapping[str, Any], overrides: Mapping[str, Any], is_dry: bool) -> EgsStage:
    request = make_request(config, overrides)
    scratch = _pipe_scratch(request, is_dry)
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    pipe_cache = checked_cache(request.egs_dir, scratch)
    plan, corpus = make_plan(request, pipe_cache)
    stage = EgsStage(plan, request.settings, request.egs_dir)
    stage.new_corpus, stage.pipe_cache = corpus, pipe_cache
    return stage


def _pipe_scratch(request: Request, is_dry: bool) -> Path:
    """Planning runs all pipes if it has no lengths. After a kill, the next run finds the output."""
    if not is_dry and not (request.data_dir / "utt2num_frames").exists():
        name = f".egsflow-pipes-{digest_of(str(request.egs_dir))[:12]}"
        with suppress(OSError):  # It is read-only there, or another process has it.
            (scratch := nearest_existing(request.egs_dir.parent) / name).mkdir(exist_ok=True)
            fcntl.flock(os.open(scratch, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            return scratch
    return Path(tempfile.gettempdir(), f"egsflow-pipes-{os.urandom(8).hex()}")


def make_request(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> Request:
    """`overrides` is what the command line added to config.yaml."""
    values = unpack_config(config)
    if values is None:
        values = dict(config)
        given = [name for name in _DIRECTORIES if name in overrides]
        if len(given) == 1:
            raise EgsflowError(
                f"only {given[0]} is given, and the other directory would be config.yaml's; "
                "give both: --config data=<data> egs_dir=<egs-dir>"
            )
    data_dir, egs_dir = (_directory(name, values.pop(name, None)) for name in _DIRECTORIES)
    if egs_dir.exists() and not egs_dir.is_dir():
        raise EgsflowError(f"egs_dir: {egs_dir} is a file, not a directory")
    settings = make_settings(values)
    if settings.label_map:
        settings = replace(
            settings, label_map=os.path.realpath(os.path.expanduser(settings.label_map))
        )
    return Request(data_dir, egs_dir, Path.cwd(), settings)


def _directory(name: str, value: object) -> Path:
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
