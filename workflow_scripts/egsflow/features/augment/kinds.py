"""The kinds of copy, their ids, and which utterances get which."""

from collections import Counter
from operator import attrgetter

import numpy as np

from egsflow.audio.listing import Entry
from egsflow.compute.randomness import Purpose, hash_ranks
from egsflow.errors import EgsflowError
from egsflow.features.settings import SOUND_SETTINGS, FeatureSettings
from egsflow.wording import first_few


def sound_kinds(settings: FeatureSettings) -> list[str]:
    return [kind for kind, name in SOUND_SETTINGS.items() if getattr(settings, name)]


def speed_kinds(settings: FeatureSettings) -> dict[str, float]:
    return {f"sp{speed}": speed for speed in sorted(settings.numbers("speeds")) if speed != 1}


def copy_id(kind: str, name: bytes) -> bytes:
    return b"-".join([name, kind.encode()] if kind in SOUND_SETTINGS else [kind.encode(), name])


def settings_in_use(settings: FeatureSettings) -> dict[str, object]:
    """Those that bear on the copies' values, beside the sounds."""
    prefixes = ("speeds", *(f"{kind}_" for kind in sound_kinds(settings)))
    return {name: value for name, value in vars(settings).items() if name.startswith(prefixes)}


def with_copies(entries: list[Entry], settings: FeatureSettings) -> list[Entry]:
    """The copies that are kept are those whose ids have the lowest ranks."""
    kinds, speeds = sound_kinds(settings), list(speed_kinds(settings))
    if not kinds + speeds:
        return entries
    _require_new_ids(ids := [entry.id for entry in entries], kinds + speeds)
    _require_new_ids(list({entry.speaker for entry in entries}), speeds)
    if not kinds:
        return entries
    is_kept = np.ones((len(kinds), len(ids)), bool)
    if settings.num_augmented is not None:
        names = ([copy_id(kind, each) for each in ids] for kind in kinds)
        ranks = np.stack([hash_ranks(own, settings.seed, Purpose.KEPT_COPIES) for own in names])
        is_kept.flat[np.argsort(ranks, None, kind="stable")[settings.num_augmented :]] = False
    # Millions of entries share these few lists. A code has a bit for each kind.
    lists = [
        " ".join(kind for bit, kind in enumerate(kinds) if code >> bit & 1).encode()
        for code in range(1 << len(kinds))
    ]
    codes = ((1 << np.arange(len(kinds))) @ is_kept).tolist()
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
        for kind in sound_kinds(settings)
    }
    return counts | dict.fromkeys(speed_kinds(settings), len(entries))


def length_factors(recordings: list[list[Entry]], settings: FeatureSettings) -> np.ndarray:
    """How many times its own length each recording amounts to, with its copies."""
    own = 1 + sum(1 / speed for speed in speed_kinds(settings).values())
    if not sound_kinds(settings):
        return np.full(len(recordings), own)
    counts = (sum(len(entry.copies.split()) for entry in each) / len(each) for each in recordings)
    return np.asarray(own + np.fromiter(counts, float))
