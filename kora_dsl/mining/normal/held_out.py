"""Learns the usual values on some rows and tries them on the others, so that a rate holds for new rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir.formulas import nodes
from kora_dsl.mining.grading import on_scale
from kora_dsl.mining.normal.usual import Floats, Usual, exceeded_by
from kora_dsl.mining.task import Task
from kora_dsl.table.derive import with_computed
from kora_dsl.table.table import Column, Table

_FOLDS = 5
_FITTED_ROWS = 20_000
_NEW_SHARE = 0.4  # of the rate, for new categories and for constants that change


class Rows:
    """A share of each observation, or of the first so many: they come in a random order."""

    def __init__(self, task: Task, shares: Floats, most: int | None = None) -> None:
        observations, chosen = task.observations, np.flatnonzero(shares)[:most]
        self.spec, self._columns, self.places = task.spec, task.table.columns, observations.rows[chosen]
        self.weights = observations.weights[chosen] * shares[chosen]
        self.counts = observations.counts[chosen] * shares[chosen]

    def column(self, feature: ir.Feature, most: int | None = None) -> Column:
        """Of one of the spec's features or of a relation, with a gap for each `special` value."""
        places = self.places[:most]
        columns = {name: self._columns[name][places] for name in operands_of(feature)}
        if feature.formula is None:
            return on_scale(feature, columns[feature.name])
        alone = replace(self.spec, features=(*(self.spec.feature_named[name] for name in columns), feature))
        return with_computed(alone, Table(len(places), columns)).columns[feature.name]


def operands_of(feature: ir.Feature) -> list[str]:
    """The two features of a relation, or else the feature itself."""
    return [
        node.name for node in nodes(feature.formula or ir.Name(feature.name)) if isinstance(node, ir.Name)
    ]


class Watch(NamedTuple):
    """A feature that gets a rule at its limits."""

    usual: Usual
    scores: bool = False
    """Whether another rule gives a point for any value outside the usual ones."""

    @property
    def cost(self) -> int:
        return self.usual.cost(self.scores)


class HeldOut(NamedTuple):
    """Each row, as seen by a fit to other rows."""

    places: NDArray[np.intp]
    weights: Floats
    counts: Floats
    points: Floats
    farthest: Floats
    """The greatest excess."""
    new_values: Floats
    """In how many of the features with fixed limits it passes them."""

    def bound(self, values: Floats, rate: float) -> float:
        """What at most this share of new rows will exceed, with a margin of one standard error.

        Rows that are too few to show such a share are taken to have an exponential tail.
        """
        count = float(self.counts.sum())
        if rate * count >= 1:
            return exceeded_by(values, self.weights, rate - math.sqrt(rate / count))
        return float(values.max()) * math.log(1 / rate) / math.log(max(count, 2))

    def has_few_new_values(self, rate: float) -> bool:
        return not exceeded_by(self.new_values, self.weights, _NEW_SHARE * rate)

    def limit(self, spent: NDArray[np.bool_], rate: float) -> float:
        """The excess that keeps to the rate, counting these rows too. Only many rows can move it inward."""
        least = 1 / math.sqrt(max(1, rate * self.counts.sum()))
        return max(least, self.bound(np.where(spent, self.farthest.max(), self.farthest), rate))


def cross_fit(task: Task, fit: Callable[[Rows], list[Watch]]) -> tuple[list[Watch], HeldOut]:
    """The fit to all observations, and how each fares under a fit to the other folds."""
    observations = task.observations
    folds = observations.folds(_FOLDS) if observations.most_folds() > 1 else []
    if not (folds := [fold for fold in folds if fold.train.any() and fold.test.any()]):
        raise KoraError("one observation cannot show what is usual", hint="train on more rows")
    parts = []
    with task.runner.reporter.stage("Learning what is usual", len(folds)) as advance:
        for fold in folds:
            parts.append(_tried(fit(Rows(task, fold.train, _FITTED_ROWS)), Rows(task, fold.test)))
            advance(1)
    held_out = HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
    return fit(Rows(task, np.ones(len(observations)), _FITTED_ROWS)), held_out


def _tried(watches: list[Watch], rows: Rows) -> HeldOut:
    points, farthest, new_values = np.zeros((3, len(rows.places)))
    for usual, scores in watches:
        excess = usual.excess(rows.column(usual.feature))
        points += scores & (excess > 0)
        if usual.is_fixed:
            new_values += excess > 1
        else:
            np.maximum(farthest, excess, out=farthest)
    return HeldOut(rows.places, rows.weights, rows.counts, points, farthest, new_values)
