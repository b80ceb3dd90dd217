"""The settings of pack-audio."""

from dataclasses import dataclass

from egsflow.audio.decoding.containers import RATES
from egsflow.store.stage_settings import StageSettings, setting


@dataclass(frozen=True)
class PackSettings(StageSettings):
    command = "pack-audio"

    sample_rate: int | None = setting(
        None, "Resample to this, in Hz. Without: the audio's own.", ge=RATES[0], le=RATES[-1]
    )
    channel: int | None = setting(
        None, "Of several, where the listing names none; 0 is the first.", ge=0, lt=64
    )
    skip_bad_audio: bool = setting(False, "Leave out what cannot be read, instead of failing.")
    speaker_level: int | None = setting(
        None, "Which folders are the speakers: 1 for the top ones, 2 for those below.", ge=1, le=100
    )
    global_speakers: bool = setting(False, "In RTTM, equal names are one person everywhere.")
    shard_mb: float = setting(600.0, "Input for each tar, in MB, on average.", ge=0.001, le=1e6)
    nj: int = setting(6, "Most shards, or threads, at once.", ge=1, le=100_000)
    cmd: str = setting("run.pl", "How to run jobs: run.pl, or a wrapper such as queue.pl.")

    @property
    def default_channel(self) -> int:
        """As Kaldi's conf files give it, with -1 for none."""
        return -1 if self.channel is None else self.channel


def several_rates(found: str) -> str:
    return f"the audio has several rates: {found}; to resample, give --sample-rate, such as 16000"
