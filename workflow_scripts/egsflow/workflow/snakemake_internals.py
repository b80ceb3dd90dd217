"""All that relies on Snakemake's private attributes. pyproject.toml admits tested versions only."""

import logging
import os
import shutil
import sys
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.io import _IOFile
from snakemake.jobs import Job
from snakemake.logging import logger
from snakemake.shell import shell

from egsflow.errors import EgsflowError
from egsflow.workflow.messages import exit_on_error

# Receipts and our own lock replace these, and survive a kill.
_WITHOUT_RECORDS = {"ignore_incomplete": True, "nolock": True}


def wrap(owner: Any, method: str, around: Callable[..., Any]) -> None:
    """Have `around(original, ...)` called in place of a method."""
    setattr(owner, method, exit_on_error()(partial(around, getattr(owner, method))))


class Internals:
    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.path_prefix = workflow.modifier.path_modifier.prefix
        self.first_dir = workflow.rundir
        """Where the command was typed, whatever `--directory` says."""
        self.is_on_node = bool(workflow.remote_exec or workflow.subprocess_exec)
        self.is_dry = bool(workflow.output_settings.dryrun)
        self.overrides = workflow.config_settings.overwrite_config
        """What the command line has added to the config."""
        methods = workflow.deployment_settings.deployment_method
        self.uses_conda = "conda" in {str(each).lower() for each in methods}

    def work_in(self, directory: Path) -> None:
        """Even under `snakemake --directory`."""
        self._workflow.overwrite_workdir = None
        self._workflow.workdir(directory)

    def limit(self, resource: str, amount: int) -> None:
        """Unless `--resources` gives one."""
        if resource not in self._workflow.global_resources.keys():  # noqa: SIM118
            self._workflow.register_resource(resource, amount)

    def wait_for_outputs(self, seconds: int) -> None:
        settings = self._workflow.execution_settings
        settings.latency_wait = max(settings.latency_wait, seconds)

    def pass_to_nodes(self, config_argument: str) -> None:
        self._workflow.config_settings.config_args = [config_argument]

    def pass_variable(self, name: str) -> None:
        self._workflow.register_envvars(name)

    def remove_source_cache(self) -> None:
        shutil.rmtree(self._workflow.sourcecache.runtime_cache_path, ignore_errors=True)

    def define_in_shell(self, function: str) -> None:
        """When jobs start, since a workflow that imports ours may set a prefix of its own."""

        def execute(original: Callable[..., None], **options: Any) -> None:
            shell._process_prefix = f"{function}\n{shell._get_process_prefix()}"
            original(**options)

        wrap(self._workflow, "execute", execute)

    def leave_alone(self, outputs: Collection[str]) -> None:
        """Keep Snakemake from removing or touching these, which appear whole or not at all.

        Otherwise a job would take its fresh outputs along, and a late one a later run's.
        """
        self._outputs = outputs
        remove, touch, check = _IOFile.remove, _IOFile.touch, DAG.check_output_mtime

        async def remove_others(file: str, *args: Any, **kwargs: Any) -> None:
            if file not in outputs:
                await remove(file, *args, **kwargs)

        async def check_others(dag: Any, job: Any, files: list[str]) -> None:
            await check(dag, job, [file for file in files if file not in outputs])

        _IOFile.remove, DAG.check_output_mtime = remove_others, check_others
        _IOFile.touch = lambda file, *args: file in outputs or touch(file, *args)
        # A `run:` rule of ours stays in this process, which has the plan.
        is_run = Job.is_run.fget
        Job.is_run = property(lambda job: is_run(job) and not self._is_ours(job))

    def _is_ours(self, job: Any) -> bool:
        return any(file in self._outputs for file in job.output)

    def named_targets(self) -> list[str]:
        """Rules and files."""
        settings = self._workflow.dag_settings
        return list(map(os.path.normpath, [*settings.targets, *settings.forcerun, *settings.until]))

    def is_forced(self) -> bool:
        settings = self._workflow.dag_settings
        return bool(settings.forceall or settings.forcerun or settings.forcetargets)

    def has_targets(self) -> bool:
        return bool(self._workflow.dag_settings.targets)

    def around_dag(
        self, context: Callable[[], Any], stale: Collection[str], last: list[str]
    ) -> None:
        """Of our jobs, only those run that write a `stale` file or that the user forces.

        A forced job takes the one that writes `last` along.
        """

        def prepare(original: Callable[..., None], **options: Any) -> None:
            with context():
                original(**options | ({} if self.is_module else _WITHOUT_RECORDS))
            dag = self._workflow.dag
            dag.forcefiles.update(stale)
            dag.update_needrun = partial(self._update_needrun, dag, last, dag.update_needrun)

        wrap(self._workflow, "_prepare_dag", prepare)

    async def _update_needrun(
        self, dag: Any, last: list[str], original: Any, **options: Any
    ) -> None:
        """While Snakemake decides, a fresh job has no upstream job and no newer input."""

        def is_forced(job: Any) -> bool:
            return job.rule in dag.forcerules or not dag.forcefiles.isdisjoint(job.output)

        ours = list(filter(self._is_ours, dag.jobs))
        dag.forcefiles.update(last if any(map(is_forced, ours)) else ())
        fresh = [job for job in ours if not is_forced(job)]
        edges = [
            (up, job, dag.depending[up].pop(job)) for job in fresh for up in dag._dependencies[job]
        ]
        rules, is_newer = {job.rule for job in fresh}, _IOFile.is_newer

        async def is_newer_for_others(file: Any, time: float) -> bool:
            return file.rule not in rules and await is_newer(file, time)

        _IOFile.is_newer = is_newer_for_others
        await original(**options)
        _IOFile.is_newer = is_newer
        for up, job, files in edges:
            dag.depending[up][job] = files

    def around_execution(
        self,
        context: Callable[[bool], Any],
        begin: Callable[[list[str]], None],
        has_work: Callable[[], bool],
    ) -> None:
        """Not for dry runs. `context` learns whether jobs are local, `begin` an output of each."""
        workflow = self._workflow

        def start(original: Callable[[Any], None], log: Any) -> None:
            if jobs := list(filter(self._is_ours, workflow.dag.needrun_jobs())):
                begin([job.output[0] for job in jobs])
            original(log)

        def execute(original: Callable[..., None], executor_plugin: Any, **options: Any) -> None:
            kind = executor_plugin.common_settings
            if kind.dryrun_exec:
                return original(executor_plugin=executor_plugin, **options)
            if has_work() and (kind.touch_exec or workflow.execution_settings.no_hooks):
                flag = "--touch" if kind.touch_exec else "--no-hooks"
                raise EgsflowError(f"{flag} cannot make outdated files right; run without it")
            wrap(workflow, "_onstart", start)
            with context(kind.local_exec) as is_locked:
                if is_locked and not self.is_module:
                    workflow.logger_manager.setup_logfile()
                    # Otherwise an executor would wait for a killed run's jobs, not submit its own.
                    workflow.dag_settings.force_incomplete = True
                return original(executor_plugin=executor_plugin, **options)

        wrap(workflow, "execute", execute)

    def around_deletion(self, context: Callable[[], Any]) -> None:
        """For `--delete-all-output`."""

        def delete(original: Callable[..., None], only_temp: bool, dryrun: bool) -> None:
            with nullcontext() if only_temp or dryrun else context():
                original(only_temp=only_temp, dryrun=dryrun)

        wrap(self._workflow, "delete_output", delete)

    def redirect_report(self, redirect: Callable[[Path], Path]) -> None:
        def create(original: Callable[..., None], report_settings: Any, **options: Any) -> None:
            if getattr(report_settings, "path", None):
                report_settings.path = redirect(report_settings.path)
            original(report_settings=report_settings, **options)

        wrap(self._workflow, "create_report", create)

    def drop_log_file(self) -> None:
        """Snakemake has opened one where it started. A real run opens another where it works."""
        for handler, path in list(self._workflow.logger_manager.logfile_handlers.items()):
            if handler.name == "DefaultLogFileHandler":
                logger.removeHandler(handler)
                del self._workflow.logger_manager.logfile_handlers[handler]
                handler.close()
                with suppress(OSError):
                    os.unlink(path)
                    Path(path).parent.rmdir()
                    Path(path).parents[1].rmdir()

    @property
    def is_silent(self) -> bool:
        quiet = {str(each).lower() for each in self._workflow.output_settings.quiet or ()}
        return "all" in quiet or not any(map(_is_terminal_handler, logger.handlers))


def keep_track_of_slurm_jobs() -> None:
    """Count a job that has left the queue as done, so that its outputs decide.

    The plugin would take it for running, for ever, or turn to sacct, which many sites lack.
    """
    if plugin := sys.modules.get("snakemake_executor_plugin_slurm"):
        query = plugin.query_job_status

        class States(dict[str, str]):
            def __contains__(self, job: object) -> bool:
                return True

            def __missing__(self, job: str) -> str:
                return "COMPLETED"

        async def query_all(command: str, log: Any) -> Any:
            states, seconds = await query(command, log)
            is_queue = command.startswith("squeue") and states is not None
            return States(states) if is_queue else states, seconds

        vars(plugin).update(query_job_status=query_all, get_min_job_age=lambda: sys.maxsize)


def _is_terminal_handler(handler: logging.Handler) -> bool:
    return handler.name == "DefaultStreamHandler"


def silence_terminal() -> None:
    others = [handler for handler in logger.handlers if not _is_terminal_handler(handler)]
    logger.handlers = others or [logging.NullHandler()]
