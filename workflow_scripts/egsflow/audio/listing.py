"""The utterances of a corpus before any is decoded, whatever lists them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from egsflow.errors import EgsflowError
from egsflow.wording import counted, first_few

TO_THE_END = -1.0


class Entry(NamedTuple):
    """One utterance. The fields are text, as in Kaldi's tables, and are stored as that."""

    id: bytes
    speaker: bytes
    recording: bytes
    source: bytes
    """An entry of wav.scp or, for existing features, of feats.scp."""
    part: bytes = b""
    """Starts and ends in seconds, or nothing for all of it. For features, the entry of vad.scp."""
    channel: bytes = b""
    copies: bytes = b""
    """The kinds of copy with sounds that it gets."""


@dataclass
class Listing:
    entries: list[Entry]
    files: list[Path] = field(default_factory=list)
    """The tables or manifests that it was read from."""
    kaldi_dir: Path | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def checked_part(times: list[float]) -> bytes:
    for start, end in zip(times[::2], times[1::2], strict=True):
        if not (0 <= start <= end < 1e9 or (0 <= start < 1e9 and end == TO_THE_END)):
            raise EgsflowError(f"a segment cannot run from {start:g} s to {end:g} s")
    return b" ".join(b"%r" % float(time) for time in times)


def is_in_kaldis_order(entries: list[Entry]) -> bool:
    """Whether sorting by id also sorts by speaker."""
    speakers = [entry.speaker for entry in sorted(entries)]
    return speakers == sorted(speakers)


def require_distinct_ids(ids: list[bytes], where: object) -> None:
    if len(set(ids)) < len(ids):
        twice = [name for name, count in Counter(ids).items() if count > 1]
        raise EgsflowError(
            f"{where} has {counted(len(twice), 'id')} twice: {first_few(twice)}; "
            "rename them or, if they are channels of one recording, keep one"
        )
