"""Running Snakemake for a command of egsflow, without its own output."""

import atexit
import gc
import io
import logging
import os
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import redirect_stderr
from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.text_tables import require_text
from egsflow.store.files import nearest_existing
from egsflow.workflow.messages import say
from egsflow.workflow.packing import pack_config

_LINES_OF_LAST_RESORT = 15
_USAGE_ERROR = 2


def workflow_root() -> Path:
    """Where the Snakefile is: inside the package in a wheel, above it in a checkout."""
    bundled = Path(__file__).parent / "bundled"
    return bundled if bundled.is_dir() else Path(__file__).parents[3]


def _profile_path(profile: str) -> str:
    for path in (Path(profile), workflow_root() / "profiles" / profile, workflow_root() / profile):
        if path.is_dir() and any(path.glob("*.yaml")):
            for file in path.glob("*.yaml"):
                require_text(file)
            return str(path.absolute())
    if os.sep in profile:
        raise EgsflowError(f"the profile {profile} is not a directory with a YAML file")
    return profile


def run_workflow(values: Mapping[str, object], dry_run: bool, profile: str | None) -> int:
    """Snakemake runs in this process, so that a signal to the command reaches it and its lock."""
    root = workflow_root()
    arguments = ["--snakefile", str(root / "Snakefile"), "--nocolor"]
    arguments += ["--workflow-profile", str(root / "profiles" / "default")]
    arguments += ["--profile", _profile_path(profile)] if profile else ["--cores", "all"]
    arguments += ["--dry-run", "--quiet", "rules", "progress"] if dry_run else []
    # The plan lists the jobs, and Snakemake would take 3 ms to work out each one.
    if dry_run and not profile:
        from egsflow.workflow.request import plan_run

        plan_run(values, is_dry=True).announce(is_dry=True)
        return 0
    arguments += ["--config", pack_config(values)]
    os.environ.pop("SNAKEMAKE_PROFILE", None)
    # Snakemake insists on a cache, which a container's home may not allow.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "snakemake")
    if not os.access(f"{nearest_existing(cache)}/", os.W_OK):
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    # Collecting garbage while Snakemake is imported, and again at exit, costs half a second.
    gc.disable()
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger

    from egsflow.workflow.snakemake_internals import silence_terminal

    gc.freeze()
    gc.enable()
    errors: list[str] = []
    parser_output = io.StringIO()

    def note_errors(record: logging.LogRecord) -> bool:
        silence_terminal()
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return True

    # A filter, because Snakemake replaces the logger's handlers when it starts.
    logger.addFilter(note_errors)
    try:
        with redirect_stderr(parser_output):
            parser, options = parse_args(arguments)
        if args_to_api(options, parser):
            return 0
    except SystemExit as stop:
        if stop.code != _USAGE_ERROR:
            return 1  # The workflow has given the cause.
        errors.append(parser_output.getvalue().splitlines()[-1].partition("error: ")[2])
    except Exception as error:  # A profile or a plugin can raise anything.
        errors.append(str(error))
    last_lines = "\n".join(errors).splitlines()[-_LINES_OF_LAST_RESORT:]
    say("\n  ".join(["error: Snakemake stopped, with these last words:", *last_lines]))
    return 1
