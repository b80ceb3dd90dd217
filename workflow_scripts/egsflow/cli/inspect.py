"""`egsflow inspect`."""

import json

import click

from egsflow.cli.options import KaldiProgram, boolean
from egsflow.tools.inspection import describe_facts, inspect
from egsflow.wording import as_bytes


@click.command("inspect", cls=KaldiProgram)
@boolean("--json", False, "Print JSON, with the count of every label.")
@click.argument("target", metavar="RSPECIFIER|EGS_DIR")
def command(target: str, **flags: bool) -> None:
    """Print the kind, count, shapes and label balance of a table or an egs directory."""
    facts = inspect(target)
    click.echo(as_bytes(json.dumps(facts) if flags["json"] else describe_facts(facts)))
