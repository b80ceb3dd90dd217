"""The files behind the entries of an scp: those that are read, and the scripts that pipes run."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import pairwise

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.commands import Word, input_words, names_in, paths_of, programs_in, text_of
from egsflow.kaldi.io.filenames import UNDER_PATH_SH
from egsflow.kaldi.io.locations import is_pipe, split_entry
from egsflow.kaldi.io.text_tables import numbered_lines

_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".awk")
_RUN_THE_NEXT_WORD = (".", "source", "bash", "sh", "perl", "python", "python3")
# What is installed there changes with the system, and not with the recipe.
_INSTALLED = ("/bin/", "/sbin/", "/usr/", f"{sys.prefix}/")
_LONGEST_SCRIPT = 1 << 20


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


class ScriptFinder:
    """It goes by the words of a command, so a script counts behind `timeout` or `bash` too."""

    def __init__(self, launch_dir: str) -> None:
        self._launch_dir = launch_dir
        self._behind = lru_cache(1000)(self._with_those_it_names)

    def scripts_of(self, command: str) -> list[str]:
        """Their absolute paths, with those of the scripts that they name in turn."""
        return [path for script in self._named_in(command) for path in self._behind(script)]

    @cached_property
    def _by_name(self) -> dict[str, str]:
        """The recipe's own programs on PATH, and the functions of its path.sh."""
        answer = subprocess.run(
            ["bash", "-c", UNDER_PATH_SH + 'echo "$PATH"; compgen -A function'],
            cwd=self._launch_dir,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        search_path, *functions = os.fsdecode(answer.stdout).split("\n")
        paths: dict[str, str] = {}
        for folder in reversed(search_path.split(":")):
            folder = os.path.join(self._launch_dir, folder, "")
            if not folder.startswith(_INSTALLED) and os.path.isdir(folder):
                with suppress(PermissionError):
                    paths |= {name: folder + name for name in os.listdir(folder)}
        runnable = {name: path for name, path in paths.items() if os.access(path, os.X_OK)}
        return runnable | dict.fromkeys(filter(None, functions), f"{self._launch_dir}/path.sh")

    def _named_in(self, line: str) -> list[str]:
        """The paths that would be scripts, if they exist."""
        words = list(map(text_of, input_words(line)))
        names = [name for name in programs_in(line) if "/" in name]
        for before, word in pairwise(["", *words]):
            if word in self._by_name:
                names.append(self._by_name[word])
            if word.endswith(_SUFFIXES) or before in _RUN_THE_NEXT_WORD:
                names.append(word)
            elif before == "-m":
                names.append(f"{word.replace('.', '/')}.py")
        return [os.path.join(self._launch_dir, name) for name in names]

    def _with_those_it_names(self, script: str) -> list[str]:
        """Nothing if it is no script."""
        found: list[str] = []
        pending = [script]
        while pending:
            path = os.path.normpath(pending.pop())
            if path in found:
                continue
            text = _script_text(path)
            if not text:
                continue
            found.append(path)
            for line in text.splitlines():
                for named in self._named_in(line):
                    # As in $(dirname $0)/other.sh.
                    pending += [named, os.path.join(os.path.dirname(path), os.path.basename(named))]
        return found


def _script_text(path: str) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        content = file.read(_LONGEST_SCRIPT)
    return "" if b"\0" in content else os.fsdecode(content)
