"""plan/pipes/: the output of each pipe in feats.scp."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from egsflow.corpus.pipes import PipeCache, cache_pipes
from egsflow.corpus.utterances import Utterances
from egsflow.digests import file_checksum
from egsflow.egs_dir import layout
from egsflow.plan.split_corpus import load_corpus
from egsflow.plan.store import Plan
from egsflow.records import damaged, record_or_nothing, write_record


def keep_only_outputs_of(utterances: Utterances, cache: PipeCache) -> None:
    """Also takes over those that planning has made."""
    paths = [path for *_, path in utterances.pipes(cache)]
    for outdated in cache.outputs().difference(paths):
        outdated.unlink()
    for path in paths:
        if path.parent == cache.scratch and path.exists():
            shutil.move(path, cache.stored / path.name)


def _checksums(egs_dir: Path) -> dict[str, str]:
    return dict(record_or_nothing(egs_dir / layout.PIPE_INDEX).get("files", {}))


def damaged_outputs(egs_dir: Path) -> list[Path]:
    """Those that the index lists, and that are missing or altered."""
    paths = {egs_dir / layout.PIPE_CACHE / name: each for name, each in _checksums(egs_dir).items()}
    return [path for path in paths if not path.exists() or file_checksum(path) != paths[path]]


def checked_cache(egs_dir: Path, scratch: Path) -> PipeCache:
    is_unchecked = (egs_dir / layout.MANIFEST).exists() and not _checksums(egs_dir)
    altered = set(damaged_outputs(egs_dir))
    return PipeCache(egs_dir / layout.PIPE_CACHE, scratch, altered, is_unchecked)


class OutputChecker:
    """For a reader: checks each cached output the first time that it is used."""

    def __init__(self, egs_dir: Path) -> None:
        folder = egs_dir / layout.PIPE_CACHE
        self._unchecked = {str(folder / name): each for name, each in _checksums(egs_dir).items()}

    def require_sound(self, paths: Iterable[str]) -> None:
        for path in paths if self._unchecked else ():
            if expected := self._unchecked.get(path):
                if not os.path.exists(path) or file_checksum(Path(path)) != expected:
                    raise damaged(Path(path))
                self._unchecked.pop(path, None)


def remove_damaged_outputs(cache: PipeCache) -> None:
    for path in cache.damaged:
        path.unlink(missing_ok=True)


def fill_pipe_cache(plan: Plan, egs_dir: Path, threads: int) -> None:
    pipes = list(load_corpus(egs_dir).utterances.pipes(PipeCache(egs_dir / layout.PIPE_CACHE)))
    cache_pipes(pipes, plan.launch_dir, threads)
    checksums = {path.name: file_checksum(path) for *_, path in pipes}
    write_record(egs_dir / layout.PIPE_INDEX, {"files": checksums})
