"""Adds rules to an ensemble, the best for its cost first."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.backfit import sharpen
from kora_dsl.mining.weighted.candidates import Effort
from kora_dsl.mining.weighted.conjunctions import NOTHING
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.steps import STRONG_SHARE, Progress, is_exact, take_steps
from kora_dsl.mining.weighted.value_sets import widen

_MOST_STEPS = 32
_CHUNK_CELLS = 1 << 23  # keeps a call short, for progress and Ctrl-C


class Grower:
    def __init__(self, ensemble: Ensemble, space: Space, effort: Effort) -> None:
        self.ensemble, self.progress = ensemble, Progress()
        self._space, self._effort = space, effort
        self._lines = np.full((len(ensemble.roster.points), space.longest), NOTHING)

    @property
    def is_exact(self) -> bool:
        ensemble = self.ensemble
        rules, classes = len(ensemble.mined), ensemble.evidence.class_count
        return is_exact(ensemble.firings, ensemble.chances, rules, self.progress.doubtful_rules, classes)

    def grow(self, budget: int, sure_only: bool = False) -> bool:
        """Add some rules, if asked only such as stand out from chance. Say whether there may be more."""
        ensemble, space, evidence = self.ensemble, self._space, self.ensemble.evidence
        size = ensemble.size + _MOST_STEPS // 2
        cells = (len(evidence.labels) + size**2) * (len(space.grid.ranks) + evidence.class_count * size)
        firings, fit, self.progress, latest = take_steps(
            space,
            self._effort,
            evidence,
            ensemble.roster,
            ensemble.firings,
            ensemble.fit,
            self.progress,
            budget - ensemble.cost,
            space.chance_gain if sure_only else 0.0,
            min(1 + _CHUNK_CELLS // cells, _MOST_STEPS),
            self._lines,
        )
        lines = self._lines[ensemble.size : fit.slack.shape[1]].tolist()
        ensemble.adopt([tuple(sorted(line)[line.count(NOTHING) :]) for line in lines], firings, fit)
        changed = False
        for number in range(ensemble.size - latest, ensemble.size):
            changed |= widen(ensemble, space, number, budget, self.progress.price / 2)
            if self.progress.price > STRONG_SHARE * fit.objective:
                changed |= sharpen(ensemble, space, number)
        if changed:
            ensemble.refit()
        return latest > 0
