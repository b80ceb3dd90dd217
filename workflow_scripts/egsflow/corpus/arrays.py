"""Stored bundles of arrays. They are zip files, so reading checks a CRC."""

import io
import os
import zipfile
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from egsflow.digests import digest_of
from egsflow.errors import EgsflowError
from egsflow.files import atomic_write
from egsflow.records import FORMAT_VERSION

Row = TypeVar("Row", bound=NamedTuple)
Rows = NDArray[np.int64]
"""Rows of an utterance table."""
Strings = NDArray[np.object_]
"""An array of `bytes`. Unlike NumPy's fixed-width strings, one long id costs only itself."""


def string_array(strings: list[bytes]) -> Strings:
    return np.fromiter(strings, object, len(strings))


def joined(separator: bytes, strings: Iterable[bytes]) -> bytes:
    """`bytes.join` takes 80 bytes for each item, which is most of its time for millions."""
    rest = iter(strings)
    return separator.join(map(separator.join, iter(lambda: list(islice(rest, 2048)), [])))


def pack_strings(strings: Iterable[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(joined(b"\0", strings), np.uint8)


def unpack_strings(packed: NDArray[np.uint8]) -> list[bytes]:
    return packed.tobytes().split(b"\0") if len(packed) else []


def unpack_paths(packed: NDArray[np.uint8]) -> list[str]:
    return list(map(os.fsdecode, unpack_strings(packed)))


def factorize(strings: list[bytes]) -> tuple[list[bytes], NDArray[np.int32]]:
    """The distinct strings in byte order, and each string's index among them."""
    distinct = sorted(set(strings))
    indexes = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(indexes.__getitem__, strings), np.int32, len(strings))


def rows_by_label(labels: NDArray[np.int32], num_labels: int) -> list[NDArray[np.int64]]:
    ends = np.cumsum(np.bincount(labels, minlength=num_labels))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


def arrays_digest(arrays: Mapping[str, np.ndarray]) -> str:
    return digest_of(
        *(np.ascontiguousarray(each).ravel().view(np.uint8).data for each in arrays.values())
    )


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def save_rows(path: Path, **tables: Iterable[tuple[bytes, ...]]) -> None:
    packed = {name: pack_strings(chain.from_iterable(rows)) for name, rows in tables.items()}
    save_arrays(path, {"format_version": np.array(FORMAT_VERSION), **packed})


def load_rows(path: Path, name: str, kind: type[Row]) -> list[Row]:
    strings = iter(unpack_strings(load_arrays(path, [name])[name]))
    return list(map(kind, *[strings] * len(kind._fields)))


def load_arrays(path: Path, names: Iterable[str] | None = None) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as bundle:
            # A damaged entry can swallow those after it as its comment.
            if any(entry.comment or entry.extra[:1] not in b"\1" for entry in bundle.infolist()):
                raise zipfile.BadZipFile("its directory is altered")
            stored = [name.removesuffix(".npy") for name in bundle.namelist()]
            # Whole members: with a damaged shape, NumPy would stop before the CRC is checked.
            return {
                name: np.load(io.BytesIO(bundle.read(f"{name}.npy"))) for name in names or stored
            }
    except Exception as error:  # Damage makes zipfile raise many kinds.
        raise EgsflowError(
            f"{path} is missing or damaged ({error}); delete it and run the workflow again"
        ) from None
