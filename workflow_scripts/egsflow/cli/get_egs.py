"""`egsflow get-egs`."""

import atexit
import os
from typing import Any

import click

from egsflow.cli.config_file import read_config_file
from egsflow.cli.options import with_bare_as_true
from egsflow.plan.settings import ALIASES, setting_fields
from egsflow.workflow.driver import run_workflow


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _setting_options() -> list[click.Parameter]:
    """Values stay text here: the settings model is the one place that checks them."""
    metavars: dict[object, str] = {
        bool: "true|false",
        int: "INTEGER",
        int | None: "INTEGER",
        float: "NUMBER",
    }
    options: list[click.Parameter] = []
    for name, setting in setting_fields().items():
        flags = [_flag(name), *(_flag(alias) for alias in ALIASES if ALIASES[alias] == name)]
        description = setting.metadata["description"]
        if setting.default is not None:
            description += f"  [default: {str(setting.default).lower()}]"
        metavar = metavars.get(setting.type, "TEXT")
        options.append(click.Option([*flags, name], metavar=metavar, help=description))
    return options


class _Script(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        booleans = {_flag(name) for name, each in setting_fields().items() if each.type is bool}
        return super().parse_args(ctx, with_bare_as_true(args, booleans))


@click.command(
    "get-egs",
    cls=_Script,
    params=_setting_options(),
    context_settings={"token_normalize_func": lambda flag: flag.replace("_", "-")},
)
@click.option(
    "--config",
    multiple=True,
    metavar="FILE",
    help="Settings as name=value lines; flags override them.",
)
@click.option("--dry-run", "-n", is_flag=True, help="Print the plan and the jobs; write nothing.")
@click.option("--profile", metavar="NAME|DIR", help="A Snakemake profile: slurm, sge or your own.")
@click.argument("data")
@click.argument("egs_dir")
def command(
    data: str,
    egs_dir: str,
    config: tuple[str, ...],
    dry_run: bool,
    profile: str | None,
    **flags: Any,
) -> None:
    """Turn a data directory into an egs directory, as Kaldi's get_egs.sh does.

    The same command again continues an interrupted run, or rebuilds what is outdated.
    """
    values = {name: value for path in config for name, value in read_config_file(path).items()}
    values |= {name: value for name, value in flags.items() if value is not None}
    status = run_workflow({"data": data, "egs_dir": egs_dir, **values}, dry_run, profile)
    # An ordinary exit would wait up to a second for an idle thread of Snakemake's.
    atexit._run_exitfuncs()
    os._exit(status)
