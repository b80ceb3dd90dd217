"""Flipping bits in an egs directory, and what must follow."""

import os
from contextlib import suppress
from pathlib import Path

from egsflow import ChunkSource, EgsflowError, Minibatches
from egsflow.egs_dir.verify import verify
from support.running import build, tool


def stored_files(egs):
    """All but the logs, and the lock, which is empty."""
    paths = (path for path in Path(egs).rglob("*") if path.is_file() and not path.is_symlink())
    return sorted(p for p in paths if p.stat().st_size and not {"log", ".snakemake"} & set(p.parts))


def flip_bit(path, bit):
    """As a failing disk would: the modification time stays."""
    status, content = os.stat(path), bytearray(Path(path).read_bytes())
    content[bit // 8 % len(content)] ^= 1 << bit % 8
    Path(path).write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def lasting_content(egs):
    paths = (p for p in stored_files(egs) if ".egsflow" not in p.parts and p.name != "report.html")
    return {path: path.read_bytes() for path in paths}


def check_flip(path, bit, egs, **settings):
    """verify notices, nothing gives a traceback, and the workflow brings back the same bytes."""
    before = lasting_content(egs)
    flip_bit(path, bit)
    tool("verify", egs, fails=True)
    with suppress(EgsflowError):
        list(Minibatches(ChunkSource(egs, resample=True), 8)) + list(
            Minibatches(ChunkSource(egs), 8)
        )
    build(egs=egs, **settings)
    assert lasting_content(egs) == before
    assert verify(Path(egs)).problems == []
