"""How a job's command hands its work to the `job_server`. It imports little, to start quickly."""

import json
import os
import signal
import socket
import struct

ADDRESS = "EGSFLOW_JOB_SERVER"
"""The variable that names the server's socket, which has no file and goes with its process."""
STREAMS = (0, 1, 2)
READY = b"!"
_CREDENTIALS = struct.Struct("iII")


def is_own_user(line: socket.socket) -> bool:
    """Such a socket has no permissions, so each side checks who is at the other end."""
    packed = line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _, user, _ = _CREDENTIALS.unpack(packed)
    return bool(user == os.geteuid())


def hand_over(address: str, arguments: list[str]) -> int | None:
    """Waits for the job's exit status. None if no server has seen the job to its end.

    The fork holds the line too, so it has ended by then, and the caller can do what is left.
    """
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(f"\0{address}")
            if not is_own_user(line) or line.recv(1) != READY:
                return None
        except OSError:
            return None
        # Ctrl-C reaches the job too, which then says so and ends.
        at_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        request = {
            "process": os.getpid(),
            "arguments": arguments,
            "folder": os.getcwd(),
            "variables": dict(os.environ),
        }
        try:
            socket.send_fds(line, [READY], STREAMS)
            line.sendall(json.dumps(request).encode() + b"\n")
            status = line.recv(1)
        except OSError:
            status = b""
    signal.signal(signal.SIGINT, at_interrupt)
    return status[0] if status else None
