"""Stamps of feature files and pipes, which change when they do."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.digests import digest_of
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import is_pipe

Stamp = tuple[int, int]
MISSING: Stamp = (-1, -1)

_REDIRECTED_OUTPUT = re.compile(r"(?:>+|\btee(?: -a)?)\s*(?:'[^']*'|\"[^\"]*\"|[^\s|;&]+)")
_WORD = re.compile(r"'([^']*)'|\"([^\"]*)\"|([^\s|;&<()'\"]+)")
_PATH_IN_WORD = re.compile(
    r"(?:--[\w-]+=)?(?P<table>(?:ark|scp)[\w,]*:)?(?P<path>.*?)(?::\d+)?(?:\[.*\])?", re.DOTALL
)
_FILE_IN_ENTRY = re.compile(rb"^\S+[ \t]+([^:\[\r\n\0]+)", re.MULTILINE)


def file_stamp(path: str | bytes) -> Stamp:
    """Size and modification time: feature files are too large to checksum on every run."""
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return status.st_size, status.st_mtime_ns


def first_changed(stamped: Iterable[tuple[str, list[int]]]) -> str | None:
    """A pipe's output is cached, so only files can change under a plan."""
    files = ((source, stamp) for source, stamp in stamped if not is_pipe(source))
    return next((source for source, stamp in files if file_stamp(source) != tuple(stamp)), None)


def require_unchanged(stamped: Iterable[tuple[str, list[int]]]) -> None:
    if source := first_changed(stamped):
        raise EgsflowError(
            f"{source} has changed or gone since the egs were planned; run the workflow again"
        )


def stamp_sources(sources: list[str], launch_dir: str, refreshes: int = 0) -> NDArray[np.int64]:
    """A pipe's stamp covers the files that its command reads by name or through an scp.

    It also counts how often all pipes were refreshed, because one's output had changed unforeseen.
    """

    @cache
    def word_stamp(word: str) -> Stamp | str:
        match = _PATH_IN_WORD.fullmatch(word)
        assert match is not None
        path = os.path.join(launch_dir, match["path"])
        if not os.path.isfile(path):
            return MISSING
        if "scp" not in (match["table"] or ""):
            return file_stamp(path)
        listed = sorted(set(_FILE_IN_ENTRY.findall(Path(path).read_bytes())))
        stamps = [file_stamp(os.path.join(launch_dir, os.fsdecode(name))) for name in listed]
        return digest_of(file_stamp(path), stamps)

    def stamp(source: str) -> Stamp:
        if not is_pipe(source):
            return file_stamp(source)
        words = _WORD.findall(_REDIRECTED_OUTPUT.sub("", source))
        return int(
            digest_of(launch_dir, [word_stamp("".join(word)) for word in words])[:15], 16
        ), refreshes

    return np.array([stamp(source) for source in sources], np.int64).reshape(-1, 2)
