"""What a source keeps between reads."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Latest:
    """Holds one value at a time, which bounds a source's memory. A copy starts empty."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._key: object = None
        self._value: Any = None
        self._lock = threading.Lock()
        self._process = os.getpid()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Latest, ()

    def get(self, key: object, load: Callable[[], T]) -> T:
        if self._process != os.getpid():  # A fork may have caught the lock held.
            self._reset()
        with self._lock:
            if key != self._key:
                # The old value goes first, so that two are never in memory together.
                self._key = None
                self._value = None
                self._value = load()
                self._key = key
            value: T = self._value
            return value
