"""Checking the arrays that a user's program passes in."""

import numpy as np
from numpy.typing import ArrayLike

from egsflow.errors import EgsflowError


def array_of(
    name: str, values: ArrayLike, kinds: str, dimensions: int, in_words: str
) -> np.ndarray:
    """`kinds` are NumPy's letters for the types that it may have."""
    try:
        array = np.asarray(values)
    except (RuntimeError, TypeError, ValueError) as error:  # A tensor on a GPU, or ragged lists.
        raise EgsflowError(f"{name} must be an array that NumPy can take: {error}") from None
    if array.dtype.kind not in kinds or array.ndim != dimensions or not array.size:
        raise EgsflowError(f"{name} must be {in_words}, not {array.dtype} of shape {array.shape}")
    return array
