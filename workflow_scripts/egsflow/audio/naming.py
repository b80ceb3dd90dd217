"""Ids that Kaldi accepts: distinct, without white space, and sorting as their speakers do."""

from collections import Counter
from collections.abc import Sequence

import xxhash

_WITHOUT_SPACES = bytes.maketrans(bytes([*range(33), 127]), b"_" * 34)
# These sort before the hyphen that follows the speaker in an id, or are it.
_WITHOUT_LOW_MARKS = bytes.maketrans(bytes(range(33, ord("-") + 1)), b"_" * 13)


def as_word(name: bytes) -> bytes:
    return name.translate(_WITHOUT_SPACES)


def made_distinct(names: list[bytes], origins: Sequence[bytes]) -> list[bytes]:
    """A name that is shared gets a mark of where it came from."""
    if len(set(names)) == len(names):
        return names
    counts = Counter(names)
    return [
        b"%b_%08x" % (name, xxhash.xxh32_intdigest(origin)) if counts[name] > 1 else name
        for name, origin in zip(names, origins, strict=True)
    ]


def speaker_ids(names: set[bytes]) -> dict[bytes, bytes]:
    """Beside `jean`, `jean-luc` becomes `jean_luc`: `jean-luc-1` would sort before `jean-m`."""
    origins = sorted(names)
    words = list(map(as_word, origins))
    while True:
        known = set(words)
        ids = [
            word.translate(_WITHOUT_LOW_MARKS)
            if any(mark <= ord("-") and word[:end] in known for end, mark in enumerate(word))
            else word
            for word in words
        ]
        if (ids := made_distinct(ids, origins)) == words:
            return dict(zip(origins, ids, strict=True))
        words = ids
