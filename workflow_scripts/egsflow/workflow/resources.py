"""The memory and time that jobs ask for. Rates leave room for slow disks."""

import math
from dataclasses import dataclass

from egsflow.egs_dir import tasks
from egsflow.plan.store import Archive, Plan

# Below this many examples or utterances, a step takes less time than waiting in a queue.
_TINY = 2_000_000
_BASE_MB = 250
_BASE_MINUTES = 10


@dataclass(frozen=True)
class Needs:
    mem_mb: int
    minutes: int
    threads: int = 1
    is_tiny: bool = True


def _needs(extra_mb: float, extra_minutes: float, threads: int = 1, is_tiny: bool = True) -> Needs:
    return Needs(
        math.ceil(_BASE_MB + extra_mb), math.ceil(_BASE_MINUTES + extra_minutes), threads, is_tiny
    )


def dump_needs(archives: list[Archive], buffer_mb: float) -> Needs:
    """For one job that dumps these, one after the other."""
    megabytes = max(
        min(buffer_mb, each.ark_bytes / 1e6) + each.count * 500 / 1e6 for each in archives
    )
    return _needs(megabytes, sum(each.ark_bytes for each in archives) / 10e6 / 60, is_tiny=False)


def step_needs(name: str, plan: Plan, nj: int) -> Needs:
    examples = sum(archive.count for archive in plan.archives)
    largest = max(archive.count for archive in plan.archives)
    deck_mb = plan.num_labels * plan.settings.num_repeats * 30 / 1e6
    corpus_mb = plan.num_utterances * 350 / 1e6
    is_tiny = examples + plan.num_utterances < _TINY
    threads = 1 if is_tiny else min(nj, 4)
    match name:
        case tasks.ALLOCATE_RANGES:
            megabytes = corpus_mb + threads * (corpus_mb / 2 + deck_mb + largest * 700 / 1e6)
            return _needs(megabytes, examples / 5e6, threads, is_tiny)
        case tasks.SHUFFLE:
            return _needs(threads * largest * 30 / 1e6, examples / 50e6, threads)
        case tasks.CACHE_PIPES:
            workers = min(nj, 8)
            megabytes = corpus_mb + plan.num_pipes * 1000 / 1e6 + 250 * workers
            return _needs(megabytes, plan.num_pipes / workers / 60, workers, plan.num_pipes < 1000)
        case tasks.DRAW_REPORT:
            # No thread of its own: it is light, and must not keep a dump waiting for a core.
            return _needs(corpus_mb / 2 + min(examples, 5e6) * 60 / 1e6, examples / 20e6, threads=0)
        case tasks.MERGE_SCP:
            return _needs(0, 0)
    return _needs(corpus_mb, plan.num_utterances / 1e6)
