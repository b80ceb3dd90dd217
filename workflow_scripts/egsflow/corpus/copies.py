"""Which utterances are augmented copies of one recording."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import xxhash
from numpy.typing import NDArray

from egsflow.corpus.arrays import Strings, factorize, string_array

CLEAN = b"clean"
_AT_ONCE = 4096
_SUFFIX_KINDS = (b"reverb", b"noise", b"music", b"babble")
_PREFIXES = re.compile(rb"\n(?:sp\d+\.\d+-|(?:rev|rvb|reverb)\d+-)+(?=[^\n])")
_SUFFIXES = re.compile(rb"(?:-(?:%b))+(?=\n)" % b"|".join(_SUFFIX_KINDS))
_MARKS = re.compile(rb"sp(?!1\.0+-)\d+\.\d+|rev|rvb|" + b"|".join(_SUFFIX_KINDS))


def originals_by_name(ids: list[bytes]) -> Strings | None:
    """By the names that Kaldi's scripts give copies. None if no two ids share a stem."""
    stems = []
    is_marked = False
    for first in range(0, len(ids), _AT_ONCE):
        some_ids = ids[first : first + _AT_ONCE]
        lines = b"\n%b\n" % b"\n".join(some_ids)
        stripped = _without_marks(lines)
        if len(stripped) < len(lines):
            is_marked = True
            stems += stripped.split(b"\n")[1:-1]
        else:
            stems += some_ids
    if not is_marked:
        return None
    # Stems with equal hashes but other names stay apart all the same.
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, stems), np.uint64, len(stems))
    ordered = np.sort(hashes)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return None
    is_shared = np.isin(hashes, shared) & (hashes != xxhash.xxh3_64_intdigest(b""))
    originals = np.where(is_shared, string_array(stems), string_array(ids))
    return originals if is_shared.any() else None


def _without_marks(lines: bytes) -> bytes:
    """Plain replacing is several times faster than `_SUFFIXES`."""
    lines = _PREFIXES.sub(b"\n", lines)
    has_shrunk = True
    while has_shrunk:
        length = len(lines)
        for kind in _SUFFIX_KINDS:
            lines = lines.replace(b"-%b\n" % kind, b"\n")
        has_shrunk = len(lines) < length
    return lines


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
        if name in trail:  # The copies name each other in a circle.
            return min(trail[trail.index(name) :])
        return name

    return string_array(list(map(original, uniqs)) if parents else uniqs)


def originals_of(ids: list[bytes], uniqs: Mapping[bytes, bytes] | None) -> list[bytes] | None:
    """By utt2uniq if there is one, and otherwise by name. None if nothing shows a copy."""
    if uniqs is not None:
        return list(originals_by_table(ids, [uniqs.get(each) or each for each in ids]))
    by_name = originals_by_name(ids)
    return None if by_name is None else list(by_name)


def kinds_of_copy(
    ids: list[bytes], originals: list[bytes]
) -> tuple[list[bytes], NDArray[np.int32]]:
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
        if marks := marks_of(name.replace(original, b"X")):
            return marks
        # utt2uniq may also group utterances that are no copies, under a name that is no id.
        return b"other" if original in known else CLEAN

    return factorize(list(map(kind, ids, originals)))
