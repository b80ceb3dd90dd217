"""Numba's decorators, as every module of kernels uses them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _QuickCache(FunctionCache):
    """Numba's own loads the whole compiler first: 0.3 s of every job, though nothing compiles.

    This uses private names, so pyproject.toml bounds Numba's version.
    """

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # No folder for the cache is writable, so each process compiles.
        compiled._cache = _QuickCache(function)
    return compiled


# Allocates nothing, so the arrays that it is passed need no atomic reference counts.
helper = njit(nogil=True, error_model="numpy", _nrt=False)
