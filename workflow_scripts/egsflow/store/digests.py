"""Fingerprints of files and values. They detect change and damage, not forgery."""

import json
from pathlib import Path

import xxhash

new_checksum = xxhash.xxh3_128


def digest_of(*values: object) -> str:
    """The digest of bytes and of anything that JSON can hold."""
    checksum = new_checksum()
    for value in values:
        raw = (
            value
            if isinstance(value, bytes | memoryview)
            else json.dumps(value, sort_keys=True).encode()
        )
        checksum.update(b"%d:" % len(raw))
        checksum.update(raw)
    return checksum.hexdigest()


def file_checksum(path: Path) -> str:
    checksum = new_checksum()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()
