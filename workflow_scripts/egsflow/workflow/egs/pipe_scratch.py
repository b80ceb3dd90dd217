"""Where planning keeps the output of pipes, since it must not write into the egs directory."""

import atexit
import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from egsflow.plan.request import Request
from egsflow.store.digests import digest_of
from egsflow.store.files import nearest_existing


def pipe_scratch(request: Request, is_dry: bool) -> Path:
    scratch = Path(tempfile.gettempdir(), f"egsflow-pipes-{os.urandom(8).hex()}")
    # Without lengths, planning runs all pipes. After a kill, the next run finds their output.
    if not is_dry and not (request.data_dir / "utt2num_frames").exists():
        name = f".egsflow-pipes-{digest_of(str(request.egs_dir))[:12]}"
        lasting = nearest_existing(request.egs_dir.parent) / name
        with suppress(OSError):  # It is read-only there, or another process has it.
            lasting.mkdir(exist_ok=True)
            fcntl.flock(os.open(lasting, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            scratch = lasting
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return scratch
