"""From the names in a user's trials, which may be paths or original ids, to our ids."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator

from egsflow.audio.listing.suffixes import SUFFIXES
from egsflow.corpus.label_tables import GIVEN_IDS
from egsflow.errors import EgsflowError
from egsflow.scoring.evaluation_set import EvaluationSet
from egsflow.wording import as_text, first_few

Parts = tuple[bytes, ...]


def our_ids(names: list[bytes], keys: Container[bytes], data: EvaluationSet) -> list[bytes]:
    """A name that is one of `keys` stays, and so does one that matches nothing.

    Two paths match if one ends with the other, whatever the audio's format: a trial has
    `id1/video/1.wav`, and the data `/corpus/id1/video/1.m4a`.
    """
    wanted = {name: _parts(name) for name in names if name not in keys}
    if not wanted:
        return names
    depths = {len(parts) for parts in wanted.values()}
    by_text = defaultdict(set)
    by_path = defaultdict(set)
    by_ending = defaultdict(set)
    for utterance, other_name in _other_names(data):
        parts = _parts(other_name)
        by_text[other_name].add(utterance)
        by_path[parts].add(utterance)
        for depth in depths:
            by_ending[parts[-depth:]].add(utterance)

    def matches(name: bytes, parts: Parts) -> set[bytes]:
        shorter = (by_path.get(parts[first:]) for first in range(1, len(parts) - 1))
        found = by_text.get(name) or by_path.get(parts) or by_ending.get(parts)
        return found or next(filter(None, shorter), set())

    copies = {
        own for own, original in zip(data.ids, data.originals, strict=True) if own != original
    }
    ids = {}
    for name, parts in wanted.items():
        found = matches(name, parts)
        found = found - copies or found
        if len(found) > 1:
            raise EgsflowError(
                f"{as_text(name)} in the trials may be any of {first_few(sorted(found))}; "
                "give more of its path, or one of those ids"
            )
        ids[name] = next(iter(found), name)
    _require_distinct(ids, wanted)
    return [ids.get(name, name) for name in names]


def _require_distinct(ids: dict[bytes, bytes], paths: dict[bytes, Parts]) -> None:
    """`clean/a/1.wav` and `noisy/a/1.wav` both end with `a/1.wav`, but cannot both be that file."""
    longest: dict[bytes, bytes] = {}
    for name in sorted(paths, key=lambda each: -len(paths[each])):
        other = longest.setdefault(ids[name], name)
        parts = paths[name]
        # An original id is a single part, and need not resemble its file's name.
        if len(parts) > 1 and paths[other][-len(parts) :] != parts:
            raise EgsflowError(
                f"{as_text(other)} and {as_text(name)} are different files, but both match "
                f"{as_text(ids[name])}; give --data with more of each path"
            )


def _other_names(data: EvaluationSet) -> Iterator[tuple[bytes, bytes]]:
    yield from data.table(GIVEN_IDS).items()
    for utterance, source in data.whole_files().items():
        if not source.endswith(b"|"):
            yield utterance, source


def _parts(path: bytes) -> Parts:
    stem, suffix = os.path.splitext(path)
    bare = stem if suffix.lower() in SUFFIXES else path
    return tuple(part for part in bare.replace(b"\\", b"/").split(b"/") if part not in (b"", b"."))
