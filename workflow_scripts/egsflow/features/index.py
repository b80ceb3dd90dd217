"""The rows of a shard's index: what became of each utterance."""

from typing import NamedTuple

BAD, SHORT, SILENT, UNMATCHED = b"bad", b"short", b"silent", b"unmatched"
ONLY_CHANNEL = b"only"


class Written(NamedTuple):
    id: bytes
    speaker: bytes
    original: bytes
    """The utterance that it is a copy of, or itself."""
    seconds: bytes = b""
    start: bytes = b""
    """In its recording, in seconds."""
    additions: bytes = b""
    """Of a copy, its line of utt2augmentation."""
    frames: bytes = b""
    offset: bytes = b"0"
    vad_offset: bytes = b"0"
    channel: bytes = b""
    """The one that was taken, or `ONLY_CHANNEL`. Release 4fa4e29 did not record it."""


class Skipped(NamedTuple):
    id: bytes
    reason: bytes
    detail: bytes


class Note(NamedTuple):
    text: bytes
    recordings: bytes
