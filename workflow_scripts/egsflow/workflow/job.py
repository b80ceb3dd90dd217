"""`egsflow step`: the program behind every rule.

In a run, EGSFLOW_RUN holds the run's id. Pasted into a shell, a step takes the lock itself.
"""

import argparse
import importlib
import os
from pathlib import Path

from egsflow.compute.processes import end_with
from egsflow.errors import EgsflowError
from egsflow.store.files import drafted_in
from egsflow.store.receipts import read_receipt
from egsflow.workflow import publishing
from egsflow.workflow.messages import exit_on_error, say
from egsflow.workflow.receipts import perform, vouches
from egsflow.workflow.stage import Job, Stage, job_needs
from egsflow.workflow.wrapper import submit


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("egsflow step")
    parser.add_argument("rule")
    parser.add_argument("--dir", default=".", help="The directory that the rule writes.")
    parser.add_argument("wildcards", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--here", action="store_true", help="Do not submit through `cmd`.")
    options = parser.parse_args(arguments)
    job = (options.rule.replace("-", "_"), *options.wildcards)
    if not options.here and (parent := os.environ.get(publishing.PARENT_VARIABLE)):
        end_with(int(parent))
    with exit_on_error():
        directory, load = Path(options.dir).resolve(), stage_with_step(job[0]).load
        if not (run_id := os.environ.get(publishing.RUN_VARIABLE)):
            stage = load(directory)
            with publishing.lock_directory(directory):
                _require_current(stage)
                return do_job(stage, job, options.threads)
        stage = load(directory, publishing.settings_of_run(directory, run_id))
        try:
            with drafted_in(publishing.draft_folder(run_id)):
                needs = job_needs(stage.tasks_of(job))
                if stage.is_submitted(needs) and not options.here:
                    words = [options.rule, *options.wildcards]
                    raise SystemExit(submit(stage, run_id, ".".join(job), words, needs.threads))
                do_job(stage, job, options.threads)
        except Exception:
            publishing.settings_of_run(directory, run_id)  # If the run is over, that is the cause.
            raise


def stage_with_step(rule: str) -> type[Stage]:
    """A job imports no more stages than it has to."""
    for package, name in (("egs", "EgsStage"), ("features", "FeatureStage")):
        steps = importlib.import_module(f"egsflow.workflow.{package}.steps")
        stage: type[Stage] = getattr(steps, name)
        if rule in stage.steps:
            return stage
    raise EgsflowError(f"{rule} is not a step")


def _require_current(stage: Stage) -> None:
    """Outside a run, nothing has removed the outdated files that a step would read."""
    for name, task in stage.tasks.items():
        digest = read_receipt(name, stage.directory).get("digest")
        if digest != task.digest(stage.directory) and any(map(os.path.exists, task.files)):
            raise EgsflowError(f"the files of {name} are outdated; run the workflow instead")


def do_job(stage: Stage, job: Job, threads: int = 1) -> None:
    """A run has removed the receipt of every task that it wants done."""
    for task in stage.tasks_of(job):
        if vouches(read_receipt(task.name, stage.directory), task, stage.directory):
            say(f"{task.name} is up to date")
        else:
            receipt = perform(task, stage.directory, max(threads, 1))
            say(f"{task.name} done in {receipt['seconds']} s, with at most {receipt['peak_mb']} MB")
