"""What a rule means, in terms that two models share although they declare their features differently."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from kora_dsl.ir import Always, AnyRule, Classifier, Feature, Kind
from kora_dsl.ir.regions import Region, box_of, complement, domain, valid_region


class Demand(NamedTuple):
    """What a rule asks of one feature. Two are equal when they hold on the same values."""

    shape: str
    """Such as "above" or "none of": the same for two demands that differ only in their cuts or names."""
    cuts: tuple[float, ...] = ()
    names: frozenset[str] = frozenset()

    def distance(self, other: Demand) -> float:
        cuts = zip(self.cuts, other.cuts, strict=False)
        moves = (abs(math.asinh(cut) - math.asinh(moved)) for cut, moved in cuts if cut != moved)
        return len(self.names ^ other.names) + sum(moves)


@dataclass(frozen=True, eq=False)
class Meaning:
    rule: AnyRule
    demands: dict[str, Demand]
    """By the feature's name in the new model."""
    effect: Hashable
    favoured: Hashable
    """The classes that gain most, or lose if none gains."""


def counterparts(old: Classifier, new: Classifier) -> dict[str, Feature]:
    """For an old feature's name, the new feature: of that name, or else with the same column or formula."""
    renamed = {f.formula or f.column: f for f in new.features if f.name not in old.feature_named}
    pairs = (
        (f.name, new.feature_named.get(f.name) or renamed.pop(f.formula or f.column, None))
        for f in old.features
    )
    return {name: feature for name, feature in pairs if feature}


def meanings(old: Classifier, new: Classifier) -> tuple[list[Meaning], list[Meaning]]:
    """Of each model's `all_rules`."""
    old_scales, new_scales = dict(old.feature_named), dict(new.feature_named)
    pairs = counterparts(old, new)
    for name, feature in pairs.items():
        if feature.kind.is_numeric and old_scales[name].kind.is_numeric:
            old_scales[name] = new_scales[feature.name] = _common_scale(old_scales[name], feature)
        elif (feature.is_closed, feature.values) != (old_scales[name].is_closed, old_scales[name].values):
            # What an unlisted value counts as is a change to the input, and not to every rule on it.
            old_scales[name] = replace(old_scales[name], open=True)
            new_scales[feature.name] = replace(feature, open=True)
    new_names = {name: feature.name for name, feature in pairs.items()}
    strongest = old.vote.strongest or new.vote.strongest
    return (
        [_meaning(old, rule, old_scales, new_names, strongest) for rule in old.all_rules],
        [_meaning(new, rule, new_scales, {}, strongest) for rule in new.all_rules],
    )


def _common_scale(old: Feature, new: Feature) -> Feature:
    """A change of type or range is a change to the interface, and not to every rule on the feature."""
    if old.kind is not new.kind:
        return replace(new, kind=Kind.NUMBER, bounds=None)
    if old.bounds and new.bounds:
        return replace(new, bounds=(min(old.bounds[0], new.bounds[0]), max(old.bounds[1], new.bounds[1])))
    return replace(new, bounds=None)


def _meaning(
    model: Classifier,
    rule: AnyRule,
    scales: Mapping[str, Feature],
    new_names: Mapping[str, str],
    strongest: bool,
) -> Meaning:
    box = box_of(rule.conditions, scales)
    demands = {new_names.get(name, name): _demand(region, scales[name]) for name, region in box.items()}
    if isinstance(rule, Always):
        answer = model.class_of(rule)
        return Meaning(rule, demands, answer, answer)
    most = max(points or 0 for _, points in rule.points)
    favoured = frozenset(label for label, points in rule.points if points == most), most > 0
    # In a sum, 0 points are none. The strongest rule, though, may be one of 0 among negative ones.
    effect = frozenset((label, points) for label, points in rule.points if points or strongest)
    return Meaning(rule, demands, effect, favoured)


def _demand(region: Region, feature: Feature) -> Demand:
    least, greatest = domain(feature)
    if not region.ranges or region.ranges == valid_region(feature).ranges:
        return Demand("present" if region.ranges else "missing" if region.missing else "nothing")
    from_least, to_greatest = region.ranges[0][0] == least, region.ranges[-1][1] == greatest
    if feature.kind.is_numeric:
        shape = (("between", "above"), ("below", "outside"))[from_least][to_greatest]
        return Demand(shape, tuple(edge for ends in region.ranges for edge in ends))
    if feature.kind is Kind.FLAG:
        return Demand("set" if to_greatest else "clear")
    if negated := feature.kind is Kind.NOMINAL and region.holds(len(feature.values)):  # any unlisted value
        region = complement(region, feature)
    names = frozenset(
        name for low, high in region.ranges for name in feature.values[int(low) : int(high) + 1]
    )
    return Demand("none of" if negated else "one of", names=names)
