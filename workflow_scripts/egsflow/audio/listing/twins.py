"""Twins: files that hold one recording in several formats, of which only one is to be read."""

import os
import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from egsflow.audio.decoding.likeness import have_different_audio
from egsflow.audio.listing.layouts import FORMATS, words_in
from egsflow.audio.listing.suffixes import SUFFIXES
from egsflow.audio.sources import file_source
from egsflow.errors import EgsflowError
from egsflow.wording import as_text

_MOST_COMPARED = 100
_Rank = tuple[bool, bool, bytes]


class Twins(NamedTuple):
    passed_over: list[bytes]
    false: list[bytes]
    """Those that are named like a twin, but hold other audio."""


def find_twins(root: bytes, paths: list[bytes], level: int) -> Twins:
    """`paths` start at `root`, and `level` is that of the speakers' folders, or 0."""
    twins = Twins([], [])
    for preferred in _by_names(paths, level):
        false = _with_other_audio(root, preferred)
        twins.false.extend(false)
        twins.passed_over.extend(path for path in preferred if path not in false)
    twins.passed_over.sort()
    return twins


def _by_names(paths: list[bytes], level: int) -> list[dict[bytes, bytes]]:
    """For each pair of formats, the files that seem twins, each with the one that is preferred."""
    if len(set(map(_suffix, paths))) == 1:
        return []
    ranks = list(map(_rank, map(_suffix, paths)))
    keys = [_without_format(path, level) for path in paths]
    best: dict[bytes, int] = {}
    for index, key in enumerate(keys):
        if ranks[index] < ranks[best.setdefault(key, index)]:
            best[key] = index
    by_formats: dict[tuple[_Rank, _Rank], dict[bytes, bytes]] = defaultdict(dict)
    for path, rank, key in zip(paths, ranks, keys, strict=True):
        preferred = best[key]
        if rank != ranks[preferred]:
            by_formats[rank, ranks[preferred]][path] = paths[preferred]
    return list(by_formats.values())


@cache
def _rank(suffix: bytes) -> _Rank:
    """Wav comes first, then FLAC, and then the others by name."""
    return suffix != b"wav", suffix != b"flac", suffix


def _with_other_audio(root: bytes, preferred: dict[bytes, bytes]) -> list[bytes]:
    """Of very many, a sample is compared. It must show that the corpus was converted."""
    paths = list(preferred)
    step = (len(paths) - 1) // _MOST_COMPARED + 1
    false = []
    for path in paths[::step]:
        one = os.path.join(root, path)
        other = os.path.join(root, preferred[path])
        if not have_different_audio(file_source(one), file_source(other)):
            continue
        if step > 1:
            raise EgsflowError(
                f"{len(paths):,} files are named like another but for the format, yet not all are "
                f"copies: {as_text(one)} and {as_text(other)} hold different audio; remove the "
                "copies and rename the others, or list the files that you want in a wav.scp"
            )
        false.append(path)
    return false


def _suffix(path: bytes) -> bytes:
    return path.rpartition(b".")[2].lower()


def _without_format(path: bytes, level: int) -> bytes:
    """The same for aac/id1/x.m4a, wav/id1/x.wav and wav/id1/x.m4a.wav."""
    folder, _, stem = path.rpartition(b"/")
    while stem.lower().endswith(SUFFIXES):
        stem = stem.rpartition(b".")[0]
    return b"%b/%b" % (_folder_without_format(folder, level), stem)


@lru_cache(1)
def _folder_without_format(folder: bytes, level: int) -> bytes:
    names = folder.split(b"/")
    for index, name in enumerate(names):
        if index != level - 1 and FORMATS.intersection(words_in(name)):
            parts = re.split(rb"[-_. ]", name)
            names[index] = b"_".join(part for part in parts if not _is_format(part))
    return b"/".join(filter(None, names))


def _is_format(part: bytes) -> bool:
    return part.lower() in FORMATS
