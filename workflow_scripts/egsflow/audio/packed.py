"""A directory that pack-audio has written, as a reader sees it: where each utterance's samples are.

They are little-endian 16-bit integers of one channel, so any span is one read of a file.
"""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from egsflow.audio.listing.wespeaker import RAW_LIST
from egsflow.corpus.arrays import Strings, string_array, unpack_paths
from egsflow.corpus.grouping_tables import RECORDING_TABLES
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.locations import split_entry
from egsflow.store import schemas
from egsflow.store.bundles import load_arrays, load_rows, save_arrays
from egsflow.store.damage import Suspicion, damage_to
from egsflow.store.files import describe_file
from egsflow.store.layout import MANIFEST
from egsflow.store.manifests import Listed, Manifest, read_any_manifest
from egsflow.store.zips import pack_strings, unpack_strings

PACK_PLAN = "plan/packing.json"
PACKED_INDEX = "packed.npz"
# The index stands for all that a listing of the directory would read.
_INDEXED_TABLES = ("wav.scp", "utt2spk", "utt2uniq", *RECORDING_TABLES, RAW_LIST)
_AFTER_ANY_DATE = sys.maxsize
# The shards' indexes store this text, and `require_fine_responses` looks for it there.
COARSE_NOTE = "rounded coarsely, since its peak is below 1% of full scale"


class _Note(NamedTuple):
    """A row of a shard's index."""

    text: bytes
    recordings: bytes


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
    manifest = _packed_manifest(directory)
    if manifest is None:
        return None
    listed = manifest.files
    if not all(_is_as_listed(directory, name, listed) for name in _INDEXED_TABLES):
        return None
    if not _is_as_listed(directory, PACKED_INDEX, listed):
        raise _damaged(directory, PACKED_INDEX, "is missing, or not as its manifest lists it")

    arrays = load_arrays(directory / PACKED_INDEX, schemas.PACKED_INDEX)
    names = unpack_paths(arrays["shards"])
    _require_sound_tars(directory, manifest)
    here = directory.resolve()
    return PackedCorpus(
        ids=string_array(unpack_strings(arrays["ids"])),
        speakers=unpack_strings(arrays["speakers"]),
        labels=arrays["labels"],
        recordings=arrays["recordings"],
        shards=[str(here / name) for name in names],
        shard_numbers=arrays["shard_numbers"],
        offsets=arrays["offsets"],
        lengths=arrays["lengths"],
        rate=int(arrays["rate"]),
    )


def require_sound_packs(source: Path) -> None:
    """For a reader that goes by wav.scp, whose paths are those of the directory as it was written.

    Anything but a packed directory passes, and so does one whose wav.scp has been edited.
    """
    manifest = _packed_manifest(source)
    if manifest is None or not _is_as_listed(source, "wav.scp", manifest.files):
        return
    home = manifest.home
    if home == source.resolve():
        _require_sound_tars(source, manifest)
    elif not all((home / name).exists() for name in _tars(manifest)):
        raise EgsflowError(
            f"{source / 'wav.scp'} points into {home}, where the directory was written; "
            "to rewrite it, run `egsflow pack-audio` again with the new path"
        )
    elif original := _packed_manifest(home):
        _require_sound_tars(home, original)


def require_fine_responses(sources: Iterable[bytes]) -> None:
    """A response is scaled up when it is used, and so is the error of rounding it.

    Packing cannot refuse a quiet one, since it cannot tell it from quiet speech.
    """
    files = {split_entry(source)[0] for source in sources if not source.endswith(b"|")}
    tars = sorted(Path(os.fsdecode(file)) for file in files if file.endswith(b".tar"))
    for tar in tars:
        index = tar.with_suffix(".index.npz")
        if not index.is_file():
            continue
        notes = [note.text for note in load_rows(index, "notes", _Note)]
        if COARSE_NOTE.encode() in notes:
            raise EgsflowError(
                f"{tar} has impulse responses that peak below 1% of full scale, and packing "
                "rounded their tails away; give the original folder instead of the packed one"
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


def _packed_manifest(directory: Path) -> Manifest | None:
    """None if it is no packed directory. A copy of one may lack plan/."""
    has_manifest = (directory / MANIFEST).is_file()
    has_index = (directory / PACKED_INDEX).is_file()
    if not (directory / PACK_PLAN).is_file() and not (has_manifest and has_index):
        return None
    if not has_manifest or not (directory / "wav.scp").is_file():
        raise EgsflowError(f"{directory} is unfinished; run the same `egsflow pack-audio` again")
    return read_any_manifest(directory)


def _is_as_listed(directory: Path, name: str, listed: Listed) -> bool:
    """A file that the manifest lacks must not be there."""
    path = directory / name
    if name not in listed:
        return not path.exists()
    return path.is_file() and describe_file(path) == listed[name]


def _tars(manifest: Manifest) -> Listed:
    return {name: listed for name, listed in manifest.files.items() if name.endswith(".tar")}


def _require_sound_tars(directory: Path, manifest: Manifest) -> None:
    """They are read in full where a run would read them, but not for the dates of a copy.

    Those say nothing, and each rank would read a whole corpus at each start.
    """
    tars = _tars(manifest)
    suspicion = Suspicion(directory, sum(listed["size"] for listed in tars.values()))
    vouched_at = _AFTER_ANY_DATE
    if manifest.home == directory.resolve():
        vouched_at = (directory / MANIFEST).stat().st_mtime_ns
    for name, listed in tars.items():
        if problem := damage_to(directory, name, listed, vouched_at, suspicion):
            raise _damaged(directory, name, problem)


def _damaged(directory: Path, name: str, problem: str) -> EgsflowError:
    return EgsflowError(
        f"{directory / name} {problem}; to mend it, run the same `egsflow pack-audio` again"
    )
