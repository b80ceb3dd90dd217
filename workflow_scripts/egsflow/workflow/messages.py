"""egsflow's own lines on the terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from egsflow.errors import EgsflowError, describe

PREFIX = "egsflow: "
ERROR_PREFIX = f"{PREFIX}error: "


def say(text: str) -> None:
    sys.stderr.write("".join(f"{PREFIX}{line}\n" for line in text.splitlines()))
    sys.stderr.flush()


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


def show_warnings() -> None:
    logger = logging.getLogger("egsflow")
    if not any(isinstance(handler, _Warnings) for handler in logger.handlers):
        logger.addHandler(_Warnings(logging.WARNING))


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn a fault that is not egsflow's own into one line and exit status 1."""
    try:
        yield
    except (EgsflowError, OSError) as error:
        say(f"error: {describe(error)}")
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        say("error: interrupted")
        raise SystemExit(130) from None
    except MemoryError:
        say("error: out of memory")
        raise SystemExit(1) from None
