"""The allocate_ranges step: every archive's chunks, and Kaldi's files about them."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.compute.processes import end_with
from egsflow.compute.randomness import Purpose, SeededRandom
from egsflow.egs_dir.ranges import ranges_text
from egsflow.plan.chunks import Chunks, save_chunks
from egsflow.plan.sample import Pool
from egsflow.plan.sets import SETS
from egsflow.plan.split_corpus import load_corpus
from egsflow.plan.store import Archive, Plan
from egsflow.store.files import atomic_write, write_bytes


class _Allocator:
    def __init__(self, plan: Plan, egs_dir: Path) -> None:
        self.plan = plan
        self.egs_dir = egs_dir
        self.corpus = load_corpus(egs_dir)
        self.pools = {
            name: Pool(self.corpus, archive_set, plan.settings)
            for name, archive_set in SETS.items()
        }

    def allocate(self, archive: Archive) -> NDArray[np.int64]:
        """Write an archive's files, and return its count of each label."""
        archive_set = archive.archive_set
        plan = self.plan
        random = SeededRandom(
            plan.settings.seed, Purpose.ALLOCATION, archive_set.number, archive.number
        )
        rows, starts = self.pools[archive.set_name].draw(archive.length, archive.count, random)
        chunks = Chunks.from_draw(self.corpus.utterances, rows, starts, archive.length)
        save_chunks(chunks, rows, archive, self.egs_dir)
        (self.egs_dir / archive.ranges).parent.mkdir(exist_ok=True)
        with atomic_write(self.egs_dir / archive.ranges) as file:
            file.writelines(ranges_text(chunks, archive.number))
        # Kaldi lists its unshuffled archives here, which it has deleted by the end.
        unshuffled = f"{plan.egs_dir}/{archive_set.prefix}egs_temp.{archive.number}.ark\n"
        write_bytes(self.egs_dir / archive.outputs, os.fsencode(unshuffled))
        return np.bincount(chunks.labels, minlength=plan.num_labels)


# Forked workers inherit the corpus through this list instead of each loading it.
_inherited: list[_Allocator] = []


def _allocate_in_worker(archive: Archive) -> NDArray[np.int64]:
    return _inherited[-1].allocate(archive)


def _label_counts(allocator: _Allocator, workers: int) -> Iterator[NDArray[np.int64]]:
    if workers == 1:
        yield from map(allocator.allocate, allocator.plan.archives)
        return
    _inherited[:] = [allocator]
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, fork, initializer=end_with, initargs=(os.getpid(),)) as pool:
        yield from pool.map(_allocate_in_worker, allocator.plan.archives)


def allocation_files(plan: Plan) -> list[str]:
    names = []
    for archive_set in SETS.values():
        names += [archive_set.pdf2num, archive_set.chunk_lengths]
    for archive in plan.archives:
        names += [archive.ranges, archive.outputs, archive.chunks]
    return names


def allocate_ranges(plan: Plan, egs_dir: Path, workers: int) -> None:
    totals = {name: np.zeros(plan.num_labels, np.int64) for name in SETS}
    counts = _label_counts(_Allocator(plan, egs_dir), workers)
    for archive, archive_counts in zip(plan.archives, counts, strict=True):
        totals[archive.set_name] += archive_counts
    for name, archive_set in SETS.items():
        words = [b"%d" % count for count in totals[name].tolist()]
        write_bytes(egs_dir / archive_set.pdf2num, b" ".join(words) + b"\n")
        lines = [b"%d %d\n" % (each.number, each.length) for each in plan.archives_of(archive_set)]
        write_bytes(egs_dir / archive_set.chunk_lengths, b"".join(lines))
