"""The settings of make-feats and prepare-feats."""

from dataclasses import dataclass

from egsflow.errors import EgsflowError
from egsflow.settings import StageSettings, setting


@dataclass(frozen=True)
class FeatureSettings(StageSettings):
    command = "make-feats"

    mfcc_config: str | None = setting(None, "A conf file of compute-mfcc-feats.")
    fbank_config: str | None = setting(None, "One of compute-fbank-feats. Neither: 80 mel bins.")
    vad_config: str | None = setting(None, "One of compute-vad. Without: the recipes' values.")
    remove_silence: bool = setting(True, "false keeps all frames, and writes vad.scp.")
    cmn_window: int = setting(300, "Frames of sliding normalization; 0 for none.", ge=0, le=100_000)
    norm_vars: bool = setting(False, "Normalize the variance as well as the mean.")
    center: bool = setting(True, "Centre that window; false looks back.")
    compress: bool = setting(True, "Store a byte per value instead of a float.")
    skip_bad_audio: bool = setting(False, "Leave out what cannot be read, instead of failing.")
    seed: int = setting(123, "The same seed gives the same bytes.", ge=0, lt=2**63)
    shard_mb: float = setting(600.0, "Input for each job, in MB, on average.", ge=0.001, le=1e6)
    nj: int = setting(6, "Most shards, or threads, at once.", ge=1, le=100_000)
    cmd: str = setting("run.pl", "How to run jobs: run.pl, or a wrapper such as queue.pl.")
    stage: int = setting(0, "Ignored: whatever is missing or outdated is rebuilt.")

    def check(self) -> None:
        if self.mfcc_config and self.fbank_config:
            raise EgsflowError("give mfcc_config or fbank_config, not both")
        if self.norm_vars and not self.cmn_window:
            raise EgsflowError("norm_vars needs a cmn_window above 0")
