"""Conditions as the plain comparisons that every target has. Their meaning comes from `ir.regions`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from kora_dsl.ir import Bound, Condition, Feature, Interval, Kind, OneOf
from kora_dsl.ir.regions import Region, domain, next_above, next_below, position, region_of

Operator = Literal["<=", "<", ">", ">=", "in", "not in", "missing", "present", "never"]


class Check(NamedTuple):
    """All but `missing` are false on a gap. Each value is a position that the feature can hold."""

    feature: Feature
    operator: Operator
    values: tuple[float, ...] = ()


Clause = tuple[Check, ...]
"""Holds when any of its checks does."""


def clauses_of(conditions: Iterable[Condition], features: Mapping[str, Feature]) -> list[Clause]:
    """The conditions hold when all of these do."""
    return [clause for condition in conditions for clause in _clauses(condition, features[condition.feature])]


def _clauses(condition: Condition, feature: Feature) -> list[Clause]:
    region = region_of(condition, feature)
    if not region.ranges:
        return [(Check(feature, "missing" if region.missing else "never"),)]
    if region.ranges == (domain(feature),):
        return [(Check(feature, "present"),)]
    if isinstance(condition, Bound | Interval):
        bounds = _bounds(condition, feature, region)
        return [tuple(bounds)] if len(region.ranges) > 1 else [(bound,) for bound in bounds]
    if feature.kind is Kind.FLAG:
        return [(Check(feature, "in", region.ranges[0][:1]),)]
    assert isinstance(condition, OneOf)
    points = sorted({position(feature, value) + 0 for value in condition.values})  # + 0 turns -0.0 into 0.0
    values = tuple(point for point in points if _can_hold(feature, point))
    return [(Check(feature, "not in" if condition.negated else "in", values),)]


def _can_hold(feature: Feature, value: float) -> bool:
    low, high = domain(feature)
    return low <= value <= high and (feature.kind is not Kind.INTEGER or value == int(value))


def _bounds(condition: Bound | Interval, feature: Feature, region: Region) -> list[Check]:
    """The region's inner edges, each against the cut as it was typed if the feature can hold that."""
    cuts = [condition.cut] if isinstance(condition, Bound) else [condition.low, condition.high]
    typed = {position(feature, cut) for cut in cuts}
    least, greatest = domain(feature)
    bounds = []
    for low, high in region.ranges:
        if low > least:
            below = next_below(feature.kind, low) + 0
            bounds.append(Check(feature, ">=", (low,)) if low in typed else Check(feature, ">", (below,)))
        if high < greatest:
            above = next_above(feature.kind, high) + 0
            is_strict = above in typed and high not in typed
            bounds.append(Check(feature, "<", (above,)) if is_strict else Check(feature, "<=", (high,)))
    return bounds
