"""Checks that the written rules keep to `forbid` and `monotone`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

from kora_dsl import ir
from kora_dsl.diagnostics import Diagnostic, span_of
from kora_dsl.ir.regions import Region, box_of, domain, next_above


def broken_constraints(classifier: ir.Classifier) -> Iterator[Diagnostic]:
    """The classifier must have no other fault."""
    for rule in classifier.all_rules if classifier.forbid else ():
        names = {condition.feature for condition in rule.conditions}
        for first, second in classifier.forbid:
            if first in names and second in names:
                message = f'rule "{rule.name}" breaks `forbid {first} with {second}`'
                yield Diagnostic(message, span_of(rule.name), "change the rule or remove the `forbid`")
    if classifier.features and all(_can_place(classifier, rule) for rule in classifier.all_rules):
        for trend in classifier.monotone:
            yield from _against_trend(classifier, trend)


def _can_place(classifier: ir.Classifier, rule: ir.AnyRule) -> bool:
    """False while a spec's rule names a category that only the data will list."""
    features = (classifier.feature_named[c.feature] for c in rule.conditions if isinstance(c, ir.OneOf))
    return all(feature.values for feature in features if feature.kind is ir.Kind.NOMINAL)


def _against_trend(classifier: ir.Classifier, trend: ir.Monotone) -> Iterator[Diagnostic]:
    """Summed rules that differ only in this feature, like the bands of a scorecard, are judged together."""
    feature = classifier.feature_named[trend.feature]
    bands: dict[Hashable, list[tuple[str, Region, int]]] = defaultdict(list)
    for rule in classifier.all_rules:
        box = box_of(rule.conditions, classifier.feature_named)
        if (region := box.pop(trend.feature, None)) is None:
            continue
        awards = rule.points if isinstance(rule, ir.Rule) else ((rule.label, None),)
        summed = not classifier.vote.strongest and awards[0][1] is not None
        for label, points in awards:
            rises = (1 if points is None else points) * trend.direction_for(label)
            bands[frozenset(box.items()) if summed else (rule.name, label)].append((rule.name, region, rises))
    for band in bands.values():
        if culprit := _first_fall(feature, band):
            message = f'rule "{culprit}" breaks the `monotone` constraint on "{trend.feature}"'
            yield Diagnostic(message, span_of(culprit), "change the rule or remove the `monotone`")


def _first_fall(feature: ir.Feature, band: list[tuple[str, Region, int]]) -> str | None:
    """A rule at whose edge the band's total falls as the feature grows."""
    least, greatest = domain(feature)
    steps: dict[float, list[tuple[int, str]]] = defaultdict(list)
    for name, region, points in band:
        for low, high in region.ranges:
            if low > least:
                steps[low].append((points, name))
            if high < greatest:
                steps[next_above(feature.kind, high)].append((-points, name))
    return next((min(step)[1] for step in steps.values() if sum(change for change, _ in step) < 0), None)
