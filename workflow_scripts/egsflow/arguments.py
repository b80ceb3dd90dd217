"""Checking what a user's program passes in."""

from numbers import Integral
from typing import Any

from egsflow.errors import EgsflowError


def whole(name: str, value: object, least: int) -> int:
    """The argument `name` as an int, if it is a whole number of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise EgsflowError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def require_type(name: str, value: object, wanted: Any, in_words: str) -> None:
    if not isinstance(value, wanted):
        raise EgsflowError(f"{name} must be {in_words}, not {value!r}")
