"""`egsflow make-feats`."""

import click

from egsflow.cli.stage_command import stage_command
from egsflow.features.settings import FeatureSettings


@stage_command("make-feats", FeatureSettings)
@click.argument("audio")
@click.argument("data", metavar="DATA_DIR")
def command() -> None:
    """Turn audio into a Kaldi data directory: features, VAD, CMN and compression in one pass.

    AUDIO is a folder with a subfolder for each speaker, a Kaldi directory with wav.scp, Lhotse's
    manifests or WeSpeaker's raw.list. The same command again continues an interrupted run.
    """
