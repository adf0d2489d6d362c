"""Adds rules to an ensemble, the best for its cost first: search, take the best few, and refit."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Bits
from kora_dsl.mining.weighted.beam import Goal, beam_search
from kora_dsl.mining.weighted.binning import NO_SLOT
from kora_dsl.mining.weighted.conjunctions import Conjunction, joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.gain import gains_of
from kora_dsl.mining.weighted.histogram import Histograms, new_histograms
from kora_dsl.mining.weighted.problem import SearchSpace
from kora_dsl.mining.weighted.revise import move_cuts, widen_sets
from kora_dsl.mining.weighted.sampling import draw_sample, interacting_halves

_LEAST_WORTH = 0.1
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_RULES_PER_KEPT = 16  # a large ensemble takes several rules from one search, so it needs more to choose from
_BREADTH_HANDICAP = 0.02  # of `x <= 5` and `x > 5`, which say the same, take the one that fires less often
_LONG_TABLE = 10_000
_SEARCHES_PER_PAIR = 3
_STRONG_SHARE = 0.1  # of the objective. Unless such a rule has exact cuts, later rules go on patching them
_BATCH_WORTH = 0.7  # what a further rule from one search must be worth, against the first
_ALIKE = 0.1  # a squared correlation
_FEW_RULES = 30


class Effort(NamedTuple):
    beam: int
    kept: int
    """The candidates of each length whose gain is worked out on all rows."""
    least_sample: int
    sampled_share: float
    rules_per_extra: int
    """For each so many rules in the ensemble, one search may add one more."""


class Candidate(NamedTuple):
    worth: float
    """What it would take off the objective, for each of its comparisons."""
    slots: list[int]
    covered: Bits


class Grower:
    def __init__(self, ensemble: Ensemble, space: SearchSpace, effort: Effort) -> None:
        self.ensemble, self.space, self._effort = ensemble, space, effort
        self.price = np.inf
        """The worth of the latest rule: what one more comparison would buy."""
        self._searches = self._insignificant_rules = 0
        self._found_little = False

    @property
    def is_exact(self) -> bool:
        """Whether a few rules get every row right, and owe little to chance. More would be clutter."""
        ensemble, cells = self.ensemble, self.ensemble.cells
        if len(ensemble.mined) > _FEW_RULES or self._insignificant_rules > ensemble.targets.class_count:
            return False
        right = cells.masses[np.arange(len(cells.sizes)), ensemble.probabilities.argmax(axis=1)]
        return bool((right >= cells.sizes).all())

    def grow(self, budget: int, significant_only: bool = False) -> bool:
        """Add the best rules of one search, or only such as stand out from chance. Say whether any came."""
        ensemble, space, first = self.ensemble, self.space, self.ensemble.size
        longest = min(space.longest, budget - ensemble.cost)
        if longest < space.shortest or self.is_exact:
            return False
        least = space.chance_gain if significant_only else 0
        most = 1 + len(ensemble.mined) // self._effort.rules_per_extra
        taken: list[Bits] = []
        for worth, slots, covered in sorted(self._search(longest), key=attrgetter("worth"), reverse=True):
            if worth < least or len(taken) == most:
                break
            if ensemble.cost + len(slots) > budget or any(self._are_alike(covered, other) for other in taken):
                continue
            if ensemble.add(joined(map(space.grid.comparison, slots)), covered, space):
                if not taken:
                    self.price, least = worth, _BATCH_WORTH * worth
                taken.append(covered)
                self._insignificant_rules += worth < space.chance_gain
        if not taken:
            return False
        ensemble.refit()
        changed = False
        for number in range(first, ensemble.size):
            changed |= widen_sets(ensemble, space, number, budget, self.price / 2)
            if self.price > _STRONG_SHARE * ensemble.fit.objective:
                changed |= move_cuts(ensemble, space, number)
        if changed:
            ensemble.refit()
        return True

    def _search(self, longest: int) -> list[Candidate]:
        """A beam from no condition, and at times a second from a pair of features.

        That is when the first begins to find little, and now and then on a long table, where it never does.
        """
        space, effort, rows = self.space, self._effort, len(self.ensemble.targets.labels)
        self._searches += 1
        size = max(effort.least_sample, int(rows * effort.sampled_share))
        drawn, statistics = draw_sample(self.ensemble, size, self._searches * _GOLDEN_RATIO % 1)
        histograms = new_histograms(space.grid, statistics, drawn, effort.beam * (longest - 1))
        candidates = self._candidates(histograms, [()], longest, effort.beam)
        if longest == 1:
            return candidates
        found_little = all(candidate.worth < 2 * space.chance_gain for candidate in candidates)
        is_routine = rows >= _LONG_TABLE and self._searches % _SEARCHES_PER_PAIR == 0
        is_due, self._found_little = not self._found_little if found_little else is_routine, found_little
        if is_due and (halves := interacting_halves(space, histograms)):
            candidates += self._candidates(histograms, halves, longest, max(effort.beam, 4))
        return candidates

    def _candidates(
        self, histograms: Histograms, stems: Sequence[Conjunction], longest: int, beam: int
    ) -> list[Candidate]:
        """The beam's conjunctions that are worth something on all rows, and would suit `monotone`."""
        ensemble, space = self.ensemble, self.space
        kept = self._effort.kept + len(ensemble.mined) // _RULES_PER_KEPT
        lines, covers, _ = beam_search(
            space, histograms, Goal(ensemble.logit_ridge), stems, longest, beam, kept
        )
        signs = np.add.reduce(space.grid.slots.signs[lines], axis=1).tolist()  # the last slot has no sign
        candidates = []
        for line, sign, covered, gain, gradient, support in zip(
            lines.tolist(), signs, covers, *gains_of(ensemble, covers).tolist(), strict=True
        ):
            length = longest - line.count(NO_SLOT)
            if length >= space.shortest and sign * gradient <= 0:
                worth = gain / length * (1 - _BREADTH_HANDICAP * support / space.rows)
                if worth > _LEAST_WORTH:
                    candidates.append(Candidate(worth, line[:length], covered))
        return candidates

    def _are_alike(self, first: Bits, second: Bits) -> bool:
        """Whether two rules are so alike, or so opposed, that one would take the other's gain."""
        rows = len(self.ensemble.targets.labels)
        ours, theirs, both = np.bitwise_count([first, second, first & second]).sum(axis=1).tolist()
        return bool(
            (rows * both - ours * theirs) ** 2 >= _ALIKE * ours * (rows - ours) * theirs * (rows - theirs)
        )
