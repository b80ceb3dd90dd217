"""Values of `snakemake --config`, as they were typed."""

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import Any

# -C may follow other short flags that take no value, as in -npC.
_CONFIG_FLAG = re.compile(r"--config(?:=(.*))?|-[DFSfklnpt]*C=?(.*)", re.DOTALL)


def config_words(arguments: Sequence[str]) -> dict[str, str]:
    """The `name=value` pairs of the last `--config`, which is the one that Snakemake takes."""
    flags = [n for n, word in enumerate(arguments) if _CONFIG_FLAG.fullmatch(word)]
    if not flags:
        return {}
    flag, *rest = arguments[flags[-1] :]
    attached = _CONFIG_FLAG.sub(r"\1\2", flag)
    words = dropwhile(lambda word: not word, [attached, *rest])
    pairs = (word.partition("=") for word in takewhile(lambda word: word[:1] != "-", words))
    return {name: value for name, equals, value in pairs if equals}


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
