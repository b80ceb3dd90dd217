"""Stamps of millions of entries of wav.scp, which must take microseconds each."""

import glob
import os
import stat
from functools import cache, lru_cache

import xxhash

from egsflow.audio.scripts import ScriptFinder
from egsflow.corpus.stamps import PipeStamper, Stamp, file_stamp, files_read_by
from egsflow.kaldi.io.commands import Word, input_words, text_of
from egsflow.kaldi.io.locations import split_entry

_UNKNOWN_BYTES = 250_000


def _mixed(stamps: list[Stamp]) -> int:
    return xxhash.xxh3_64_intdigest(b"%r" % stamps) >> 1


class Stamper:
    """A source's size in bytes, and a number that changes when one of its files does."""

    def __init__(self, launch_dir: str) -> None:
        self._table_pipes = PipeStamper(launch_dir)
        self._scripts = ScriptFinder(launch_dir)
        self._script_stamp = cache(file_stamp)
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
        command = os.fsdecode(source)
        scripts = list(map(self._script_stamp, dict.fromkeys(self._scripts.scripts_of(command))))
        if "scp:" in command or "scp," in command:
            stamp = self._table_pipes.stamp(command)
            return _UNKNOWN_BYTES, _mixed([(stamp, 0), *scripts]) if scripts else stamp
        # The first word is the program.
        found = [stamp for word in input_words(command)[1:] for stamp in self._word_stamps(word)]
        if set(found) <= set(scripts):  # It may be in quotes, as after `sh -c`.
            hidden = map(file_stamp, files_read_by([source], os.fsdecode(self._prefix)))
            found += sorted(set(hidden) - set(scripts))
        if set(found) <= set(scripts):
            self.blind_pipes.append(source)
        size = max(found)[0] if found else _UNKNOWN_BYTES
        return size, _mixed(found + [stamp for stamp in scripts if stamp not in found])

    def _stamps_of_word(self, word: Word) -> list[Stamp]:
        """Those of the files that it names, as a whole or as the value of `name=value`."""
        text = os.fsencode(text_of(word))
        _, equals, value = text.partition(b"=")
        if not equals:
            return self._stamps_of_name(text)
        if text.startswith(b"--"):
            return self._stamps_of_name(value)
        return self._stamps_of_name(text) or self._stamps_of_name(value)

    def _stamps_of_name(self, name: bytes) -> list[Stamp]:
        """Those of the files, not folders, that the shell would make of it."""
        paths = [name]
        if b"*" in name or b"?" in name:
            paths = sorted(glob.glob(name, root_dir=self._prefix))
        found = []
        for path in paths:
            try:
                status = os.stat(self._absolute(path))
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                found.append((status.st_size, status.st_mtime_ns))
        return found
