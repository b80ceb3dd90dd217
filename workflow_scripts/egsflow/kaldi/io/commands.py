"""The files that a shell command seems to use. Scripts and shell functions can hide others."""

import glob
import os
import re
import shlex
from itertools import pairwise

_TABLE = re.compile(r"((?:[a-z]+,)*(?:ark|scp)(?:,[a-z]+)*):(.+)", re.DOTALL)


def _words(command: str) -> list[str]:
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        return list(words)
    except ValueError:  # The shell will complain of the open quote.
        return command.split()


def _paths(name: str) -> set[str]:
    name = os.path.expandvars(os.path.expanduser(name))
    return set(map(os.path.realpath, glob.glob(name) or [name]))


def tables_named_in(command: str) -> set[tuple[str, str]]:
    """The kind, such as `ark,scp`, and the real path of each, in nested commands too."""
    tables = set()
    for match in filter(None, map(_TABLE.fullmatch, _words(command))):
        tables |= {(match[1], path) for name in match[2].split(",") for path in _paths(name)}
        tables |= tables_named_in(match[2]) if "|" in match[2] else set()
    return tables


def files_named_in(command: str) -> set[str]:
    """The real paths of all that exist."""
    names = _words(command) + re.split(r"[\s|;&<>()'\"=,:]+", command)
    paths = {path for name in names for path in _paths(name)}
    return set(filter(os.path.isfile, paths | {path for _, path in tables_named_in(command)}))


def redirected_to(command: str) -> set[str]:
    """The real paths of the files, present or future, that it plainly writes over."""
    words = _words(command)
    names = [word for before, word in pairwise(words) if before in (">", ">|", "&>", "tee")]
    names += [word.removeprefix("of=") for word in words if word.startswith("of=")]
    paths = {path for name in names for path in _paths(name) if not name.startswith("/dev/")}
    return {path for path in paths if os.path.isfile(path) or not os.path.exists(path)}
