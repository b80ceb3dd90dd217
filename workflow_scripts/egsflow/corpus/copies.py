"""Which utterances are augmented copies of one recording."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.arrays import Strings, factorize, string_array

Numbers = NDArray[np.int32]
CLEAN = b"clean"
_MARKS = re.compile(rb"sp(?!1\.0+-)\d+\.\d+|rev|rvb|noise|music|babble")
_PREFIXES = re.compile(rb"\n(?:sp\d+\.\d+-|(?:rev|rvb|reverb)\d+-)+(?=[^\n])")
_SUFFIXES = re.compile(rb"-(?:reverb|noise|music|babble)(?:-(?:reverb|noise|music|babble))*(?=\n)")


def originals_by_name(ids: list[bytes]) -> Strings | None:
    """By the names that Kaldi's scripts give copies. None if no two ids share a stem."""
    lines = b"\n%b\n" % b"\n".join(ids)
    stripped = _SUFFIXES.sub(b"", _PREFIXES.sub(b"\n", lines))
    if len(stripped) == len(lines):
        return None
    import pandas as pd

    stems = string_array(stripped.split(b"\n")[1:-1])
    is_shared = pd.Index(stems, dtype=object).duplicated(keep=False) & (stems != b"")
    return np.where(is_shared, stems, string_array(ids)) if is_shared.any() else None


def originals_by_table(ids: list[bytes], uniqs: list[bytes]) -> Strings:
    """A copy of a copy may name the copy that it was made from."""
    named = set(uniqs)
    parents = {
        key: uniq for key, uniq in zip(ids, uniqs, strict=True) if key in named and key != uniq
    }

    def original(name: bytes) -> bytes:
        trail: list[bytes] = []
        while name in parents and name not in trail:
            trail.append(name)
            name = parents[name]
        return min(trail[trail.index(name) :]) if name in trail else name

    return string_array(list(map(original, uniqs)) if parents else uniqs)


def kinds_of_copy(ids: list[bytes], originals: list[bytes]) -> tuple[list[bytes], Numbers]:
    """The kinds, such as `clean` and `sp0.9 noise`, and each utterance's index among them."""
    known = set(ids)

    @lru_cache(1000)
    def marks_of(name: bytes) -> bytes:
        line = b"\n%b\n" % name
        affixes = b"".join(_PREFIXES.findall(line) + _SUFFIXES.findall(line))
        return re.sub(rb"rev|rvb", b"reverb", b" ".join(_MARKS.findall(affixes)))

    def kind(name: bytes, original: bytes) -> bytes:
        if name == original:
            return CLEAN
        # utt2uniq may also group utterances that are no copies, under a name that is no id.
        return marks_of(name.replace(original, b"X")) or (b"other" if original in known else CLEAN)

    return factorize(list(map(kind, ids, originals)))
