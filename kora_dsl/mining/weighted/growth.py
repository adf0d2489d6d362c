"""Adds rules to an ensemble, the best for its cost first."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.arrays import Mask
from kora_dsl.mining.weighted.backfit import sharpen
from kora_dsl.mining.weighted.candidates import Candidate, Effort, Finder
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.value_sets import widen

_BATCH_WORTH = 0.7  # what a further rule from one search must be worth, against the first
_FEW_RULES = 30
_ALIKE = 0.1  # a squared correlation
_STRONG_SHARE = 0.1  # of the objective. Unless such a rule's cuts are exact, later rules go on patching them


class Grower:
    def __init__(self, ensemble: Ensemble, space: Space, effort: Effort) -> None:
        self.ensemble = ensemble
        self.price = np.inf
        """The worth of the latest rule: what one more comparison would buy."""
        self._space, self._effort, self._finder = space, effort, Finder(ensemble, space, effort)
        self._doubtful_rules = 0

    @property
    def is_exact(self) -> bool:
        """Whether a few rules get every row right, and owe little to chance. More would be clutter."""
        ensemble = self.ensemble
        is_plain = len(ensemble.mined) <= _FEW_RULES and self._doubtful_rules <= ensemble.evidence.class_count
        return is_plain and ensemble.is_faultless()

    def grow(self, budget: int, sure_only: bool = False) -> bool:
        """Add one rule or a few, if asked only such as stand out from chance. Say whether there was one."""
        ensemble, space, first = self.ensemble, self._space, self.ensemble.size
        if self.is_exact or not (added := self._add_batch(budget, space.chance_gain if sure_only else 0)):
            return False
        self.price = added[0].worth
        self._doubtful_rules += sum(candidate.worth < space.chance_gain for candidate in added)
        ensemble.refit()
        changed = False
        for number in range(first, ensemble.size):
            changed |= widen(ensemble, space, number, budget, self.price / 2)
            if self.price > _STRONG_SHARE * ensemble.fit.objective:
                changed |= sharpen(ensemble, space, number)
        if changed:
            ensemble.refit()
        return True

    def _add_batch(self, budget: int, least_worth: float) -> list[Candidate]:
        ensemble = self.ensemble
        size = 1 + len(ensemble.mined) // self._effort.rules_per_extra
        added: list[Candidate] = []
        for candidate in self._finder.candidates(budget - ensemble.cost):
            worth, rule, covered = candidate
            if worth < (_BATCH_WORTH * added[0].worth if added else least_worth):
                break
            if ensemble.cost + len(rule) > budget or any(_alike(covered, other.covered) for other in added):
                continue
            if ensemble.add(rule, covered, self._space.sign(rule)):
                added.append(candidate)
            if len(added) == size:
                break
        return added


def _alike(first: Mask, second: Mask) -> bool:
    """Whether two rules are so alike, or so opposed, that one would take the other's gain."""
    rows, both = len(first), int(np.count_nonzero(first & second))
    one, other = int(np.count_nonzero(first)), int(np.count_nonzero(second))
    return (rows * both - one * other) ** 2 >= _ALIKE * one * (rows - one) * other * (rows - other)
