"""Keys: integers that are ordered as a field's values are, so that C needs no floating-point routine."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kora_dsl.codegen.c.interface import Field, Storage, signed_bits
from kora_dsl.codegen.inputs import Gaps
from kora_dsl.codegen.literals import c_integer, ordered_bits, shortest_repr
from kora_dsl.ir import Kind

COMPARISONS = {
    "ABOVE": "present && key > cut",
    "AT_MOST": "present && key <= cut",
    "EQUALS": "present && key == cut",
    "DIFFERS": "present && key != cut",
    "MISSING": "!present",
}


def key_bits(field: Field) -> int:
    """Wide enough for all that the field can hold."""
    if field.members:
        return signed_bits(0, len(field.members) - 1)
    return signed_bits(*field.storage.limits) if field.storage.limits else 8 * field.storage.size


def key_of(field: Field, value: float) -> str:
    if field.members:
        return field.members[int(value)]
    return c_integer(int(value)) if field.storage.limits else _float_key(field.feature.kind, value)


def reading(storages: Sequence[Storage], gaps: Gaps) -> str:
    """The body of the function that gives a field's key, and returns whether it has a value."""
    lines = []
    for storage in reversed(storages):
        is_last = storage is storages[0]
        opening = f"{{ /* {storage.name} */" if is_last else f"if (KORA_IS(type, KORA_{storage.name})) {{"
        read = _read_float if storage.marker is None else _read_integer
        lines += [opening, *(f"    {line}" for line in read(storage, gaps)), "}"]
    return "\n".join(f"    {line}" for line in lines)


def comparing(names: Sequence[str]) -> str:
    """The body of the function that makes these comparisons."""
    lines = [
        f"    if (KORA_IS(comparison, KORA_{name})) return {COMPARISONS[name]};" for name in names[:0:-1]
    ]
    return "\n".join(lines + [f"    return {COMPARISONS[name]}; /* {name} */" for name in names[:1]])


def _read_integer(storage: Storage, gaps: Gaps) -> list[str]:
    marks = [storage.marker or 0]
    if storage.limits:
        low, high = storage.limits
        marks += [int(number) for number in gaps.numbers if low <= number <= high and number.is_integer()]
    tests = (f"*key != {c_integer(mark)}" for mark in dict.fromkeys(marks))
    return [f"*key = *(const {storage.type} *)field;", f"return {' && '.join(tests)};"]


def _read_float(storage: Storage, gaps: Gaps) -> list[str]:
    kind, bits = Kind.FLOAT32 if storage.size == 4 else Kind.NUMBER, 8 * storage.size
    tests = [f"(number.bits & INT{bits}_MAX) <= {_float_key(kind, math.inf)}"]
    tests += (f"*key != {_float_key(kind, number)}" for number in gaps.numbers_as(kind))
    is_flipped = "number.bits < 0" if gaps.numbers else "number.bits < 0 && !sign_only"
    return [
        f"union {{ {storage.type} value; int{bits}_t bits; }} number;",
        f"number.value = *(const {storage.type} *)field;",
        f"*key = {is_flipped} ? INT{bits}_MIN - number.bits : number.bits;",
        f"return {' && '.join(tests)};",
    ]


def _float_key(kind: Kind, value: float) -> str:
    key = ordered_bits(value, kind is Kind.FLOAT32)
    # Without a suffix, a small hexadecimal constant may be unsigned, and so keep no minus.
    suffix = "LL" if kind is Kind.NUMBER else "L"
    return f"{'-' * (key < 0)}0x{abs(key):08X}{suffix} /* {shortest_repr(value, kind is Kind.FLOAT32)} */"
