"""Adds rules to an ensemble, the best for its cost first."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Indices, Mask, Singles
from kora_dsl.mining.weighted.backfit import sharpen
from kora_dsl.mining.weighted.conjunctions import NOTHING, Conjunction, covers
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.pairs import interacting_slots
from kora_dsl.mining.weighted.search import beam_search, draw_sample
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.value_sets import widen

LEAST_GAIN = 0.1
"""What each comparison must take off the objective."""
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_SHARP_GAIN = 20.0
_BATCH = 16


class Effort(NamedTuple):
    beam: int
    kept: int
    """The candidates of each length that are appraised on all rows."""
    least_sample: int
    sampled_share: float


class Candidate(NamedTuple):
    worth: float
    """The gain for each comparison."""
    conjunction: Conjunction
    covered: Mask


@dataclass(eq=False)
class Grower:
    ensemble: Ensemble
    space: Space
    effort: Effort
    price: float = LEAST_GAIN
    """The worth of the latest rule: what one more comparison would buy."""
    searches: int = 0
    seeks_pairs: bool = True

    def grow(self, budget: int) -> bool:
        """Add one rule, or a few to a large ensemble. Say whether there was one to add."""
        ensemble = self.ensemble
        candidates = self.candidates(budget - ensemble.cost)
        added: list[Candidate] = []
        for candidate in candidates:
            if len(added) > len(ensemble.mined) // _BATCH:
                break
            if ensemble.cost + len(candidate.conjunction) > budget or ensemble.repeats(candidate.covered):
                continue
            if any(_overlap(candidate.covered, other.covered) for other in added):
                continue
            if added and candidate.worth < 0.7 * added[0].worth:
                break
            column = ensemble.add(*candidate[1:], self.space.sign(candidate.conjunction))
            added.append(candidate)
        if not added:
            return False
        self.price = added[0].worth
        ensemble.refit()
        changed = widen(ensemble, self.space, column, budget, self.price / 2)
        if self.price > _SHARP_GAIN:  # else later rules would be spent on patching a coarse cut
            changed |= sharpen(ensemble, self.space, column)
        if changed:
            ensemble.refit()
        return True

    def candidates(self, room: int) -> list[Candidate]:
        """Rules that cost at most `room` and are worth adding, the best first."""
        longest = min(self.space.longest, room)
        if longest < self.space.shortest:
            return []
        rows, tallies = self._sample()
        found = self._search(rows, tallies, longest, np.zeros(0, np.int64))
        if found and found[0].worth > self.space.chance_gain * 2:
            self.seeks_pairs = True
        elif self.seeks_pairs and longest > 1:
            self.seeks_pairs = False
            if len(starts := interacting_slots(self.space.grid, rows, tallies)):
                found += self._search(rows, tallies, longest, starts)
                found.sort(key=lambda candidate: -candidate.worth)
        return found

    def _sample(self) -> tuple[Indices, Singles]:
        ensemble, rows = self.ensemble, self.ensemble.evidence
        size = max(self.effort.least_sample, int(len(rows.labels) * self.effort.sampled_share))
        self.searches += 1
        phase = self.searches * _GOLDEN_RATIO % 1
        groups = ensemble.firings.groups
        return draw_sample(groups, rows.labels, rows.weights, rows.counts, ensemble.chances, size, phase)

    def _search(self, rows: Indices, tallies: Singles, longest: int, starts: Indices) -> list[Candidate]:
        ensemble, space, grid = self.ensemble, self.space, self.space.grid
        kept = self.effort.kept + len(ensemble.mined) // _BATCH
        leaders = np.full((longest, kept, longest), NOTHING)
        leaders[0, : len(starts), 0] = starts
        ridge = ensemble.rule_ridge
        beam_search(
            grid.bins,
            grid.menu,
            rows,
            tallies,
            ridge,
            space.support,
            space.shortest > 1,
            self.effort.beam,
            leaders,
        )
        conjunctions = [
            tuple(sorted(comparisons[:length]))
            for length in range(space.shortest, longest + 1)
            for comparisons in grid.menu.comparisons[
                leaders[length - 1, leaders[length - 1, :, 0] >= 0]
            ].tolist()
        ]
        found = []
        for conjunction, covered in zip(conjunctions, covers(grid.ranks, conjunctions), strict=True):
            gain, gradient, support = ensemble.appraise(covered)
            worth = gain / len(conjunction)
            if worth > LEAST_GAIN and support >= space.support and space.sign(conjunction) * gradient <= 0:
                found.append(Candidate(worth, conjunction, covered))
        return sorted(found, key=lambda candidate: -candidate.worth)


def _overlap(first: Mask, second: Mask) -> bool:
    """Whether two rules are so alike, or so opposed, that one would take the other's gain."""
    rows, both = len(first), int(np.count_nonzero(first & second))
    one, other = int(np.count_nonzero(first)), int(np.count_nonzero(second))
    return (rows * both - one * other) ** 2 >= 0.1 * one * (rows - one) * other * (rows - other)
