"""The C functions that computed features call. Each takes and gives keys, and a gap gives a gap."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from kora_dsl.codegen.arithmetic import SYMBOLS

_ON_KEYS = {
    "negate": "-first",
    "abs": "(first < 0) ? -first : first",
    "min": "(first < second) ? first : second",
    "max": "(first > second) ? first : second",
}
"""A float's key has its sign and its order, so these need no floating-point arithmetic."""


class Operation(NamedTuple):
    name: str
    kind: str
    """`integer`, `float` or `double`"""
    operand_kind: str
    operands: tuple[str, ...]
    symbol: str
    """Of a sum, difference, product or quotient."""
    on_keys: str
    """The result, if it follows from the keys alone and cannot overflow."""


def operations_of(helpers: Collection[str]) -> list[Operation]:
    found = []
    for name in sorted(helpers):
        kind, word = name.removesuffix("_checked").split("_", 1)
        if word not in ("key", "settle"):
            operands = ("first", "second") if word in (*SYMBOLS, "min", "max") else ("first",)
            source = word.removeprefix("from_") if word.startswith("from_") else kind
            symbol, on_keys = SYMBOLS.get(word, ""), _ON_KEYS.get(word, "")
            if kind == "integer" and symbol and not name.endswith("_checked"):
                on_keys = f"first {symbol} second"
            found.append(Operation(name, kind, source, operands, symbol, on_keys))
    return found


def with_callees(helpers: Collection[str]) -> set[str]:
    """The helpers, and the functions that they call in turn."""
    needed = set(helpers)
    for operation in operations_of(helpers):
        if not operation.on_keys:
            needed |= {f"{operation.kind}_{word}" for word in ("key", "settle", "result")}
            needed.add(f"{operation.operand_kind}_of")
    return needed
