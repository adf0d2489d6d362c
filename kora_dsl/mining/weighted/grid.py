"""Turns columns into ranks, and ranks into the coarse bins on which the search runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Feature, Kind
from kora_dsl.mining.grading import feature_cuts, grade_codes
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Bins, Codes, Floats, Indices, Mask
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    FEATURE_SHIFT,
    GAP,
    MISSING,
    NOTHING,
    OPERATOR_SHIFT,
    PRESENT,
    UNEQUAL,
)
from kora_dsl.mining.weighted.rows import Rows

QUANTILES = 32
_TAIL_ROWS = 8  # the outermost bins halve until they are about this small
_CHUNK_CELLS = 1 << 18


class Menu(NamedTuple):
    """The comparisons that the search may use: two *slots* for each bin.

    A feature's last bin holds its gaps. Slot `2 * bin` tests for that bin, and for those below it if the
    feature is ordered. The next slot tests for the feature's other values.
    """

    first_bins: Indices
    """Where each feature's bins start among all bins, and then their total."""
    ordered: Mask
    comparisons: Indices
    """By slot; `NOTHING` where it is not on offer."""
    signs: Indices
    """By slot: the sign that `monotone` asks of the points of a rule that has it, or 0."""
    forbidden: Indices
    """Shape (pairs, 2): features that may not share a rule, each pair both ways round."""


@dataclass(frozen=True, eq=False)
class Grid:
    ranks: Codes
    """Shape (features, rows)."""
    bins: Bins
    """Shape (rows, features), counted from each feature's first bin."""
    menu: Menu
    given_cuts: Mapping[str, tuple[str, ...]]
    """For the features with a grade policy, whose ranks are grades."""
    fine: Mask
    """The features that have more ranks than bins, so that a cut may lie inside a bin."""
    possible_cells: float
    """How many distinct rows the features' values could make."""

    @cached_property
    def most_categories(self) -> int:
        """In any one nominal."""
        return int(np.diff(self.menu.first_bins).max(initial=1, where=~self.menu.ordered)) - 1

    @cached_property
    def choices(self) -> int:
        """The number of comparisons on offer."""
        return int(np.count_nonzero(self.menu.comparisons != NOTHING))


def build_grid(task: Task, rows: Rows, weights: Floats) -> Grid:
    features = task.spec.features
    given_cuts = _given_cuts(task)
    ranks = np.empty((len(features), len(rows)), np.int32)
    bins = np.empty((len(rows), len(features)), np.uint16)
    step = max(1, _CHUNK_CELLS // len(rows))

    def place(start: int) -> list[Indices]:
        tops = []
        for number, feature in enumerate(features[start : start + step], start):
            values = task.table.columns[feature.name][rows.index].astype(np.float64)
            cuts = given_cuts.get(feature.name)
            if cuts is not None:
                values = np.where(np.isnan(values), np.nan, grade_codes(feature, cuts, values))
            if own_cuts := feature.kind.is_numeric and cuts is None:
                _rank_numbers(values, np.fmin(values, np.inf).argsort(), ranks[number])
            else:
                _rank_codes(values, ranks[number])
            tops.append(_fill_bins(ranks[number], weights, QUANTILES if own_cuts else 0, bins, number))
        return tops

    tops = [top for chunk in task.runner.map_here(place, range(0, len(features), step)) for top in chunk]
    levels = [
        int(top[-2]) + 1 if len(top) > 1 and feature.kind.is_numeric else len(top) - 1
        for feature, top in zip(features, tops, strict=True)
    ]
    fine = np.array([count >= len(top) for count, top in zip(levels, tops, strict=True)], np.bool_)
    fine &= np.array([feature.name not in given_cuts for feature in features], np.bool_)
    possible_cells = math.prod(float(max(1, count)) for count in levels)
    return Grid(ranks, bins, _menu(task, tops, ranks), given_cuts, fine, possible_cells)


def _given_cuts(task: Task) -> dict[str, tuple[str, ...]]:
    spec = task.spec
    graded = [f for f in spec.features if f.kind.is_ordered and (f.grades or spec.grades)]

    def cuts_of(feature: Feature) -> tuple[str, ...]:
        policy, column = feature.grades or spec.grades, task.table.columns[feature.name]
        assert policy is not None
        return feature_cuts(feature, policy, column, task.labels, task.weights, len(spec.classes))

    return dict(zip((f.name for f in graded), task.runner.map_here(cuts_of, graded), strict=True))


def _menu(task: Task, tops: list[Indices], ranks: Codes) -> Menu:
    """`tops` holds, for each feature, the highest rank in each bin."""
    spec = task.spec
    sizes = np.array([len(top) for top in tops], np.int64)
    first_bins = np.concatenate(([0], sizes.cumsum()))
    feature = np.repeat(np.arange(len(tops)), sizes)
    rank = np.concatenate([np.zeros(0, np.int64), *tops])
    ordered = np.array([f.kind.is_ordered for f in spec.features], np.bool_)
    gap_bins = first_bins[1:] - 1

    operators = np.where(ordered[feature, None], (AT_MOST, ABOVE), (EQUAL, UNEQUAL))
    operators[gap_bins] = MISSING, PRESENT
    offered = np.repeat(sizes[feature, None] > 2, 2, axis=1)
    offered[gap_bins[ordered & (sizes > 1)] - 1] = False
    unlisted = np.array([len(f.values) if f.kind is Kind.NOMINAL else -1 for f in spec.features], np.int64)
    is_unlisted = rank == unlisted[feature]
    two_valued = ~ordered & (sizes == 3) & ~is_unlisted[gap_bins - 1]
    offered[two_valued[feature], 1] = False  # `x != a` is `x == b`, which reads better
    offered[is_unlisted] = False
    offered[gap_bins] = ((ranks.max(axis=1) == GAP) & (sizes > 1))[:, None]

    numbers = {f.name: number for number, f in enumerate(spec.features)}
    signs = np.zeros_like(operators)
    for trend in spec.monotone:
        rising = 1 if trend.increasing == (trend.label == spec.classes[1]) else -1
        own = slice(first_bins[numbers[trend.feature]], gap_bins[numbers[trend.feature]])
        wanted = np.where(operators[own] == ABOVE, rising, -rising)
        if not ordered[numbers[trend.feature]]:
            wanted = np.where(rank[own, None] == 1, rising, -rising)
        offered[own] &= signs[own] != -wanted
        signs[own] = wanted
    pairs = [(numbers[first], numbers[second]) for first, second in spec.forbid]
    forbidden = np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)
    packed = (feature << FEATURE_SHIFT | rank)[:, None] | operators << OPERATOR_SHIFT
    return Menu(first_bins, ordered, np.where(offered, packed, NOTHING).ravel(), signs.ravel(), forbidden)


@kernel
def _rank_numbers(values: Floats, ascending: Indices, ranks: Codes) -> None:
    rank, previous = -1, np.nan
    for row in ascending:
        if np.isnan(values[row]):
            ranks[row] = GAP
        else:
            rank += values[row] != previous
            ranks[row], previous = rank, values[row]


@kernel
def _rank_codes(values: Floats, ranks: Codes) -> None:
    for row in range(len(values)):
        ranks[row] = GAP if np.isnan(values[row]) else np.int32(values[row])


@kernel
def _fill_bins(ranks: Codes, weights: Floats, quantiles: int, bins: Bins, feature: int) -> Indices:
    """Fill a feature's column of `bins`, and give the highest rank in each bin.

    Bins hold equal weights, except that they shrink towards either end, where rare faults lie. Each rank
    has a bin of its own if there are few of them or if `quantiles` is 0.
    """
    levels = 0
    for rank in ranks:
        levels = max(levels, 0 if rank == GAP else rank + 1)
    masses, total = np.zeros(levels + 1), 0.0
    for row in range(len(ranks)):
        if ranks[row] != GAP:
            masses[ranks[row]] += weights[row]
            total += weights[row]
    bin_of_rank, tops = np.zeros(levels + 1, np.int64), np.zeros(levels + 1, np.int64)
    count, filled, passed = 0, 0.0, 0.0
    least = total * _TAIL_ROWS / len(ranks)
    for rank in range(levels):
        bin_of_rank[rank] = count
        filled += masses[rank]
        passed += masses[rank]
        if masses[rank] == 0:
            continue
        wanted = 0.0
        if 0 < quantiles < levels:
            wanted = min(total / quantiles, max(least, min(passed - filled, total - passed)))
        if filled + masses[rank + 1] / 2 >= wanted or rank == levels - 1:
            tops[count], count, filled = rank, count + 1, 0.0
    tops[count] = GAP
    for row in range(len(ranks)):
        bins[row, feature] = count if ranks[row] == GAP else bin_of_rank[ranks[row]]
    return tops[: count + 1].copy()
