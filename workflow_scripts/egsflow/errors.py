"""The one error type that users see."""


class EgsflowError(Exception):
    """A fault in the input or the environment. The message names the cause and the fix.

    Args:
        message: One line for the user, which `str(error)` gives.

    Example:
        >>> try:
        ...     egsflow.FrameRandomizer()
        ... except egsflow.EgsflowError as error:
        ...     print(error)
        give exactly one of num_samples and num_epochs, above zero
    """


def describe(error: Exception) -> str:
    """One line for the terminal, without Python's `[Errno 2]` decoration."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
