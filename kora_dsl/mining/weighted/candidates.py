"""Proposes new rules from a sample of the rows, and ranks them on all rows."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Indices, Mask, Singles
from kora_dsl.mining.weighted.conjunctions import NOTHING, Conjunction, covers, joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.pairs import interacting_slots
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
    """The candidates of each length that are appraised on all rows."""
    least_sample: int
    sampled_share: float
    rules_per_extra: int
    """For each so many rules in the ensemble, one search may add one more."""


class Candidate(NamedTuple):
    worth: float
    """What the rule would take off the objective, for each of its comparisons."""
    rule: Conjunction
    covered: Mask


class Finder:
    def __init__(self, ensemble: Ensemble, space: Space, effort: Effort) -> None:
        self._ensemble, self._space, self._effort = ensemble, space, effort
        self._searches = 0
        self._dry = False

    def candidates(self, room: int) -> Iterator[Candidate]:
        """Rules that cost at most `room` and are worth adding, the best first."""
        space, longest = self._space, min(self._space.longest, room)
        if longest < space.shortest or space.grid.choices == 0:
            return iter(())
        rows, tallies = self._sample()
        found = self._ranked(self._search(rows, tallies, longest, []))
        best = list(islice(found, 1))
        found = chain(best, found)
        due = longest > 1 and self._pairs_are_due(best[0].worth if best else 0)
        if due and (starts := interacting_slots(space.grid, rows, tallies)):
            rivals = self._ranked(self._search(rows, tallies, longest, starts))
            return heapq.merge(found, rivals, key=lambda candidate: -candidate.worth)
        return found

    def _pairs_are_due(self, best_worth: float) -> bool:
        """When the beam has just run dry, and now and then on a long table, where it never does."""
        was_dry, self._dry = self._dry, best_worth < 2 * self._space.chance_gain
        if self._dry:
            return not was_dry
        is_long = len(self._ensemble.evidence.labels) >= _LONG_TABLE
        return is_long and self._searches % _SEARCHES_PER_PAIRS == 0

    def _sample(self) -> tuple[Indices, Singles]:
        self._searches += 1
        groups, chances, rows = self._ensemble.firings.groups, self._ensemble.chances, self._ensemble.evidence
        size = max(self._effort.least_sample, int(len(groups) * self._effort.sampled_share))
        phase = self._searches * _GOLDEN_RATIO % 1
        return draw_sample(
            groups, chances, rows.labels, rows.class_count, rows.weights, rows.counts, size, phase
        )

    def _search(self, rows: Indices, tallies: Singles, longest: int, starts: list[int]) -> Indices:
        """A line of comparisons, padded with `NOTHING`, for each leading conjunction of an allowed length."""
        space, grid, ridge = self._space, self._space.grid, self._ensemble.rule_ridge
        kept = self._effort.kept + len(self._ensemble.mined) // _RULES_PER_KEPT
        leaders = np.full((longest, kept, longest), NOTHING)
        if starts:
            leaders[0, : len(starts), 0] = starts
        beam = max(self._effort.beam, len(starts))
        beam_search(grid.bins, grid.menu, rows, tallies, ridge, space.support, space.distinct, beam, leaders)
        slots = leaders[space.shortest - 1 :].reshape(-1, longest)
        slots = slots[slots[:, 0] != NOTHING]
        return np.where(slots == NOTHING, NOTHING, grid.menu.comparisons[slots])

    def _ranked(self, padded: Indices) -> Iterator[Candidate]:
        space, covered = self._space, covers(self._space.grid.ranks, padded)
        gains, gradients, supports = self._ensemble.appraise(covered).T
        worths = gains / (padded != NOTHING).sum(axis=1) * (1 - _BREADTH_HANDICAP / space.rows * supports)
        for place in (-worths).argsort(kind="stable").tolist():
            if not worths[place] > _LEAST_WORTH:
                break
            rule = joined(comparison for comparison in padded[place].tolist() if comparison != NOTHING)
            if supports[place] >= space.support and space.sign(rule) * gradients[place] <= 0:
                yield Candidate(float(worths[place]), rule, covered[place])
