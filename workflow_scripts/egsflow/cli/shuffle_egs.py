"""`egsflow shuffle-egs`."""

import click

from egsflow.cli.kaldi_program import KaldiProgram, srand
from egsflow.tools.shuffling import shuffle_egs
from egsflow.workflow.messages import say


@click.command("shuffle-egs", cls=KaldiProgram)
@srand
@click.option(
    "--buffer-size",
    type=click.IntRange(0, 2**31),
    default=0,
    help="Shuffle only partly, through a buffer of this many examples.",
)
@click.argument("rspecifier")
@click.argument("wspecifier")
def command(rspecifier: str, wspecifier: str, srand: int, buffer_size: int) -> None:
    """Put examples in random order, holding only an index in memory."""
    say(str(shuffle_egs(rspecifier, wspecifier, srand, buffer_size)))
