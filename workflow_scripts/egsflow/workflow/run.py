"""One run of the workflow, from the parsing of the Snakefile to the summary."""

import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from egsflow.egs_dir import layout, tasks
from egsflow.egs_dir.housekeeping import Survey
from egsflow.errors import EgsflowError
from egsflow.plan.planner import make_plan
from egsflow.plan.split_corpus import save_corpus
from egsflow.plan.store import PLAN, load_plan, save_plan
from egsflow.workflow import summary
from egsflow.workflow.messages import exit_on_error, say
from egsflow.workflow.packing import pack_config, unpack_config
from egsflow.workflow.request import make_request
from egsflow.workflow.state import RunRecord, load_record, lock_directory, save_record
from egsflow.workflow.wiring import TICKETS, Wiring
from egsflow.workflow.wrapper import remove_alias, require_wrapper

_WRAPPER_RETRIES = 2
_UNSAFE_FOR_EXECUTORS = re.compile(r"""['"$`\\{}%]""")


class Run:
    """Plans while the Snakefile is parsed, so that a dry run lists every job.

    Nothing that a user or a trainer reads changes before `begin`.
    """

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow = workflow
        self._started = time.monotonic()
        methods = {str(each).lower() for each in workflow.deployment_settings.deployment_method}
        self._uses_conda = "conda" in methods
        with exit_on_error():
            if workflow.remote_exec or workflow.subprocess_exec:
                self._join(unpack_config(config) or {})
            else:
                self._plan(config)
        # Outputs are relative to the egs directory even under `snakemake --directory`.
        workflow.overwrite_workdir = None

    def _join(self, values: Mapping[str, str]) -> None:
        """On a cluster node, the Snakefile is parsed again; the plan is only read."""
        self.workdir = self._egs_dir = Path(values["egs_dir"])
        record = load_record(self._egs_dir, values["run_id"])
        self.wiring = Wiring(load_plan(self._egs_dir), record, self._uses_conda)

    def _plan(self, config: Mapping[str, Any]) -> None:
        workflow = self._workflow
        request = make_request(config, workflow.config_settings.overwrite_config)
        self.workdir = self._egs_dir = egs_dir = request.egs_dir
        pipe_cache = egs_dir / layout.PIPE_CACHE
        is_dry = workflow.output_settings.dryrun
        if is_dry:
            self._scratch = tempfile.TemporaryDirectory()
            pipe_cache = Path(self._scratch.name, "pipes")
            self.workdir = egs_dir if egs_dir.exists() else Path(self._scratch.name)
        elif request.data_dir.is_dir():
            self._lock = lock_directory(egs_dir)
        plan, self._corpus = make_plan(request, pipe_cache)
        self._survey = survey = Survey(plan, egs_dir)
        survey.refuse_foreign_files()
        if self._corpus is not None and not survey.stale:
            survey.stale.append(tasks.MERGE_SCP)  # Only the stored plan is lost or damaged.
        record = RunRecord(secrets.token_hex(4), request.settings, survey.stale)
        self.wiring = Wiring(plan, record, self._uses_conda)

        say(summary.describe_plan(survey))
        if is_dry and survey.stale:
            say(summary.describe_jobs(survey, self.wiring.jobs(), self.wiring.needs))
        if not survey.stale:
            say(f"nothing to do: {egs_dir} is complete and up to date")
        for shortage in filter(None, (need.shortage() for need in survey.disk_needs())):
            if not is_dry:
                raise EgsflowError(shortage)
            say(f"warning: {shortage}")

        workflow.register_resource("dumps", request.settings.nj)
        # Cluster jobs get these arguments through a shell; they need no more than to find the run.
        job_config = {"egs_dir": str(egs_dir), "run_id": record.run_id}
        workflow.config_settings.config_args = [pack_config(job_config)]

    @property
    def retries(self) -> int | None:
        """None leaves the number to the profile."""
        return _WRAPPER_RETRIES if self.wiring.record.settings.wrapper() else None

    def begin(self) -> None:
        egs_dir, wiring = self._egs_dir, self.wiring
        with exit_on_error():
            if self._workflow.touch:
                raise EgsflowError("--touch cannot make outdated archives right; run without it")
            if not self._workflow.local_exec:
                self._check_cluster_use()
            elif wrapper := wiring.record.settings.wrapper():
                require_wrapper(wiring.plan, wrapper[0])
            self._survey.clear()
            save_record(wiring.record, egs_dir)
            shutil.rmtree(egs_dir / TICKETS, ignore_errors=True)
            # These would make an executor wait for a killed run's jobs, not submit its own.
            for marker in egs_dir.glob(".snakemake/incomplete/*"):
                marker.unlink()
            for name in wiring.record.stale:
                (egs_dir / wiring.log(name)).unlink(missing_ok=True)
            if self._corpus is not None:
                # A plan vouches for the corpus beside it, so the old one goes first.
                (egs_dir / PLAN).unlink(missing_ok=True)
                save_corpus(self._corpus, egs_dir)
                save_plan(wiring.plan, egs_dir)
                self._corpus = None

    def _check_cluster_use(self) -> None:
        if self.wiring.record.settings.wrapper():
            raise EgsflowError(
                "both cmd and a cluster profile would submit the jobs; give only one"
            )
        for path in (self._egs_dir, self.wiring.plan.launch_dir):
            if odd := _UNSAFE_FOR_EXECUTORS.search(str(path)):
                raise EgsflowError(
                    f"Snakemake's cluster executors cannot quote the {odd[0]} in {path}; "
                    "use another directory, or submit through cmd (queue.pl, slurm.pl)"
                )

    def succeeded(self) -> None:
        plan, egs_dir = self.wiring.plan, self._egs_dir
        remove_alias(plan)
        if tasks.is_fresh(self._survey.tasks[tasks.MERGE_SCP], egs_dir):
            seconds = time.monotonic() - self._started
            say(
                summary.describe_result(
                    plan, egs_dir, self.wiring.archives_written(egs_dir), seconds
                )
            )
        else:
            say(f"the chosen jobs are done, but {egs_dir} is not complete yet")

    def failed(self) -> None:
        egs_dir, wiring = self._egs_dir, self.wiring
        remove_alias(wiring.plan)
        unfinished = [name for name in wiring.record.stale if not tasks.read_receipt(name, egs_dir)]
        if cause := summary.describe_failure([egs_dir / wiring.log(name) for name in unfinished]):
            say(cause)
