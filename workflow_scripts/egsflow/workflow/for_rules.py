"""What the rules know as RUN: a stage, planned while the Snakefile is parsed, tied to Snakemake."""

import os
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.shell import shell

from egsflow.egs_dir.layout import REPORT
from egsflow.errors import EgsflowError, describe
from egsflow.kaldi.io.text_tables import require_text
from egsflow.wording import as_bytes, first_few
from egsflow.workflow.egs.request import plan_egs
from egsflow.workflow.egs.steps import EgsStage
from egsflow.workflow.messages import ERROR_PREFIX, exit_on_error, say, show_warnings
from egsflow.workflow.packing import pack_config, unpack_config
from egsflow.workflow.progress import Progress
from egsflow.workflow.publishing import PARENT_VARIABLE, RUN_VARIABLE, settings_of_run
from egsflow.workflow.receipts import LATENCY_SECONDS, perform
from egsflow.workflow.run import Run
from egsflow.workflow.snakemake_internals import Internals, keep_track_of_slurm_jobs
from egsflow.workflow.stage import Needs, Stage, job_needs
from egsflow.workflow.wrapper import LAUNCHER

# On a cluster node, up to two Snakemake processes stand between the scheduler and the job.
_SNAKEMAKE_MB = 400
_WRAPPER_RETRIES = 2
_UNSAFE_FOR_EXECUTORS = re.compile(r"""['"$`\\{}%]""")


def readable(config_file: Path) -> str:
    with exit_on_error():
        require_text(config_file)
    return str(config_file)


class RunForRules:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._snakemake = snakemake = Internals(workflow)
        show_warnings()
        with exit_on_error():
            if snakemake.is_module:
                raise EgsflowError(
                    "the egs rules cannot be imported as a module, because they work inside the "
                    "egs directory; call `egsflow get-egs <data> <egs-dir>` from a rule instead"
                )
            self.stage: Stage
            if snakemake.is_on_node:
                values = unpack_config(config) or {}
                directory, run_id = Path(values["directory"]), values["run_id"]
                self.stage = EgsStage.load(directory, settings_of_run(directory, run_id))
                snakemake.work_in(directory)
            else:
                snakemake.drop_log_file()
                started = time.monotonic()
                self.stage = plan_egs(config, snakemake.overrides, snakemake.is_dry)
                self._run = Run(self.stage, started)
                run_id = self._run.id
                self._attach()
        self._job_of = {name: job for job in self.stage.jobs for name in self._files(*job)}
        snakemake.leave_alone(self._job_of)
        os.environ.update({RUN_VARIABLE: run_id, PARENT_VARIABLE: str(os.getpid())})
        # Jobs run this very copy of egsflow, whether it is installed or not.
        python = "python" if snakemake.uses_conda else sys.executable
        function = f'egsflow() {{ {shlex.join([python, "-P", LAUNCHER])} "$@"; }}'
        shell.prefix(f"set -euo pipefail; {function}; ".replace("{", "{{").replace("}", "}}"))

    def _files(self, *job: str) -> list[str]:
        return [name for task in self.stage.jobs.get(job, []) for name in task.files]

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

    def _attach(self) -> None:
        snakemake, stage = self._snakemake, self.stage
        # Until a real run has the lock, Snakemake's own files go here.
        self._scratch = tempfile.TemporaryDirectory()
        self._is_locked = False
        snakemake.work_in(stage.directory if stage.directory.exists() else Path(self._scratch.name))
        snakemake.limit("dumps", stage.settings.nj)
        # Cluster jobs get their config through a shell; they need no more than to find the run.
        snakemake.pass_to_nodes(
            pack_config({"directory": str(stage.directory), "run_id": self._run.id})
        )
        stale = [name for job in self._run.stale_jobs() for name in self._files(*job)]
        snakemake.around_dag(self._preparing, stale, stage.last_task.files)
        snakemake.around_execution(self._executing, self._begin)
        snakemake.around_deletion(self._deleting)
        snakemake.redirect_report(self._report_path)

    def _check_targets(self) -> None:
        known = {"all", *self._job_of, *(rule for rule, *_ in self.stage.jobs)}
        if unknown := [name for name in self._snakemake.named_targets() if name not in known]:
            raise EgsflowError(
                f"the plan has no {first_few(unknown)}; targets are named relative to "
                f"{self.stage.directory}, and `snakemake --summary` lists them"
            )

    def _preparing(self) -> Any:
        self._check_targets()
        if self._snakemake.is_dry:
            self._run.announce(is_dry=True, is_forced=self._snakemake.is_forced())
        keeps_records = self._is_locked or self._snakemake.uses_conda
        return nullcontext() if keeps_records else chdir(self._scratch.name)

    @contextmanager
    def _executing(self, is_local: bool) -> Iterator[bool]:
        self._check_targets()
        if not is_local:
            self._check_cluster_use()
            keep_track_of_slurm_jobs()
        elif self.stage.settings.wrapper():
            self._snakemake.wait_for_outputs(LATENCY_SECONDS)
        self._run.announce(is_dry=False, is_forced=self._snakemake.is_forced())
        if not self._run.state.stale and not self._snakemake.is_forced():
            yield False
            return
        self._progress = Progress(self._run, self._job_of, self._snakemake.is_silent)
        with self._run.locked(), chdir(self.stage.directory):
            self._is_locked = True
            try:
                yield True
            except WorkflowError:
                if cause := self._progress.failure():
                    raise EgsflowError(cause) from None
                raise
            finally:
                self._progress.stop()
        if self._run.chosen:
            say(self._run.describe_result())

    def _begin(self, outputs: list[list[str]]) -> None:
        jobs = [self._job_of[files[0]] for files in outputs if files]
        self._run.begin(jobs)
        self._progress.start()

    def _check_cluster_use(self) -> None:
        if self.stage.settings.wrapper():
            raise EgsflowError(
                "both cmd and a cluster profile would submit the jobs; give only one"
            )
        for path in (self.stage.directory, self.stage.launch_dir):
            if odd := _UNSAFE_FOR_EXECUTORS.search(str(path)):
                raise EgsflowError(
                    f"Snakemake's cluster executors cannot quote the {odd[0]} in {path}; "
                    "use another directory, or submit through cmd (queue.pl, slurm.pl)"
                )

    @contextmanager
    def _deleting(self) -> Iterator[None]:
        if self._snakemake.has_targets():
            raise EgsflowError(
                "--delete-all-output takes no targets here; delete single files with rm"
            )
        with self._run.locked() if self.stage.directory.exists() else nullcontext():
            yield
            if self.stage.directory.exists():
                self._run.remove_all()

    def _report_path(self, path: Path) -> Path:
        """Relative to where the user is, and not to the egs directory."""
        path = Path(self.stage.launch_dir, path)
        if path.resolve() == self.stage.directory / REPORT:
            raise EgsflowError(f"{path} is egsflow's own report; give --report another name")
        return path
