"""A directory compared with a plan: what is stale, what to remove, and what never to touch."""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from egsflow.egs_dir.layout import MANIFEST, REPORT, STATE
from egsflow.errors import EgsflowError
from egsflow.files import (
    PARTIAL_SUFFIX,
    describe_file,
    read_json,
    size_of,
    sync_directory,
    write_bytes,
    write_json,
)
from egsflow.plan.split_corpus import CORPUS
from egsflow.plan.store import PLAN, NewerFormatError
from egsflow.wording import first_few
from egsflow.workflow.receipts import RECEIPTS, read_receipt, vouches, write_receipt
from egsflow.workflow.stage import Receipt, Stage, Task

# Every file that a run has set out to write. Only these are ever removed.
LEDGER = f"{STATE}/owned.json"


class DirectoryState:
    """Nothing changes before `clear`."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self._directory = stage, stage.directory
        self.home, self.owned = self._read_ledger()
        self.planned = {name for task in stage.tasks.values() for name in task.files}
        self._to_renew: dict[str, Receipt] = {}
        self.stale = {name for name, task in stage.tasks.items() if not self._is_fresh(task)}
        if self.stale:
            self.stale.add(stage.last_task.name)

    def _read_ledger(self) -> tuple[Path, set[str]]:
        """Where the files were written, and their names. The manifest stands in for a lost one."""
        try:
            ledger = read_json(self._directory / LEDGER)
            home, names = Path(ledger["egs_dir"]), set(ledger["files"])
        except (EgsflowError, FileNotFoundError, KeyError, TypeError):
            home, names = self._manifest[0], set(self._manifest[1])
        inside = {name for name in names if not os.path.isabs(name) and ".." not in name.split("/")}
        return home, inside and inside | {MANIFEST, REPORT, PLAN, CORPUS}

    @cached_property
    def _manifest(self) -> tuple[Path, Receipt]:
        try:
            return self.stage.listed_files(self._directory)
        except NewerFormatError:
            raise
        except (EgsflowError, FileNotFoundError):
            return self._directory, {}

    @cached_property
    def _recovered_receipts(self) -> dict[str, Receipt]:
        """The manifest lists the files, and the plan that it vouches for says what made them."""
        home, files = self._manifest
        with suppress(EgsflowError, FileNotFoundError):
            if files.get(PLAN) == describe_file(self._directory / PLAN):
                return {
                    name: {"digest": task.digest(home), "files": {n: files[n] for n in task.files}}
                    for name, task in self.stage.load(self._directory).tasks.items()
                    if files.keys() >= set(task.files)
                }
        return {}

    def _is_fresh(self, task: Task) -> bool:
        directory, stored = self._directory, read_receipt(task.name, self._directory)
        receipt, checksummed = stored, task.checksummed
        if not vouches(stored, task, directory):
            receipt = dict(stored or self._recovered_receipts.get(task.name, {}))
            if not vouches(receipt, task, directory, self.home):
                return False
            # These are about to get new checksums, which must not cover up damage.
            checksummed = checksummed + task.path_files
        is_fresh = task.is_intact() and all(
            describe_file(directory / name) == receipt["files"][name] for name in checksummed
        )
        if is_fresh and receipt is not stored:
            self._to_renew[task.name] = receipt
        return is_fresh

    def refuse_foreign_files(self) -> None:
        self._refuse_shared_storage()
        directory, owned = self._directory, self.owned
        reserved = {
            os.path.normpath(f"{folder}/{name}")
            for folder in (".", *self.stage.storage)
            if (directory / folder).is_dir()
            for name in os.listdir(directory / folder)
            if self.stage.reserved_names.fullmatch(name) and name not in owned
        }
        candidates = sorted(reserved) + sorted(self.planned - owned - reserved)
        candidates += filter(self._was_replaced, sorted(owned - self.planned))
        if foreign := [
            name
            for name in candidates
            if not name.startswith(STATE) and os.path.exists(f"{directory}/{name}")
        ]:
            raise EgsflowError(
                f"{directory} holds files that, by its records, egsflow did not write: "
                f"{first_few(foreign)}; move or delete them, or choose another directory"
            )

    def _was_replaced(self, name: str) -> bool:
        """Whether an archive that is no longer planned is not the one of its task's receipt."""
        written = read_receipt(name.removesuffix(".ark"), self._directory).get("files", {})
        return name in written and written[name]["size"] != size_of(self._directory / name)

    def _refuse_shared_storage(self) -> None:
        """In a copy of a directory, the links in storage/ lead to the original's archives."""
        for folder in self.stage.storage:
            theirs, ours = self.home / folder, self._directory / folder
            if (
                theirs.exists()
                and theirs.samefile(ours)
                and not self.home.samefile(self._directory)
            ):
                raise EgsflowError(
                    f"{self._directory} is a copy of {self.home} and shares its {folder}; "
                    "use a new directory with its own storage/"
                )

    def folders(self) -> set[str]:
        """All that this run or an earlier one writes into."""
        folders = set(map(os.path.dirname, self.planned | self.owned))
        return folders | {STATE, RECEIPTS, *self.stage.storage, *self.stage.folders}

    def removals(self, stale: Iterable[str], is_partial: bool = False) -> list[str]:
        """What exists and must go, with the copies in storage/, whose links may be gone."""
        outdated = {name for task in stale for name in self.stage.tasks[task].files}
        names = self.owned & outdated if is_partial else self.owned - (self.planned - outdated)
        names -= {self.stage.spared}
        return sorted(name for name in names if os.path.lexists(f"{self._directory}/{name}")) + [
            f"{folder}/{name}"
            for folder in self.stage.storage
            for name in names.intersection(os.listdir(self._directory / folder))
        ]

    def clear(self, stale: Collection[str], is_partial: bool = False) -> None:
        """Ready files go first, so that they never stand beside unfinished archives.

        A partial run leaves the files of other plans, so that a forgotten setting costs little.
        """
        directory = self._directory
        # These may rest on the manifest, which is a ready file.
        self._write_ledger(self.home, self.owned)
        for name, receipt in self._to_renew.items():
            write_receipt(name, directory, self._moved_here(self.stage.tasks[name], receipt))
        for name in reversed(self.stage.ready_files):
            if name in self.owned and os.path.lexists(directory / name):
                (directory / name).unlink()
                sync_directory((directory / name).parent)
        for path in (directory / RECEIPTS).glob("*.json"):
            if path.stem in stale or not (is_partial or path.stem in self.stage.tasks):
                path.unlink()
        for name in self.removals(stale, is_partial):
            (directory / name).unlink()
        shutil.rmtree(directory / STATE / "tickets", ignore_errors=True)  # Release 0.1 has them.
        for folder in self.folders():
            for path in (directory / folder).glob(f".*{PARTIAL_SUFFIX}"):
                path.unlink()
            if folder not in self.stage.storage:
                with suppress(OSError):  # It goes only if it is empty.
                    (directory / folder).rmdir()
        self._write_ledger(directory, self.planned | self.owned if is_partial else self.planned)

    def _write_ledger(self, home: Path, names: set[str]) -> None:
        write_json(self._directory / LEDGER, {"egs_dir": str(home), "files": sorted(names)})

    def _moved_here(self, task: Task, receipt: Receipt) -> Receipt:
        old, new = (os.fsencode(f"{each}/") for each in (self.home, self._directory))
        for name in task.path_files if old != new else ():
            path = self._directory / name
            # A path starts the file, or follows a key and a space.
            write_bytes(path, (b" " + path.read_bytes()).replace(b" " + old, b" " + new)[1:])
            receipt["files"][name] = describe_file(path)
        return receipt | {"digest": task.digest(self._directory)}
