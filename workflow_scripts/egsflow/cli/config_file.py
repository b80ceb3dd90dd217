"""The `--config` file of get_egs.sh: shell assignments, one or more to a line."""

import os
import re
import shlex
import string

from egsflow.errors import EgsflowError
from egsflow.kaldi.streams import open_for_reading
from egsflow.kaldi.text_tables import numbered_lines
from egsflow.plan.settings import canonical_name, setting_fields, unknown_setting

_ASSIGNMENT = re.compile(r"(?:--)?([A-Za-z_][\w-]*)=(.*)", re.DOTALL)


def read_config_file(path: str) -> dict[str, str]:
    """Kaldi runs the file as a script. Here it is only read, with `$name` filled in."""
    values: dict[str, str] = {}
    with open_for_reading(path) as stream:
        for number, line in numbered_lines(stream, path):
            try:
                _read_line(os.fsdecode(line), values)
            except (EgsflowError, ValueError) as error:
                raise EgsflowError(f"{path}, line {number}: {error}") from None
    return values


def _read_line(line: str, values: dict[str, str]) -> None:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace, lexer.whitespace_split = " \t;", True
    for word in lexer:
        if word == "export":
            continue
        assignment = _ASSIGNMENT.fullmatch(word)
        if not assignment or "`" in word or "$(" in word:
            raise EgsflowError(
                f"expected name=value, with no space around = and no command: {line.strip()!r}"
            )
        name = canonical_name(assignment[1])
        if name not in setting_fields():
            raise unknown_setting(name)
        try:
            values[name] = string.Template(assignment[2]).substitute(os.environ | values)
        except KeyError as error:
            raise EgsflowError(f"${error.args[0]} is not set; export it") from None
