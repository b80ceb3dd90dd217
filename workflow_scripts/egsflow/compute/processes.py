"""Ending a process when the one that it works for has ended, even by SIGKILL."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path


def _is_alive(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False
    # The state follows the program's name, which is in brackets. Z means that it has ended.
    after_name = status.rpartition(b") ")[2]
    return not after_name.startswith(b"Z")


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
