"""Decides which features a model cannot do without, and in which it expects values that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.table.observations import Floats, Observations

_NEW_VALUES, _NEW_SHARE = 3, 0.005


def with_marks(model: ir.Classifier, rows: Observations, features: Sequence[ir.Feature]) -> ir.Classifier:
    """Mark these features `required` and `open`, as far as the spec leaves that to training."""
    if isinstance(model.method, ir.NormalMethod):  # a new value must reach the rules, to be unusual
        rows = rows.of_class(0)
        features = [replace(f, open=True) if f.kind is ir.Kind.NOMINAL else f for f in features]
    if not features:
        return model
    marked, counts, enough = {}, rows.in_table_order(rows.counts), enough_gaps(rows.counts.sum())
    for feature in features:
        column = rows.table.columns[feature.name]
        if feature.kind is ir.Kind.NOMINAL and _expects_new_values(feature, rows, counts):
            feature = replace(feature, open=True)
        if feature.required is None and counts[np.isnan(column)].sum() < enough:
            feature = feature.marked(feature.grades, True)
        marked[feature.name] = feature
    return replace(model, features=tuple(marked.get(f.name, f) for f in model.features))


def enough_gaps(observations: float) -> float:
    """How many gaps show what one means: 1% of the rows, but 10 to 100, or 5% of a short table."""
    return min(max(10, observations / 100), 100, max(3, observations / 20))


def _expects_new_values(feature: ir.Feature, rows: Observations, counts: Floats) -> bool:
    """Good and Turing: new values turn up as often as training met a value only once, or did not list it."""
    size = len(feature.values)
    codes = np.fmin(rows.table.columns[feature.name], size + 1).astype(np.intp)  # gaps follow the unlisted
    times_met = totals = np.bincount(codes, counts, size + 1)[: size + 1]
    if rows.clusters is not None:
        pairs = np.unique(rows.clusters.astype(np.intp) * (size + 2) + codes[rows.rows])
        times_met = np.bincount(pairs % (size + 2), minlength=size + 1)
    singles = totals[:size][np.rint(times_met[:size]) == 1]
    values, weight = len(singles) + totals[size], singles.sum() + totals[size]
    return bool(values >= _NEW_VALUES and weight >= _NEW_SHARE * totals.sum())
