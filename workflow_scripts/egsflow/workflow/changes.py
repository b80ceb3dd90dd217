"""Words for what differs between two plans."""

from collections.abc import Iterator, Mapping


def changed_values(before: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    for name, value in now.items():
        if before.get(name) != value:
            yield f"{name} was {_shown(before.get(name))} and is {_shown(value)}"


def _shown(value: object) -> str:
    """As a flag would spell it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def changed_files(before: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    """Both have a checksum, or the content, of each file."""
    for name in sorted({*before, *now}):
        if name not in before:
            yield f"{name} is new"
        elif name not in now:
            yield f"{name} is gone"
        elif before[name] != now[name]:
            yield f"{name} has changed"
