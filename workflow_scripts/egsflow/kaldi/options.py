"""The options of Kaldi's programs, on a command line or in a conf file."""

import io
import logging
import os
from collections.abc import Iterator

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_for_reading
from egsflow.kaldi.io.text_tables import numbered_lines

logger = logging.getLogger("egsflow")
MAX_CONF_BYTES = 1 << 20


def normal_option(word: str) -> str:
    """`--Num_Ceps= 13` is `--num-ceps=13`."""
    name, equals, value = word.partition("=")
    return name.strip().lower().replace("_", "-") + equals + value.strip()


def conf_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """The numbered lines of a file of settings, which may be a pipe, as in `--config <(...)`."""
    with open_for_reading(path) as file:
        content = file.read(MAX_CONF_BYTES + 1)
    if len(content) > MAX_CONF_BYTES:
        raise EgsflowError(
            f"{path} is longer than {MAX_CONF_BYTES >> 20} MiB, the limit for a file of settings"
        )
    return numbered_lines(io.BytesIO(content), path)


def read_options(path: str) -> list[str]:
    """One `--name=value` for each line. `#` starts a comment anywhere.

    Kaldi takes `--config` and `--help` in a file, but acts on them only on a command line.
    To follow a nested file would give other features than Kaldi makes from the same conf file.
    """
    options = []
    for number, line in conf_lines(path):
        text = os.fsdecode(line.partition(b"#")[0].strip())
        if not text:
            continue
        where = f"{path}, line {number}"
        if not text.startswith("--"):
            raise EgsflowError(f"{where}: expected --name=value, found {text[:40]!r}")
        option = normal_option(text)
        if option.startswith("--config="):
            logger.warning(
                "%s: as in Kaldi, %s has no effect inside a conf file; "
                "to apply that file's options, copy them here",
                where,
                option,
            )
        elif option.partition("=")[0] != "--help":
            options.append(option)
    return options
