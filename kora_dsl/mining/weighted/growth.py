"""Adds rules to an ensemble, the best for its cost first."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Indices, Mask, Singles
from kora_dsl.mining.weighted.backfit import sharpen
from kora_dsl.mining.weighted.conjunctions import NOTHING, Conjunction, covers
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.pairs import interacting_slots
from kora_dsl.mining.weighted.search import beam_search
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.tallies import draw_sample
from kora_dsl.mining.weighted.value_sets import widen

LEAST_GAIN = 0.1
"""What each comparison must take off the objective."""
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_SHARP_SHARE = 0.1
_BATCH_WORTH = 0.7
_RULES_PER_KEPT = 16
_ALIKE = 0.1
_LONG_TABLE = 10_000
_PAIRS_EVERY = 3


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
    """The gain for each comparison."""
    rule: Conjunction
    covered: Mask


@dataclass(eq=False)
class Grower:
    ensemble: Ensemble
    space: Space
    effort: Effort
    price: float = np.inf
    """The worth of the latest rule: what one more comparison would buy."""
    _searches: int = 0
    _dry: bool = False

    def grow(self, budget: int, least_worth: float = 0.0) -> bool:
        """Add one rule, or a few unlike ones. Say whether there was one to add."""
        ensemble, space = self.ensemble, self.space
        first, batch = ensemble.size, 1 + len(ensemble.mined) // self.effort.rules_per_extra
        added: list[Candidate] = []
        for candidate in self._candidates(budget - ensemble.cost):
            if len(added) == batch or candidate.worth < (
                _BATCH_WORTH * added[0].worth if added else least_worth
            ):
                break
            rule, covered = candidate.rule, candidate.covered
            if ensemble.cost + len(rule) > budget or any(_alike(covered, other.covered) for other in added):
                continue
            if ensemble.add(rule, covered, space.sign(rule)):
                added.append(candidate)
        if not added:
            return False
        self.price = added[0].worth
        ensemble.refit()
        changed = False
        for number in range(first, ensemble.size):
            changed |= widen(ensemble, space, number, budget, self.price / 2)
            if (
                self.price > _SHARP_SHARE * ensemble.fit.objective
            ):  # else later rules would patch a coarse cut
                changed |= sharpen(ensemble, space, number)
        if changed:
            ensemble.refit()
        return True

    def _candidates(self, room: int) -> Iterator[Candidate]:
        """Rules that cost at most `room` and are worth adding, the best first."""
        space, longest = self.space, min(self.space.longest, room)
        if longest < space.shortest or space.grid.choices == 0:
            return iter(())
        rows, tallies = self._sample()
        found = self._search(rows, tallies, longest, [])
        best = list(islice(found, 1))
        found = chain(best, found)
        due = longest > 1 and self._pairs_are_due(best[0].worth if best else 0)
        if due and (starts := interacting_slots(space.grid, rows, tallies)):
            rivals = self._search(rows, tallies, longest, starts)
            return heapq.merge(found, rivals, key=lambda candidate: -candidate.worth)
        return found

    def _pairs_are_due(self, best_worth: float) -> bool:
        """When the beam has just run dry, and now and then on a long table, where it never does."""
        was_dry, self._dry = self._dry, best_worth < 2 * self.space.chance_gain
        if self._dry:
            return not was_dry
        return len(self.ensemble.evidence.labels) >= _LONG_TABLE and self._searches % _PAIRS_EVERY == 0

    def _sample(self) -> tuple[Indices, Singles]:
        ensemble, rows = self.ensemble, self.ensemble.evidence
        size = max(self.effort.least_sample, int(len(rows.labels) * self.effort.sampled_share))
        self._searches += 1
        phase = self._searches * _GOLDEN_RATIO % 1
        return draw_sample(
            ensemble.firings.groups,
            ensemble.chances,
            rows.labels,
            rows.class_count,
            rows.weights,
            rows.counts,
            size,
            phase,
        )

    def _search(
        self, rows: Indices, tallies: Singles, longest: int, starts: list[int]
    ) -> Iterator[Candidate]:
        ensemble, space, grid = self.ensemble, self.space, self.space.grid
        kept = max(self.effort.kept + len(ensemble.mined) // _RULES_PER_KEPT, len(starts))
        leaders = np.full((longest, kept, longest), NOTHING)
        if starts:
            leaders[0, : len(starts), 0] = starts
        ridge, distinct, beam = ensemble.rule_ridge, space.shortest > 1, max(self.effort.beam, len(starts))
        beam_search(grid.bins, grid.menu, rows, tallies, ridge, space.support, distinct, beam, leaders)
        slots = leaders[space.shortest - 1 :].reshape(-1, longest)
        slots = slots[slots[:, 0] != NOTHING]
        padded = np.where(slots == NOTHING, NOTHING, grid.menu.comparisons[slots])
        covered, lines = covers(grid.ranks, padded), padded.tolist()
        figures = ensemble.appraise(covered).tolist()
        # Of two rules that say the same, such as `x <= 5` and `x > 5`, take the one that fires less often.
        worths = [
            gain / (longest - line.count(NOTHING)) * (1 - 0.02 * support / space.rows)
            for line, (gain, _, support) in zip(lines, figures, strict=True)
        ]
        for place in sorted(range(len(lines)), key=worths.__getitem__, reverse=True):
            rule = tuple(sorted(comparison for comparison in lines[place] if comparison != NOTHING))
            _, gradient, support = figures[place]
            if worths[place] > LEAST_GAIN and support >= space.support and space.sign(rule) * gradient <= 0:
                yield Candidate(worths[place], rule, covered[place])


def _alike(first: Mask, second: Mask) -> bool:
    """Whether two rules are so alike, or so opposed, that one would take the other's gain."""
    rows, both = len(first), int(np.count_nonzero(first & second))
    one, other = int(np.count_nonzero(first)), int(np.count_nonzero(second))
    return (rows * both - one * other) ** 2 >= _ALIKE * one * (rows - one) * other * (rows - other)
