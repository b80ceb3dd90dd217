"""The `--config` file of get_egs.sh: shell assignments, one or more to a line."""

import os
import re

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import open_for_reading
from egsflow.kaldi.io.text_tables import numbered_lines
from egsflow.plan.settings import Settings
from egsflow.settings import StageSettings

_PIECE = re.compile(r"""'[^']*'|"[^"]*"|[^\s;'"]+""")
_WORD = re.compile(rf"#.*|(?:{_PIECE.pattern})+|['\"]")
_ASSIGNMENT = re.compile(r"(?:--)?([A-Za-z_][\w-]*)=(.*)")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^}$]*))?\}|[$`\\]")


def read_config_file(path: str, model: type[StageSettings] = Settings) -> dict[str, str]:
    """Kaldi runs the file as a script. Here it is only read, with `$name` filled in."""
    values: dict[str, str] = {}
    with open_for_reading(path) as file:
        for number, line in numbered_lines(file, path):
            try:
                _read_line(os.fsdecode(line), values, model)
            except EgsflowError as error:
                raise EgsflowError(f"{path}, line {number}: {error}") from None
    return values


def _read_line(line: str, values: dict[str, str], model: type[StageSettings]) -> None:
    for word in _WORD.findall(line):
        if word == "export" or word.startswith("#"):
            continue
        if word in ("'", '"'):
            raise EgsflowError("a quote is not closed")
        assignment = _ASSIGNMENT.fullmatch(word)
        if not assignment:
            raise EgsflowError(f"expected name=value, with no space around =: {line.strip()!r}")
        name = model.canonical_name(assignment[1])
        variables = os.environ | values
        values[name] = "".join(_expand(piece, variables) for piece in _PIECE.findall(assignment[2]))


def _expand(piece: str, variables: dict[str, str]) -> str:
    def value_of(match: re.Match[str]) -> str:
        name, default = match[1] or match[2], match[3]
        if not name:
            raise EgsflowError(
                f"{piece} needs a shell; only $name and ${{name:-default}} work here"
            )
        if name not in variables and default is None:
            raise EgsflowError(f"${name} is not set; export it")
        return variables.get(name) or default or ""

    return piece[1:-1] if piece.startswith("'") else _VARIABLE.sub(value_of, piece.strip('"'))
