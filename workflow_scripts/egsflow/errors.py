"""The one error type that users see."""


class EgsflowError(Exception):
    """A fault in the input or the environment. The message names the cause and the fix."""


def describe(error: Exception) -> str:
    """One line for the terminal, without Python's `[Errno 2]` decoration."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
