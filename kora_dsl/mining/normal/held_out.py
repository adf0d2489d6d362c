"""Learns the usual values on some rows and tries them on the others, so that a rate holds for new rows."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir.formulas import nodes
from kora_dsl.mining.normal.usual import Usual, exceeded_by
from kora_dsl.mining.task import Task
from kora_dsl.table.derive import on_scale, with_computed
from kora_dsl.table.observations import Floats, Fold, Observations
from kora_dsl.table.table import Column, Table

_FOLDS = 5
_MARGIN = 2.0  # times a feature's own greatest excess: no limit of it need lie farther out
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


class HeldOut:
    """Each row, as seen by a fit to other rows."""

    def __init__(self, tests: list[Rows]) -> None:
        self.places = np.concatenate([rows.places for rows in tests])
        self.count = float(sum(rows.counts.sum() for rows in tests))
        self._weights = np.concatenate([rows.weights for rows in tests])
        self.points, self.new_values, self._farthest = np.zeros((3, len(self.places)))
        """A new value is one past fixed limits. The farthest is the greatest excess in the other features."""
        self._farthest_in: dict[str, float] = defaultdict(float)
        self._filled = 0

    def add(self, rows: Rows, watches: list[Watch]) -> None:
        """Score the next of the tests."""
        part = slice(self._filled, self._filled + len(rows.places))
        self._filled = part.stop
        for usual, scores in watches:
            excess = usual.excess(rows.column(usual.feature))
            self.points[part] += scores & (excess > 0)
            if usual.is_fixed:
                self.new_values[part] += excess > 1
                continue
            self._farthest[part] = np.maximum(self._farthest[part], excess)
            for name in operands_of(usual.feature):
                self._farthest_in[name] = max(self._farthest_in[name], float(excess.max()))

    def discount(self, clusters: NDArray[np.int32]) -> None:
        """Divide `count` by the design effect of the scores: rows that stray together are worth fewer."""
        effects = [1.0]
        for scores in self.points, np.minimum(self._farthest, 1):
            deviations = scores - np.average(scores, weights=self._weights)
            if (variance := np.average(deviations**2, weights=self._weights)) > 0:
                totals = np.bincount(clusters[self.places], deviations * self._weights / self._weights.sum())
                effects.append(float(totals @ totals / (variance / self.count)))
        self.count /= max(effects)

    def bound(self, values: Floats, rate: float) -> float:
        """What at most this share of new rows will exceed, with a margin of one standard error.

        Rows that are too few to show such a share are taken to have an exponential tail.
        """
        if rate * self.count >= 1:
            return exceeded_by(values, self._weights, rate - math.sqrt(rate / self.count))
        return float(values.max()) * math.log(1 / rate) / math.log(max(self.count, 2))

    def has_few_new_values(self, rate: float) -> bool:
        return not exceeded_by(self.new_values, self._weights, _NEW_SHARE * rate)

    def limits(self, watches: list[Watch], spent: NDArray[np.bool_], rate: float) -> list[float]:
        """For each watch, the excess that keeps all to the rate, when the `spent` rows count too.

        Only many rows can move a limit inward, and one erratic feature cannot move the others' far out.
        """
        expected = rate * self.count
        least, margin = 1 / math.sqrt(max(1, expected)), _MARGIN / min(1, max(0.5, expected))
        common = max(least, self.bound(np.where(spent, self._farthest.max(), self._farthest), rate))
        own = (max(self._farthest_in.get(name, 0) for name in operands_of(u.feature)) for u, _ in watches)
        return [min(common, margin * max(1, farthest)) for farthest in own]


def _folds(observations: Observations) -> list[Fold]:
    """Rows that all lie in one group, or in one stretch of time, are split as if there were none."""
    for rows in observations, replace(observations, groups=None), observations.apart():
        folds = rows.folds(_FOLDS) if rows.most_folds() > 1 else []
        if usable := [fold for fold in folds if fold.train.any() and fold.test.any()]:
            return usable
    raise KoraError("one observation cannot show what is usual", hint="train on more rows")


def cross_fit(task: Task, fit: Callable[[Rows], list[Watch]]) -> tuple[list[Watch], HeldOut]:
    """The fit to all observations, and how each fares under a fit to the other folds."""
    observations, folds = task.observations, _folds(task.observations)
    tests = [Rows(task, fold.test) for fold in folds]
    held_out = HeldOut(tests)
    with task.runner.reporter.stage("Learning what is usual", len(folds)) as advance:
        for fold, rows in zip(folds, tests, strict=True):
            held_out.add(rows, fit(Rows(task, fold.train, _FITTED_ROWS)))
            advance(1)
    if observations.clusters is not None:
        held_out.discount(observations.in_table_order(observations.clusters))
    return fit(Rows(task, np.ones(len(observations)), _FITTED_ROWS)), held_out
