"""Turns columns into ranks, and ranks into the coarse bins on which the search runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask
from kora_dsl.mining.weighted.bins import Bins, fill_bins, list_bins
from kora_dsl.mining.weighted.conjunctions import GAP, NOTHING, blank_ranks
from kora_dsl.mining.weighted.menu import Menu, build_menu
from kora_dsl.mining.weighted.rows import Rows

_QUANTILES = 32
_FEWEST_FOR_SETS = 8  # with fewer values, separate rules with their own points do as well
_CHUNK_CELLS = 1 << 18


class Grid(NamedTuple):
    ranks: Codes
    """See `blank_ranks`."""
    bins: Bins
    menu: Menu
    fine: Mask
    """The features that have more ranks than bins, so that a cut may lie inside a bin."""
    wide: Mask
    """The nominals that may get a set of values."""
    possible_cells: float
    """How many distinct rows the features' values could make."""
    choices: int
    """The number of comparisons on offer."""


def build_grid(task: Task, rows: Rows, given_cuts: Mapping[str, tuple[str, ...]]) -> Grid:
    features = task.spec.features
    ranks = blank_ranks(len(features), len(rows))
    bins = np.empty((len(features), len(rows)), np.uint16)
    own_cuts = np.array([each.kind.is_numeric and each.name not in given_cuts for each in features])
    step = max(1, _CHUNK_CELLS // len(rows))

    def place(number: int) -> tuple[Indices, int]:
        feature = features[number]
        values = task.table.columns[feature.name][rows.index].astype(np.float64, copy=False)
        if feature.name in given_cuts:
            values = np.where(
                np.isnan(values), np.nan, grade_codes(feature, given_cuts[feature.name], values)
            )
        if own_cuts[number]:
            _rank_numbers(values, np.sort(values), ranks[number])
        else:
            _rank_codes(values, ranks[number])
        return fill_bins(ranks[number], rows.counts, _QUANTILES if own_cuts[number] else 0, bins[number])

    chunks = [range(start, min(start + step, len(features))) for start in range(0, len(features), step)]
    with task.runner.reporter.stage("Ranking values", len(chunks)) as advance:
        placed = list(chain(*task.runner.map_here(lambda chunk: list(map(place, chunk)), chunks, advance)))
    tops, unlisted = [top for top, _ in placed], np.array([own for _, own in placed])
    value_bins = np.array([len(top) - 1 for top in tops])
    levels = np.where(own_cuts, [top[-2] + 1 if len(top) > 1 else 0 for top in tops], value_bins)
    menu = build_menu(task.spec, tops, ranks.max(axis=1) == GAP)
    return Grid(
        ranks,
        list_bins(bins, menu.first_bins, unlisted),
        menu,
        fine=levels > value_bins,
        wide=~menu.ordered & (value_bins >= _FEWEST_FOR_SETS),
        possible_cells=math.prod(np.maximum(levels, 1.0).tolist()),
        choices=int(np.count_nonzero(menu.comparisons != NOTHING)),
    )


@kernel
def _rank_numbers(values: Floats, ascending: Floats, ranks: Codes) -> None:
    """Sorting the values and then bisecting for each is several times quicker than sorting their places."""
    levels, previous = 1, ascending[0]
    for place in range(1, len(ascending)):
        value = ascending[np.uint64(levels)] = ascending[place]
        levels, previous = levels + (value > previous), value
    for row in range(len(values)):
        ranks[row] = 0
    while levels > 1:
        half = levels // 2
        for row in range(len(values)):
            ranks[row] += half * (ascending[np.uint32(ranks[row] + half)] <= values[row])
        levels -= half
    for row in range(len(values)):
        ranks[row] = GAP if np.isnan(values[row]) else ranks[row]


@kernel
def _rank_codes(values: Floats, ranks: Codes) -> None:
    for row in range(len(values)):
        ranks[row] = GAP if np.isnan(values[row]) else np.int32(values[row])
