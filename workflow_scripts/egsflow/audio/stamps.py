"""Stamps of millions of entries of wav.scp, which must take microseconds each."""

import glob
import os
import re
import stat
from functools import lru_cache

import xxhash

from egsflow.corpus.stamps import Stamp, file_stamp, stamp_sources
from egsflow.kaldi.io.locations import split_entry

_WORD = re.compile(rb"""'([^']*)'|"([^"]*)"|([^\s|;&<>()'"=]+)""")
_NOT_PLAIN = re.compile(rb"""['"<>=;(]|\S\|\S""")
_GLOB = re.compile(rb"[*?]")
_UNKNOWN_BYTES = 250_000


def _mixed(stamps: list[Stamp]) -> int:
    return xxhash.xxh3_64_intdigest(b"%r" % stamps) >> 1


class Stamper:
    """A source's size in bytes, and a number that changes when one of its files does."""

    def __init__(self, launch_dir: str) -> None:
        self._launch_dir = launch_dir
        self._prefix = os.fsencode(launch_dir) + b"/"
        self._shared_stamp = lru_cache(1000)(self._file_stamp)
        self._word_stamps = lru_cache(1000)(self._stamps_of_word)
        self.blind_pipes: list[bytes] = []
        """Those that name no file."""

    def _absolute(self, path: bytes) -> bytes:
        return path if path.startswith(b"/") else self._prefix + path

    def _file_stamp(self, path: bytes) -> Stamp:
        return file_stamp(self._absolute(path))

    def stamp(self, source: bytes) -> Stamp:
        if not source.endswith(b"|"):
            path, offset, _ = split_entry(source)
            if offset:
                return _UNKNOWN_BYTES, _mixed([self._shared_stamp(path)])
            return self._file_stamp(path)
        if b"scp:" in source or b"scp," in source:
            stamps = stamp_sources([os.fsdecode(source)], self._launch_dir)
            return _UNKNOWN_BYTES, int(stamps[0, 0])
        words = source[:-1].split()
        if _NOT_PLAIN.search(source):
            words = list(map(b"".join, _WORD.findall(re.sub(rb">+\s*\S+", b"", source))))
        # The first word is the program.
        found = [stamp for word in words[1:] for stamp in self._word_stamps(word)]
        if not found:
            self.blind_pipes.append(source)
        return max(found)[0] if found else _UNKNOWN_BYTES, _mixed(found)

    def _stamps_of_word(self, word: bytes) -> list[Stamp]:
        """Those of the files, not folders, that the shell would make of it."""
        found = []
        for path in (
            sorted(glob.glob(word, root_dir=self._prefix)) if _GLOB.search(word) else [word]
        ):
            try:
                status = os.stat(self._absolute(path))
            except OSError:
                continue
            found += [(status.st_size, status.st_mtime_ns)] * stat.S_ISREG(status.st_mode)
        return found
