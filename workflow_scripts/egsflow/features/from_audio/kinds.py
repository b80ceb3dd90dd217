"""The kinds of copy, their ids, and which utterances get which."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from egsflow.audio.augment.recipe import SOUND_OPTIONS
from egsflow.audio.listing.entries import Entry
from egsflow.compute.randomness import Purpose, hash_ranks
from egsflow.errors import EgsflowError
from egsflow.features.settings import FeatureSettings
from egsflow.wording import first_few


def copy_id(kind: str, name: bytes) -> bytes:
    if kind in SOUND_OPTIONS:
        return b"%b-%b" % (name, kind.encode())
    return b"%b-%b" % (kind.encode(), name)


def with_copies(entries: list[Entry], settings: FeatureSettings) -> list[Entry]:
    """The copies that are kept are those whose ids have the lowest ranks."""
    kinds = list(settings.sound_paths)
    speeds = list(settings.speed_kinds)
    if not kinds + speeds:
        return entries
    ids = [entry.id for entry in entries]
    _require_new_ids(ids, kinds + speeds)
    _require_new_ids(list({entry.speaker for entry in entries}), speeds)
    if not kinds:
        return entries
    is_kept = np.ones((len(kinds), len(ids)), bool)
    if settings.num_augmented is not None:
        names = ([copy_id(kind, each) for each in ids] for kind in kinds)
        ranks = np.stack([hash_ranks(own, settings.seed, Purpose.KEPT_COPIES) for own in names])
        order = np.argsort(ranks, None, kind="stable")
        is_kept.flat[order[settings.num_augmented :]] = False
    # Millions of entries share these few lists. A code has a bit for each kind.
    lists = [
        " ".join(kind for bit, kind in enumerate(kinds) if code >> bit & 1).encode()
        for code in range(1 << len(kinds))
    ]
    bits = 1 << np.arange(len(kinds))
    codes = (bits @ is_kept).tolist()
    return [entry._replace(copies=lists[code]) for entry, code in zip(entries, codes, strict=True)]


def _require_new_ids(ids: list[bytes], kinds: list[str]) -> None:
    joined = b" ".join(ids)
    for kind in kinds:
        if kind.encode() not in joined:
            continue
        if taken := set(ids) & {copy_id(kind, each) for each in ids}:
            raise EgsflowError(
                f"the audio has ids that the {kind} copies would get: {first_few(sorted(taken))}; "
                "start from the clean recordings"
            )


def count_copies(entries: list[Entry], settings: FeatureSettings) -> dict[str, int]:
    lists = Counter(map(attrgetter("copies"), entries))
    counts = {
        kind: sum(count for own, count in lists.items() if kind.encode() in own)
        for kind in settings.sound_paths
    }
    return counts | dict.fromkeys(settings.speed_kinds, len(entries))


def length_factors(wavs: Sequence[list[Entry]], settings: FeatureSettings) -> np.ndarray:
    """How many times its own length each wav amounts to, with its copies."""
    own = 1 + sum(1 / speed for speed in settings.speed_kinds.values())
    if not settings.sound_paths:
        return np.broadcast_to(own, len(wavs))
    counts = (sum(len(entry.copies.split()) for entry in each) / len(each) for each in wavs)
    return np.asarray(own + np.fromiter(counts, float))
