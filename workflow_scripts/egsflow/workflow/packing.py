"""Passing values to the Snakefile unharmed."""

import base64
import json
from collections.abc import Mapping
from typing import Any

_PACKED = "packed"


def pack_config(values: Mapping[str, object]) -> str:
    """A `--config` argument that neither Snakemake's guessing of types nor a shell can alter."""
    return f"{_PACKED}=x{base64.b32encode(json.dumps(values).encode()).decode().replace('=', '_')}"


def unpack_config(config: Mapping[str, Any]) -> dict[str, Any] | None:
    if _PACKED not in config:
        return None
    return dict(json.loads(base64.b32decode(config[_PACKED][1:].replace("_", "="))))
