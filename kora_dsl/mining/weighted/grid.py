"""Turns columns into ranks, and ranks into the coarse bins on which the search runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from kora_dsl.mining.grading import grade_codes, grade_features
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Bins, Codes, Floats, Indices, Mask
from kora_dsl.mining.weighted.conjunctions import GAP, NOTHING
from kora_dsl.mining.weighted.menu import Menu, build_menu
from kora_dsl.mining.weighted.rows import Rows

_QUANTILES = 32
_TAIL_ROWS = 8  # the outermost bins halve until they are about this small
_CHUNK_CELLS = 1 << 18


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


def build_grid(task: Task, rows: Rows) -> Grid:
    features, given_cuts = task.spec.features, grade_features(task, None)
    ranks = np.empty((len(features), len(rows)), np.int32)
    bins = np.empty((len(rows), len(features)), np.uint16)
    own_cuts = np.array([each.kind.is_numeric and each.name not in given_cuts for each in features])
    step = max(1, _CHUNK_CELLS // len(rows))

    def place(number: int) -> Indices:
        feature = features[number]
        values = task.table.columns[feature.name][rows.index].astype(np.float64)
        if feature.name in given_cuts:
            values = np.where(
                np.isnan(values), np.nan, grade_codes(feature, given_cuts[feature.name], values)
            )
        if own_cuts[number]:  # one NaN would take numpy off its vectorised sort
            _rank_numbers(values, np.fmin(values, np.inf).argsort(), ranks[number])
        else:
            _rank_codes(values, ranks[number])
        return _fill_bins(ranks[number], rows.counts, _QUANTILES if own_cuts[number] else 0, bins, number)

    chunks = [range(start, min(start + step, len(features))) for start in range(0, len(features), step)]
    with task.runner.reporter.stage("Ranking values", len(chunks)) as advance:
        tops = list(chain(*task.runner.map_here(lambda chunk: list(map(place, chunk)), chunks, advance)))
    value_bins = np.array([len(top) - 1 for top in tops])
    levels = np.where(own_cuts, [top[-2] + 1 if len(top) > 1 else 0 for top in tops], value_bins)
    menu = build_menu(task.spec, tops, ranks.max(axis=1) == GAP)
    return Grid(
        ranks, bins, menu, given_cuts, levels > value_bins, math.prod(np.maximum(levels, 1.0).tolist())
    )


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
