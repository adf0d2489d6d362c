"""Writes conjunctions as a person reads them: conditions, with the text of their cuts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kora_dsl import limits
from kora_dsl.ir import Bound, Condition, Interval, IsMissing, IsSet, Kind, OneOf, Rule
from kora_dsl.mining.cuts import cut_between
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    MISSING,
    PRESENT,
    UNEQUAL,
    Conjunction,
    terms,
)
from kora_dsl.mining.weighted.problem import Problem

_ROWS_FOR_THREADS = 50_000


class Wording:
    def __init__(
        self, problem: Problem, conjunctions: list[Conjunction], texts: Mapping[tuple[int, int], str]
    ) -> None:
        """`texts` has the cuts that are settled already, by feature and rank."""
        task = problem.task
        self._features, self._given_cuts = problem.space.grid.features, problem.given_cuts
        ranks_cut: dict[int, set[int]] = defaultdict(set)
        for conjunction in conjunctions:
            for feature, operator, rank in conjunction:
                if operator in (ABOVE, AT_MOST):
                    ranks_cut[feature].add(rank)

        def place(number: int) -> dict[int, str]:
            ranks = sorted(ranks_cut[number])
            return {rank: texts.get((number, rank)) or _cut_text(problem, number, rank) for rank in ranks}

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


def _cut_text(problem: Problem, number: int, rank: int) -> str:
    """That of the cut above this rank."""
    grid = problem.space.grid
    feature = grid.features[number]
    if (given := problem.given_cuts.get(feature.name)) is not None:
        return given[rank]
    if feature.kind is Kind.ORDINAL:
        return feature.values[rank]
    column = problem.task.table.columns[feature.name]
    below, above = (
        column[problem.rows.rows[(grid.ranks[number] == own).argmax()]] for own in (rank, rank + 1)
    )
    if len(problem.rows) < len(column):  # rows that the search left out may lie in the gap
        column = np.ascontiguousarray(column)
        inside = [below, *np.unique(column[(column > below) & (column < above)]), above]
        below, above = inside[len(inside) // 2 - 1 :][:2]
    return cut_between(feature, below, above)
