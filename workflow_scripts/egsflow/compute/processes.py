"""Ending a process when the one that it works for has ended, even by SIGKILL."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path


def _is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def end_with(pid: int) -> None:
    """The processes that this one has started end too."""

    def watch() -> None:
        while _is_alive(pid):
            time.sleep(0.2)
        import psutil

        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
