"""The last line of a tool."""

from dataclasses import dataclass

from egsflow.errors import EgsflowError


@dataclass
class Counts:
    read: int = 0
    written: int = 0
    skipped: int = 0

    def skip_one(self) -> None:
        self.skipped += 1

    def require_output(self) -> None:
        """Call this before the outputs close, so that an empty one replaces no file."""
        if not self.written:
            raise EgsflowError(f"there is nothing to write: {self}")

    def __str__(self) -> str:
        return f"read {self.read} examples, wrote {self.written}, skipped {self.skipped}"
