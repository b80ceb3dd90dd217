"""Holding a run's processes at a chosen moment, without guessing at times."""

import fcntl
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

# Loaded by every Python process of a run. It stops the one that is about to publish a named file.
HALT = """
import contextlib, os, signal, sys

def halt(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith(os.environ["HALT_AT"]):
        with contextlib.suppress(FileExistsError):
            os.symlink(str(os.getpid()), os.environ["HALTED"])
        os.kill(os.getpid(), signal.SIGSTOP)

sys.addaudithook(halt)
if os.environ["IS_REMOTE"] and "step" in sys.orig_argv:
    os.environ.pop("EGSFLOW_PARENT", None)
"""


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def with_hook(code, **variables):
    Path("hook").mkdir(exist_ok=True)
    Path("hook/sitecustomize.py").write_text(code)
    paths = [os.path.abspath("hook"), str(Path(__file__).parents[2] / "workflow_scripts")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | variables


def state_of(pid):
    """T for stopped; None once it has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return None if state == "Z" else state
    return None


def is_unlocked(directory):
    with open(f"{directory}/.egsflow/lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@contextmanager
def started(command, **options):
    """A command in a process group of its own, which is killed when the block ends."""
    with open("started.log", "wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait(60)


@contextmanager
def halted(command, at, directory="egs", is_remote=False):
    """Yields the command's process, and the id of the one that is stopped."""
    mark = Path(f"halted.{os.urandom(4).hex()}").absolute()
    with started(
        command, env=with_hook(HALT, HALT_AT=at, HALTED=str(mark), IS_REMOTE="1" * is_remote)
    ) as process:
        wait_until(lambda: mark.is_symlink() or process.poll() is not None)
        assert mark.is_symlink(), Path("started.log").read_text()
        pid = int(os.readlink(mark))
        wait_until(lambda: state_of(pid) == "T")
        yield process, pid
    wait_until(lambda: is_unlocked(directory))
