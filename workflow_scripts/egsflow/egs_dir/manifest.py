"""The manifest: what a finished egs directory holds, and what it was made from."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egsflow.egs_dir import layout
from egsflow.errors import EgsflowError
from egsflow.files import write_json
from egsflow.plan.store import FORMAT_VERSION, Plan, read_versioned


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
        "format_version": FORMAT_VERSION,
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
    write_json(egs_dir / layout.MANIFEST, manifest)


def read_manifest(egs_dir: Path) -> dict[str, Any]:
    path = egs_dir / layout.MANIFEST
    manifest = read_versioned(path)
    files = manifest.get("files")
    is_sound = isinstance(files, dict) and all(
        isinstance(entry, dict) and entry.keys() >= {"size", "checksum"} for entry in files.values()
    )
    if not is_sound or not manifest.keys() >= {"egs_dir", "archives", "settings"}:
        raise EgsflowError(f"{path} is damaged; delete it and run the workflow again")
    return manifest
