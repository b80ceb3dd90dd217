"""A command that runs the workflow, with the conventions of Kaldi's scripts."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import click

from egsflow.cli.config_file import read_config_file
from egsflow.cli.kaldi_program import with_bare_as_true
from egsflow.store.stage_settings import StageSettings
from egsflow.workflow.driver import run_workflow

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
    text = "Settings as name=value lines; flags override them."
    yield click.Option(["--config"], multiple=True, metavar="FILE", help=text)
    yield click.Option(["--dry-run", "-n"], is_flag=True, help="Print the plan; write nothing.")
    text = "A Snakemake profile: slurm, sge or your own."
    yield click.Option(["--profile"], metavar="NAME|DIR", help=text)


def stage_command(
    name: str, model: type[StageSettings], only: Collection[str] = ()
) -> Callable[[Callable[..., None]], click.Command]:
    """Decorates a function with a docstring and arguments, which are named as config keys."""

    def run(config: tuple[str, ...], dry_run: bool, profile: str | None, **flags: Any) -> None:
        values: dict[str, str] = {}
        for path in config:
            values |= read_config_file(path, model)
        values |= {key: value for key, value in flags.items() if value is not None}
        others = values.keys() & (model.known().keys() - set(only))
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
