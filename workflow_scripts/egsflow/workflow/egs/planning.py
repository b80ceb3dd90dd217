"""Planning the egs stage."""

import atexit
import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from egsflow.egs_dir.pipe_cache import checked_cache
from egsflow.plan.planner import Request, make_plan
from egsflow.store.digests import digest_of
from egsflow.store.files import nearest_existing
from egsflow.workflow.egs.steps import EgsStage


def plan_egs(request: Request, is_dry: bool) -> EgsStage:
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
