"""`egsflow get-egs`."""

import click

from egsflow.cli.stage_command import stage_command
from egsflow.plan.settings import Settings


@stage_command("get-egs", Settings)
@click.argument("data")
@click.argument("egs_dir")
def command() -> None:
    """Turn a data directory into an egs directory, as Kaldi's get_egs.sh does.

    The same command again continues an interrupted run, or rebuilds what is outdated.
    """
