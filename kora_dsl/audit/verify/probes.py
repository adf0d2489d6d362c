"""Rows that show any slip in generated code: on and beside every cut, gap and range limit."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import Rows, outcome_of, table_of
from kora_dsl.audit.verify.c_code import fields_read
from kora_dsl.audit.verify.solving import computed_probes, value_in
from kora_dsl.codegen.c.interface import Field, interface_of
from kora_dsl.codegen.inputs import Input
from kora_dsl.codegen.lowering import Program
from kora_dsl.ir import Condition, Feature
from kora_dsl.ir.formulas import LEAST_NORMAL
from kora_dsl.ir.regions import (
    Region,
    box_of,
    domain,
    next_above,
    next_below,
    region_of,
    special_positions,
    valid_region,
)

_MIXED_ROWS = 300
_UNSHARED_PROBES = 3_000
"""With more than this, probes of different features share a row. Each rule's own flag still shows a slip."""

Setting = dict[str, float]
"""Values for some of a row's features."""


def probe_rows(program: Program) -> Rows:
    """The same rows on every run."""
    model, landmarks = program.model, _landmarks(program)
    inputs = {source.feature.name: source.feature for source in program.inputs}
    direct = [[c for c in rule.conditions if c.feature in inputs] for rule in model.all_rules]
    witnesses = [_witness(conditions, inputs) for conditions in direct]
    settings = [
        setting
        for conditions, witness in zip(direct, witnesses, strict=True)
        if conditions
        for setting in _around_rule(conditions, witness, inputs)
    ]
    if len(settings) > _UNSHARED_PROBES:
        settings = _shared(settings)
    mixed = _filled(program, _mixtures(landmarks, len(settings) + _MIXED_ROWS), settings)
    mixed = np.concatenate([mixed, computed_probes(program)])
    # With gaps elsewhere, few other rules fire to mask this one's points or verdict.
    alone = _filled(program, np.full((len(witnesses) + 1, len(landmarks)), np.nan), witnesses)
    extremes = [
        {source.feature.name: value}
        for source, field in zip(program.inputs, fields_read(program, interface_of(program)), strict=True)
        for value in _extremes(source, field)
    ]
    decided = np.tile(_clearest_row(program, mixed), (len(extremes), 1))
    return np.concatenate([mixed, alone, _filled(program, decided, extremes)])


def _around_rule(
    conditions: Sequence[Condition], witness: Setting, inputs: Mapping[str, Feature]
) -> Iterator[Setting]:
    """Each condition at its edges while the others hold, so that it alone settles whether the rule fires."""
    changes: dict[tuple[str, float], None] = {}
    for condition in conditions:
        feature = inputs[condition.feature]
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


def _witness(conditions: Sequence[Condition], inputs: Mapping[str, Feature]) -> Setting:
    return {name: value_in(region) for name, region in box_of(conditions, inputs).items()}


def _edges(region: Region, feature: Feature) -> list[float]:
    """The values on either side of each place where the region starts or ends; if none, the extremes."""
    least, greatest = domain(feature)
    edges = []
    for low, high in region.ranges:
        edges += [next_below(feature.kind, low), low] if low > least else []
        edges += [high, next_above(feature.kind, high)] if high < greatest else []
    return [*filter(valid_region(feature).holds, edges or [least, greatest]), *special_positions(feature)]


def _landmarks(program: Program) -> list[list[float]]:
    """For each input, the values at which some condition changes."""
    found = []
    for feature, *_ in program.inputs:
        regions = {region_of(c, feature) for c in set(program.model.conditions_on.get(feature.name, ()))}
        found.append(sorted({*domain(feature), *(edge for r in regions for edge in _edges(r, feature))}))
    return found


def _mixtures(landmarks: list[list[float]], count: int) -> Rows:
    # Not numpy's generator, whose stream may change from one release to the next.
    rng = random.Random(0)
    rows = np.empty((count, len(landmarks)))
    for column, values in enumerate(landmarks):
        rows[:, column] = rng.choices(values, k=count)
    return rows


def _filled(program: Program, rows: Rows, settings: list[Setting]) -> Rows:
    columns = {source.feature.name: column for column, source in enumerate(program.inputs)}
    for row, setting in zip(rows, settings, strict=False):
        for name, value in setting.items():
            row[columns[name]] = value
    return rows


def _clearest_row(program: Program, rows: Rows) -> NDArray[np.float64]:
    """One that the vote decides, other than as `otherwise` would, so that a gap changes its answer."""
    outcome = outcome_of(program, table_of(program, rows)[0])
    is_clear = (outcome.reasons == vote.Reason.VOTE) & (outcome.decisions != program.vote.otherwise)
    row: NDArray[np.float64] = rows[np.argmax(is_clear)]
    return row


def _extremes(source: Input, field: Field) -> list[float]:
    """Gaps, the ends of the range, and the invalid values just past them that the field can hold."""
    feature, storage = field.feature, field.storage
    low, high = domain(feature)
    if field.members:
        return [math.nan, low, high, high + 1, len(field.members), -2, *source.gap_positions]
    codes = [*source.gap_numbers, *special_positions(feature)]
    if storage.limits is None:
        tiny = [next_above(feature.kind, 0.0), LEAST_NORMAL[feature.kind]]
        return [math.nan, -math.nan, low, high, 0.0, -0.0, *tiny, *codes]
    least, greatest = storage.limits if feature.formula is None else (low, high)  # as a statistic always is
    values = (
        low - 1,
        low,
        high,
        high + 1,
        least,
        greatest,
        *(c + step for c in codes for step in (-1, 0, 1)),
    )
    return [math.nan, *(v for v in values if least <= v <= greatest and v != storage.marker and v == int(v))]
