"""Writes an ensemble as a person reads it: conditions with their cuts, and points by class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kora_dsl import limits
from kora_dsl.ir import Bound, Condition, Feature, Interval, IsMissing, IsSet, Kind, OneOf, Rule
from kora_dsl.mining.cuts import cut_between
from kora_dsl.mining.task import Mined
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    MISSING,
    PRESENT,
    UNEQUAL,
    Conjunction,
    terms,
)
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import least_sizes
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.rounding import whole_points

_ROWS_FOR_THREADS = 50_000


class Wording:
    def __init__(self, problem: Problem, conjunctions: list[Conjunction]) -> None:
        task = problem.task
        self._features, self._given_cuts = problem.space.grid.features, problem.given_cuts
        ranks_cut: dict[int, set[int]] = defaultdict(set)
        for conjunction in conjunctions:
            for feature, operator, rank in conjunction:
                if operator in (ABOVE, AT_MOST):
                    ranks_cut[feature].add(rank)

        def place(number: int) -> dict[int, str]:
            return _place_cuts(problem, number, sorted(ranks_cut[number]))

        numbers = sorted(ranks_cut)
        spread = task.runner.map_here if task.table.rows > _ROWS_FOR_THREADS else map
        self._cuts = dict(zip(numbers, spread(place, numbers), strict=True))

    def listed_cuts(self, rules: Sequence[Rule]) -> dict[str, tuple[str, ...]]:
        """By feature: all the cuts of its grade policy, or else the mined cuts that the rules use."""
        used = {
            (condition.feature, cut)
            for rule in rules
            for condition in rule.conditions
            for cut in _cuts_of(condition)
        }
        listed = {}
        for number, by_rank in self._cuts.items():
            name = self._features[number].name
            cuts = tuple(cut for cut in by_rank.values() if (name, cut) in used)
            if len(cuts) < limits.GRADES:
                listed[name] = cuts
        return {**listed, **self._given_cuts}

    def conditions(self, conjunction: Conjunction) -> tuple[Condition, ...]:
        conditions: list[Condition] = []
        for term in terms(conjunction):
            condition = self._condition(term)
            last = conditions[-1] if conditions else None
            if isinstance(last, Bound) and isinstance(condition, Bound) and last.feature == condition.feature:
                conditions[-1] = Interval(last.feature, last.cut, condition.cut)
            else:
                conditions.append(condition)
        return tuple(conditions)

    def _condition(self, term: Conjunction) -> Condition:
        number, operator, rank = term[0]
        feature = self._features[number]
        if operator in (MISSING, PRESENT):
            return IsMissing(feature.name, negated=operator == PRESENT)
        if operator in (ABOVE, AT_MOST):
            return Bound(feature.name, ">" if operator == ABOVE else "<=", self._cuts[number][rank])
        if feature.kind is Kind.FLAG:
            return IsSet(feature.name, negated=rank == 0)
        values = tuple(feature.values[comparison.rank] for comparison in term)
        return OneOf(feature.name, values, negated=operator == UNEQUAL)


def _cuts_of(condition: Condition) -> tuple[str, ...]:
    if isinstance(condition, Interval):
        return condition.low, condition.high
    return (condition.cut,) if isinstance(condition, Bound) else ()


def _place_cuts(problem: Problem, number: int, ranks: list[int]) -> dict[int, str]:
    """The text of the cut above each of these ranks."""
    task, grid, index = problem.task, problem.space.grid, problem.rows.rows
    feature: Feature = problem.space.grid.features[number]
    if (given := problem.given_cuts.get(feature.name)) is not None:
        return {rank: given[rank] for rank in ranks}
    if feature.kind is Kind.ORDINAL:
        return {rank: feature.values[rank] for rank in ranks}
    column = task.table.columns[feature.name]
    if len(index) < len(column):
        column = np.ascontiguousarray(column)
    cuts = {}
    for rank in ranks:
        below, above = (column[index[(grid.ranks[number] == own).argmax()]] for own in (rank, rank + 1))
        # Rows that the search left out may lie in the gap.
        inside = [below, *sorted(set(column[(column > below) & (column < above)].tolist())), above]
        middle = len(inside) // 2
        cuts[rank] = cut_between(feature, inside[middle - 1], inside[middle])
    return cuts


def write_rules(problem: Problem, ensemble: Ensemble, wording: Wording, unit: float | None) -> Mined:
    """Mined rules whose points round to nothing are left out."""
    spec = problem.task.spec
    logits, unit = whole_points(ensemble, unit, least_sizes(spec, ensemble.points.shape), problem.most_points)
    scale = float(f"{unit:.4g}")
    points = np.concatenate((np.maximum(-logits, 0), np.maximum(logits, 0))) if len(logits) == 1 else logits
    points[:, 0] = _base(points, ensemble.targets.class_totals() > 0)
    awards = [_awards(spec.classes, line) for line in points.T.tolist()]
    written = [
        rule if rule.has_points else replace(rule, points=awards[number])
        for number, rule in enumerate(spec.rules, 1)
    ]
    importances = _importances(ensemble, logits)
    mined = [
        Rule("", wording.conditions(ensemble.mined[number]), awards[number])
        for number in sorted(ensemble.mined, key=lambda number: -importances[number])
        if awards[number]
    ]
    shift = _shift(problem, ensemble, logits, scale) if spec.balance else ()
    rules = (*written, *mined)
    return Mined(rules, wording.listed_cuts(rules), awards[0], scale, shift)


def _awards(classes: Sequence[str], points: list[int]) -> tuple[tuple[str, int], ...]:
    awards = [(label, own) for label, own in zip(classes, points, strict=True) if own]
    return tuple(sorted(awards, key=lambda award: -award[1]))


def _importances(ensemble: Ensemble, points: Indices) -> Floats:
    """For each rule: the variance, from row to row, of what it adds to the scores."""
    _, starts, rules, _, sizes = ensemble.cells
    shares = np.bincount(rules, np.repeat(sizes, np.diff(starts)), ensemble.size) / sizes.sum()
    variances: Floats = shares * (1 - shares) * (points.astype(np.float64) ** 2).sum(axis=0)
    return variances


def _base(points: Indices, has_rows: Mask) -> Indices:
    """A class without rows starts below what some other class is sure to score."""
    assured = (points[:, 0] + np.minimum(points[:, 1:], 0).sum(axis=1))[has_rows].max()
    return np.where(has_rows | (len(points) == 2), points[:, 0], np.minimum(points[:, 0], assured - 1))


def _shift(
    problem: Problem, ensemble: Ensemble, points: Indices, scale: float
) -> tuple[tuple[str, float], ...]:
    """The points to take off each class, so that the mean probabilities are the classes' real shares."""
    shifts, logits = np.zeros(len(problem.task.class_factors)), points.astype(np.float64) * scale
    shifts[-len(logits) :] = (
        logits[:, 0] - ensemble.base_for(logits, 1 / problem.task.class_factors)
    ) / scale
    rounded = np.round(shifts - shifts.min(), 2).tolist()
    return tuple((label, own) for label, own in zip(problem.task.spec.classes, rounded, strict=True) if own)
