"""The usual values of one feature, how far a value lies outside them, and the condition that says so."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Bound, Condition, Feature, Interval, IsSet, Kind, OneOf
from kora_dsl.ir.regions import domain, position
from kora_dsl.mining.cuts import cut_between, shortest_text
from kora_dsl.table.table import Column

Floats = NDArray[np.float64]

TAIL = 0.05
"""The share of the rows that may lie beyond each end of a range."""
_LEAST_SCALE = 0.05  # of the range's width, for an end with no tail
_ROUNDING = 0.4  # of a scale: how far a cut may move outward to become a short number
_MARGIN = 1.25
_RARE_EXCESS = 1e-9


@dataclass(frozen=True)
class Range:
    """Of an ordered feature or a flag. Each scale tells how far the rows beyond that end lie.

    In an exponential tail, the share of rows with an excess over t is TAIL * exp(-t).
    """

    feature: Feature
    low: float
    high: float
    low_scale: float
    high_scale: float
    reach: float = 1.0
    """The excess that is all but unknown."""

    @property
    def is_fixed(self) -> bool:
        """Whether its outer limit stays where it is, however far `reach` is stretched."""
        return not self.high_scale

    @np.errstate(all="ignore")
    def excess(self, column: Column) -> Floats:
        """In scales beyond the nearer end: 0 inside or for a gap, and infinite if a constant has changed."""
        values = column.astype(np.float64)
        beyond = np.fmax((self.low - values) / self.low_scale, (values - self.high) / self.high_scale)
        return np.asarray(np.fmax(beyond, 0))

    def condition(self, excess: float) -> Condition | None:
        """It holds only on values with a greater excess. None if the feature has no such value."""
        feature, (least, greatest) = self.feature, domain(self.feature)
        low = -_rounded_up(feature, -self.low + excess * self.low_scale, self.low_scale)
        high = _rounded_up(feature, self.high + excess * self.high_scale, self.high_scale)
        if low <= least and high >= greatest:
            return None
        if feature.kind is Kind.FLAG:
            return IsSet(feature.name, negated=low > least)
        if high >= greatest:
            return Bound(feature.name, "<", _text(feature, low))
        if low <= least:
            return Bound(feature.name, ">", _text(feature, high))
        return Interval(feature.name, _text(feature, low), _text(feature, high), True, True, negated=True)


@dataclass(frozen=True)
class Categories:
    """Of a nominal. A rare value has the least excess that there is, and a new one the greatest."""

    feature: Feature
    common: tuple[int, ...]
    rare: tuple[int, ...]
    reach = 1.0
    is_fixed = True

    def excess(self, column: Column) -> Floats:
        by_code = np.append(np.full(len(self.feature.values) + 1, np.inf), 0)
        by_code[list(self.common)], by_code[list(self.rare)] = 0, _RARE_EXCESS
        return by_code[np.fmin(column, len(by_code) - 1).astype(np.intp)]

    def condition(self, excess: float) -> Condition | None:
        codes = sorted(self.common + self.rare * (excess >= _RARE_EXCESS))
        return OneOf(self.feature.name, tuple(self.feature.values[code] for code in codes), negated=True)


Usual = Range | Categories


@np.errstate(all="ignore")
def usual_values(feature: Feature, column: Column, weights: Floats, rate: float) -> Usual | None:
    """About `rate` of the rows lie beyond its `reach`. None if no row has a value to learn from."""
    known = column < len(feature.values) if feature.kind is Kind.NOMINAL else np.isfinite(column)
    values, weights = column[known].astype(np.float64), weights[known]
    if not len(values):
        return None
    if feature.kind is Kind.NOMINAL:
        totals = np.bincount(values.astype(np.intp), weights)
        is_common = totals >= -exceeded_by(-totals, totals, 2 * TAIL)
        common, rare = (np.flatnonzero(chosen).tolist() for chosen in (is_common, (totals > 0) & ~is_common))
        return Categories(feature, tuple(common), tuple(rare))
    low, high = -exceeded_by(-values, weights, TAIL), exceeded_by(values, weights, TAIL)
    scales = [_scale(distances, weights) for distances in (low - values, values - high)]
    least = _LEAST_SCALE * (high - low) or max(scales)
    found = Range(feature, low, high, max(scales[0], least), max(scales[1], least))
    seen = _MARGIN * exceeded_by(found.excess(values), weights, rate)
    return replace(found, reach=max(math.log(2 * TAIL / rate), seen, 1))


def exceeded_by(values: Floats, weights: Floats, share: float) -> float:
    """The least of the values that at most this share of the weight exceeds."""
    descending = np.argsort(-values)
    above = weights[descending].cumsum()
    return float(values[descending[above.searchsorted(share * above[-1] * (1 + 1e-9), "right")]])


def _scale(distances: Floats, weights: Floats) -> float:
    """By the median, which a few spikes cannot move."""
    beyond = distances > 0
    return exceeded_by(distances[beyond], weights[beyond], 0.5) / math.log(2) if beyond.any() else 0.0


def _rounded_up(feature: Feature, end: float, scale: float) -> float:
    """A short number that leaves inside all that `end` does."""
    if not math.isfinite(end + scale):
        return math.inf
    if feature.kind in (Kind.FLAG, Kind.ORDINAL):
        return math.floor(end)
    ends = end, end + _ROUNDING * scale
    if feature.kind is Kind.INTEGER:
        ends = math.floor(ends[0]), math.floor(ends[1])
    below, above = (position(feature, repr(value)) for value in ends)
    return position(feature, cut_between(feature, below, above)) if below < above else below


def _text(feature: Feature, value: float) -> str:
    return feature.values[int(value)] if feature.kind is Kind.ORDINAL else shortest_text(feature, value)
