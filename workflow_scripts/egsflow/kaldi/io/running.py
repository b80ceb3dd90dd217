"""Running the command of an scp entry, which may never stop writing."""

import os
import selectors
import subprocess
from collections.abc import Generator, Iterator

from egsflow.compute.processes import kill_with_children
from egsflow.errors import EgsflowError
from egsflow.kaldi.io.filenames import UNDER_PATH_SH, check_status, shell_arguments
from egsflow.kaldi.io.open_files import PIPE_BLOCK_BYTES
from egsflow.wording import as_text

MAX_MESSAGE_BYTES = 1 << 24
_MESSAGE_BYTES_KEPT = 4096


def output_blocks(command: str, launch_dir: str) -> Generator[bytes, None, None]:
    """Run it as Kaldi's scripts would: in the recipe, under its path.sh.

    If the generator is closed early, the whole pipeline is stopped.
    """
    with subprocess.Popen(
        shell_arguments(UNDER_PATH_SH + command),
        cwd=launch_dir,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        messages = _Messages()
        try:
            for stream, block in _blocks_of(process):
                if stream is process.stdout:
                    yield block
                else:
                    messages.add(block)
            process.wait()
        except BaseException:
            if process.returncode is None:
                kill_with_children(process.pid)
            raise
    check_status(command, process.returncode, messages.last_line())


class _Messages:
    """The end of what a command writes to its standard error."""

    def __init__(self) -> None:
        self._end = b""
        self._total = 0

    def add(self, block: bytes) -> None:
        self._end = (self._end + block)[-_MESSAGE_BYTES_KEPT:]
        self._total += len(block)
        if self._total > MAX_MESSAGE_BYTES:
            raise EgsflowError(
                f"the command wrote more than the limit of {MAX_MESSAGE_BYTES >> 20} MiB "
                f"of messages, and was stopped{self.last_line()}"
            )

    def last_line(self) -> str:
        lines = self._end.strip().splitlines()
        return f": {as_text(lines[-1])}" if lines else ""


def _blocks_of(process: subprocess.Popen[bytes]) -> Iterator[tuple[object, bytes]]:
    """What comes through either pipe, with the pipe, until both are closed."""
    with selectors.PollSelector() as selector:
        for stream in filter(None, [process.stdout, process.stderr]):
            selector.register(stream, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                if block := os.read(key.fd, PIPE_BLOCK_BYTES):
                    yield key.fileobj, block
                else:
                    selector.unregister(key.fileobj)
