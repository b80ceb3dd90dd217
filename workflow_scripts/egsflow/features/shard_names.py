"""Naming shards, so that one name never stands for two contents.

Other tables may point into a shard, as a subset's do. When its features change, they must find
the file gone, and not other values at their offsets. A shard that is kept keeps its name.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from egsflow.audio.listing import Entry
from egsflow.errors import EgsflowError
from egsflow.features import released_shards
from egsflow.features.augment.sounds import ListedSound
from egsflow.features.index import BAD, Skipped
from egsflow.features.plan import FeaturePlan, load_feature_plan
from egsflow.features.shards import Shard, by_recording, shard_digest
from egsflow.store.bundles import load_rows
from egsflow.store.digests import digest_of
from egsflow.store.layout import RECEIPTS
from egsflow.store.receipts import read_receipt
from egsflow.store.seals import NewerFormatError

_NAME_DIGITS = 12


class ShardNames:
    """`plan` is the new one. Its shards are still to be named."""

    def __init__(self, plan: FeaturePlan, sounds: list[ListedSound], data_dir: Path) -> None:
        self._plan = plan
        self._data_dir = data_dir
        self._method = plan.method_digest
        self._known = _known_names(data_dir)
        self.released = released_shards.ReleasedShards(plan, sounds, data_dir)

    def named(self, shard: Shard, entries: list[Entry], stamps: np.ndarray) -> Shard:
        kept = self._kept(shard, entries, stamps)
        if kept is None:
            return replace(shard, name=digest_of(shard.digest, self._method)[:_NAME_DIGITS])
        if self._has_recovered(kept, entries):
            return replace(shard, name=digest_of(kept.name)[:_NAME_DIGITS])
        return kept

    def _kept(self, shard: Shard, entries: list[Entry], stamps: np.ndarray) -> Shard | None:
        if not self._known:
            return None
        name = self._known.get(digest_of(shard.digest, self._method))
        if name is None:
            bare = shard_digest(released_shards.without_new_fields(entries), stamps)
            name = self._known.get(digest_of(bare, self._method))
            kept = replace(shard, name=name or "", digest=bare)
            is_right = name and self.released.ignored_nothing(kept, entries)
        else:
            kept = replace(shard, name=name)
            is_right = True
        return kept if is_right and self.released.decoded_rightly(kept, entries) else None

    def _has_recovered(self, shard: Shard, entries: list[Entry]) -> bool:
        """Whether any of its bad audio can be read now, as when a pipe's program is installed."""
        try:
            skipped = load_rows(self._data_dir / shard.index, "skipped", Skipped)
        except EgsflowError:
            return False
        bad = {row.id for row in skipped if row.reason == BAD}
        if not bad or not self._plan.options:
            return False
        from egsflow.features.extract import AudioExtractor  # Numba takes a second to import.

        extractor = AudioExtractor(self._plan, self._plan.options, self._data_dir)
        # A copy with sounds has its original's id and a suffix.
        originals = bad | {name.rpartition(b"-")[0] for name in bad}
        failed = (own for own in by_recording(entries) if any(e.id in originals for e in own))
        return any(row.id in bad for own in failed for row in extractor.extract(own).written)


def _known_names(data_dir: Path) -> dict[str, str]:
    """By the digest of what each is made from. Either the receipts or the plan may be lost."""
    names = {}
    for path in sorted((data_dir / RECEIPTS).glob("*.json")):
        if receipt := read_receipt(path.stem, data_dir):
            names[receipt["digest"]] = path.stem
    try:
        plan = load_feature_plan(data_dir)
    except NewerFormatError:
        raise
    except (EgsflowError, OSError):
        return names
    method = plan.method_digest
    return names | {digest_of(shard.digest, method): shard.name for shard in plan.shards}
