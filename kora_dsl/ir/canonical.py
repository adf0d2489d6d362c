"""A form of the IR to hash, which depends neither on how it is printed nor on a list of its fields."""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from typing import Any

from kora_dsl.seal import digest


def hash_of(value: object) -> str:
    return digest(json.dumps(_canonical(value), sort_keys=True))


def _canonical(value: Any) -> Any:
    """A field with an empty default is left out while it has that value, so a new one changes no old hash.

    Stored hashes depend on the names of the IR's classes and fields.
    """
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, tuple):
        return [item if isinstance(item, str) else _canonical(item) for item in value]
    if not is_dataclass(value):
        return float(value) + 0.0  # 5 is 5.0, and -0.0 is 0.0
    members = {"": type(value).__name__}
    for field in fields(value):
        member = getattr(value, field.name)
        if field.compare and (field.default or member != field.default):
            members[field.name] = _canonical(member)
    return members
