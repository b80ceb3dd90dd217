"""What a source keeps between reads."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from egsflow.kaldi.features import FeatureFiles

T = TypeVar("T")


class Scratch(threading.local):
    """Each thread has its own and a pickled copy starts empty, so sources need no lock."""

    def __init__(self) -> None:
        self.files = FeatureFiles()
        self._key: object = None
        self._value: Any = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Scratch, ()

    def latest(self, key: object, load: Callable[[], T]) -> T:
        """Holds one value at a time, which bounds a source's memory."""
        if key != self._key:
            self._key = self._value = None
            self._value, self._key = load(), key
        value: T = self._value
        return value
