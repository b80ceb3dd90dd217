"""The plan of a data directory: its shards, and how their features are computed."""

from dataclasses import asdict, dataclass
from pathlib import Path

from egsflow.corpus.own_shards import FEATURE_PLAN
from egsflow.features.augment.kinds import settings_in_use
from egsflow.features.settings import FeatureSettings
from egsflow.features.shards import Shard
from egsflow.features.signal.options import FeatureOptions, VadOptions
from egsflow.store import schemas
from egsflow.store.digests import digest_of
from egsflow.store.records import read_record, write_record

WAV_INDEX = "listen/index"
# Those that bear on a shard's bytes, beside the options of the conf files.
_SHAPING = ("remove_silence", "cmn_window", "norm_vars", "center", "compress", "seed")


@dataclass(frozen=True)
class FeaturePlan:
    settings: FeatureSettings
    source: str
    launch_dir: str
    feat_dir: str | None
    options: FeatureOptions | None
    """None if the source has features already."""
    vad: VadOptions
    is_rate_fixed: bool
    """Whether a conf file gives the rate, so that audio at another is resampled."""
    dim: int
    frame_seconds: float
    input_files: list[str]
    side_tables: dict[str, str]
    """Those of the source that are carried on, with their checksums."""
    tables: list[str]
    """All that the data directory will have, in the order of writing."""
    num_speakers: int
    copies: dict[str, int]
    """How many of each kind."""
    sounds_digest: str | None
    shards: list[Shard]
    notes: list[str]
    warnings: list[str]
    grouping_digest: str | None = None
    """Changes when utt2reco or utt2voices would, though no shard does."""

    @property
    def method_digest(self) -> str:
        """Of all that decides the bytes of a shard, beside its own entries."""
        options = self.options and [
            schemas.digested_fields(self.options, schemas.FIRST_FEATURE_OPTIONS),
            schemas.digested_fields(self.vad, schemas.FIRST_VAD_OPTIONS),
            self.is_rate_fixed,
        ]
        shaping = [getattr(self.settings, name) for name in _SHAPING]
        settings = [shaping, settings_in_use(self.settings)]
        return digest_of(options, settings, self.sounds_digest, self.feat_dir)

    @property
    def wavs(self) -> dict[str, list[str]]:
        """The files to listen to, by kind."""
        return {
            kind: [f"listen/{kind}-{n + 1}.wav" for n in range(min(self.settings.num_wavs, count))]
            for kind, count in self.copies.items()
        }

    @property
    def listening_files(self) -> list[str]:
        names = [name for own in self.wavs.values() for name in own]
        return [*names, WAV_INDEX] if names else []

    def ark_bytes(self, shard: Shard) -> int:
        """At most: silence is not known yet."""
        settings, frames = self.settings, shard.seconds / self.frame_seconds
        frame_bytes = self.dim * (1 if settings.compress else 4) + 4 * (not settings.remove_silence)
        return round(frames * frame_bytes) + shard.num_utterances * (8 * self.dim + 60)


def save_feature_plan(plan: FeaturePlan, data_dir: Path) -> None:
    write_record(data_dir / FEATURE_PLAN, schemas.FEATURE_PLAN, asdict(plan))


def load_feature_plan(data_dir: Path) -> FeaturePlan:
    content = read_record(data_dir / FEATURE_PLAN, schemas.FEATURE_PLAN)
    content["settings"] = FeatureSettings(**content["settings"])
    content["options"] = content["options"] and FeatureOptions(**content["options"])
    content["vad"] = VadOptions(**content["vad"])
    content["shards"] = [Shard(**shard) for shard in content["shards"]]
    return FeaturePlan(**content)
