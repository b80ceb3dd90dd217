"""What becomes of a file that cannot be read: an error, or a count and one warning."""

import logging
from collections.abc import Mapping

from egsflow.errors import EgsflowError
from egsflow.wording import counted

logger = logging.getLogger("egsflow")
_REMEDY = "mend or remove it, or give skip_bad_audio=True"
_MOST_WARNINGS = 20


class BadAudio:
    """Threads may share one. Each fault is a message that names its file."""

    def __init__(self, skips: bool) -> None:
        self.skips = skips
        self._counts: list[int] = []  # Appending needs no lock, which would not pickle.
        self._told: set[str] = set()

    @property
    def count(self) -> int:
        """Of the reads that have failed."""
        return sum(self._counts)

    def met_at_the_start(self, faults: Mapping[int, str]) -> None:
        if not faults:
            return
        first = faults[min(faults)]
        others = f" (and {len(faults) - 1:,} more cannot be read)" if len(faults) > 1 else ""
        if not self.skips:
            raise EgsflowError(f"{first}{others}; {_REMEDY}")
        logger.warning(f"others will stand in for {counted(len(faults), 'bad item')}: {first}")
        self._told.add(first)

    def met(self, faults: Mapping[int, str]) -> None:
        if not faults:
            return
        if not self.skips:
            raise EgsflowError(f"{faults[min(faults)]}; {_REMEDY}")
        self._counts.append(len(faults))
        for fault in faults.values():
            if fault not in self._told and len(self._told) < _MOST_WARNINGS:
                self._told.add(fault)
                logger.warning(f"{fault}; another stands in for it")
