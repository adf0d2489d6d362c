"""Reason codes: the points that a row would save if one feature had its best value, and no other changed.

    cost = max(0, total(own) - min(total(terms) for terms in alternatives))     where `when` holds, else 0

Points count towards the event, and a total adds the points of the terms that hold. The best value lies on the
feature's scale. A gap or a `special` value is never the best, and has a code of its own, since words such as
"Too much debt" would be untrue of it.

The costs of codes with the same words add up. A row's reasons are the words whose cost is above 0, the
greatest first, and of equals the earlier. A row that an `always` rule or a required gap settled has none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kora_dsl.ir.card import event_of, net_points
from kora_dsl.ir.classifier import Classifier
from kora_dsl.ir.features import Feature
from kora_dsl.ir.regions import Region, box_of, next_above, position, special_positions, valid_region
from kora_dsl.ir.rules import Condition, IsMissing, OneOf


class Term(NamedTuple):
    conditions: tuple[Condition, ...]
    """It holds if all of them do, and so always if there are none."""
    points: int


Terms = tuple[Term, ...]


class ReasonCode(NamedTuple):
    words: str
    feature: str
    when: tuple[Condition, ...]
    own: Terms
    alternatives: tuple[Terms, ...]
    """What is left of the feature's rules at each value that could be its best."""


def reason_codes(model: Classifier) -> list[ReasonCode] | None:
    """None for a model with no single score."""
    if (event := event_of(model)) is None:
        return None
    rules_on: dict[str, list[Term]] = {}
    for rule in model.rules:
        if points := net_points(rule.points, event):
            for name in {condition.feature for condition in rule.conditions}:
                rules_on.setdefault(name, []).append(Term(rule.conditions, points))
    tested = (feature for feature in model.features if feature.name in rules_on)
    return [code for feature in tested for code in _codes(model, feature, rules_on[feature.name])]


def _codes(model: Classifier, feature: Feature, rules: Sequence[Term]) -> Iterator[ReasonCode]:
    name = feature.name
    regions = [box_of(rule.conditions, model.feature_named)[name] for rule in rules]
    rests = [Term(tuple(c for c in rule.conditions if c.feature != name), rule.points) for rule in rules]

    def left_at(place: float) -> Terms:
        """The points that this value is sure of, then the joint rules that still depend on the others."""
        held = [rest for rest, region in zip(rests, regions, strict=True) if region.holds(place)]
        sure = sum(rest.points for rest in held if not rest.conditions)
        return Term((), sure), *(rest for rest in held if rest.conditions)

    # Of the values with the same joint rules, only the one that is sure of the fewest points can be the best.
    worst_first = sorted(map(left_at, _scale_places(feature, regions)), key=lambda terms: -terms[0].points)
    if not (alternatives := tuple({terms[1:]: terms for terms in worst_first}.values())):
        return
    on_scale: list[Condition] = [IsMissing(name, negated=True)]
    on_scale += [OneOf(name, feature.special, negated=True)] * bool(feature.special)
    yield ReasonCode(feature.reason or name, name, tuple(on_scale), tuple(rules), alternatives)

    off_scale: dict[str, tuple[Condition, float]] = {
        value: (OneOf(name, (value,)), position(feature, value)) for value in feature.special
    }
    if not feature.required:
        off_scale["missing"] = IsMissing(name), math.nan
    least = min(sure.points + sum(min(t.points, 0) for t in joint) for sure, *joint in alternatives)
    for words, (condition, place) in off_scale.items():
        sure, *joint = own = left_at(place)
        if sure.points + sum(max(term.points, 0) for term in joint) > least:
            yield ReasonCode(f"{name} is {words}", name, (condition,), own, alternatives)


def _scale_places(feature: Feature, regions: Sequence[Region]) -> list[float]:
    """A value from each stretch of the scale on which the same regions hold."""
    valid, special = valid_region(feature), special_positions(feature)
    ranges = [*(ends for region in (valid, *regions) for ends in region.ranges), *((p, p) for p in special)]
    starts = {place for low, high in ranges for place in (low, next_above(feature.kind, high))}
    return sorted(place for place in starts if valid.holds(place) and place not in special)
