"""Features and VAD decisions that Kaldi has made, as the input of prepare-feats."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from egsflow.audio.listing import Entry
from egsflow.corpus.own_shards import moved_shards, require_sound_shards
from egsflow.corpus.pipes import piped_object
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import (
    WHOLE,
    Location,
    bounded_ranges,
    is_pipe,
    parse_location,
    split_entry,
)
from egsflow.kaldi.io.table_reader import naming_utterance
from egsflow.kaldi.io.token_readers import Reader, object_reader
from egsflow.kaldi.matrix.features import FeatureFiles, PagedMatrix, read_features
from egsflow.kaldi.matrix.formats import Matrix, check_finite, copy_rows, crop
from egsflow.wording import as_text

T = TypeVar("T")


def at_their_places(entries: list[Entry], data_dir: Path) -> list[Entry]:
    """Of a directory that egsflow may have made: its own shards, if they are sound."""
    moved = {os.fsencode(old): os.fsencode(new) for old, new in moved_shards(data_dir).items()}

    def followed(entry: bytes) -> bytes:
        ark = split_entry(entry)[0]
        return moved[ark] + entry[len(ark) :] if ark in moved else entry

    if moved:
        entries = [e._replace(source=followed(e.source), part=followed(e.part)) for e in entries]
    arks = {each.partition(b".ark:")[0] for entry in entries for each in (entry.source, entry.part)}
    require_sound_shards([f"{os.fsdecode(ark)}.ark" for ark in sorted(arks)], data_dir)
    return entries


class MatrixRows:
    """Decodes only the rows that are asked for."""

    def __init__(self, matrix: Matrix | PagedMatrix) -> None:
        self._matrix, self.dim = matrix, matrix.shape[1]

    def __len__(self) -> int:
        return int(self._matrix.shape[0])

    def __getitem__(self, rows: slice) -> np.ndarray:
        (first, end, _), matrix = rows.indices(len(self)), self._matrix
        out = np.empty((end - first, self.dim), np.float32)
        if isinstance(matrix, PagedMatrix):
            matrix, first = matrix.load(first, len(out)), 0
        copy_rows(matrix, first, out)
        return out


class StoredFeatures:
    def __init__(self, launch_dir: str) -> None:
        self._launch_dir, self._files = launch_dir, FeatureFiles()

    def _location(self, entry: bytes) -> Location:
        source, offset, bounds = parse_location(entry)
        path = source if is_pipe(source) else os.path.join(self._launch_dir, source)
        return Location(path, offset, bounds)

    def _parse(self, location: Location, parse: Callable[[Reader], T]) -> T:
        if is_pipe(location.source):
            output = piped_object(location.source[:-1], self._launch_dir)
            return parse(object_reader(output, 0, is_whole=True))
        return self._files.parse(location, parse)

    def matrix(self, entry: Entry) -> MatrixRows:
        with naming_utterance(entry.id, as_text(entry.source)):
            location = self._location(entry.source)
            if not is_pipe(location.source):
                return MatrixRows(self._files.open_matrix(location))
            check_finite(matrix := self._parse(location, read_features))
            if location.bounds != WHOLE:
                matrix = crop(matrix, *bounded_ranges(location.bounds, matrix.shape))
            return MatrixRows(matrix)

    def voiced_frames(self, entry: Entry) -> np.ndarray:
        with naming_utterance(entry.id, as_text(entry.part)):
            decisions = self._parse(self._location(entry.part), lambda reader: reader.vector())
            if ((decisions != 0) & (decisions != 1)).any():
                raise EgsflowError("a VAD decision is neither 0 nor 1")
        return np.asarray(decisions != 0)
