"""Reason codes: the points that a row would save if one feature had its best value, and no other changed.

    cost = max(0, total(own) - min(total(terms) for terms in alternatives))     where `when` holds, else 0

Points count towards the event, and a total adds the points of the terms that hold. The best value lies on the
feature's scale. A gap or a `special` value is never the best, and has a code of its own, since words such as
"Too much debt" would be untrue of it.

Features with the same words that a rule joins change together, in one code, so that the rule counts once.
The costs of codes with the same words add up. A row's reasons are the words whose cost is above 0, the
greatest first, and of equals the earlier. A row that an `always` rule or a required gap settled has none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from kora_dsl.ir.card import event_of, net_points
from kora_dsl.ir.classifier import Classifier
from kora_dsl.ir.features import Feature
from kora_dsl.ir.regions import Region, box_of, next_above, position, special_positions, valid_region
from kora_dsl.ir.rules import Condition, IsMissing, OneOf

_MOST_COMBINATIONS = 32
"""Of the values of joined features. They multiply, so only the most promising are tried."""


class Term(NamedTuple):
    conditions: tuple[Condition, ...]
    """It holds if all of them do, and so always if there are none."""
    points: int


Terms = tuple[Term, ...]


class ReasonCode(NamedTuple):
    words: str
    features: tuple[str, ...]
    when: tuple[Condition, ...]
    own: Terms
    alternatives: tuple[Terms, ...]
    """What is left of the features' rules at each choice of values that could be the best."""


def reason_codes(model: Classifier) -> list[ReasonCode] | None:
    """None for a model with no single score."""
    if (event := event_of(model)) is None:
        return None
    rules = [
        Term(rule.conditions, points) for rule in model.rules if (points := net_points(rule.points, event))
    ]
    rules_on: dict[str, list[Term]] = {}
    for rule in rules:
        for name in _tested(rule):
            rules_on.setdefault(name, []).append(rule)
    tested = [feature for feature in model.features if feature.name in rules_on]
    joined: dict[str, list[Feature]] = {}  # by their words
    for feature in tested:
        others = {name for rule in rules_on[feature.name] for name in _tested(rule)} - {feature.name}
        if any(_words(model.feature_named[name]) == _words(feature) for name in others):
            joined.setdefault(_words(feature), []).append(feature)
    codes = []
    for feature in tested:
        on_scale, *off_scale = _codes(model, feature, tuple(rules_on[feature.name]))
        if feature not in (group := joined.get(_words(feature), [])):
            codes.append(on_scale)
        elif feature is group[0]:
            codes.append(_joint_code(model, group, rules))
        codes += off_scale
    return [code for code in codes if code.alternatives]


def _codes(model: Classifier, feature: Feature, rules: Terms) -> Iterator[ReasonCode]:
    """That of the feature's scale, then one for each value off it that can cost points."""
    name, (on_scale, off_scale) = feature.name, _outcomes(model, feature, rules)
    alternatives = _contenders(on_scale)
    yield ReasonCode(_words(feature), (name,), _is_on_scale(feature), rules, alternatives)
    least = min((_extreme(min, terms) for terms in alternatives), default=0)
    for condition, own in off_scale.items():
        if _extreme(max, own) > least:
            value = condition.values[0] if isinstance(condition, OneOf) else "missing"
            yield ReasonCode(f"{name} is {value}", (name,), (condition,), own, alternatives)


def _joint_code(model: Classifier, features: Sequence[Feature], rules: Sequence[Term]) -> ReasonCode:
    """The features take their best values together. One that is off its scale stays as it is."""

    def moved(feature: Feature, terms: Terms) -> Iterator[Terms]:
        own = tuple(term for term in terms if feature.name in _tested(term))
        on_scale, off_scale = _outcomes(model, feature, own)
        kept = [term for term in terms if feature.name not in _tested(term)]
        kept += (Term((when, *t.conditions), t.points) for when, left in off_scale.items() for t in left)
        movable = _is_on_scale(feature) if off_scale else ()
        for left in on_scale or [()]:
            yield _merged([*kept, *(Term((*movable, *t.conditions), t.points) for t in left)])

    names = tuple(feature.name for feature in features)
    own = tuple(rule for rule in rules if not _tested(rule).isdisjoint(names))
    alternatives: tuple[Terms, ...] = (own,)
    for feature in features:
        found = _contenders(after for terms in alternatives for after in moved(feature, terms))
        alternatives = tuple(sorted(found, key=partial(_extreme, min))[:_MOST_COMBINATIONS])
    return ReasonCode(_words(features[0]), names, (), own, alternatives)


def _outcomes(
    model: Classifier, feature: Feature, rules: Terms
) -> tuple[list[Terms], dict[Condition, Terms]]:
    """What is left of the feature's rules on each stretch of its scale, and at each value off it."""
    name = feature.name
    regions = [box_of(rule.conditions, model.feature_named)[name] for rule in rules]
    rests = [Term(tuple(c for c in rule.conditions if c.feature != name), rule.points) for rule in rules]

    def left_at(place: float) -> Terms:
        return _merged(rest for rest, region in zip(rests, regions, strict=True) if region.holds(place))

    places: dict[Condition, float] = {OneOf(name, (v,)): position(feature, v) for v in feature.special}
    if not feature.required:
        places[IsMissing(name)] = math.nan
    on_scale = list(map(left_at, _scale_places(feature, regions)))
    return on_scale, {condition: left_at(place) for condition, place in places.items()}


def _merged(terms: Iterable[Term]) -> Terms:
    """The points that are sure, then one term for each set of conditions."""
    points: dict[tuple[Condition, ...], int] = {(): 0}
    for term in terms:
        points[term.conditions] = points.get(term.conditions, 0) + term.points
    return tuple(Term(*pair) for pair in points.items() if pair[1] or not pair[0])


def _contenders(choices: Iterable[Terms]) -> tuple[Terms, ...]:
    """Of those that differ only in their sure points, only the one with the fewest can be the best."""
    worst_first = sorted(choices, key=lambda terms: -terms[0].points)
    return tuple({terms[1:]: terms for terms in worst_first}.values())


def _extreme(end: Callable[[int, int], int], terms: Terms) -> int:
    """A bound on the total: from below with `min`, from above with `max`."""
    return sum(end(term.points, 0) if term.conditions else term.points for term in terms)


def _is_on_scale(feature: Feature) -> tuple[Condition, ...]:
    present = IsMissing(feature.name, negated=True)
    return (present, OneOf(feature.name, feature.special, negated=True)) if feature.special else (present,)


def _tested(term: Term) -> set[str]:
    return {condition.feature for condition in term.conditions}


def _words(feature: Feature) -> str:
    return feature.reason or feature.name


def _scale_places(feature: Feature, regions: Sequence[Region]) -> list[float]:
    """A value from each stretch of the scale on which the same regions hold."""
    valid, special = valid_region(feature), special_positions(feature)
    ranges = [*(ends for region in (valid, *regions) for ends in region.ranges), *((p, p) for p in special)]
    starts = {place for low, high in ranges for place in (low, next_above(feature.kind, high))}
    return sorted(place for place in starts if valid.holds(place) and place not in special)
