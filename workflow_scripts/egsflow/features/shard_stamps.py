"""The stamps behind the shards' digests. They let a later run name the files that changed."""

from pathlib import Path

import numpy as np

from egsflow.store import schemas
from egsflow.store.bundles import load_arrays, save_arrays

STAMPS = "plan/stamps.npz"


def save_stamps(stamps: list[np.ndarray], directory: Path) -> None:
    """`stamps` has an array for each shard."""
    arrays = {"stamps": np.concatenate(stamps), "ends": np.cumsum(list(map(len, stamps)))}
    save_arrays(directory / STAMPS, schemas.STAMPS, arrays)


def load_stamps(directory: Path) -> list[np.ndarray]:
    arrays = load_arrays(directory / STAMPS, schemas.STAMPS)
    return np.split(arrays["stamps"], arrays["ends"][:-1])
