"""What the rules know as RUN: a stage, planned while the Snakefile is parsed, tied to Snakemake."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from egsflow.errors import EgsflowError, describe
from egsflow.kaldi.io.text_tables import require_text
from egsflow.wording import as_bytes
from egsflow.workflow.attached_run import AttachedRun
from egsflow.workflow.command_line import as_typed, config_words
from egsflow.workflow.job import stage_with_step
from egsflow.workflow.messages import ERROR_PREFIX, exit_on_error, show_warnings
from egsflow.workflow.packing import unpack_config
from egsflow.workflow.publishing import PARENT_VARIABLE, RUN_VARIABLE, settings_of_run
from egsflow.workflow.receipts import perform
from egsflow.workflow.request import plan_run, with_overrides
from egsflow.workflow.snakemake_internals import Internals
from egsflow.workflow.stage import Needs, Stage, job_needs
from egsflow.workflow.wrapper import LAUNCHER

# On a cluster node, up to two Snakemake processes stand between the scheduler and the job.
_SNAKEMAKE_MB = 400
_WRAPPER_RETRIES = 2
# One for the process, since the jobs of all its modules share an environment.
_RUN_ID = os.urandom(4).hex()


def readable(config_file: Path) -> str:
    with exit_on_error():
        require_text(config_file)
    return str(config_file)


class RunForRules:
    """As the main workflow, it works inside the stage's directory. As a module, where it is."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._snakemake = snakemake = Internals(workflow)
        is_module, run = snakemake.is_module, None
        show_warnings()
        with exit_on_error():
            values = unpack_config(config) or dict(config)
            if not is_module and not unpack_config(config):
                values = as_typed(values, config_words(sys.argv))
                values = with_overrides(values, snakemake.overrides)
            self.prefix = self._prefix_for(values) if is_module else ""
            """Stands before each path in the rules."""
            if not snakemake.is_on_node:
                if not is_module:
                    snakemake.drop_log_file()
                run = plan_run(values, snakemake.is_dry, _RUN_ID, may_make_egs=not is_module)
                os.environ[RUN_VARIABLE] = run.id
            self.stage = run.stage if run else self._join(values)
            job_of = {name: job for job in self.stage.jobs for name in self._files(*job)}
            snakemake.leave_alone(job_of)
            if run:
                AttachedRun(run, snakemake, job_of)
        os.environ[PARENT_VARIABLE] = str(os.getpid())
        # Jobs run this very copy of egsflow, whether it is installed or not.
        python = "python" if snakemake.uses_conda else sys.executable
        snakemake.define_in_shell(f'egsflow() {{ {shlex.join([python, "-P", LAUNCHER])} "$@"; }}')

    def _prefix_for(self, values: Mapping[str, Any]) -> str:
        prefix = f"{os.path.normpath(os.path.expanduser(str(values.get('data'))))}/"
        if self._snakemake.path_prefix or not self.real_inputs([prefix]):
            raise EgsflowError(
                "as a module, the rules take no `prefix:`, and no {} or <> in `data`"
            )
        return prefix

    def _join(self, values: Mapping[str, Any]) -> Stage:
        """On a cluster node the Snakefile is parsed again, and the plan is only read."""
        if self._snakemake.is_module:
            # The node may be running a rule of the importer's, before or after all of ours.
            with suppress(EgsflowError, FileNotFoundError):
                return stage_with_step("compute_shard").load(Path(self.prefix).resolve())
            return plan_run(values, is_dry=True).stage
        directory, os.environ[RUN_VARIABLE] = Path(values["directory"]), values["run_id"]
        settings = settings_of_run(directory, values["run_id"])
        self._snakemake.work_in(directory)
        return stage_with_step(values["step"]).load(directory, settings)

    def _files(self, *job: str) -> list[str]:
        return [self.prefix + name for task in self.stage.jobs.get(job, []) for name in task.files]

    @property
    def last_files(self) -> list[str]:
        return self._files(*next(reversed(self.stage.jobs)))

    def real_inputs(self, paths: Iterable[str]) -> list[str]:
        """Snakemake would take {word} in a path for a wildcard, and <word> for a variable."""
        return [path for path in paths if set(path).isdisjoint("{}<>")]

    def _needs(self, *job: str) -> Needs:
        return job_needs(self.stage.jobs[job]) if job in self.stage.jobs else Needs()

    def is_tiny(self, rule: str) -> bool:
        return self._needs(rule).is_tiny

    def threads(self, rule: str) -> Callable[[Any], int]:
        def threads(wildcards: Any) -> int:
            needs = self._needs(rule, *wildcards)
            # A job that only waits for the `cmd` wrapper takes no core here.
            return 0 if self.stage.is_submitted(needs) else needs.threads

        return threads

    def resources(self, rule: str) -> dict[str, Callable[[Any, int], int]]:
        """Each retry asks for twice as much."""
        return {
            "mem_mb": lambda wildcards, attempt: (
                (self._needs(rule, *wildcards).mem_mb + _SNAKEMAKE_MB) << attempt - 1
            ),
            "runtime": lambda wildcards, attempt: (
                self._needs(rule, *wildcards).minutes << attempt - 1
            ),
        }

    @property
    def retries(self) -> int | None:
        """None leaves the number to the profile."""
        return _WRAPPER_RETRIES if self.stage.settings.wrapper() else None

    def store(self, name: str, log: str) -> None:
        """Do a task in this process, which has the plan."""
        try:
            perform(self.stage.tasks[name], self.stage.directory, threads=1)
        except (EgsflowError, OSError) as error:
            Path(log).write_bytes(as_bytes(f"{ERROR_PREFIX}{describe(error)}\n"))
            raise WorkflowError(describe(error)) from None
