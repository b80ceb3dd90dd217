"""The manifest: what a finished egs directory holds, and what it was made from."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from egsflow.errors import EgsflowError
from egsflow.plan.store import Plan
from egsflow.store.layout import EGS_DIRECTORY
from egsflow.store.manifests import Listed, read_any_manifest
from egsflow.store.versions import ARRAY_LIBRARIES, versions_of


def manifest_header(plan: Plan, files: Listed) -> dict[str, Any]:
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
    return {
        "versions": versions_of(ARRAY_LIBRARIES),
        "settings": asdict(plan.settings),
        "egs_dir": plan.egs_dir,
        "inputs": {
            "data_dir": plan.data_dir,
            "launch_dir": plan.launch_dir,
            "tables": plan.table_checksums,
            "features": plan.features_digest,
        },
        "archives": archives,
    }


def read_manifest(egs_dir: Path) -> dict[str, Any]:
    manifest = read_any_manifest(egs_dir)
    if manifest.kind != EGS_DIRECTORY:
        raise EgsflowError(f"{egs_dir} is a {manifest.kind}, not an egs directory")
    return manifest.content
