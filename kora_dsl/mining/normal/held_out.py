"""Fits on some of the rows and tests on the others, so that a rate of alarms holds for new rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError
from kora_dsl.mining.grading import on_scale
from kora_dsl.mining.normal.ranges import Floats, exceeded_by
from kora_dsl.mining.normal.selection import Correlations
from kora_dsl.runner import Runner
from kora_dsl.table.derive import with_computed
from kora_dsl.table.observations import Observations
from kora_dsl.table.table import Column, Table

Fit = TypeVar("Fit")

_FOLDS = 5
_ROWS_FOR_RANGES, _ROWS_FOR_CORRELATIONS = 20_000, 2_000


class Rows:
    """Some of the observations, with any feature's column on demand."""

    def __init__(
        self, spec: ir.Classifier, observations: Observations, shares: Floats, most: int | None = None
    ):
        chosen = np.flatnonzero(shares)[:most]  # they come in a random order
        self.spec, self._table, self.places = spec, observations.table, observations.rows[chosen]
        self.weights = (observations.weights * shares)[chosen]
        self.count = float((observations.counts * shares)[chosen].sum())

    def column(self, feature: ir.Feature, most: int | None = None) -> Column:
        places = self.places[:most]
        if feature.formula is None:
            return on_scale(feature, self._table.columns[feature.name][places])
        operands = tuple(self.spec.feature_named[name] for name in operands_of(feature))
        table = Table(len(places), {f.name: self._table.columns[f.name][places] for f in operands})
        return with_computed(replace(self.spec, features=(*operands, feature)), table).columns[feature.name]


def operands_of(feature: ir.Feature) -> list[str]:
    """The two features of a relation, or else the feature itself."""
    if feature.formula is None:
        return [feature.name]
    return [node.name for node in ir.formulas.nodes(feature.formula) if isinstance(node, ir.Name)]


def correlations(rows: Rows, most: int | None, free: frozenset[str]) -> Correlations:
    spec = rows.spec
    features = sorted((f for f in spec.features if (f.name, f.name) not in spec.forbid), key=lambda f: f.name)
    columns = {feature.name: rows.column(feature, _ROWS_FOR_CORRELATIONS) for feature in features}
    return Correlations(features, columns, rows.weights[:_ROWS_FOR_CORRELATIONS], most, free)


class HeldOut(NamedTuple):
    """What each row scored under a fit that did not see it."""

    scores: Floats
    """Shape (kinds of score, rows)."""
    weights: Floats
    count: float
    """How many observations the rows are."""

    def bound(self, scores: Floats, rate: float) -> float:
        """What at most this share of new rows will exceed, with a margin of one standard error.

        Too few rows to show such a share are taken to have an exponential tail.
        """
        if (expected := rate * self.count) >= 1:
            return exceeded_by(scores, self.weights, rate * (1 - expected**-0.5))
        return float(scores.max()) * math.log(1 / rate) / math.log(max(self.count, 2))


def cross_fit(
    spec: ir.Classifier,
    observations: Observations,
    fit: Callable[[Rows], Fit],
    score: Callable[[Fit, Rows], Floats],
    runner: Runner,
) -> tuple[Fit, HeldOut]:
    """The fit to all rows, and the scores of each fold."""
    if observations.most_folds() < 2:
        raise KoraError("one observation cannot show what is usual", hint="give more rows, or more groups")
    folds = [fold for fold in observations.folds(_FOLDS) if fold.train.any() and fold.test.any()]
    tests = [Rows(spec, observations, fold.test) for fold in folds]
    scores = []
    with runner.reporter.stage("Learning what is usual", len(folds)) as advance:
        for fold, test in zip(folds, tests, strict=True):
            scores.append(score(fit(Rows(spec, observations, fold.train, _ROWS_FOR_RANGES)), test))
            advance(1)
    held_out = HeldOut(np.hstack(scores), np.hstack([t.weights for t in tests]), sum(t.count for t in tests))
    return fit(Rows(spec, observations, np.ones(len(observations)), _ROWS_FOR_RANGES)), held_out
