"""Rows that show any slip in generated code: on and beside every cut, gap and range limit."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import Rows, table_of
from kora_dsl.codegen.c.interface import Field, Interface
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.ir import AnyRule, Classifier, Feature, Kind
from kora_dsl.ir.regions import Region, box_of, domain, next_above, next_below, region_of

_MIXED_ROWS = 300
_UNSHARED_PROBES = 3_000
"""With more than this, probes of different features share a row. Each rule's own flag still shows a slip."""

Setting = dict[str, float]
"""Values for some of a row's features."""


def probe_rows(model: Classifier, interface: Interface) -> Rows:
    """The same rows on every run."""
    landmarks = _landmarks(model)
    witnesses = [_witness(rule, model) for rule in model.all_rules]
    settings = [
        setting
        for rule, witness in zip(model.all_rules, witnesses, strict=True)
        for setting in _around_rule(rule, witness, model)
    ]
    if len(settings) > _UNSHARED_PROBES:
        settings = _shared(settings)
    mixed = _filled(model, _mixtures(landmarks, len(settings) + _MIXED_ROWS), settings)
    # With gaps elsewhere, few other rules fire to mask this one's points or verdict.
    alone = _filled(model, np.full((len(witnesses) + 1, len(landmarks)), np.nan), witnesses)
    extremes = [
        {feature.name: value}
        for feature in model.needed_features
        for value in _extremes(interface.fields[feature.name], model)
    ]
    decided = np.tile(_clearest_row(model, mixed), (len(extremes), 1))
    return np.concatenate([mixed, alone, _filled(model, decided, extremes)])


def _around_rule(rule: AnyRule, witness: Setting, model: Classifier) -> Iterator[Setting]:
    """Each condition at its edges while the others hold, so that it alone settles whether the rule fires."""
    changes: dict[tuple[str, float], None] = {}
    for condition in rule.conditions:
        feature = model.feature_named[condition.feature]
        for value in (*_edges(region_of(condition, feature), feature), math.nan):
            changes[feature.name, value] = None
    yield witness
    yield from (witness | {name: value} for name, value in changes if value != witness[name])


def _shared(settings: list[Setting]) -> list[Setting]:
    """Each setting joins the row after the last that has a value for any of its features."""
    rows: list[Setting] = []
    first_free: dict[str, int] = {}
    for setting in settings:
        row = max(first_free.get(name, 0) for name in setting)
        if row == len(rows):
            rows.append({})
        rows[row] |= setting
        first_free |= dict.fromkeys(setting, row + 1)
    return rows


def _witness(rule: AnyRule, model: Classifier) -> Setting:
    """Values on which the rule fires, if it can. They are finite where possible."""
    box = box_of(rule.conditions, model.feature_named)
    return {
        name: min(region.ranges[0], key=abs) if region.ranges else math.nan for name, region in box.items()
    }


def _edges(region: Region, feature: Feature) -> list[float]:
    """The values on either side of each place where the region starts or ends; if none, the extremes."""
    least, greatest = domain(feature)
    edges = []
    for low, high in region.ranges:
        edges += [next_below(feature.kind, low), low] if low > least else []
        edges += [high, next_above(feature.kind, high)] if high < greatest else []
    return edges or [least, greatest]


def _landmarks(model: Classifier) -> list[list[float]]:
    """For each needed feature, the values at which some condition changes."""
    found = {feature.name: set(domain(feature)) for feature in model.needed_features}
    for condition in {condition for rule in model.all_rules for condition in rule.conditions}:
        feature = model.feature_named[condition.feature]
        found[feature.name].update(_edges(region_of(condition, feature), feature))
    return [sorted(values) for values in found.values()]


def _mixtures(landmarks: list[list[float]], count: int) -> Rows:
    # Not numpy's generator, whose stream may change from one release to the next.
    rng = random.Random(0)
    rows = np.empty((count, len(landmarks)))
    for column, values in enumerate(landmarks):
        rows[:, column] = rng.choices(values, k=count)
    return rows


def _filled(model: Classifier, rows: Rows, settings: list[Setting]) -> Rows:
    columns = {feature.name: column for column, feature in enumerate(model.needed_features)}
    for row, setting in zip(rows, settings, strict=False):
        for name, value in setting.items():
            row[columns[name]] = value
    return rows


def _clearest_row(model: Classifier, rows: Rows) -> NDArray[np.float64]:
    """One that the vote decides, other than as `otherwise` would, so that a gap changes its answer."""
    outcome = vote.decide(model, table_of(model, rows)[0])
    is_voted = outcome.reasons == vote.Reason.VOTE
    is_distinct = outcome.decisions != model.class_codes.get(model.vote.fallback or "", vote.ABSTAIN)
    row: NDArray[np.float64] = rows[np.argmax(is_voted & is_distinct)]
    return row


def _extremes(field: Field, model: Classifier) -> list[float]:
    """Gaps, the ends of the range, and the invalid values just past them that the field can hold."""
    feature, storage = field.feature, field.storage
    low, high = domain(feature)
    if field.members:
        return [math.nan, low, high, high + 1, -2]
    markers = gaps_of(model).numbers_as(feature.kind)
    if feature.kind is not Kind.INTEGER:
        return [math.nan, -math.nan, low, high, 0.0, -0.0, *markers]
    assert storage.limits is not None
    least, greatest = storage.limits
    values = (low - 1, low, high, high + 1, least, greatest, *markers)
    return [math.nan, *(v for v in values if least <= v <= greatest and v != storage.marker and v == int(v))]
