"""Checks that the written rules keep to `forbid`, `monotone` and `missing`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

from kora_dsl import ir
from kora_dsl.diagnostics import Diagnostic, span_of
from kora_dsl.ir.regions import (
    Box,
    Region,
    box_of,
    domain,
    next_above,
    position,
    region_of,
    special_positions,
)
from kora_dsl.language.words import is_gap_code, is_number


def broken_constraints(classifier: ir.Classifier) -> Iterator[Diagnostic]:
    """The classifier must have no other fault."""
    for rule in classifier.all_rules if classifier.forbid else ():
        names = {name for c in rule.conditions for name in classifier.sources.get(c.feature, [c.feature])}
        for first, second in classifier.forbid:
            if first in names and second in names:
                message = f'rule "{rule.name}" breaks `forbid {first} with {second}`'
                yield Diagnostic(message, span_of(rule.name), "change the rule or remove the `forbid`")
    for feature in classifier.testable_features:
        if feature.formula:
            yield from _through_formula(classifier, feature.name)
    rules = classifier.all_rules
    if classifier.monotone and classifier.features and all(_can_place(classifier, rule) for rule in rules):
        answering = [
            r for r in rules if isinstance(r, ir.Rule) or r.label not in ("", classifier.abstain_label)
        ]
        boxes = [(rule, box_of(rule.conditions, classifier.feature_named)) for rule in answering]
        for trend in classifier.monotone:
            yield from _against_trend(classifier, trend, [pair for pair in boxes if trend.feature in pair[1]])


def _through_formula(classifier: ir.Classifier, name: str) -> Iterator[Diagnostic]:
    """A rule on a computed feature is a rule on all that it reads."""
    read = classifier.sources[name]
    for first, second in classifier.forbid:
        if first in read and second in read:
            message = f'a rule on "{name}" would break `forbid {first} with {second}`'
            yield Diagnostic(message, span_of(name), "remove the feature or the `forbid`")
    for trend in classifier.monotone:
        if trend.feature in read - {name}:
            message = f'a rule on "{name}" could break `monotone` for "{trend.feature}", which it reads'
            yield Diagnostic(message, span_of(trend.feature), f'put the `monotone` on "{name}" instead')


def tested_gap_codes(classifier: ir.Classifier) -> Iterator[Diagnostic]:
    """A gap code is read as a gap, so a rule that looks for it would never fire."""
    has_codes = classifier.data.missing or any(feature.missing for feature in classifier.features)
    for rule in classifier.all_rules if has_codes else ():
        if classifier.format == 1 or (rule.covers and not any(count for _, count in rule.covers)):
            continue  # format 1 allowed them, and its models must open, also once they are saved again
        for condition in rule.conditions:
            feature = classifier.feature_named.get(condition.feature)
            codes = classifier.gap_codes(feature) if feature else classifier.data.missing
            if codes and (code := _tested_code(condition, feature, codes)) is not None:
                message = f'rule "{rule.name}" looks for {code}, which `missing` makes a gap'
                hint = f"write `{condition.feature} is missing`, or take {code} out of `missing`"
                yield Diagnostic(message, span_of(condition.feature), hint)


def _tested_code(condition: ir.Condition, feature: ir.Feature | None, codes: tuple[str, ...]) -> str | None:
    if isinstance(condition, ir.OneOf):
        return next((v for v in condition.values if not condition.negated and is_gap_code(v, codes)), None)
    if not feature or not feature.kind.is_numeric or isinstance(condition, ir.IsMissing):
        return None
    code_at = {position(feature, code): code for code in codes if is_number(code)}
    ranges = region_of(condition, feature).ranges
    is_only_codes = ranges and all(low == high and low in code_at for low, high in ranges)
    return code_at[ranges[0][0]] if is_only_codes else None


def _can_place(classifier: ir.Classifier, rule: ir.AnyRule) -> bool:
    """False while a spec's rule names a category that only the data will list."""
    features = (classifier.feature_named[c.feature] for c in rule.conditions if isinstance(c, ir.OneOf))
    return all(feature.values for feature in features if feature.kind is ir.Kind.NOMINAL)


def _against_trend(
    classifier: ir.Classifier, trend: ir.Monotone, rules: list[tuple[ir.AnyRule, Box]]
) -> Iterator[Diagnostic]:
    """Summed rules that differ only in this feature, like the bands of a scorecard, are judged together."""
    feature = classifier.feature_named[trend.feature]
    bands: dict[Hashable, list[tuple[str, Region, int]]] = defaultdict(list)
    for rule, box in rules:
        region, rest = box[trend.feature], frozenset(item for item in box.items() if item[0] != trend.feature)
        awards = rule.points if isinstance(rule, ir.Rule) else ((rule.label, None),)
        summed = not classifier.vote.strongest and awards[0][1] is not None
        for label, points in awards:
            rises = (1 if points is None else points) * trend.direction_for(label)
            bands[rest if summed else (rule.name, label)].append((rule.name, region, rises))
    for band in bands.values():
        if culprit := _first_fall(feature, band):
            message = f'rule "{culprit}" breaks the `monotone` constraint on "{trend.feature}"'
            yield Diagnostic(message, span_of(culprit), "change the rule or remove the `monotone`")


def _first_fall(feature: ir.Feature, band: list[tuple[str, Region, int]]) -> str | None:
    """A rule at whose edge the band's total falls as the feature grows."""
    special = special_positions(feature)

    def on_scale(value: float) -> float:
        while value in special and value < math.inf:
            value = next_above(feature.kind, value)
        return value

    least, greatest = domain(feature)
    steps: dict[float, list[tuple[int, str]]] = defaultdict(list)
    for name, region, points in band:
        for low, high in region.ranges:
            steps[on_scale(low)].append((points, name))
            if high < math.inf:
                steps[on_scale(next_above(feature.kind, high))].append((-points, name))
    inner = (step for at, step in steps.items() if on_scale(least) < at <= greatest)
    return next((min(step)[1] for step in inner if sum(change for change, _ in step) < 0), None)
