"""The user's text and numbers, spelt so that each language reads exactly them."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable

from kora_dsl.diagnostics import KoraError, printable, span_of
from kora_dsl.ir.regions import to_float32

_LINE_WIDTH = 100


def c_comment(text: str) -> str:
    """Breaks up whatever would open or close a comment, or make a trigraph."""
    return re.sub(r"(?<=[*/])/|(?<=/)\*|(?<=\?)\?", r"\\\g<0>", printable(text))


def c_string(text: str) -> str:
    """UTF-8, whatever character set the compiler assumes. MISRA C lets only an escape follow an escape."""
    plain = re.split(r'[^ -~]|["?\\]', text, maxsplit=1)[0]
    return '"' + plain + "".join(f"\\{byte:03o}" for byte in text[len(plain) :].encode()) + '"'


def python_string(text: str) -> str:
    """MicroPython reads the same escapes."""
    escaped = printable(text.replace("\\", "\\\\").replace('"', '\\"'))
    return f'"{escaped}"'


def sql_string(text: str) -> str:
    return _sql_quoted(text, "'")


def sql_name(text: str) -> str:
    return _sql_quoted(text, '"')


def _sql_quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise KoraError(f'SQL cannot spell the NUL character in "{text}"', span_of(text), "rename it")
    return mark + text.replace(mark, mark * 2) + mark


def sql_double(value: float) -> str:
    """SQLite misreads some shortest forms, so this has digits to spare. An exponent makes it no DECIMAL."""
    if value == round(value) and abs(value) < 2**53:
        return str(int(value))
    text = f"{value:.18g}"
    return text if "e" in text else f"{text}e0"


def json_number(value: float) -> float | str:
    """JSON has no infinity, so that goes by its name in JavaScript."""
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return int(value) if value == int(value) and abs(value) < 2**53 else value


def shortest_repr(value: float, is_float32: bool) -> str:
    """The fewest digits that name this value among those of its type."""
    texts = (float(f"{value:.{digits}g}") for digits in range(1, 10)) if is_float32 else ()
    return repr(next((near for near in texts if to_float32(near) == value), float(value))).removesuffix(".0")


def binary_fraction(value: float) -> tuple[int, int]:
    """(digits, exponent) such that the finite value is exactly `digits * 2 ** exponent`."""
    digits, denominator = value.as_integer_ratio()
    zeros = (digits & -digits).bit_length() - 1
    return digits >> zeros, zeros + 1 - denominator.bit_length()


def ordered_bits(value: float, is_float32: bool) -> int:
    """The bits of a float's magnitude, with its sign. These integers are ordered as the floats are."""
    magnitude = int.from_bytes(struct.pack(">f" if is_float32 else ">d", abs(value)))
    return -magnitude if value < 0 else magnitude


def last_double_rounding_to(value: float) -> float:
    """The greatest double that becomes this float32, which is below infinity."""
    if value == -math.inf:
        return -(2.0**128 - 2.0**103)
    following = ordered_bits(value, is_float32=True) + 1
    (magnitude,) = struct.unpack(">f", abs(following).to_bytes(4))
    halfway = (value + math.copysign(min(magnitude, 2.0**128), following)) / 2
    return halfway if to_float32(halfway) == value else math.nextafter(halfway, -math.inf)


def wrapped(items: Iterable[str], indent: int, joint: str = ",") -> str:
    """Items with the joint between them, on as many lines as they need. Later lines are indented."""
    lines: list[str] = []
    for item in items:
        if lines and indent + len(lines[-1]) + len(joint) + len(item) < _LINE_WIDTH:
            lines[-1] += f"{joint} {item}"
        else:
            lines.append(item)
    return f"{joint}\n{' ' * indent}".join(lines)
