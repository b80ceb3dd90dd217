"""The files behind the entries of an scp, and stamps that change when they do."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.commands import Word, input_words, names_in, paths_of, pieces_of, text_of
from egsflow.kaldi.io.locations import is_pipe, split_entry
from egsflow.kaldi.io.text_tables import numbered_lines
from egsflow.store.digests import digest_of

Stamp = tuple[int, int]
MISSING: Stamp = (-1, -1)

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


class PipeStamper:
    """A pipe's stamp covers the files that its command reads by name or through an scp.

    Stored digests depend on it: on each piece of each word, even one that names no file.
    """

    def __init__(self, launch_dir: str) -> None:
        self._launch_dir = launch_dir
        self._word_stamps = lru_cache(1000)(self._stamps_of_word)
        self._script_stamp = cache(self._stamp_of_script)

    def stamp(self, command: str) -> int:
        stamps = [stamp for word in input_words(command) for stamp in self._word_stamps(word)]
        return int(digest_of(self._launch_dir, stamps)[:15], 16)

    def _stamps_of_word(self, word: Word) -> list[Stamp | str]:
        stamps = [self._stamp_of_name(piece.text) for piece in pieces_of(word)]
        if len(stamps) > 1 and set(stamps) == {MISSING}:  # As in "my feats"/1.ark.
            stamps[0] = self._stamp_of_name(text_of(word))
        return stamps

    def _stamp_of_name(self, name: str) -> Stamp | str:
        match = _PATH_IN_WORD.fullmatch(name)
        assert match is not None
        path = os.path.join(self._launch_dir, match["path"])
        if not os.path.isfile(path):
            return MISSING
        if "scp" in (match["table"] or ""):
            return self._script_stamp(path)
        return file_stamp(path)

    def _stamp_of_script(self, path: str) -> str:
        listed = sorted(set(_FILE_IN_ENTRY.findall(Path(path).read_bytes())))
        paths = (os.path.join(self._launch_dir, os.fsdecode(name)) for name in listed)
        return digest_of(file_stamp(path), list(map(file_stamp, paths)))


def stamp_sources(sources: list[str], launch_dir: str, refreshes: int = 0) -> NDArray[np.int64]:
    """A pipe's also counts how often all were refreshed, as one's output changed unforeseen."""
    pipes = PipeStamper(launch_dir)
    stamps = [
        (pipes.stamp(source), refreshes) if is_pipe(source) else file_stamp(source)
        for source in sources
    ]
    return np.array(stamps, np.int64).reshape(-1, 2)


def files_read_by(entries: Iterable[bytes], launch_dir: str) -> Iterator[str]:
    """The absolute paths of the files that entries of feats.scp, vad.scp or wav.scp read.

    Links are not resolved, and a path may repeat. Of a pipe, only files that exist count.
    """
    return _FileFinder(os.path.abspath(launch_dir)).behind_entries(entries)


class _FileFinder:
    def __init__(self, launch_dir: str) -> None:
        self._launch_dir = launch_dir
        self._scripts_seen: set[str] = set()
        self._word_files = lru_cache(1000)(self._files_of_word)
        self._name_files = lru_cache(10_000)(self._files_of_name)

    def behind_entries(self, entries: Iterable[bytes]) -> Iterator[str]:
        previous = b""
        for entry in entries:
            source = entry
            with suppress(EgsflowError):  # Brackets that are no range may be part of a name.
                source = split_entry(entry)[0]
            if not source or source == previous:
                continue
            previous = source
            name = os.fsdecode(source)
            if is_pipe(name):
                yield from self._behind_pipe(name)
            else:
                yield os.path.join(self._launch_dir, name)

    def _behind_pipe(self, command: str) -> Iterator[str]:
        words = input_words(command)
        folders = [self._launch_dir]
        for before, word in pairwise(words):
            if before == "cd":
                folders += paths_of(text_of(word), folders[-1])
        for folder in folders:
            for word in words:
                for path, is_script in self._word_files(word, folder):
                    yield path
                    if is_script and path not in self._scripts_seen:
                        self._scripts_seen.add(path)
                        yield from self.behind_entries(_entries_of(path))

    def _files_of_word(self, word: Word, folder: str) -> list[tuple[str, bool]]:
        """Each with whether it may be an scp."""
        return [
            (path, "scp" in kind or path.endswith(".scp"))
            for kind, name in names_in(text_of(word))
            for path in self._name_files(name, folder)
        ]

    def _files_of_name(self, name: str, folder: str) -> list[str]:
        return list(filter(os.path.isfile, paths_of(name, folder)))


def _entries_of(script: str) -> Iterator[bytes]:
    """As far as it is an scp. If it is none, the pipe will say so."""
    with suppress(EgsflowError, OSError), open(script, "rb") as file:
        for _, line in numbered_lines(file, script):
            yield from line.strip().split(None, 1)[1:]
