"""report.html ends with its own checksum: its timings would make the manifest differ each time."""

from pathlib import Path

from egsflow.store.digests import digest_of
from egsflow.store.files import write_bytes
from egsflow.store.migration import END_OF_UNSEALED_PAGE


def _seal(page: bytes) -> bytes:
    return b"\n<!-- checksum %b -->\n" % digest_of(page).encode()


def write_sealed(path: Path, page: bytes) -> None:
    write_bytes(path, page + _seal(page))


def is_unaltered(path: Path) -> bool:
    content = path.read_bytes()
    page = content[: -len(_seal(b""))]
    return content.endswith((_seal(page), END_OF_UNSEALED_PAGE))
