"""A form of the IR to hash, which depends neither on how it is printed nor on a list of its fields."""

from __future__ import annotations

import json
from dataclasses import fields
from functools import cache
from typing import Any

from kora_dsl.seal import digest


def hash_of(value: object) -> str:
    return digest(json.dumps(_canonical(value), sort_keys=True))


def _canonical(value: Any) -> Any:
    """A field with an empty default is left out while it has that value, so a new one changes no old hash.

    Stored hashes depend on the names of the IR's classes and fields.
    """
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, tuple):
        return [item if isinstance(item, str) else _canonical(item) for item in value]
    if not hasattr(value, "__dataclass_fields__"):
        return float(value) + 0.0  # 5 is 5.0, and -0.0 is 0.0
    kind: type = type(value)
    members = {"": kind.__name__}
    for name, default in _compared_fields(kind):
        if (member := getattr(value, name)) != default or default:
            members[name] = _canonical(member)
    return members


@cache
def _compared_fields(kind: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in fields(kind) if field.compare]
