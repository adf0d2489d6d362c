"""Conditions as the plain comparisons that every target has. Their meaning comes from `ir.regions`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from kora_dsl.ir import Bound, Condition, Feature, Interval, Kind, OneOf
from kora_dsl.ir.regions import (
    Region,
    box_of,
    domain,
    next_above,
    next_below,
    position,
    region_of,
    special_positions,
    valid_region,
)
from kora_dsl.ir.rules import HOLDS

Operator = Literal["<=", "<", ">", ">=", "in", "not in", "missing", "present", "never"]


class Check(NamedTuple):
    """All but `missing` are false on a gap. Each value is a position that the feature can hold."""

    feature: Feature
    operator: Operator
    values: tuple[float, ...] = ()


Clause = tuple[Check, ...]
"""Holds when any of its checks does."""


def clauses_of(conditions: Sequence[Condition], features: Mapping[str, Feature]) -> list[Clause]:
    """The conditions hold when all of these do."""
    for name, region in box_of(conditions, features).items():
        if region.is_empty:
            return [(Check(features[name], "never"),)]
    return [clause for condition in conditions for clause in _clauses(condition, features[condition.feature])]


def _clauses(condition: Condition, feature: Feature) -> list[Clause]:
    region, valid = region_of(condition, feature), valid_region(feature)
    if region.missing:
        return [(Check(feature, "missing"),)]
    if region == valid:
        return [(Check(feature, "present"),)]
    if isinstance(condition, Bound | Interval):
        return _on_scale(condition, feature)
    if feature.kind is Kind.FLAG:
        return [(Check(feature, "in", region.ranges[0][:1]),)]
    assert isinstance(condition, OneOf)
    points = sorted({position(feature, value) + 0 for value in condition.values})  # + 0 turns -0.0 into 0.0
    values = tuple(p for p in points if valid.holds(p) and (feature.kind is not Kind.INTEGER or p == int(p)))
    return [(Check(feature, "not in" if condition.negated else "in", values),)]


def _on_scale(condition: Bound | Interval, feature: Feature) -> list[Clause]:
    """Its bounds, and a check that keeps out each `special` value that those would let in."""
    region = region_of(condition, replace(feature, special=()))
    bounds = _bounds(condition, feature, region)
    clauses: list[Clause] = [tuple(bounds)] if len(region.ranges) > 1 else [(bound,) for bound in bounds]
    passing = tuple(
        value
        for value in special_positions(feature)
        if all(any(HOLDS[check.operator](value, *check.values) for check in clause) for clause in clauses)
    )
    return [*clauses, (Check(feature, "not in", passing),)] if passing else clauses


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
