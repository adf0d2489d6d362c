"""A model's scoring rules regrouped by feature, so that a score can be added up with a pencil."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from kora_dsl.ir.classifier import Classifier
from kora_dsl.ir.features import Feature, Kind
from kora_dsl.ir.regions import Region, box_of, next_below, position, region_of, special_positions
from kora_dsl.ir.rules import Bound, Condition, Interval, IsMissing, IsSet, OneOf, Rule
from kora_dsl.ir.settings import NormalMethod, ScorecardMethod

Points = tuple[int | None, ...]
"""One for each of a card's scores. None is no points at all, which under `by strongest` differs from 0."""


class Edge(NamedTuple):
    """Where one range of a feature ends and the next begins."""

    cut: str
    closes: bool
    """Whether the cut itself belongs to the range below."""


class Line(NamedTuple):
    conditions: tuple[Condition, ...]
    points: Points


@dataclass(frozen=True)
class Card:
    event: str | None
    """The class that a single score counts for. None where each class has a score of its own."""
    start: tuple[int, ...]
    bands: dict[str, list[Line]]
    """By feature. Every value falls in exactly one band, and the last band is the gap."""
    joint: list[Line]
    """The rules that test several features."""


def card_of(model: Classifier) -> Card:
    event = event_of(model)
    alone: dict[str, list[Line]] = {}
    joint: list[Line] = []
    for rule in model.rules:
        line = Line(rule.conditions, _points(model, rule, event))
        name, *others = {condition.feature for condition in rule.conditions}
        (joint if others else alone.setdefault(name, [])).append(line)
    bands = {f.name: _bands(model, f, alone[f.name]) for f in model.features if f.name in alone}
    start = model.base_scores if event is None else (_start(model, event),)
    return Card(event, start, bands, joint)


def event_of(model: Classifier) -> str | None:
    """Two classes that sum their points need only one score. It counts for the class that is looked for."""
    if len(model.classes) != 2 or model.vote.strongest:
        return None
    if model.vote.cutoff:
        return model.vote.cutoff[0]
    if isinstance(model.method, NormalMethod):
        return model.classes[1]
    if goals := dict(model.vote.recall or model.vote.cost):
        return max(goals, key=goals.__getitem__)
    answers = dict(model.trained.answers if model.trained and model.method else ())
    if not answers and len(scored := _scored_classes(model)) == 1:  # which a miner names is an accident
        return scored.pop()
    return min(reversed(model.classes), key=lambda label: answers.get(label, 0))


def even_score(model: Classifier, event: str) -> int:
    """The score at which the two classes tie: lead of the event = score - even score."""
    code = model.class_codes[event]
    return _start(model, event) - model.base_scores[code] + model.base_scores[1 - code]


def neutral_score(model: Classifier, event: str) -> float:
    """The score whose risk is a half: log odds of the event = scale * (score - neutral score)."""
    code = model.class_codes[event]
    return even_score(model, event) + model.shifts[code] - model.shifts[1 - code]


def risk_of(model: Classifier, event: str, score: float) -> float:
    """The event's probability at a score, for a model with a scale."""
    assert model.scale is not None
    log_odds = model.scale * (score - neutral_score(model, event))
    return (1 + math.tanh(log_odds / 2)) / 2  # the logistic function, without overflow


def scaling_of(model: Classifier) -> tuple[float, float] | None:
    """(a, b) in: scaled score = a - b * score. It rises by `double` each time the odds of the event halve."""
    scaling = model.method.scaling if isinstance(model.method, ScorecardMethod) else None
    if scaling is None or model.scale is None or (event := event_of(model)) is None:
        return None
    per_point = scaling.double * model.scale / math.log(2)
    at_even_odds = scaling.score - scaling.double * math.log2(scaling.odds)
    return at_even_odds + per_point * neutral_score(model, event), per_point


def choices(card: Card) -> list[list[int]]:
    """What each feature, and each joint rule, can add to a single score."""
    alone = [[line.points[0] or 0 for line in bands] for bands in card.bands.values()]
    return alone + [[0, line.points[0] or 0] for line in card.joint]


def edges_of(feature: Feature, conditions: Iterable[Condition]) -> list[Edge]:
    """Ascending: every place on an ordered feature where one of the conditions starts or stops holding."""
    edges = []
    for condition in conditions:
        if isinstance(condition, Bound):
            edges.append(Edge(condition.cut, condition.operator in ("<=", ">")))
        elif isinstance(condition, Interval):
            edges += (
                Edge(condition.low, not condition.low_closed),
                Edge(condition.high, condition.high_closed),
            )
        elif isinstance(condition, OneOf):
            edges += (Edge(value, closes) for value in condition.values for closes in (False, True))

    def greatest_below(edge: Edge) -> tuple[float, bool]:
        place = position(feature, edge.cut)
        top = place if edge.closes else next_below(feature.kind, place)
        return top, edge.closes or top < place  # nothing lies below minus infinity

    by_top = {greatest_below(edge): edge for edge in edges}
    return [by_top[top] for top in sorted(by_top)]


def between(name: str, low: Edge | None, high: Edge | None) -> Condition:
    """The range from one edge to another. None leaves that end open."""
    if low and high:
        if low.cut == high.cut and high.closes and not low.closes:
            return OneOf(name, (low.cut,))
        return Interval(name, low.cut, high.cut, not low.closes, high.closes)
    if high:
        return Bound(name, "<=" if high.closes else "<", high.cut)
    return Bound(name, ">" if low.closes else ">=", low.cut) if low else Bound(name, ">=", "-inf")


def _scored_classes(model: Classifier) -> set[str]:
    return {label for rule in model.rules for label, points in rule.points if points}


def net_points(points: Iterable[tuple[str, int | None]], event: str) -> int:
    """Points for the other class count against the event."""
    return sum((given or 0) * (1 if label == event else -1) for label, given in points)


def _start(model: Classifier, event: str) -> int:
    """Where only the event earns points, the score is its own. Otherwise it is its lead."""
    return (
        dict(model.base).get(event, 0) if _scored_classes(model) <= {event} else net_points(model.base, event)
    )


def _points(model: Classifier, rule: Rule, event: str | None) -> Points:
    if event is not None:
        return (net_points(rule.points, event),)
    given = dict(rule.points)
    return tuple(given.get(label, None if model.vote.strongest else 0) for label in model.classes)


def _bands(model: Classifier, feature: Feature, rules: Sequence[Line]) -> list[Line]:
    name = feature.name
    regions = [box_of(rule.conditions, model.feature_named)[name] for rule in rules]

    def total(lines: Iterable[Line]) -> Points:
        columns = zip((None,) * len(rules[0].points), *(line.points for line in lines), strict=True)
        given = ([points for points in column if points is not None] for column in columns)
        return tuple(max(points, default=None) if model.vote.strongest else sum(points) for points in given)

    def points_at(places: Sequence[float]) -> list[Points]:
        return [total(rules[rule] for rule in firing) for firing in _holding(regions, places)]

    if feature.kind.is_numeric:
        edges = edges_of(feature, (condition for rule in rules for condition in rule.conditions))
        bands = _number_bands(feature, edges, points_at)
    elif feature.kind is Kind.FLAG:
        no, yes = points_at([0, 1])
        bands = [Line((IsSet(name),), yes), Line((IsSet(name, negated=True),), no)]
    else:
        bands = _category_bands(feature, points_at(range(len(feature.values) + 1)))
    on_gap = total(rule for rule, region in zip(rules, regions, strict=True) if region.missing)
    return [*bands, Line((IsMissing(name),), on_gap)]


def _holding(regions: Sequence[Region], places: Sequence[float]) -> list[list[int]]:
    """For each of the ascending places, the regions that hold it."""
    found: list[list[int]] = [[] for _ in places]
    for number, region in enumerate(regions):
        for low, high in region.ranges:
            for holders in found[bisect_left(places, low) : bisect_right(places, high)]:
                holders.append(number)
    return found


def _number_bands(
    feature: Feature, edges: Sequence[Edge], points_at: Callable[[Sequence[float]], list[Points]]
) -> list[Line]:
    """Neighbouring ranges with equal points share a band. Each special value has its own."""
    name, special = feature.name, special_positions(feature)
    top_from = {}  # by the least value of each range that holds any
    for low, high in pairwise([None, *edges, None]):
        ranges = region_of(between(name, low, high), feature).ranges
        if ranges and ranges[0][0] not in special:
            top_from[ranges[0][0]] = high
    cells = zip(points_at(list(top_from)), top_from.values(), strict=True)
    runs = [list(run)[-1] for _, run in groupby(cells, key=lambda cell: cell[0])]
    ends = pairwise([None, *(top for _, top in runs[:-1]), None])
    bands = [Line((between(name, *pair),), points) for pair, (points, _) in zip(ends, runs, strict=False)]
    return bands + [Line((OneOf(name, (v,)),), *points_at([position(feature, v)])) for v in feature.special]


def _category_bands(feature: Feature, points: Sequence[Points]) -> list[Line]:
    """Categories with equal points share a band. The last of `points` is for a value that is not listed."""
    alike: dict[Points, list[str]] = {}
    for value, earned in zip(feature.values, points, strict=False):
        alike.setdefault(earned, []).append(value)
    if takes_others := feature.kind is Kind.NOMINAL and not feature.is_closed:
        alike.pop(points[-1], None)
    bands = [Line((OneOf(feature.name, tuple(values)),), earned) for earned, values in alike.items()]
    if takes_others:
        named = tuple(value for values in alike.values() for value in values)
        bands.append(Line((OneOf(feature.name, named, negated=True),), points[-1]))
    return bands
