"""The manifest: what a finished egs directory holds, and what it was made from."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egsflow.egs_dir import layout
from egsflow.errors import EgsflowError
from egsflow.plan.store import PLAN, Plan
from egsflow.records import damaged, read_record, record_or_nothing, write_record

_RELEASED_KEYS = ("format_version", "settings", "egs_dir", "inputs", "archives", "files")


def write_manifest(plan: Plan, files: dict[str, dict[str, Any]], egs_dir: Path) -> None:
    """`files` has the size and checksum of every other file."""
    archives = [
        {
            "name": archive.name,
            "set": archive.set_name,
            "frames_per_chunk": archive.length,
            "count": archive.count,
            **files.get(archive.ark, {}),
        }
        for archive in plan.archives
    ]
    manifest = {
        "settings": asdict(plan.settings),
        "egs_dir": plan.egs_dir,
        "inputs": {
            "data_dir": plan.data_dir,
            "tables": plan.table_checksums,
            "features": plan.features_digest,
        },
        "archives": archives,
        "files": files,
    }
    write_record(egs_dir / layout.MANIFEST, manifest)


def read_manifest(egs_dir: Path) -> dict[str, Any]:
    manifest = read_any_manifest(egs_dir)
    if "kind" in manifest:
        raise EgsflowError(f"{egs_dir} is a {manifest['kind']}, not an egs directory")
    return manifest


def written_in(manifest: dict[str, Any]) -> Path:
    return Path(manifest.get("directory") or manifest["egs_dir"])


def read_any_manifest(egs_dir: Path) -> dict[str, Any]:
    """Of an egs directory, or of another `kind`."""
    path = egs_dir / layout.MANIFEST
    try:
        return read_record(path)
    except EgsflowError:
        manifest = read_record(path, _RELEASED_KEYS)
    # Release 0.1's has no checksum, but the plan beside it has one, and says much the same.
    plan = record_or_nothing(egs_dir / PLAN)
    try:
        listed = [(a["set"], a["frames_per_chunk"], a["count"]) for a in manifest["archives"]]
        planned = [(a["set_name"], a["length"], a["count"]) for a in plan.get("archives", [])]
        is_sound = all(each.keys() == {"size", "checksum"} for each in manifest["files"].values())
    except (KeyError, TypeError, AttributeError):
        raise damaged(path) from None
    shared = ("settings", "egs_dir")
    if not is_sound or (
        plan and (listed != planned or any(manifest[key] != plan[key] for key in shared))
    ):
        raise damaged(path)
    return manifest
