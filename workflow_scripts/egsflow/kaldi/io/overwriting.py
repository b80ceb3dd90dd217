"""Keeping outputs from destroying each other or an input."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from egsflow.errors import EgsflowError
from egsflow.kaldi.io.commands import files_named_in, redirected_to, tables_named_in
from egsflow.kaldi.io.filenames import STANDARD_IO, is_file_output, is_regular_file
from egsflow.kaldi.io.locations import Location, is_pipe, parse_location
from egsflow.kaldi.io.specifiers import ReadSpecifier, WriteSpecifier, parse_rspecifier
from egsflow.kaldi.io.table_reader import script_entries


def _files_behind(name: str) -> set[str]:
    if is_pipe(name):
        return files_named_in(name)
    return {
        os.path.realpath(
            "/dev/stdin" if name in STANDARD_IO else parse_location(os.fsencode(name)).source
        )
    }


def _lost(name: str) -> EgsflowError:
    return EgsflowError(f"{name} is an input, and would be lost; name another output")


class OverwriteGuard:
    """With `count_records`, a table may replace itself, as long as no record is dropped unasked."""

    def __init__(
        self,
        outputs: Sequence[WriteSpecifier],
        inputs: Sequence[str],
        count_records: Callable[[str], int] | None = None,
    ) -> None:
        self._count_records, self._inputs = count_records, list(map(parse_rspecifier, inputs))
        self._roles: dict[str, str] = {}
        self._named_by_commands: set[str] = set()
        taken: set[str] = set()
        for output in outputs:
            for role, name in (("ark", output.archive), ("scp", output.archive and output.script)):
                paths = set()
                if name and name.startswith("|"):
                    self._named_by_commands |= files_named_in(name)
                    # Commands may share a log.
                    paths = redirected_to(name, with_logs=False)
                elif name and is_file_output(name):
                    paths = {os.path.realpath(name)}
                    self._roles[os.path.realpath(name)] = role
                if twice := paths & taken:
                    raise EgsflowError(f"{min(twice)} is named as an output twice")
                taken |= paths
        self._at_risk = set(filter(os.path.exists, self._roles)) | self._named_by_commands
        self._read_files: set[str] = set()
        self._offsets_read: dict[str, set[int]] = defaultdict(set)
        self._real_path = cache(os.path.realpath)
        for table in self._inputs if self._at_risk else ():
            self._check(table)

    def _check(self, table: ReadSpecifier) -> None:
        files = _files_behind(table.name)
        own_role = self._roles.get(os.path.realpath(table.name))
        is_rewritten = self._count_records and own_role == ("scp" if table.is_script else "ark")
        # What a command or standard input delivers is the user's choice.
        named = set(files)
        if is_pipe(table.name) or table.name in STANDARD_IO:
            # Only an scp cannot stand in for an archive.
            named = {
                path for path in files if self._roles.get(path) == "scp" and not table.is_script
            }
        scripts = [table] * (table.is_script and is_regular_file(table.name))
        for kind, path in tables_named_in(table.name) if is_pipe(table.name) else ():
            if "scp" in kind and "ark" not in kind and os.path.isfile(path):
                scripts.append(ReadSpecifier(path, is_script=True, permissive=False))
                named.discard(path)
        for script in scripts:
            sources = set()
            for _, entry in script_entries(script):
                sources.add((location := parse_location(entry)).source)
                if script is not table:  # A command reads it, unseen.
                    self._visit(location)
            files = files.union(*map(_files_behind, sources))
            named |= set(map(self._real_path, sources)) if script is table else set()
        self._read_files |= files
        if not is_rewritten and (lost := named & self._roles.keys()):
            raise _lost(min(lost))

    def must_wait(self, command: str) -> bool:
        """Whether an output command may write over a file that is still to be read."""
        is_unknown = any(
            each.name in STANDARD_IO or (each.is_script and is_pipe(each.name))
            for each in self._inputs
        )
        written = redirected_to(command) | {path for _, path in tables_named_in(command)}
        named = files_named_in(command)
        return bool(named & self._read_files or (is_unknown and named & written))

    def watching(self, rspecifier: str) -> ReadSpecifier:
        """An input, to be read through this. In place, the option `p` must skip nothing."""
        table = parse_rspecifier(rspecifier)
        if not self._at_risk:
            return table
        is_in_place = not self._at_risk.isdisjoint(self._read_files)
        return replace(table, visit=self._visit, is_in_place=is_in_place)

    def _visit(self, location: Location) -> None:
        if (path := self._real_path(location.source)) in self._at_risk:
            self._offsets_read[path].add(location.offset)

    def require_nothing_dropped(self) -> None:
        """Call this after reading, and before any output appears."""
        for path, offsets in self._offsets_read.items():
            if self._count_records is None:
                raise _lost(path)
            if (total := self._count_records(path)) > len(offsets):
                raise EgsflowError(
                    f"{path} holds {total:,} examples and the scp lists {len(offsets):,} of them, "
                    "so the others would be lost; name another output"
                )
