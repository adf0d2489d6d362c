"""Adds rules to an ensemble, the best for its cost first: search, take the best, and refit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.beam import Found, Goal, beam_search
from kora_dsl.mining.weighted.binning import NO_SLOT
from kora_dsl.mining.weighted.conjunctions import joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.gain import Gains
from kora_dsl.mining.weighted.histogram import new_histograms
from kora_dsl.mining.weighted.problem import SearchSpace
from kora_dsl.mining.weighted.revise import move_cuts, widen_sets
from kora_dsl.mining.weighted.sampling import draw_sample, interacting_halves
from kora_dsl.runner import Advance

LARGE_BUDGET = 150
"""Up to this every comparison counts, and all points are refitted after each search."""

_LEAST_WORTH = 0.1
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread most evenly
_BREADTH_HANDICAP = 0.02  # of `x <= 5` and `x > 5`, which say the same, take the one that fires less often
_LONG_TABLE = 10_000
_SEARCHES_PER_PAIR = 3
_STRONG_SHARE = 0.1  # of the objective. Unless such a rule has exact cuts, later rules go on patching them
_FEW_RULES = 30
_BOOSTED_FROM = 12  # the rules beyond so many double between refits
_RULES_PER_KEPT = 16  # the more rules, the more candidates only repeat them


class Effort(NamedTuple):
    beam: int
    kept: int
    """The candidates of each length whose gain is worked out on all rows."""
    least_sample: int
    sampled_share: float
    least_share: float
    """A search gives further rules while they are worth this share of its best."""


class _Candidates:
    """What a search has found. A *worth* is a gain for each comparison, or 0 if the rule is too short."""

    def __init__(self, ensemble: Ensemble, space: SearchSpace, found: Found) -> None:
        self.found, self.gains = found, Gains(ensemble, found.covers)
        lengths = np.add.reduce(found.lines != NO_SLOT, axis=1)
        handicaps = 1 - self.gains.supports * (_BREADTH_HANDICAP / space.rows)
        self._factors = handicaps / np.where(lengths < space.shortest, np.inf, lengths)
        self.worths: Floats = self.gains.falls * self._factors

    def take(self, place: int, least: float) -> None:
        """Value those that are worth at least this much again, beside the one taken."""
        self.gains.take(place, self.worths >= least)
        self.worths = self.gains.falls * self._factors


class Grower:
    def __init__(self, ensemble: Ensemble, space: SearchSpace, effort: Effort) -> None:
        self.ensemble, self.space, self.effort = ensemble, space, effort
        self.price = np.inf
        """The worth of the latest rule: what one more comparison would buy."""
        self._searches = self._insignificant_rules = 0
        self._found_little = False
        # A shrunk rule still has a gradient, so a search for single comparisons would find it again.
        self._unused = space.grid.slots.offered.copy()

    @property
    def is_exact(self) -> bool:
        """Whether a few rules get every row right, and owe little to chance. More would be clutter."""
        ensemble, cells = self.ensemble, self.ensemble.cells
        if len(ensemble.mined) > _FEW_RULES or self._insignificant_rules > ensemble.targets.class_count:
            return False
        right = cells.masses[np.arange(len(cells.sizes)), ensemble.probabilities.argmax(axis=1)]
        return bool((right >= cells.sizes).all())

    def grow(self, significant_only: bool, advance: Advance) -> None:
        """Fill the budget, or take only the rules that stand out from chance. `advance` gets their cost.

        A refit takes time with the square of the rules, and one more rule changes a large ensemble little.
        So there several searches share a refit, and between them only the new points move, as in boosting.
        """
        ensemble, least = self.ensemble, max(_LEAST_WORTH, self.space.chance_gain * significant_only)
        while not self.is_exact:
            first, count = ensemble.size, len(ensemble.mined) - _BOOSTED_FROM
            while spent := self._add_rules(least):
                advance(spent)
                if ensemble.budget <= LARGE_BUDGET or ensemble.size >= first + count:
                    break
                ensemble.boost()
            if ensemble.size == first:
                return
            ensemble.refit()
            changed = False
            for number in range(first, ensemble.size):
                changed |= widen_sets(ensemble, self.space, number, self.price / 2)
                if self.price > _STRONG_SHARE * ensemble.fit.objective:
                    changed |= move_cuts(ensemble, self.space, number)
            if changed:
                ensemble.refit()

    def _add_rules(self, least: float) -> int:
        """Search once, and add the best candidates that are worth this much. Return their cost."""
        ensemble, space, grid, room = self.ensemble, self.space, self.space.grid, self.ensemble.room
        if room < space.shortest:
            return 0
        candidates = self._search(min(space.longest, room))
        (lines, covers, _), gains = candidates.found, candidates.gains
        # Conjunctions share a few stems, so better ones may be unseen. Not so with single comparisons.
        share = self.effort.least_share / (2 if space.longest == 1 else 1)
        while (worth := candidates.worths.item(best := int(candidates.worths.argmax()))) >= least:
            candidates.worths[best], slots = 0, [slot for slot in lines[best].tolist() if slot != NO_SLOT]
            rule = joined(map(grid.comparison, slots))
            if len(rule) > ensemble.room or grid.sign(rule) * gains.gradients.item(best) > 0:
                continue
            if len(rule) == 1:
                self._unused[slots[0]] = False
                self._unused[slots[0] ^ 1] &= grid.has_gaps[rule[0].feature]
            if gains.supports.item(best) > space.support - 1e-6 and ensemble.add(rule, covers[best], space):
                self.price, least = worth, max(least, share * worth)
                self._insignificant_rules += worth < space.chance_gain
                if least >= worth or worth > _STRONG_SHARE * ensemble.fit.objective:
                    break
                candidates.take(best, least)
        return room - ensemble.room

    def _search(self, longest: int) -> _Candidates:
        """A beam from no condition, on a new sample, and at times a second from a pair of features.

        That is when the first begins to find little, and now and then on a long table, where it never does.
        """
        ensemble, space, (beam, kept, least_sample, share, _) = self.ensemble, self.space, self.effort
        rows, self._searches = len(ensemble.targets.labels), self._searches + 1
        sample = draw_sample(
            ensemble, max(least_sample, int(rows * share)), self._searches * _GOLDEN_RATIO % 1
        )
        histograms = new_histograms(space.grid, *sample, beam * (longest - 1))
        goal = Goal(ensemble.logit_ridge, self._unused if longest == 1 else space.grid.slots.offered)
        kept = 2 * kept if longest == 1 else kept + ensemble.fit.whitened.shape[1] // _RULES_PER_KEPT
        found = beam_search(space, histograms, goal, [()], longest, beam, kept)
        candidates = _Candidates(ensemble, space, found)
        found_little = candidates.worths.max() < 2 * space.chance_gain
        is_routine = rows >= _LONG_TABLE and self._searches % _SEARCHES_PER_PAIR == 0
        is_due, self._found_little = not self._found_little if found_little else is_routine, found_little
        if is_due and longest > 1 and (halves := interacting_halves(space, histograms)):
            more = beam_search(space, histograms, goal, halves, longest, max(beam, 4), kept)
            return _Candidates(ensemble, space, found.joined(more))
        return candidates
