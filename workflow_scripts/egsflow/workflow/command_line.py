"""Values of `snakemake --config`, as they were typed."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any


def config_words(arguments: Sequence[str]) -> dict[str, str]:
    """The `name=value` pairs of the last `--config`, which is the one that Snakemake takes."""
    flags = [n for n, word in enumerate(arguments) if _is_config_flag(word)]
    if not flags:
        return {}
    flag, *rest = arguments[flags[-1] :]
    attached = flag.partition("=")[2] if flag.startswith("--") else flag[2:]
    words = dropwhile(lambda word: not word, [attached, *rest])
    pairs = (word.partition("=") for word in takewhile(lambda word: word[:1] != "-", words))
    return {name: value for name, equals, value in pairs if equals}


def _is_config_flag(word: str) -> bool:
    return word == "--config" or word.startswith(("--config=", "-C"))


def as_typed(config: Mapping[str, Any], typed: Mapping[str, str]) -> dict[str, Any]:
    """Snakemake reads each value as YAML, in which `exp #2` is `exp`, and `&a b` is `b`.

    A value in quotes of its own was meant as YAML.
    """
    values = dict(config)
    for name, text in typed.items():
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        if isinstance(config.get(name), str) and not is_quoted:
            values[name] = text
    return values
