"""Decides which features a model cannot do without, and in which it expects values that it has not seen."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.table.observations import Observations

_NEW_VALUES, _NEW_SHARE = 3, 0.005


def with_marks(
    classifier: ir.Classifier, observations: Observations, features: Iterable[ir.Feature]
) -> ir.Classifier:
    """Mark these features `required` and `open`, as far as the spec leaves that to training."""
    if isinstance(classifier.method, ir.NormalMethod):  # a new value must reach the rules, to be unusual
        observations = observations.of_class(0)
        features = [replace(f, open=True) if f.kind is ir.Kind.NOMINAL else f for f in features]
    marked = {feature.name: _marked(feature, observations) for feature in features}
    if not marked:
        return classifier
    return replace(classifier, features=tuple(marked.get(f.name, f) for f in classifier.features))


def enough_gaps(observations: float) -> float:
    """How many gaps show what one means: 1% of the rows, but 10 to 100, or 5% of a short table."""
    return min(max(10, observations / 100), 100, max(3, observations / 20))


def _marked(feature: ir.Feature, observations: Observations) -> ir.Feature:
    if feature.kind is ir.Kind.NOMINAL and _expects_new_values(feature, observations):
        feature = replace(feature, open=True)
    if feature.required is not None:
        return feature
    is_gap = np.isnan(observations.table.columns[feature.name])
    gaps = observations.counts[is_gap[observations.rows]].sum() if is_gap.any() else 0
    return replace(feature, required=True) if gaps < enough_gaps(observations.counts.sum()) else feature


def _expects_new_values(feature: ir.Feature, observations: Observations) -> bool:
    """Good and Turing: new values turn up as often as training met a value only once, or did not list it."""
    column, size = observations.table.columns[feature.name][observations.rows], len(feature.values)
    present = np.flatnonzero(~np.isnan(column))
    codes = column[present].astype(np.intp)
    totals = np.bincount(codes, observations.counts[present], size + 1)
    times_met = totals
    if observations.clusters is not None:
        pairs = np.unique(observations.clusters[present].astype(np.intp) * (size + 1) + codes)
        times_met = np.bincount(pairs % (size + 1), minlength=size + 1)
    is_single = np.rint(times_met[:size]) == 1
    values, rows = is_single.sum() + totals[size], totals[:size] @ is_single + totals[size]
    return bool(values >= _NEW_VALUES and rows >= _NEW_SHARE * totals.sum())
