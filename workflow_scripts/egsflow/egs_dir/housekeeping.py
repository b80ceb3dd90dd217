"""Making room for a run: what to remove, what never to touch, and whether the rest will fit."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from egsflow.corpus.pipes import cached_outputs
from egsflow.egs_dir import layout, tasks
from egsflow.egs_dir.manifest import read_manifest
from egsflow.egs_dir.storage import storage_dirs, stored_path
from egsflow.errors import EgsflowError
from egsflow.files import PARTIAL_SUFFIX, read_json, size_of, sync_directory, write_json
from egsflow.plan.heldout import HELD_OUT
from egsflow.plan.split_corpus import CORPUS
from egsflow.plan.store import PLAN, NewerFormatError, Plan
from egsflow.wording import first_few, size_text

# Every file that a run has set out to write. Only these are ever removed.
LEDGER = f"{layout.STATE}/owned.json"


@dataclass(frozen=True)
class DiskNeed:
    path: Path
    needed: int
    free: int
    """Counts what the run will remove first."""

    def shortage(self) -> str | None:
        if self.needed <= self.free:
            return None
        return (
            f"the disk of {self.path} has {size_text(self.free)} free, and the run needs "
            f"{size_text(self.needed)}; free some space, lower num_repeats, or spread the "
            "archives over other disks with storage/"
        )


class Survey:
    """An egs directory compared with a plan. Nothing changes before `clear`."""

    def __init__(self, plan: Plan, egs_dir: Path) -> None:
        self.plan, self.egs_dir = plan, egs_dir
        self.tasks = tasks.plan_tasks(plan)
        self.stale = tasks.stale_tasks(plan, self.tasks, egs_dir)
        self._storage = storage_dirs(egs_dir)
        self._home, self._owned = _read_ledger(egs_dir)
        self._planned = {name for task in self.tasks.values() for name in task.files}
        outdated = {name for task in self.stale for name in self.tasks[task].files}
        doomed = (self._owned - self._planned) | (self._owned & outdated)
        # An earlier run's spk2int may be this run's input; it is replaced, but never missing.
        spared = os.path.relpath(plan.settings.label_map or ".", egs_dir)
        self.removals = self._existing(doomed - {spared})

    def _existing(self, names: set[str]) -> list[str]:
        """Those that exist, with their copies in storage/, whose links may be gone."""
        stored = [
            f"{directory}/{name}"
            for directory in self._storage
            for name in names.intersection(os.listdir(self.egs_dir / directory))
        ]
        return sorted(name for name in names if os.path.lexists(f"{self.egs_dir}/{name}")) + stored

    def refuse_foreign_files(self) -> None:
        self._refuse_shared_storage()
        archives = {
            os.path.normpath(f"{directory}/{name}")
            for directory in (".", *self._storage)
            if (self.egs_dir / directory).is_dir()
            for name in os.listdir(self.egs_dir / directory)
            if layout.ARCHIVE_NAME.fullmatch(name) and name not in self._owned
        }
        candidates = sorted(archives) + sorted(
            self._planned - self._owned - archives - {layout.REPORT_PARTS}
        )
        candidates += filter(self._was_replaced, sorted(self._owned - self._planned))
        if foreign := [name for name in candidates if os.path.exists(f"{self.egs_dir}/{name}")]:
            raise EgsflowError(
                f"{self.egs_dir} holds files that, by its records, egsflow did not write: "
                f"{first_few(foreign)}; move or delete them, or choose another egs directory"
            )

    def _was_replaced(self, name: str) -> bool:
        """Whether an archive that is no longer planned is not the one of its receipt."""
        if not name.endswith(".ark"):
            return False
        written = tasks.read_receipt(name.removesuffix(".ark"), self.egs_dir).get("files", {})
        return name in written and written[name]["size"] != size_of(self.egs_dir / name)

    def _refuse_shared_storage(self) -> None:
        """In a copy of an egs directory, the links in storage/ lead to the original's archives."""
        if self._storage and self._home.exists() and not self._home.samefile(self.egs_dir):
            for directory in self._storage:
                theirs = self._home / directory
                if theirs.exists() and theirs.samefile(self.egs_dir / directory):
                    raise EgsflowError(
                        f"{self.egs_dir} is a copy of {self._home} and shares its {directory}; "
                        "use a new egs directory with its own storage/"
                    )

    def _partials(self) -> list[Path]:
        directories = {".", "plan", layout.PIPE_CACHE, layout.STATE, *self._storage}
        directories |= {os.path.dirname(name) for name in self._planned | {tasks.receipt_name("")}}
        return list(
            {
                path
                for each in directories
                for path in (self.egs_dir / each).glob(f".*{PARTIAL_SUFFIX}")
            }
        )

    def disk_needs(self) -> list[DiskNeed]:
        """One for each file system that the run writes to."""
        base = next(path for path in (self.egs_dir, *self.egs_dir.parents) if path.exists())
        devices = {each: (self.egs_dir / each).stat().st_dev for each in self._storage}
        devices[""] = base.stat().st_dev
        needed = Counter({devices[""]: 0})
        stale = set(self.stale)
        if tasks.ALLOCATE_RANGES in stale:
            needed[devices[""]] += self.plan.table_bytes
        for archive in self.plan.archives:
            if archive.name in stale:
                needed[devices[os.path.dirname(stored_path(archive, self._storage))]] += (
                    archive.ark_bytes
                )
                needed[devices[""]] += archive.scp_bytes
        reclaimed: Counter[int] = Counter()
        for path in [*(self.egs_dir / name for name in self.removals), *self._partials()]:
            with suppress(FileNotFoundError):  # A run in progress may be renaming it.
                status = path.lstat()
                reclaimed[status.st_dev] += status.st_size
        paths = {device: self.egs_dir / each if each else base for each, device in devices.items()}
        return [
            DiskNeed(paths[device], size, shutil.disk_usage(paths[device]).free + reclaimed[device])
            for device, size in needed.items()
        ]

    def clear(self) -> None:
        """Ready files go first, so that they never stand beside unfinished archives."""
        egs_dir = self.egs_dir
        for name in reversed(tasks.READY_FILES):
            if name in self._owned:
                (egs_dir / name).unlink(missing_ok=True)
        for directory in (egs_dir, egs_dir / "info"):
            if directory.is_dir():
                sync_directory(directory)
        fresh = {tasks.receipt_name(name) for name in self.tasks.keys() - self.stale}
        for receipt in (egs_dir / tasks.receipt_name("")).parent.glob("*.json"):
            if str(receipt.relative_to(egs_dir)) not in fresh:
                receipt.unlink()
        for path in [*(egs_dir / name for name in self.removals), *self._partials()]:
            path.unlink(missing_ok=True)
        if not self.plan.num_pipes:
            for path in cached_outputs(egs_dir / layout.PIPE_CACHE):
                path.unlink()
        with suppress(OSError):  # It goes only if it is empty.
            (egs_dir / HELD_OUT).rmdir()
        write_json(egs_dir / LEDGER, {"egs_dir": str(egs_dir), "files": sorted(self._planned)})


def _read_ledger(egs_dir: Path) -> tuple[Path, set[str]]:
    """Where the files were written, and their names. The manifest stands in for a lost ledger."""
    for read in (lambda: read_json(egs_dir / LEDGER), lambda: read_manifest(egs_dir)):
        try:
            record = read()
            home, names = (
                Path(record["egs_dir"]),
                {*record["files"], layout.MANIFEST, layout.REPORT},
            )
        except NewerFormatError:
            raise
        except (EgsflowError, FileNotFoundError, KeyError, TypeError):
            continue
        inside = {name for name in names if not os.path.isabs(name) and ".." not in name.split("/")}
        return home, inside - {PLAN, CORPUS}
    return egs_dir, set()
