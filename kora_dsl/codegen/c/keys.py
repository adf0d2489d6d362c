"""Keys: integers in the same order as a feature's values, so that a test needs no floating-point routine."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kora_dsl.codegen.literals import c_comment, ordered_bits, shortest_repr
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.regions import valid_region
from kora_dsl.language.words import quote


class KeyType(NamedTuple):
    name: str
    low: int
    high: int
    gap: int
    """The one value outside `low` to `high`."""
    gap_name: str

    def literal(self, key: int) -> str:
        """Written out, the least number of a type would be the negation of a wider constant."""
        if key < self.low:
            return f"(-{self.literal(self.high)} - 1)"
        return f"{key}{'u' if self.low == 0 else 'LL' if self.high > 2**31 else ''}"


KEY16 = KeyType("int16_t", 1 - 2**15, 2**15 - 1, -(2**15), "GAP16")
KEY16_UNSIGNED = KeyType("uint16_t", 0, 2**16 - 2, 2**16 - 1, "GAP16_UNSIGNED")
KEY32 = KeyType("int32_t", 1 - 2**31, 2**31 - 1, -(2**31), "GAP32")
KEY64 = KeyType("int64_t", 1 - 2**63, 2**63 - 1, -(2**63), "GAP64")
KEY_TYPES = (KEY16, KEY16_UNSIGNED, KEY32, KEY64)


def key_of(kind: Kind, value: float) -> int:
    return ordered_bits(value, kind is Kind.FLOAT32) if kind in (Kind.FLOAT32, Kind.NUMBER) else int(value)


def key_range(feature: Feature) -> tuple[int, int]:
    ranges = valid_region(feature).ranges
    return key_of(feature.kind, ranges[0][0]), key_of(feature.kind, ranges[-1][1])


def exact_type(kind: Kind) -> KeyType:
    """Keeps every value of this kind apart, as arithmetic needs."""
    return KEY64 if kind is Kind.NUMBER else KEY32


def tested_range(feature: Feature, cuts: Collection[float]) -> tuple[int, int]:
    """Tests against these cuts cannot tell a key beyond this range from the nearer end of it."""
    low, high = key_range(feature)
    if feature.kind is not Kind.INTEGER:
        return low, high
    return max(low, int(min(cuts, default=0)) - 1), min(high, int(max(cuts, default=0)) + 1)


def narrowest_type(ranges: Iterable[tuple[int, int]]) -> KeyType:
    ends = [end for pair in ranges for end in pair]
    return next(type_ for type_ in KEY_TYPES if all(type_.low <= end <= type_.high for end in ends))


def number_text(kind: Kind, value: float, type_: KeyType) -> str:
    """A number's key, and for a float its value in a comment."""
    key = key_of(kind, value)
    if kind is Kind.INTEGER:
        return type_.literal(key)
    # Without a suffix, a small hexadecimal constant may be unsigned, and so keep no minus.
    digits = f"{'-' * (key < 0)}0x{abs(key):08X}{'LL' if kind is Kind.NUMBER else 'L'}"
    return f"{digits} /* {shortest_repr(value, kind is Kind.FLOAT32)} */"


def value_text(feature: Feature, value: float, type_: KeyType) -> str:
    if feature.kind.is_numeric:
        return number_text(feature.kind, value, type_)
    texts = ("false", "true") if feature.kind is Kind.FLAG else feature.values
    return f"{type_.literal(int(value))} /* {c_comment(quote(texts[int(value)]))} */"
