"""The usual values of one feature, how far a value lies from them, and the conditions that say so.

A value's *excess* is 0 among the usual ones, and 1 at the limit that new rows should all but never pass.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kora_dsl.ir import Bound, Condition, Feature, Interval, IsSet, Kind, OneOf
from kora_dsl.ir.regions import domain, position
from kora_dsl.mining.cuts import cut_between, shortest_text
from kora_dsl.table.observations import Floats
from kora_dsl.table.table import Column

_TAIL = 0.05  # the share of the rows beyond each end of a range
_LEAST_SPAN = 0.3  # of the range's width
_MARGIN = 1.25
_ROUNDING = 0.05  # of a span: how far a cut may move outward to become a short number
_RARE = 1e-9  # the excess of a rare category


@dataclass(frozen=True)
class Range:
    """Of an ordered feature or a flag. Each span is the distance from that end to its limit."""

    feature: Feature
    low: float
    high: float
    low_span: float
    high_span: float

    @property
    def is_fixed(self) -> bool:
        """Whether the limits stay where they are at any excess."""
        return not (self.low_span or self.high_span)

    def cost(self, scores: bool) -> int:
        """The most comparisons that its limits take, with or without the rule for its ends."""
        least, greatest = domain(self.feature)
        has_two_rules = scores and not self.is_fixed and self.feature.kind is not Kind.FLAG
        return ((self.low > least) + (self.high < greatest)) * (1 + has_two_rules)

    @np.errstate(all="ignore")
    def excess(self, column: Column) -> Floats:
        """0 for a gap, and infinite where a constant has changed."""
        values = column.astype(np.float64)
        beyond = np.fmax((self.low - values) / self.low_span, (values - self.high) / self.high_span)
        return np.asarray(np.fmax(beyond, 0))

    def condition(self, excess: float) -> Condition | None:
        """It holds only on values with a greater excess. None if the feature has no such value."""
        feature, (least, greatest) = self.feature, domain(self.feature)
        low = -_rounded_up(feature, -self.low, self.low_span, excess)
        high = _rounded_up(feature, self.high, self.high_span, excess)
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
    """Of a nominal, by code."""

    feature: Feature
    common: tuple[int, ...]
    rare: tuple[int, ...]
    is_fixed = True

    def cost(self, scores: bool) -> int:
        return len(self.common + self.rare) + len(self.common) * bool(scores and self.rare)

    def excess(self, column: Column) -> Floats:
        """0 for a gap, and infinite for a new value."""
        by_code = np.append(np.full(len(self.feature.values) + 1, np.inf), 0)
        by_code[list(self.common)], by_code[list(self.rare)] = 0, _RARE
        return by_code[np.fmin(column, len(by_code) - 1).astype(np.intp)]

    def condition(self, excess: float) -> Condition | None:
        codes = sorted(self.common + self.rare * (excess >= _RARE))
        return OneOf(self.feature.name, tuple(self.feature.values[code] for code in codes), negated=True)


Usual = Range | Categories


@np.errstate(all="ignore")
def usual_values(feature: Feature, column: Column, weights: Floats, rate: float) -> Usual | None:
    """With limits that about `rate` of new rows pass. None if no row has a value to learn from."""
    known = column < len(feature.values) if feature.kind is Kind.NOMINAL else np.isfinite(column)
    values, weights = column[known].astype(np.float64), weights[known]
    if not len(values):
        return None
    if feature.kind is Kind.NOMINAL:
        totals = np.bincount(values.astype(np.intp), weights).astype(np.float64)
        is_common = totals >= -exceeded_by(-totals, totals, 2 * _TAIL)
        common, rare = (np.flatnonzero(chosen).tolist() for chosen in (is_common, (totals > 0) & ~is_common))
        return Categories(feature, tuple(common), tuple(rare))
    low, high = -exceeded_by(-values, weights, _TAIL), exceeded_by(values, weights, _TAIL)
    spans = [_span(distances, weights, rate / 2) for distances in (low - values, values - high)]
    least = _LEAST_SPAN * (high - low) or max(spans)
    return Range(feature, low, high, max(spans[0], least), max(spans[1], least))


def exceeded_by(values: Floats, weights: Floats, share: float) -> float:
    """The least of the values that at most this share of the weight exceeds."""
    descending = np.argsort(-values)
    above = weights[descending].cumsum()
    return float(values[descending[above.searchsorted(share * above[-1] * (1 + 1e-9), "right")]])


def _span(distances: Floats, weights: Floats, rate: float) -> float:
    """The distance beyond one end that `rate` of the rows pass: as seen, or by an exponential tail."""
    beyond = distances > 0
    if not beyond.any():
        return 0.0
    share = min(0.5, rate * weights.sum() / weights[beyond].sum())
    median, seen = (exceeded_by(distances[beyond], weights[beyond], each) for each in (0.5, share))
    return max(median * -math.log2(share), _MARGIN * seen)


def _rounded_up(feature: Feature, end: float, span: float, excess: float) -> float:
    """A short number that leaves inside every value up to this excess."""
    ends = [end + span * each if span else end for each in (excess, excess + _ROUNDING)]
    if not math.isfinite(ends[1]):
        return math.inf
    if not feature.kind.is_numeric:
        return math.floor(ends[0])
    if feature.kind is Kind.INTEGER:
        ends = [math.floor(each) for each in ends]
    below, above = (position(feature, repr(each)) for each in ends)
    return position(feature, cut_between(feature, below, above)) if below < above else below


def _text(feature: Feature, value: float) -> str:
    return feature.values[int(value)] if feature.kind is Kind.ORDINAL else shortest_text(feature, value)
