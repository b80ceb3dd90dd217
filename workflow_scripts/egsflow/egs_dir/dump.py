"""The dump_archive step: one shuffled archive and its scp, each byte written once."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.utterances import UtteranceReader
from egsflow.digests import new_checksum
from egsflow.egs_dir import layout
from egsflow.egs_dir.storage import real_place, storage_dirs
from egsflow.egs_dir.window import WindowFiller
from egsflow.files import WriteBehind, atomic_write, sync_directory, write_symlink
from egsflow.kaldi.egs.xvector import ChunkCoding, RecordTemplate
from egsflow.kaldi.io.table_writer import script_line
from egsflow.kaldi.matrix.features import FeatureFiles
from egsflow.plan.chunks import Chunks, load_shuffled_chunks
from egsflow.plan.store import Archive, Plan

_FEWEST_WINDOWS = 8


def dump_archive(
    plan: Plan, archive: Archive, egs_dir: Path, buffer_mb: float, may_finish: Callable[[], object]
) -> tuple[str, int]:
    """Returns the ark's checksum and the number of chunks that moved back to fit."""
    settings = plan.settings
    chunks = load_shuffled_chunks(archive, egs_dir)
    frame = RecordTemplate(archive.length, plan.feat_dim, plan.num_labels, settings.compress)
    keys = chunks.keys()
    offsets = np.cumsum([0, *(len(key) + frame.size for key in keys)])
    place = real_place(archive, storage_dirs(egs_dir))
    with FeatureFiles() as files, atomic_write(egs_dir / place) as file:
        reader = UtteranceReader(chunks.utterances, egs_dir / layout.PIPE_CACHE, files)
        coding = ChunkCoding(settings.compress, settings.requantize)
        filler = WindowFiller(reader, frame, coding, plan.feat_dim)
        checksum = _append_all(file, _windows(filler, chunks, keys, offsets, buffer_mb))
        chunks.utterances.require_unchanged(chunks.rows)
        may_finish()
    if place != archive.ark:
        sync_directory((egs_dir / place).parent)
        write_symlink(egs_dir / archive.ark, place)
    ark_path = os.fsencode(f"{plan.egs_dir}/{archive.ark}")
    with atomic_write(egs_dir / archive.scp) as file:
        file.writelines(map(script_line, keys, [ark_path] * len(keys), offsets.tolist()))
    return checksum, reader.moved_chunks


def _windows(
    filler: WindowFiller,
    chunks: Chunks,
    keys: list[bytes],
    offsets: NDArray[np.int64],
    buffer_mb: float,
) -> Iterator[memoryview]:
    """The archive's bytes, in two alternating buffers: one is filled while the other is written."""
    total = int(offsets[-1])
    # A small archive gets several windows all the same, or the disk would idle until its end.
    size = min(int(buffer_mb * 1e6 / 2), max(total // _FEWEST_WINDOWS, WriteBehind.STEP), total)
    size = max(size, int(np.diff(offsets).max()))
    buffers = [np.empty(size, np.uint8).data for _ in range(2)]
    first = 0
    while first < len(chunks):
        end = int(np.searchsorted(offsets, offsets[first] + size, side="right")) - 1
        window = buffers[0][: offsets[end] - offsets[first]]
        filler.fill(window, chunks[first:end], keys[first:end])
        yield window
        buffers.reverse()
        first = end


def _append_all(file: BinaryIO, windows: Iterator[memoryview]) -> str:
    checksum, write_behind = new_checksum(), WriteBehind(stays_cached=False)

    def append(window: memoryview) -> None:
        checksum.update(window)
        file.write(window)
        write_behind.note(file, len(window))

    with ThreadPoolExecutor(1) as writer:
        writing: Future[None] = writer.submit(lambda: None)
        for window in windows:
            writing.result()
            writing = writer.submit(append, window)
        writing.result()
    return checksum.hexdigest()
