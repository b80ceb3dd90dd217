"""The JSON files that egsflow stores, each with a format version and a checksum of the rest."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from egsflow.digests import digest_of
from egsflow.errors import EgsflowError
from egsflow.files import write_bytes

FORMAT_VERSION = 1


class NewerFormatError(EgsflowError):
    """Unlike damage, this is no reason to rebuild."""


def damaged(path: Path) -> EgsflowError:
    return EgsflowError(f"{path} is damaged; run the workflow again")


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    header = {"format_version": FORMAT_VERSION, "checksum": digest_of(content)}
    write_bytes(path, json.dumps(header | dict(content), indent=1).encode() + b"\n")


def read_record(path: Path, released_keys: Collection[str] = ()) -> dict[str, Any]:
    """Release 0.1 wrote some records without a checksum, and with just `released_keys`."""
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise damaged(path) from None
    is_released = bool(released_keys) and content.keys() == set(released_keys)
    version = content.pop("format_version", FORMAT_VERSION if is_released else None)
    is_sound = is_released or content.pop("checksum", None) == digest_of(content)
    if not isinstance(version, int):
        raise damaged(path)
    is_flipped_bit = is_sound and (version ^ FORMAT_VERSION).bit_count() == 1
    if version > FORMAT_VERSION and not is_flipped_bit:
        raise NewerFormatError(
            f"{path} has format version {version}, and this egsflow knows {FORMAT_VERSION}; "
            "upgrade egsflow"
        )
    if not is_sound or version != FORMAT_VERSION:
        raise damaged(path)
    return content


def record_or_nothing(path: Path, released_keys: Collection[str] = ()) -> dict[str, Any]:
    """For records that a run can do without."""
    try:
        return read_record(path, released_keys)
    except (EgsflowError, FileNotFoundError, NotADirectoryError):
        return {}
