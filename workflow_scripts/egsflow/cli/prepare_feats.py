"""`egsflow prepare-feats`."""

import click

from egsflow.cli.stage_command import stage_command
from egsflow.features.settings import FeatureSettings

_SETTINGS = ("cmn_window", "norm_vars", "center", "compress", "shard_mb", "nj", "cmd", "stage")


@stage_command("prepare-feats", FeatureSettings, _SETTINGS)
@click.argument("raw_features", metavar="IN_DATA_DIR")
@click.argument("data", metavar="OUT_DATA_DIR")
@click.argument("feat_dir", required=False)
def command() -> None:
    """Apply CMN to existing features and remove silence, as prepare_feats_for_egs.sh does."""
