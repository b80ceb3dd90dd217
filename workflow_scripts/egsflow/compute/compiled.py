"""Numba's decorators, as every module of kernels uses them.

Python calls a `kernel`, whose machine code is cached on disk. A `helper` is compiled into the
kernels that call it. A kernel may use helpers and constants from its own folder and from
`lanes.py` and `fft.py`, but from nowhere else: an edit anywhere else would not outdate its cache.
"""

import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import xxhash
from llvmlite import binding, ir
from numba import njit

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_SHARED_SOURCES = [Path(__file__).with_name(name) for name in ("compiled.py", "lanes.py", "fft.py")]

helper = njit(**_OPTIONS)


@cache
def has_wide_vectors() -> bool:
    """Whether Numba compiles for AVX-512, whose registers hold 16 floats."""
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None and os.environ.get("NUMBA_CPU_NAME") != "generic":
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in (features or "").split(",")


def kernel(function: Callable[..., Any]) -> Any:
    # Numba notices an edit of the kernel's own file only. It keeps a cache for each function
    # name, so a name that changes with the other sources makes it compile afresh.
    folder = Path(inspect.getfile(function)).parent
    function.__qualname__ += "_" + _digest_of_sources(folder)
    try:
        return njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # No folder for the cache is writable, so each process compiles.
        return njit(function, **_OPTIONS)


@cache
def _digest_of_sources(folder: Path) -> str:
    """Of all that a kernel in that folder may have compiled into it."""
    digest = xxhash.xxh3_64(seed=has_wide_vectors())
    for path in [*_SHARED_SOURCES, *sorted(folder.glob("[!.]*.py"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def call_external(builder: Any, name: str, result_type: Any, arguments: list[Any]) -> Any:
    """For an intrinsic: emit a call of one of LLVM's own functions, or of the C library's."""
    try:
        function = builder.module.get_global(name)
    except KeyError:
        function_type = ir.FunctionType(result_type, [each.type for each in arguments])
        function = ir.Function(builder.module, function_type, name)
    return builder.call(function, arguments)
