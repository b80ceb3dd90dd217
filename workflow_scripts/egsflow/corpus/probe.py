"""What planning must learn from the features themselves, and a spot check of them."""

import numpy as np
from numpy.typing import NDArray

from egsflow.corpus.data_dir import DataDir
from egsflow.corpus.pipes import PipeCache, cache_pipes
from egsflow.corpus.utterances import UtteranceReader, Utterances
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import is_pipe
from egsflow.kaldi.matrix.features import FeatureFiles

# A fault that runs through the corpus shows in a sample, before hours are spent on dumps.
SPOT_CHECKS = 500


def probe_features(
    data: DataDir, pipe_cache: PipeCache | None, launch_dir: str, workers: int
) -> int:
    """Fill in any missing lengths, and return the feature dimension."""
    utterances = data.utterances
    is_piped = np.array([is_pipe(source) for source in utterances.sources])[
        utterances.source_numbers
    ]
    files = FeatureFiles()
    reader = UtteranceReader(utterances, pipe_cache, files)

    def cache(table: Utterances) -> None:
        if pipe_cache:
            cache_pipes(table.pipes(pipe_cache), launch_dir, workers)

    if not data.has_lengths:
        cache(utterances)
        utterances.frames = _read_lengths(reader)
    first = np.flatnonzero(utterances.frames)[:1]
    if not len(first):
        raise EgsflowError("every utterance has 0 frames")
    cache(utterances.take(first))
    dim = reader.shape(int(first[0]))[1]
    for row in _rows_to_check(utterances, np.flatnonzero(~is_piped)).tolist():
        try:
            reader.open(row, dim)
        except EgsflowError as error:
            raise reader.blame(row, error) from None
    return dim


def _read_lengths(reader: UtteranceReader) -> NDArray[np.int32]:
    utterances = reader.utterances
    frames = np.zeros(len(utterances), np.int32)
    for row in np.lexsort((utterances.offsets, utterances.source_numbers)).tolist():
        frames[row] = reader.shape(row)[0]
    return frames


def _rows_to_check(utterances: Utterances, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """One that starts past its file's end, the last of each archive, a sample, and the shortest.

    An utterance whose length is understated may never be drawn, so no dump would notice it.
    """
    numbers, offsets = utterances.source_numbers[rows], utterances.offsets[rows]
    last_offsets = np.zeros(len(utterances.sources), np.int64)
    np.maximum.at(last_offsets, numbers, offsets)
    is_last = (offsets == last_offsets[numbers]) & (offsets > 0)
    last = rows[is_last][np.unique(numbers[is_last], return_index=True)[1]]
    past_the_end = rows[offsets >= utterances.stamps[numbers, 0]][:1]
    frames = utterances.frames[rows]
    count = min(SPOT_CHECKS, len(rows))
    shortest = np.sort(rows[np.argpartition(frames, count - 1)[:count]]) if count else rows
    sample = rows[:: len(rows) // SPOT_CHECKS + 1]
    return np.concatenate([past_the_end, np.unique(np.concatenate([sample, shortest, last]))])
