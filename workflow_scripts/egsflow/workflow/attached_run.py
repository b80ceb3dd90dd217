"""A run, attached to what Snakemake has been asked to do: execute, inspect, delete or report."""

import atexit
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from egsflow.egs_dir.layout import REPORT
from egsflow.errors import EgsflowError
from egsflow.wording import first_few
from egsflow.workflow.messages import say
from egsflow.workflow.packing import pack_config
from egsflow.workflow.progress import Progress
from egsflow.workflow.publishing import RUN_VARIABLE
from egsflow.workflow.receipts import LATENCY_SECONDS
from egsflow.workflow.run import Run
from egsflow.workflow.snakemake_internals import Internals, keep_track_of_slurm_jobs
from egsflow.workflow.stage import Job

_WENT_ON = "EGSFLOW_WENT_ON"
_UNSAFE_FOR_EXECUTORS = re.compile(r"""['"$`\\{}<>%]""")


class AttachedRun:
    def __init__(self, run: Run, snakemake: Internals, job_of: Mapping[str, Job]) -> None:
        self._run, self.stage, self._snakemake, self._job_of = run, run.stage, snakemake, job_of
        if os.environ.pop(_WENT_ON, None) and run.goes_on:
            raise EgsflowError("the audio changed during the run; run the command again")
        # Until a real run has the lock, Snakemake's own files go here.
        self._scratch, self._is_locked = tempfile.TemporaryDirectory(), False
        directory, stale, last = run.stage.directory, run.stale_jobs(), list(run.stage.jobs)[-1]
        snakemake.limit("dumps", run.stage.settings.most_jobs)
        snakemake.around_dag(
            self._preparing,
            [name for name, job in job_of.items() if job in stale],
            [name for name, job in job_of.items() if job == last],
        )
        snakemake.around_execution(self._executing, self._begin, self._has_work)
        snakemake.around_deletion(self._deleting)
        if snakemake.is_module:
            snakemake.pass_variable(RUN_VARIABLE)
            return
        snakemake.work_in(directory if directory.exists() else Path(self._scratch.name))
        snakemake.redirect_report(self._report_path)
        # Cluster jobs get their config through a shell; they need no more than to find the run.
        values = {"directory": str(directory), "run_id": run.id, "step": last[0]}
        snakemake.pass_to_nodes(pack_config(values))

    def _has_work(self) -> bool:
        return bool(self._run.state.stale) or self._snakemake.is_forced()

    def _check_targets(self) -> None:
        if self._snakemake.is_module:
            return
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
        keeps_records = self._is_locked or self._snakemake.uses_conda or self._snakemake.is_module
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
        if not self._has_work():
            yield False
            return
        self._progress = Progress(self._run, self._job_of, self._snakemake.is_silent)
        with self._run.locked(), chdir("." if self._snakemake.is_module else self.stage.directory):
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
        if self._run.goes_on and self._run.is_complete():
            self._start_again()

    def _start_again(self) -> None:
        """The egs can be planned only now, so the same command line parses the Snakefile anew."""
        if "snakemake" not in sys.argv[0]:
            say("the features are done; run the workflow again for the egs")
            return
        os.chdir(self._snakemake.first_dir)
        self._snakemake.remove_source_cache()
        atexit._run_exitfuncs()
        os.execve(sys.executable, sys.orig_argv, os.environ | {_WENT_ON: "1"})

    def _begin(self, outputs: list[str]) -> None:
        self._run.begin(self._job_of[name] for name in outputs)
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
        if self._snakemake.has_targets() and not self._snakemake.is_module:
            raise EgsflowError(
                "--delete-all-output takes no targets here; delete single files with rm"
            )
        with self._run.locked() if self.stage.directory.exists() else nullcontext():
            yield
            if self.stage.directory.exists():
                self._run.remove_all()

    def _report_path(self, path: Path) -> Path:
        """Relative to where the user is, and not to the stage's directory."""
        path = Path(self.stage.launch_dir, path)
        if path.resolve() == self.stage.directory / REPORT:
            raise EgsflowError(f"{path} is egsflow's own report; give --report another name")
        return path
