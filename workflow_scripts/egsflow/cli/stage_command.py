"""A command that runs the workflow, with the conventions of Kaldi's scripts."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import click

from egsflow.cli.config_file import read_config_file
from egsflow.cli.kaldi_program import with_bare_as_true
from egsflow.store.stage_settings import StageSettings
from egsflow.workflow.driver import run_workflow
from egsflow.workflow.repeating import recorded_settings, refuse_losing
from egsflow.workflow.stage import each_stage

_METAVARS: dict[object, str] = {
    bool: "true|false",
    int: "INTEGER",
    int | None: "INTEGER",
    float: "NUMBER",
}


class _Script(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        flags = (each for each in self.params if each.metavar == _METAVARS[bool])
        return super().parse_args(ctx, with_bare_as_true(args, {each.opts[0] for each in flags}))


def _options(model: type[StageSettings], names: Collection[str]) -> Iterator[click.Parameter]:
    """Values stay text here: the model is the one place that checks them."""
    for name in names or model.known():
        setting = model.known()[name]
        aliases = [alias for alias, meant in model.aliases.items() if meant == name]
        flags = ["--" + each.replace("_", "-") for each in (name, *aliases)]
        text = setting.metadata["description"]
        if setting.default is not None:
            text += f"  [default: {str(setting.default).lower()}]"
        yield click.Option([*flags, name], metavar=_METAVARS.get(setting.type, "TEXT"), help=text)
    text = "Settings as name=value lines, or a run's manifest.json; flags override them."
    yield click.Option(["--config"], multiple=True, metavar="FILE", help=text)
    yield click.Option(["--dry-run", "-n"], is_flag=True, help="Print the plan; write nothing.")
    text = "A Snakemake profile: slurm, sge or your own."
    yield click.Option(["--profile"], metavar="NAME|DIR", help=text)


def _with_config_files(
    flags: dict[str, Any], paths: tuple[str, ...], model: type[StageSettings]
) -> dict[str, Any]:
    """Later files override earlier ones, and flags override them all."""
    stage = next(each for each in each_stage() if each.settings_model is model)
    values: dict[str, Any] = {}
    manifests = {}
    for path in paths:
        if recorded := recorded_settings(Path(path), stage):
            manifests[Path(path)] = recorded
        values |= recorded or read_config_file(path, model)
    values |= flags
    for manifest, recorded in manifests.items():
        refuse_losing(manifest, recorded, values, flags[stage.output_name])
    return values


def stage_command(
    name: str, model: type[StageSettings], only: Collection[str] = ()
) -> Callable[[Callable[..., None]], click.Command]:
    """Decorates a function with a docstring and arguments, which are named as config keys."""

    def run(config: tuple[str, ...], dry_run: bool, profile: str | None, **flags: Any) -> None:
        given = {key: value for key, value in flags.items() if value is not None}
        values = _with_config_files(given, config, model)
        # A manifest has all of the model's settings, with defaults for those of other commands.
        others = [
            key
            for key, setting in model.known().items()
            if key not in only and values.get(key, setting.default) != setting.default
        ]
        if only and others:
            raise click.UsageError(f"{min(others)} is not a setting of {name}")
        run_workflow(values, dry_run, profile)

    def decorate(function: Callable[..., None]) -> click.Command:
        context = {"token_normalize_func": lambda flag: flag.replace("_", "-")}
        options = list(_options(model, only))
        command = click.command(name, _Script, params=options, context_settings=context)(function)
        command.callback = run
        return command

    return decorate
