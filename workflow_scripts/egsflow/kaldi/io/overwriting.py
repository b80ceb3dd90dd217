"""Refusing outputs that would destroy each other or an input."""

import os
from collections.abc import Sequence

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import is_file_output, is_regular_file
from egsflow.kaldi.io.locations import split_entry
from egsflow.kaldi.io.specifiers import WriteSpecifier, parse_rspecifier
from egsflow.kaldi.io.table_reader import script_entries


def check_outputs(
    outputs: Sequence[WriteSpecifier], inputs: Sequence[str], may_rewrite: bool
) -> None:
    """With `may_rewrite`, a table may replace itself: an archive, or an scp with its archive."""
    roles: dict[str, str] = {}
    for output in outputs:
        for role, name in (("ark", output.archive), ("scp", output.archive and output.script)):
            if name and is_file_output(name):
                if os.path.realpath(name) in roles:
                    raise EgsflowError(f"{name} is named as an output twice")
                roles[os.path.realpath(name)] = role
    if not any(map(os.path.exists, roles)):
        return
    for table in map(parse_rspecifier, inputs):
        if may_rewrite and roles.get(os.path.realpath(table.name)) == (
            "scp" if table.is_script else "ark"
        ):
            continue
        names = {os.fsencode(table.name)}
        if table.is_script and is_regular_file(table.name):
            names |= {split_entry(entry)[0] for _, entry in script_entries(table)}
        for name in map(os.fsdecode, names):
            if os.path.realpath(name) in roles:
                raise EgsflowError(f"{name} is an input, and would be lost; name another output")
