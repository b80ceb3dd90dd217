"""Parsing the Snakefile: planning a run, or joining one that another process holds."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from egsflow.compute.processes import end_with
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.text_tables import require_text
from egsflow.store.receipts import receipt_path
from egsflow.workflow import environment, publishing
from egsflow.workflow.messages import exit_on_error, say, show_warnings
from egsflow.workflow.progress import failure
from egsflow.workflow.request import plan_run
from egsflow.workflow.run import Run
from egsflow.workflow.snakefile import options
from egsflow.workflow.snakefile.command_line import CommandLine
from egsflow.workflow.snakefile.host import Host
from egsflow.workflow.snakefile.rules import Rules, is_plain_path
from egsflow.workflow.stage import Stage, stage_named

# One for the process, since the jobs of all its modules share an environment.
_RUN_ID = os.urandom(4).hex()


def readable(config_file: Path) -> str:
    with exit_on_error():
        require_text(config_file)
    return str(config_file)


class Session:
    """The main workflow works inside the stage's directory, and a module where its importer does.

    `overrides` is what the command line has added to config.yaml; None for a module.
    """

    rules: Rules

    def __init__(self, config: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> None:
        self._command = CommandLine.of_this_process()
        self._launch_dir = os.getcwd()
        self._held: tuple[Run, Host] | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        show_warnings()
        with exit_on_error():
            if overrides is None:
                self._start_module(config)
            elif self._command.is_on_node or environment.JOINS in config:
                self._join()
            else:
                self._start(options.with_overrides(self._command.as_typed(config), overrides))
        environment.prepare_for_jobs()

    def _start(self, values: Mapping[str, Any]) -> None:
        command = self._command
        outer = os.environ.pop(environment.OUTER, None)
        if outer:
            end_with(int(outer))
        run = plan_run(values, command.is_dry or command.is_looking, _RUN_ID)
        if outer and run.goes_on:
            raise EgsflowError("the audio changed during the run; run the command again")
        options.apply_to_main_workflow(command, run)
        # The path of Snakemake's report is relative to where the user is, so it stays there.
        prefix = f"{os.path.relpath(run.stage.directory)}/" if command.has("report") else ""
        self._hold(run, prefix, options.names_targets(command, run.stage))

    def _start_module(self, config: Mapping[str, Any]) -> None:
        if config.get("egs_dir") or not (config.get("audio") or config.get("raw_features")):
            raise EgsflowError(
                "the egs rules cannot be imported as a module, because they work inside the egs "
                "directory; call `egsflow get-egs <data> <egs-dir>` from a rule instead. The "
                "feature rules can be, with audio and data in their config and no egs_dir"
            )
        prefix = f"{os.path.normpath(os.path.expanduser(str(config.get('data'))))}/"
        if not is_plain_path(prefix):
            raise EgsflowError("as a module, the rules take no {} or <> in `data`")
        if self._command.is_on_node:
            self._join_as_module(config, prefix)
            return
        run = plan_run(config, self._command.is_dry or self._command.is_looking, _RUN_ID)
        options.apply_to_any_workflow(self._command, run)
        self._hold(run, prefix, is_partial=False)

    def _hold(self, run: Run, prefix: str, is_partial: bool) -> None:
        stage = run.stage
        if run.state.stale:
            run.force([stage.plan_task.name])
        if not self._command.is_looking:
            run.announce(self._command.is_dry)
        self.rules = Rules(stage, run.state.stale, prefix, begins=True)
        most_jobs = options.most_jobs(self._command, stage)
        self._held = run, Host(run, is_partial, most_jobs, self.rules.calm_trigger)
        os.environ.update(environment.for_run(run.id, stage.name, stage.directory))

    def _join(self) -> None:
        """A job of a run that is over stops here, before Snakemake removes its outputs."""
        name, directory = environment.named_stage()
        settings = publishing.settings_of_run(directory, os.environ[environment.RUN_ID])
        if not self._command.is_on_node:
            end_with(int(os.environ[environment.PARENT]))
        self._take_stored(stage_named(name).load(directory, settings), "")

    def _join_as_module(self, config: Mapping[str, Any], prefix: str) -> None:
        """The node may be running a rule of the importer's, before or after all of ours."""
        directory = Path(prefix).resolve()
        stage_class = stage_named("features")
        stage = None
        with suppress(EgsflowError, FileNotFoundError):
            stage = stage_class.load(directory)
        stage = stage or plan_run(config, is_dry=True).stage
        if options.runs_a_job_of(self._command, stage):
            publishing.settings_of_run(directory, os.environ[environment.RUN_ID])
        self._take_stored(stage, prefix)

    def _take_stored(self, stage: Stage, prefix: str) -> None:
        os.environ.pop(environment.HOST_KEY, None)
        stale = [name for name in stage.tasks if not receipt_path(name, stage.directory).exists()]
        self.rules = Rules(stage, stale, prefix, begins=False)

    def workdir(self) -> str:
        """A look at a directory that is not there yet does not create it."""
        directory = self.rules.stage.directory
        command = self._command
        if command.has("report"):
            return self._launch_dir
        if (command.is_dry or command.is_looking) and not directory.exists():
            self._scratch = tempfile.TemporaryDirectory()
            return self._scratch.name
        directory.mkdir(parents=True, exist_ok=True)
        return str(directory)

    def succeed(self) -> None:
        if not self._held or not self._held[0].begun_ns:
            return
        run, host = self._held
        host.release()
        say(run.describe_result())
        if run.goes_on and run.is_complete():
            self._start_again()

    def _start_again(self) -> None:
        """The next stage can be planned only now, so the same command parses the Snakefile anew."""
        if "snakemake" not in sys.argv[0]:
            say("the features are done; run the workflow again for the egs")
            return
        # With --directory, Snakemake left the place of the command before it parsed anything.
        has_moved = self._command.has("directory")
        typed_in = os.environ.get("PWD") if has_moved else self._launch_dir
        variables = os.environ | {environment.OUTER: str(os.getpid())}
        command = [sys.executable, *sys.orig_argv[1:]]
        if status := subprocess.run(command, cwd=typed_in, env=variables, check=False).returncode:
            raise SystemExit(status)

    def fail(self) -> None:
        if not self._held:
            return
        run, host = self._held
        if cause := failure(run):
            say(f"error: {cause}")
        host.release()
