"""The options of Kaldi's programs, on a command line or in a conf file."""

import os

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_for_reading
from egsflow.kaldi.io.text_tables import numbered_lines


def normal_option(word: str) -> str:
    """`--Num_Ceps= 13` is `--num-ceps=13`."""
    name, equals, value = word.partition("=")
    return name.strip().lower().replace("_", "-") + equals + value.strip()


def read_options(path: str) -> list[str]:
    """One `--name=value` for each line. `#` starts a comment anywhere."""
    options = []
    with open_for_reading(path) as file:
        for number, line in numbered_lines(file, path):
            if text := os.fsdecode(line.partition(b"#")[0].strip()):
                if not text.startswith("--"):
                    raise EgsflowError(
                        f"{path}, line {number}: expected --name=value, found {text[:40]!r}"
                    )
                options.append(normal_option(text))
    return options
