"""Reading the manifest of a directory of any kind."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egsflow.store import schemas
from egsflow.store.layout import EGS_DIRECTORY, MANIFEST
from egsflow.store.records import checked_content
from egsflow.store.seals import RawRecord


@dataclass(frozen=True)
class Manifest:
    kind: str
    home: Path
    """Where the directory was written."""
    files: dict[str, dict[str, Any]]
    """The size and checksum of each, by name."""
    content: dict[str, Any]


def read_any_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    raw = RawRecord.read(path)
    if "kind" in raw.content:
        content = checked_content(raw, schemas.DATA_MANIFEST, path)
        return Manifest(content["kind"], Path(content["directory"]), content["files"], content)
    content = checked_content(raw, schemas.EGS_MANIFEST, path)
    return Manifest(EGS_DIRECTORY, Path(content["egs_dir"]), content["files"], content)
