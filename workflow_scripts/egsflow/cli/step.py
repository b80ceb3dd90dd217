"""`egsflow step`, which is for the rules and is not public."""

import click

from egsflow.workflow.job import main


@click.command("step", add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1)
def command(arguments: tuple[str, ...]) -> None:
    main(list(arguments))
