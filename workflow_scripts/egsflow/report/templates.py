"""Filling a report's template. Users' text is escaped, and stays text."""

from functools import cache
from pathlib import Path
from typing import Any

from egsflow.wording import size_text

_MOST_CHARACTERS = 80


def _clipped(text: str) -> str:
    if len(text) <= _MOST_CHARACTERS:
        return text
    return text[:_MOST_CHARACTERS] + "…"


@cache
def _environment() -> Any:
    """It keeps the templates that it has compiled."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "percent": "{:.1%}".format,
        "size": size_text,
        "clip": _clipped,
    }
    return environment


def render(name: str, **values: Any) -> bytes:
    page: str = _environment().get_template(name).render(**values)
    return page.encode("utf-8", "backslashreplace")
