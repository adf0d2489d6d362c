"""The meaning of a condition: the set of a feature's values on which it holds.

Every feature lies on a scale of numbers. A numeric feature is its own scale; a flag is 0 or 1; a category
is its code, and `len(feature.values)` stands for any other value of a nominal, unless that is a gap.
A `special` value lies at its own number, but no bound or interval holds on it.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, assert_never

from kora_dsl import limits
from kora_dsl.ir.features import FLAG_WORDS, Feature, Kind
from kora_dsl.ir.rules import Bound, Condition, Interval, IsMissing, IsSet, OneOf

Range = tuple[float, float]

_FLOAT32, _INT32 = struct.Struct("<f"), struct.Struct("<i")
_CONTINUOUS = (Kind.NUMBER, Kind.FLOAT32)


class Region(NamedTuple):
    """Two conditions on one feature mean the same exactly when their regions are equal."""

    ranges: tuple[Range, ...]
    """Ascending and never adjacent. Both ends are included, and are values that the feature can hold."""
    missing: bool = False

    @property
    def is_empty(self) -> bool:
        return not self.ranges and not self.missing

    def holds(self, value: float) -> bool:
        return self.missing if math.isnan(value) else any(low <= value <= high for low, high in self.ranges)

    def __and__(self, other: Region) -> Region:
        overlaps = ((max(a, c), min(b, d)) for a, b in self.ranges for c, d in other.ranges)
        return Region(tuple(r for r in overlaps if r[0] <= r[1]), self.missing and other.missing)

    def within(self, other: Region) -> bool:
        return self & other == self


Box = Mapping[str, Region]
"""What a conjunction asks of each feature that it names."""


def to_float32(value: float) -> float:
    try:
        return float(_FLOAT32.unpack(_FLOAT32.pack(value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def position(feature: Feature, text: str) -> float:
    """Where a cut or a category, as typed, lies on the feature's scale."""
    if feature.kind is Kind.FLOAT32:
        return to_float32(float(text))
    if feature.kind is Kind.FLAG:
        return FLAG_WORDS[text.lower()]
    return float(text) if feature.kind.is_numeric else feature.codes[text]


def domain(feature: Feature) -> Range:
    """The lowest and highest positions that are valid, `special` values aside."""
    match feature.kind:
        case Kind.NUMBER | Kind.FLOAT32:
            return -math.inf, math.inf
        case Kind.INTEGER:
            return feature.bounds or limits.INTEGER_RANGE
        case Kind.FLAG:
            return 0, 1
        case Kind.NOMINAL if not feature.is_closed:
            return 0, len(feature.values)
        case Kind.NOMINAL | Kind.ORDINAL:
            return 0, len(feature.values) - 1


def special_positions(feature: Feature) -> list[float]:
    return sorted({position(feature, value) + 0.0 for value in feature.special})


def valid_region(feature: Feature) -> Region:
    """Every value that the feature can hold."""
    return _with_special(feature, [domain(feature)], special_positions(feature))


def next_above(kind: Kind, value: float) -> float:
    """The nearest greater value of this kind. Infinity is its own successor."""
    if kind is Kind.NUMBER or value == math.inf:
        return math.nextafter(value, math.inf)
    if kind is not Kind.FLOAT32:
        return value if value == -math.inf else math.floor(value) + 1
    (bits,) = _INT32.unpack(_FLOAT32.pack(value + 0.0))  # adding 0.0 turns -0.0 into 0.0
    return float(_FLOAT32.unpack(_INT32.pack(bits + 1 if bits >= 0 else bits - 1))[0])


def next_below(kind: Kind, value: float) -> float:
    return -next_above(kind, -value)


def region_of(condition: Condition, feature: Feature) -> Region:
    if isinstance(condition, Bound):
        cut, operator = position(feature, condition.cut), condition.operator
        if operator in ("<=", "<"):
            return _with_special(feature, _between(feature, -math.inf, True, cut, operator == "<="))
        return _with_special(feature, _between(feature, cut, operator == ">=", math.inf, True))
    negated = condition.negated
    held: list[float] = []
    match condition:
        case Interval():
            low, high = position(feature, condition.low), position(feature, condition.high)
            ranges = _between(feature, low, condition.low_closed, high, condition.high_closed)
        case OneOf() if feature.kind is Kind.NOMINAL:
            return _of_codes({feature.codes[value] for value in condition.values}, negated, feature)
        case OneOf():
            named = sorted({position(feature, value) for value in condition.values})
            ranges = [r for point in named for r in _between(feature, point, True, point, True)]
            held = [point for point in special_positions(feature) if (point in named) != negated]
        case IsSet():
            ranges = [(1, 1)]
        case IsMissing():
            return valid_region(feature) if negated else Region((), missing=True)
        case _:
            assert_never(condition)
    return _with_special(feature, _outside(feature, ranges) if negated else ranges, held)


def complement(region: Region, feature: Feature) -> Region:
    """Every other valid value, and the gap unless the region holds it."""
    held = [point for point in special_positions(feature) if not region.holds(point)]
    return Region(_with_special(feature, _outside(feature, region.ranges), held).ranges, not region.missing)


def box_of(conditions: Iterable[Condition], features: Mapping[str, Feature]) -> dict[str, Region]:
    box: dict[str, Region] = {}
    for condition in conditions:
        region = region_of(condition, features[condition.feature])
        box[condition.feature] = box[condition.feature] & region if condition.feature in box else region
    return box


def can_hold(box: Box) -> bool:
    """Whether any row could lie inside."""
    return not any(region.is_empty for region in box.values())


def _of_codes(codes: set[int], negated: bool, feature: Feature) -> Region:
    """A set may name hundreds of categories, which `_between` would take one at a time."""
    if negated:
        ends = [-1, *sorted(codes), int(domain(feature)[1]) + 1]
        ranges = [(before + 1, after - 1) for before, after in pairwise(ends) if after > before + 1]
        return Region(tuple(ranges))
    ranges = []
    for code in sorted(codes):
        ranges.append((ranges.pop()[0] if code - 1 in codes else code, code))
    return Region(tuple(ranges))


def _outside(feature: Feature, ranges: Iterable[Range]) -> list[Range]:
    """The rest of the feature's domain."""
    rest: list[Range] = []
    low, closed = -math.inf, True
    for start, end in ranges:
        rest += _between(feature, low, closed, start, False)
        low, closed = end, False
    return rest + _between(feature, low, closed, math.inf, True)


def _with_special(feature: Feature, ranges: list[Range], held: Sequence[float] = ()) -> Region:
    """These ranges, with just the `held` ones of the special values."""
    if feature.special:
        scale = _outside(feature, [(point, point) for point in special_positions(feature)])
        if feature.kind is Kind.INTEGER:
            held = [int(point) for point in held]
        ranges = sorted([*(Region(tuple(ranges)) & Region(tuple(scale))).ranges, *((p, p) for p in held)])
    return Region(_joined(feature.kind, ranges) if len(ranges) > 1 else tuple(ranges))


def _between(feature: Feature, low: float, low_closed: bool, high: float, high_closed: bool) -> list[Range]:
    if (low == math.inf and not low_closed) or (high == -math.inf and not high_closed):
        return []
    low = low if low_closed else next_above(feature.kind, low)
    high = high if high_closed else next_below(feature.kind, high)
    if feature.kind in _CONTINUOUS:
        return [(low + 0.0, high + 0.0)] if low <= high else []
    least, greatest = domain(feature)
    low, high = max(least, low), min(greatest, high)
    return [(math.ceil(low), math.floor(high))] if low <= high and math.ceil(low) <= high else []


def _joined(kind: Kind, ranges: Iterable[Range]) -> tuple[Range, ...]:
    joined: list[Range] = []
    for low, high in ranges:
        if joined and low <= next_above(kind, joined[-1][1]):
            low = joined.pop()[0]
        joined.append((low, high))
    return tuple(joined)
