"""Chooses the printed number that separates two training values, and words a run of grades as a condition."""

from __future__ import annotations

import math
from decimal import Context, Decimal
from functools import lru_cache

from kora_dsl.ir import Bound, Feature, Interval, Kind
from kora_dsl.ir.regions import Region, next_below, position, region_of

_EXACT = Context(prec=1200)  # more digits than any sum of two floats has
_HALF = Decimal("0.5")  # dividing would work out all of those digits


def run_condition(name: str, low: str | None, high: str | None, negated: bool = False) -> Bound | Interval:
    """`low < x <= high`, or its negation. A run that reaches an end of the scale has None for that cut."""
    if low is not None and high is not None:
        return Interval(name, low, high, negated=negated)
    cut = high if low is None else low
    assert cut is not None
    return Bound(name, "<=" if (low is None) != negated else ">", cut)


@lru_cache(maxsize=16)  # thousands of features may share one list of cuts
def distinct_cuts(feature: Feature, cuts: tuple[str, ...]) -> list[str]:
    """One cut for each meaning: to an integer, the user's 2.2 and 2.7 are the same."""
    by_meaning: dict[Region, str] = {}
    for cut in cuts:
        by_meaning.setdefault(region_of(Bound(feature.name, "<=", cut), feature), cut)
    return list(by_meaning.values())


def cut_between(feature: Feature, below: float, above: float) -> str:
    """The text of a cut `c` with `below <= c < above` on the feature's scale.

    It is the shortest decimal in the middle half of the gap, and of those the nearest to the middle.
    Between adjacent whole numbers or adjacent floats it is `below`.
    """
    below, above = float(below), float(above)
    if feature.kind is Kind.ORDINAL:
        return feature.values[int(below + above - 1) // 2]
    if next_below(feature.kind, above) == below:
        return shortest_text(feature, below)
    largest = next_below(feature.kind, math.inf)
    # The gap to an infinity has no middle, so stay as near the finite value as its own size.
    low = below if below > -math.inf else max(-largest, min(above, 0) * 2 - 2)
    high = above if above < math.inf else min(largest, max(low, 0) * 2 + 2)
    middle = _EXACT.multiply(_EXACT.add(Decimal.from_float(low), Decimal.from_float(high)), _HALF)
    reach = _EXACT.multiply(_EXACT.subtract(Decimal.from_float(high), middle), _HALF)
    for exponent in range(reach.adjusted() + 2, reach.adjusted() - 2, -1):
        cut = middle.quantize(_EXACT.scaleb(1, exponent), context=_EXACT)
        is_central = _EXACT.abs(_EXACT.subtract(cut, middle)) <= reach
        if is_central and below <= position(feature, text := _decimal_text(cut)) < above:
            return text
    return shortest_text(feature, below)


def shortest_text(feature: Feature, value: float) -> str:
    """The shortest decimal that a numeric feature reads as exactly this value."""
    if math.isinf(value):
        return str(value)
    texts = (_decimal_text(Decimal(f"{value:.{digits}e}")) for digits in range(17))
    return next(text for text in texts if position(feature, text) == value)


def _decimal_text(number: Decimal) -> str:
    if number == 0:
        return "0"
    number = number.normalize(_EXACT)
    return f"{number:f}" if -5 <= number.adjusted() < 16 else f"{number:e}".replace("e+", "e")
