"""A directory that pack-audio has written, as a reader sees it: where each utterance's samples are.

They are little-endian 16-bit integers of one channel, so any span is one read of a file.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from egsflow.audio.listing.wespeaker import RAW_LIST
from egsflow.corpus.arrays import Strings, string_array, unpack_paths
from egsflow.corpus.grouping_tables import RECORDING_TABLES
from egsflow.errors import EgsflowError
from egsflow.store import schemas
from egsflow.store.bundles import load_arrays, save_arrays
from egsflow.store.files import describe_file, size_of
from egsflow.store.layout import MANIFEST
from egsflow.store.manifests import Listed, read_any_manifest
from egsflow.store.zips import pack_strings, unpack_strings

PACK_PLAN = "plan/packing.json"
PACKED_INDEX = "packed.npz"
# The index stands for all that a listing of the directory would read.
_INDEXED_TABLES = ("wav.scp", "utt2spk", "utt2uniq", *RECORDING_TABLES, RAW_LIST)


@dataclass
class PackedCorpus:
    """The arrays have a row for each utterance."""

    ids: Strings
    """In byte order."""
    speakers: list[bytes]
    """In byte order; a label is an index in this list."""
    labels: NDArray[np.int32]
    recordings: NDArray[np.int32]
    """As `corpus.recordings.recording_numbers` gives them."""
    shards: list[str]
    """Absolute paths, in the directory where it is now."""
    shard_numbers: NDArray[np.int32]
    offsets: NDArray[np.int64]
    """Of the first sample in its shard, in bytes."""
    lengths: NDArray[np.int64]
    """In samples."""
    rate: int


def read_packed(directory: Path) -> PackedCorpus | None:
    """None if it is no packed directory, or if its tables have been edited since.

    It is then an ordinary Kaldi directory, and its tables have the last word.
    """
    if not (directory / PACKED_INDEX).is_file() and not (directory / PACK_PLAN).is_file():
        return None
    if not (directory / MANIFEST).is_file() or not (directory / "wav.scp").is_file():
        raise EgsflowError(f"{directory} is unfinished; run the same `egsflow pack-audio` again")
    listed = read_any_manifest(directory).files
    if not all(_is_as_listed(directory, name, listed) for name in _INDEXED_TABLES):
        return None
    if not _is_as_listed(directory, PACKED_INDEX, listed):
        raise _damaged(directory, PACKED_INDEX, "is missing, or not as its manifest lists it")

    arrays = load_arrays(directory / PACKED_INDEX, schemas.PACKED_INDEX)
    names = unpack_paths(arrays["shards"])
    for name in names:
        _require_size(directory, name, listed[name]["size"])
    home = directory.resolve()
    return PackedCorpus(
        ids=string_array(unpack_strings(arrays["ids"])),
        speakers=unpack_strings(arrays["speakers"]),
        labels=arrays["labels"],
        recordings=arrays["recordings"],
        shards=[str(home / name) for name in names],
        shard_numbers=arrays["shard_numbers"],
        offsets=arrays["offsets"],
        lengths=arrays["lengths"],
        rate=int(arrays["rate"]),
    )


def write_index(directory: Path, corpus: PackedCorpus) -> None:
    """The shards are stored by their paths within `directory`, so that it can move."""
    names = (os.fsencode(os.path.relpath(path, directory)) for path in corpus.shards)
    arrays: dict[str, np.ndarray] = {
        "ids": pack_strings(corpus.ids.tolist()),
        "speakers": pack_strings(corpus.speakers),
        "labels": corpus.labels.astype(np.int32),
        "recordings": corpus.recordings.astype(np.int32),
        "shards": pack_strings(names),
        "shard_numbers": corpus.shard_numbers.astype(np.int32),
        "offsets": corpus.offsets.astype(np.int64),
        "lengths": corpus.lengths.astype(np.int64),
        "rate": np.array(corpus.rate),
    }
    save_arrays(directory / PACKED_INDEX, schemas.PACKED_INDEX, arrays)


def _is_as_listed(directory: Path, name: str, listed: Listed) -> bool:
    """A file that the manifest lacks must not be there."""
    path = directory / name
    if name not in listed:
        return not path.exists()
    return path.is_file() and describe_file(path) == listed[name]


def _require_size(directory: Path, name: str, expected: int) -> None:
    size = size_of(directory / name)
    if size is None:
        raise _damaged(directory, name, "is missing")
    if size != expected:
        raise _damaged(directory, name, f"has {size:,} bytes, not {expected:,}")


def _damaged(directory: Path, name: str, problem: str) -> EgsflowError:
    return EgsflowError(
        f"{directory / name} {problem}; to mend it, run the same `egsflow pack-audio` again"
    )
