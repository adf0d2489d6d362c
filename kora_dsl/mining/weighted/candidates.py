"""Proposes new rules from a sample of the rows, and ranks them on all rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel, inline_kernel
from kora_dsl.mining.weighted.appraisal import appraise
from kora_dsl.mining.weighted.arrays import Bits, Floats, Indices
from kora_dsl.mining.weighted.conjunctions import NOTHING, length_of
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import Firings
from kora_dsl.mining.weighted.leaders import Limits
from kora_dsl.mining.weighted.menu import sign_of
from kora_dsl.mining.weighted.newton import Fit
from kora_dsl.mining.weighted.pairs import STARTS, write_interacting
from kora_dsl.mining.weighted.roster import Roster
from kora_dsl.mining.weighted.search import beam_search
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.tallies import draw_sample

_LEAST_WORTH = 0.1
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_RULES_PER_KEPT = 16  # a large ensemble takes several rules from one search, so it needs more to choose from
_BREADTH_HANDICAP = 0.02  # of `x <= 5` and `x > 5`, which say the same, take the one that fires less often
_LONG_TABLE = 10_000
_SEARCHES_PER_PAIRS = 3


class Effort(NamedTuple):
    beam: int
    kept: int
    """The candidates of each length that are appraised on all rows: at least `beam`, and `STARTS`."""
    least_sample: int
    sampled_share: float
    rules_per_extra: int
    """For each so many rules in the ensemble, one search may add one more."""


class Candidates(NamedTuple):
    lines: Indices
    """The comparisons of each, padded with `NOTHING`."""
    covers: Bits
    worths: Floats
    """What each would take off the objective, for each of its comparisons. 0 if it is not to be added."""


@inline_kernel
def find_candidates(
    space: Space,
    effort: Effort,
    evidence: Evidence,
    roster: Roster,
    firings: Firings,
    fit: Fit,
    longest: int,
    search: int,
    was_dry: bool,
) -> tuple[Candidates, bool]:
    """The search of this number, and whether its beam ran dry.

    A second beam starts from a pair of features when the first has just run dry, and now and then on a long
    table, where it never does.
    """
    grid, rows, ridge = space.grid, len(evidence.labels), roster.ridges[roster.first_mined]
    size = max(effort.least_sample, int(rows * effort.sampled_share))
    drawn, tallies = draw_sample(evidence, firings.groups, fit.chances, size, search * _GOLDEN_RATIO % 1)
    kept = effort.kept + (fit.slack.shape[1] - roster.first_mined) // _RULES_PER_KEPT
    count, beam, is_dry = longest * kept, effort.beam, was_dry
    lines, covers = np.full((2 * count, longest), NOTHING), np.empty((2 * count, len(drawn)), np.uint64)
    worths = np.zeros(2 * count)
    for start in range(0, 2 * count, count):
        own, allowed = slice(start, start + count), slice(start + (space.shortest - 1) * kept, start + count)
        limits = Limits(space.support, space.shortest)
        beam_search(
            grid.ranks, grid.bins, grid.menu, limits, drawn, tallies, ridge, beam, lines[own], covers[own]
        )
        figures = appraise(evidence, firings, fit, roster.points[0], ridge, covers[allowed])
        best = _write_worths(lines[allowed], figures, grid.menu.trends, space.rows, worths[allowed])
        if start or longest == 1:
            break
        is_dry = best < 2 * space.chance_gain
        is_due = not was_dry if is_dry else rows >= _LONG_TABLE and search % _SEARCHES_PER_PAIRS == 0
        if not (is_due and write_interacting(grid, drawn, tallies, lines[count:])):
            break
        beam = max(beam, STARTS)
    return Candidates(lines, covers, worths), is_dry


@bare_kernel
def _write_worths(lines: Indices, figures: Floats, trends: Indices, rows: float, worths: Floats) -> float:
    """Give the greatest."""
    best = 0.0
    for place in range(len(lines)):
        gain, gradient, support = figures[place, 0], figures[place, 1], figures[place, 2]
        length = length_of(lines[place])
        if length > 0 and sign_of(trends, lines[place]) * gradient <= 0:
            worth = gain / length * (1 - _BREADTH_HANDICAP * support / rows)
            if worth > _LEAST_WORTH:
                worths[place], best = worth, max(best, worth)
    return best
