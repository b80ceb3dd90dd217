"""What a source keeps between reads."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from egsflow.kaldi.matrix.features import FeatureFiles

T = TypeVar("T")


class Scratch:
    """Use it inside `with`, which lets one thread in. A forked or pickled copy starts empty."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self.files = FeatureFiles()
        self._key: object = None
        self._value: Any = None
        self._lock, self._process = threading.Lock(), os.getpid()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def __enter__(self) -> None:
        if self._process != os.getpid():
            self._start()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def latest(self, key: object, load: Callable[[], T]) -> T:
        """Holds one value at a time, which bounds a source's memory."""
        if key != self._key:
            self._key = self._value = None
            self._value, self._key = load(), key
        value: T = self._value
        return value

    def guarding(self, read: Callable[..., T], *arguments: object) -> Callable[[Any], T]:
        """A block's `read`, which takes its turn."""

        def guarded(places: Any) -> T:
            with self:
                return read(*arguments, places)

        return guarded
