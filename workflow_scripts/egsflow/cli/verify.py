"""`egsflow verify`."""

from pathlib import Path

import click

from egsflow.egs_dir.verify import verify
from egsflow.errors import EgsflowError
from egsflow.workflow.messages import say


@click.command("verify")
@click.option("--quick", is_flag=True, help="Check large files by their size and date only.")
@click.argument("egs_dir", metavar="DIRECTORY", type=click.Path(path_type=Path))
def command(egs_dir: Path, quick: bool) -> None:
    """Check that a directory of ours, or an egs directory of Kaldi's, is whole and current."""
    verdict = verify(egs_dir, quick)
    say("\n".join(verdict.problems))
    if verdict.problems:
        raise EgsflowError(f"{egs_dir}: {verdict.conclusion}")
    say(f"{egs_dir}: {verdict.conclusion}")
