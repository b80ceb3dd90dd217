"""plan/pipes/: the output of each pipe in feats.scp."""

import shutil
from pathlib import Path

from egsflow.corpus.pipes import PipeCache, cache_pipes
from egsflow.corpus.utterances import Utterances
from egsflow.digests import file_checksum
from egsflow.egs_dir import layout
from egsflow.files import write_json
from egsflow.plan.split_corpus import load_corpus
from egsflow.plan.store import FORMAT_VERSION, Plan


def keep_only_outputs_of(utterances: Utterances, cache: PipeCache) -> None:
    """Also takes over those that planning has made."""
    paths = [path for *_, path in utterances.pipes(cache)]
    for outdated in cache.outputs().difference(paths):
        outdated.unlink()
    for path in paths:
        if path.parent == cache.scratch and path.exists():
            shutil.move(path, cache.stored / path.name)


def fill_pipe_cache(plan: Plan, egs_dir: Path, threads: int) -> None:
    pipes = list(load_corpus(egs_dir).utterances.pipes(PipeCache(egs_dir / layout.PIPE_CACHE)))
    cache_pipes(pipes, plan.launch_dir, threads)
    checksums = {path.name: file_checksum(path) for *_, path in pipes}
    write_json(egs_dir / layout.PIPE_INDEX, {"format_version": FORMAT_VERSION, "files": checksums})
