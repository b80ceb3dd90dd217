"""Numba's decorators, as every module of kernels uses them."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy", **options)
    except RuntimeError:  # No folder for the cache is writable, so each process compiles.
        return njit(function, nogil=True, error_model="numpy", **options)


# Allocates nothing, so the arrays that it is passed need no atomic reference counts.
helper = njit(nogil=True, error_model="numpy", _nrt=False)
