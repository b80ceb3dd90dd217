"""report.html ends with its own checksum: its timings would make the manifest differ each time."""

from pathlib import Path

from egsflow.digests import digest_of
from egsflow.files import write_bytes


def _seal(page: bytes) -> bytes:
    return b"\n<!-- checksum %b -->\n" % digest_of(page).encode()


def write_sealed(path: Path, page: bytes) -> None:
    write_bytes(path, page + _seal(page))


def is_unaltered(path: Path) -> bool:
    content, size = path.read_bytes(), len(_seal(b""))
    # Release 0.1 wrote no checksum.
    return content.endswith((_seal(content[:-size]), b"</html>"))
