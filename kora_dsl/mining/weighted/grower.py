"""Adds rules to an ensemble, the best for its cost first: search, take the best, and refit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Bits, Floats, Unsigned
from kora_dsl.mining.weighted.beam import Found, Goal, beam_search
from kora_dsl.mining.weighted.binning import NO_SLOT
from kora_dsl.mining.weighted.boosting import Booster
from kora_dsl.mining.weighted.conjunctions import joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.gain import gains_of
from kora_dsl.mining.weighted.histogram import Histograms, new_histograms
from kora_dsl.mining.weighted.problem import SearchSpace
from kora_dsl.mining.weighted.revise import move_cuts, widen_sets
from kora_dsl.mining.weighted.sampling import draw_sample, interacting_halves

LARGE_BUDGET = 150
"""Up to this every comparison counts, and the points are refitted after each rule."""

_LEAST_WORTH = 0.1
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_BREADTH_HANDICAP = 0.02  # of `x <= 5` and `x > 5`, which say the same, take the one that fires less often
_LONG_TABLE = 10_000
_SEARCHES_PER_PAIR = 3
_STRONG_SHARE = 0.1  # of the objective. Unless such a rule has exact cuts, later rules go on patching them
_FEW_RULES = 30
_BOOSTED_FROM, _BOOSTED_SHARE = 20, 0.5  # this share of the rules beyond so many are added between refits
_BOOSTED_BEAM = 3
_LONG_BOOST = 10  # searches. If so many find nothing, growth ends
_RULES_PER_KEPT = 16  # the more rules, the more candidates only repeat them


class Effort(NamedTuple):
    beam: int
    kept: int
    """The candidates of each length whose gain is worked out on all rows."""
    least_sample: int
    sampled_share: float


class Candidate(NamedTuple):
    worth: float
    """What it would take off the objective, for each of its comparisons."""
    slots: list[int]
    covered: Bits
    place: int
    """Among the covers that were scored with it."""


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
        """Add some rules, or only such as stand out from chance, and refit. Say whether any came."""
        ensemble, space, first = self.ensemble, self.space, self.ensemble.size
        least = space.chance_gain if significant_only else 0
        if self.is_exact:
            return False
        count = int(_BOOSTED_SHARE * (len(ensemble.mined) - _BOOSTED_FROM)) * (ensemble.budget > LARGE_BUDGET)
        if count > 1:
            self._boost(count, budget, least)
        if ensemble.size == first and count < _LONG_BOOST:
            self._add_best(self._search(budget), least)
        if ensemble.size == first:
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

    def _search(self, budget: int) -> list[Candidate]:
        """A beam from no condition, and at times a second from a pair of features.

        That is when the first begins to find little, and now and then on a long table, where it never does.
        """
        ensemble, space, (beam, kept, _, _) = self.ensemble, self.space, self._effort
        longest = min(space.longest, budget - ensemble.cost)
        if longest < space.shortest:
            return []
        histograms = self._histograms(ensemble.cells.of_row, ensemble.probabilities, beam * (longest - 1))
        goal, score = self._goal(longest), partial(gains_of, ensemble)
        kept += kept if longest == 1 else len(ensemble.mined) // _RULES_PER_KEPT
        candidates = self._candidates(beam_search(space, histograms, goal, [()], longest, beam, kept), score)
        found_little = all(candidate.worth < 2 * space.chance_gain for candidate in candidates)
        is_routine = len(ensemble.targets.labels) >= _LONG_TABLE and self._searches % _SEARCHES_PER_PAIR == 0
        is_due, self._found_little = not self._found_little if found_little else is_routine, found_little
        if is_due and longest > 1 and (halves := interacting_halves(space, histograms)):
            found = beam_search(space, histograms, goal, halves, longest, max(beam, 4), kept)
            candidates += self._candidates(found, score)
        return candidates

    def _boost(self, count: int, budget: int, least: float) -> None:
        """Search up to `count` times, each on a new sample, unless half of them find nothing."""
        ensemble, space, booster = self.ensemble, self.space, Booster(self.ensemble)
        beam, misses = min(self._effort.beam, _BOOSTED_BEAM), 0
        for _ in range(count):
            longest = min(space.longest, budget - ensemble.cost)
            if longest < space.shortest or misses > count / 2:
                return
            histograms = self._histograms(booster.of_row, booster.probabilities, beam * (longest - 1))
            found = beam_search(space, histograms, self._goal(longest), [()], longest, beam, beam)
            if best := self._add_best(self._candidates(found, booster.gains_of), least):
                booster.advance(best.place)
            else:
                misses += 1

    def _add_best(self, candidates: list[Candidate], least: float) -> Candidate | None:
        for candidate in sorted(candidates, key=attrgetter("worth"), reverse=True):
            rule = joined(map(self.space.grid.comparison, candidate.slots))
            if candidate.worth >= least and self.ensemble.add(rule, candidate.covered, self.space):
                self.price = candidate.worth
                self._insignificant_rules += candidate.worth < self.space.chance_gain
                return candidate
        return None

    def _goal(self, longest: int) -> Goal:
        """A shrunk rule still has a gradient, so a search for single comparisons would find it again."""
        grid, rules = self.space.grid, self.ensemble.mined.values() if longest == 1 else ()
        singles = [rule[0] for rule in rules if len(rule) == 1]
        taken = [
            grid.slot_of(each) ^ side
            for each in singles
            for side in range(2 - grid.has_gaps.item(each.feature))
        ]
        return Goal(self.ensemble.logit_ridge, taken=taken)

    def _histograms(self, of_row: Unsigned, probabilities: Floats, subsets: int) -> Histograms:
        """Of a new sample."""
        self._searches += 1
        size = max(self._effort.least_sample, int(len(of_row) * self._effort.sampled_share))
        phase = self._searches * _GOLDEN_RATIO % 1
        drawn, statistics = draw_sample(self.ensemble, of_row, probabilities, size, phase)
        return new_histograms(self.space.grid, statistics, drawn, subsets)

    def _candidates(self, found: Found, score: Callable[[Bits], Floats]) -> list[Candidate]:
        """The conjunctions that are worth something on all rows, and would suit `monotone`."""
        space, candidates = self.space, []
        signs = np.add.reduce(space.grid.slots.signs[found.lines], axis=1)  # the last slot has no sign
        figures = zip(found.lines.tolist(), signs.tolist(), *score(found.covers).tolist(), strict=True)
        for place, (line, sign, gain, gradient, support) in enumerate(figures):
            length = len(line) - line.count(NO_SLOT)
            if length >= space.shortest and sign * gradient <= 0:
                worth = gain / length * (1 - _BREADTH_HANDICAP * support / space.rows)
                if worth > _LEAST_WORTH:
                    candidates.append(Candidate(worth, line[:length], found.covers[place], place))
        return candidates
