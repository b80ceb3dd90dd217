"""A directory compared with a plan: what is stale, what to remove, and what never to touch."""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from egsflow.digests import file_checksum
from egsflow.egs_dir.layout import MANIFEST, REPORT, STATE
from egsflow.egs_dir.manifest import read_any_manifest, written_in
from egsflow.errors import EgsflowError
from egsflow.files import (
    PARTIAL_SUFFIX,
    describe_file,
    size_of,
    sync_directory,
    write_bytes,
)
from egsflow.plan.split_corpus import CORPUS
from egsflow.plan.store import PLAN
from egsflow.records import NewerFormatError, record_or_nothing, write_record
from egsflow.wording import first_few
from egsflow.workflow.receipts import RECEIPTS, read_receipt, receipt_path, vouches
from egsflow.workflow.stage import Receipt, Stage, Task

# Every file that a run has set out to write. Only these are ever removed.
LEDGER = f"{STATE}/owned.json"
# A larger file is read only if it is newer than its receipt.
_ALWAYS_READ_BYTES = 1 << 16
_RELEASED_KIND = "egs directory"
# Ours, though the manifest or the ledger of release 0.1 does not list them.
_UNLISTED = {_RELEASED_KIND: (REPORT, PLAN, CORPUS)}


class DirectoryState:
    """Nothing changes before `clear`."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self._directory = stage, stage.directory
        self.home, self.owned = self._read_ledger()
        self.planned = {name for task in stage.tasks.values() for name in task.files}
        self._to_renew: dict[str, Receipt] = {}
        self.stale = {name for name, task in stage.tasks.items() if not self._is_fresh(task)}
        if self.stale or self._to_renew or not self._has_ledger:
            self.stale.add(stage.last_task.name)

    def _read_ledger(self) -> tuple[Path, set[str]]:
        """Where the files were written, and their names. The manifest stands in for a lost one."""
        ledger = record_or_nothing(self._directory / LEDGER, ("egs_dir", "files"))
        self._has_ledger = bool(ledger)
        if ledger and (kind := ledger.get("kind", _RELEASED_KIND)) != self.stage.kind:
            raise EgsflowError(f"{self._directory} is an earlier run's {kind}; choose another")
        home, names = (Path(ledger["egs_dir"]), ledger["files"]) if ledger else self._manifest
        inside = {name for name in names if not os.path.isabs(name) and ".." not in name.split("/")}
        return home, inside and inside | {MANIFEST, *_UNLISTED.get(self.stage.kind, ())}

    @cached_property
    def _manifest(self) -> tuple[Path, Receipt]:
        try:
            manifest = read_any_manifest(self._directory)
            is_ours = manifest.get("kind", _RELEASED_KIND) == self.stage.kind
            return (written_in(manifest), manifest["files"]) if is_ours else (self._directory, {})
        except NewerFormatError:
            raise
        except (EgsflowError, FileNotFoundError):
            return self._directory, {}

    @cached_property
    def _recovered_receipts(self) -> dict[str, Receipt]:
        """The manifest lists the files, and the plan that it vouches for says what made them."""
        home, files = self._manifest
        with suppress(EgsflowError, FileNotFoundError):
            plan_file = self.stage.plan_file
            if files.get(plan_file) == describe_file(self._directory / plan_file):
                return {
                    name: {"digest": task.digest(home), "files": {n: files[n] for n in task.files}}
                    for name, task in self.stage.load(self._directory).tasks.items()
                    if files.keys() >= set(task.files)
                }
        return {}

    def _is_fresh(self, task: Task) -> bool:
        directory, stored = self._directory, read_receipt(task.name, self._directory)
        receipt = stored or self._recovered_receipts.get(task.name, {})
        is_here = vouches(receipt, task, directory)
        if not is_here and not vouches(receipt, task, directory, self.home):
            return False
        vouched_at = (
            (receipt_path(task.name, directory) if stored else directory / MANIFEST)
            .stat()
            .st_mtime_ns
        )
        # After a move, those with the path get new checksums, which must not cover up damage.
        always, is_touched = {*task.checksummed, *([] if is_here else task.path_files)}, False
        for name in task.files:
            path, listed = f"{directory}/{name}", receipt["files"][name]
            is_newer = os.stat(path).st_mtime_ns > vouched_at
            is_touched |= is_newer and listed["size"] > _ALWAYS_READ_BYTES
            is_read = is_newer or name in always or listed["size"] <= _ALWAYS_READ_BYTES
            if is_read and file_checksum(Path(path)) != listed["checksum"]:
                return False
        if not task.is_intact():
            return False
        if is_touched or not (stored and is_here):
            self._to_renew[task.name] = receipt
        return True

    def refuse_own_input(self) -> None:
        real_folder = cache(os.path.realpath)
        for path in self.stage.input_files():
            folder, name = os.path.split(path)
            own = (
                os.path.relpath(f"{real_folder(folder)}/{name}", self._directory)
                if real_folder(folder).startswith(str(self._directory))
                else ""
            )
            if own in self.owned or (own and os.path.dirname(own) in self.stage.caches):
                raise EgsflowError(
                    f"{path} is an input, but a run in {self._directory} replaces or removes it; "
                    "copy it elsewhere, or choose another directory"
                )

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
        written = read_receipt(os.path.basename(name).removesuffix(".ark"), self._directory).get(
            "files", {}
        )
        return name in written and written[name]["size"] != size_of(self._directory / name)

    def _refuse_shared_storage(self) -> None:
        """In a copy of a directory, the links in storage/ lead to the original's archives."""
        for folder in sorted({*self.stage.storage, *map(os.path.dirname, self.planned)}):
            theirs, ours = self.home / folder, self._directory / folder
            if (
                theirs.exists()
                and ours.exists()
                and theirs.samefile(ours)
                and not self.home.samefile(self._directory)
            ):
                raise EgsflowError(
                    f"{self._directory} is a copy of {self.home} and shares its {folder}; "
                    "use a new directory"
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
            write_record(
                receipt_path(name, directory), self._moved_here(self.stage.tasks[name], receipt)
            )
        for name in reversed(self.stage.ready_files):
            if name in self.owned and os.path.lexists(directory / name):
                (directory / name).unlink()
                sync_directory((directory / name).parent)
        for path in (directory / RECEIPTS).glob("*.json"):
            if path.stem in stale or not (is_partial or path.stem in self.stage.tasks):
                path.unlink()
        for name in stale:
            self.stage.tasks[name].prepare()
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
        write_record(
            self._directory / LEDGER,
            {"kind": self.stage.kind, "egs_dir": str(home), "files": sorted(names)},
        )

    def _moved_here(self, task: Task, receipt: Receipt) -> Receipt:
        old, new = (os.fsencode(f"{each}/") for each in (self.home, self._directory))
        for name in task.path_files if old != new else ():
            path = self._directory / name
            # A path starts the file, or follows a key and a space.
            write_bytes(path, (b" " + path.read_bytes()).replace(b" " + old, b" " + new)[1:])
            receipt["files"][name] = describe_file(path)
        return receipt | {"digest": task.digest(self._directory)}
