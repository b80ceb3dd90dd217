"""A stage's plan is a dataclass, which may hold others. It is stored as one record."""

from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from egsflow.store.records import read_record, write_record
from egsflow.store.schemas import Schema

Plan = TypeVar("Plan")


def write_plan(path: Path, schema: Schema, plan: Any) -> None:
    write_record(path, schema, asdict(plan))


def read_plan(path: Path, schema: Schema, plan_class: type[Plan]) -> Plan:
    content = read_record(path, schema)
    hints = get_type_hints(plan_class)
    for name in schema.parts:
        content[name] = _built(content[name], hints[name])
    return plan_class(**content)


def _built(value: Any, hint: Any) -> Any:
    """`hint` is a dataclass, a list of one, or one that may be None."""
    part_class: Any = next(filter(is_dataclass, (hint, *get_args(hint))))
    if isinstance(value, list):
        return [part_class(**each) for each in value]
    return None if value is None else part_class(**value)
