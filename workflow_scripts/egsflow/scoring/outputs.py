"""Keeping the files that a command writes apart from each other and from its inputs."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import is_file_output
from egsflow.kaldi.io.overwriting import OverwriteGuard
from egsflow.kaldi.io.specifiers import WriteSpecifier


def require_free(
    outputs: Sequence[str], tables: Sequence[str], files: Iterable[str | Path]
) -> None:
    """`tables` are rspecifiers, and `files` all else that is read."""
    # As scripts, they may replace nothing that a pipe of the inputs names either.
    OverwriteGuard(
        [WriteSpecifier(os.devnull, name, True, False, False) for name in outputs], tables
    )
    paths = [name for name in outputs if is_file_output(name)]
    for path in paths:
        folder = os.path.dirname(os.path.realpath(path))
        if not os.path.isdir(folder):
            raise EgsflowError(f"cannot write {path}: the folder {folder} does not exist")
    existing = {os.path.realpath(path) for path in paths if os.path.exists(path)}
    if existing and (lost := existing.intersection(map(os.path.realpath, files))):
        raise EgsflowError(f"{min(lost)} is an input, and would be lost; name another output")
