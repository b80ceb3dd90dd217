"""Snakemake's options that bear on a run: honoured, or refused before anything changes."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from egsflow.egs_dir.layout import REPORT
from egsflow.errors import EgsflowError
from egsflow.wording import first_few
from egsflow.workflow import profiles
from egsflow.workflow.run import Run
from egsflow.workflow.snakefile.command_line import CommandLine
from egsflow.workflow.stage import Stage


def with_overrides(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The command line's directories never mix with those of config.yaml."""
    values = dict(config)
    given = [name for name in ("audio", "data", "egs_dir") if overrides.get(name) is not None]
    if values.get("audio") and "data" in given:
        if "egs_dir" not in given:
            values["egs_dir"] = None
    elif given and (len(given) == 1 or "data" not in given):
        both = "audio=<audio> data=<data>" if "audio" in given else "data=<data> egs_dir=<egs-dir>"
        raise EgsflowError(
            f"only {' and '.join(given)} is given, and the other directory would be "
            f"config.yaml's; give both: --config {both}"
        )
    return values


def apply_to_any_workflow(command: CommandLine, run: Run) -> None:
    if command.has("forceall"):
        run.force(run.stage.tasks)
    if command.has("touch") and run.state.stale:
        raise EgsflowError("--touch cannot make outdated files right; run without it")
    executor = command.value("executor")
    profile_name = command.value("profile") or os.environ.get("SNAKEMAKE_PROFILE")
    if not executor and profile_name:
        profile = profiles.find_profile(profile_name)
        executor = profiles.executor_of(profile) if profile else None
    profiles.check_executor(executor or "local", run.stage)
    if command.has("delete-all-output"):
        # Snakemake would remove them without the lock, and whoever had changed them.
        run.force(run.stage.tasks)


def apply_to_main_workflow(command: CommandLine, run: Run) -> None:
    stage = run.stage
    _refuse_unplanned(command.words, stage)
    # Snakemake overlooks a forced job behind another that runs, if its inputs are ancient.
    run.force(_tasks_named(command.values("forcerun"), stage))
    if command.has("force"):
        run.force(_tasks_named(command.words, stage))
    apply_to_any_workflow(command, run)
    if command.has("report"):
        path = Path(command.value("report") or "report.html").resolve()
        if path == stage.directory / REPORT:
            raise EgsflowError(f"{path} is egsflow's own report; give --report another name")
    if command.has("delete-all-output") and not command.is_dry:
        _delete_all(command, run)


def _delete_all(command: CommandLine, run: Run) -> None:
    if names_targets(command, run.stage):
        raise EgsflowError("--delete-all-output takes no targets here; delete single files with rm")
    if run.stage.directory.exists():
        with run.locked():
            run.remove_all()
    sys.exit(0)


def _tasks_named(words: Iterable[str], stage: Stage) -> set[str]:
    """By a rule or by a file."""
    names = set(map(os.path.normpath, words))
    jobs = stage.jobs.items()
    return {task.name for job, task in jobs if job[0] in names or not names.isdisjoint(task.files)}


def names_targets(command: CommandLine, stage: Stage) -> bool:
    """Whether Snakemake may stop short of the last job."""
    if command.has("until", "omit-from", "U", "O", "allowed-rules", "batch"):
        return True
    named = _tasks_named(command.words - set(command.values("forcerun")), stage)
    return bool(named) and "all" not in command.words and stage.last_task.name not in named


def _refuse_unplanned(words: Iterable[str], stage: Stage) -> None:
    like_ours = [w for w in words if w in stage.steps or stage.reserved_names.fullmatch(w)]
    if unknown := sorted(word for word in like_ours if not _tasks_named([word], stage)):
        raise EgsflowError(
            f"the plan has no {first_few(unknown)}; targets are named relative to "
            f"{stage.directory}, and `snakemake --summary` lists them"
        )


def most_jobs(command: CommandLine, stage: Stage) -> int:
    """`--resources dumps=N` replaces `nj`, and then Snakemake keeps the limit itself."""
    if any(word.startswith("dumps=") for word in command.values("resources")):
        return sys.maxsize
    return stage.settings.most_jobs


def runs_a_job_of(command: CommandLine, stage: Stage) -> bool:
    """On a node. An importer may have given the rules other names, but not other wildcards."""
    values = {job[1] for job in stage.jobs if len(job) > 1}
    targets = [target.partition(":") for target in command.values("target-jobs")]
    return any(
        rule.endswith(tuple(stage.steps)) or wildcards.partition("=")[2].strip("'\"") in values
        for rule, _, wildcards in targets
    )
