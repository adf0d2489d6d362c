"""Scores and adds rules with all other points held, as plain gradient boosting does.

A refit takes time with the square of the rules, and one more rule changes a large ensemble little. So there,
several rules are added in this way between two refits.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.bits import set_bits
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, load, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats, Mask, Unsigned
from kora_dsl.mining.weighted.ensemble import Ensemble

_LONGEST_STEP = 2.0  # in logits


class Booster:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self.of_row = np.arange(len(ensemble.targets.labels), dtype=np.uint32)
        self.probabilities = ensemble.probabilities.take(ensemble.cells.of_row, axis=0)
        """Each row is a cell of its own."""

    def gains_of(self, covers: Bits) -> Floats:
        """As `gain.gains_of`, were only the base refitted with each rule."""
        (labels, _, weights, counts, counted), logits = self._ensemble.targets, self._ensemble.logits
        sets = np.concatenate((counted[None], covers))
        sums, supports = np.zeros((len(sets), 2, self.probabilities.shape[1])), np.zeros(len(sets))
        _sum_derivatives(sets, labels, weights, counts, self.probabilities, sums, supports)
        gradients, hessians = sums[:, 0, logits], sums[:, 1, logits]
        self._shares = hessians[1:] / (hessians[0] + 1e-300)
        excess = gradients[1:] - self._shares * gradients[0]
        self._steps = -excess / (hessians[1:] * (1 - self._shares) + self._ensemble.logit_ridge)
        return np.array([-(excess * self._steps).sum(axis=1) / 2, excess[:, -1], supports[1:]])

    def advance(self, place: int) -> None:
        """Give points to the newest rule, which was at this place among the latest covers."""
        ensemble = self._ensemble
        step = np.clip(self._steps[place], -_LONGEST_STEP, _LONGEST_STEP).clip(*ensemble.bounds[:, :, -1])
        base_step = -step * self._shares[place]
        ensemble.points[:, -1] = step
        ensemble.points[:, 0] += base_step
        odds = np.ones((2, self.probabilities.shape[1]))
        odds[:, ensemble.logits] = np.exp([base_step, base_step + step])
        _multiply_odds(ensemble.fires(ensemble.size - 1), odds, self.probabilities)


@kernel
def _sum_derivatives(
    sets: Bits,
    labels: Unsigned,
    weights: Floats,
    counts: Floats,
    probabilities: Floats,
    sums: Floats,
    supports: Floats,
) -> None:
    """OUT: `supports`, and `sums`, which for each set has a line of gradients and one of Hessians."""
    width = probabilities.shape[1]
    for own in range(len(sets)):
        for lane in range(0, width, LANES):
            gradient, hessian = spread(0.0), spread(0.0)
            for word in range(sets.shape[1]):
                for row in set_bits(sets[own, word] & sets[0, word], word):
                    probability = load(probabilities, row * width + lane)
                    gradient += probability * weights[row]
                    hessian += probability * weights[row] * (spread(1.0) - probability)
            add_to(sums, 2 * own * width + lane, gradient)
            add_to(sums, (2 * own + 1) * width + lane, hessian)
        support = 0.0
        for word in range(sets.shape[1]):
            for row in set_bits(sets[own, word] & sets[0, word], word):
                sums[own, 0, labels[row]] -= weights[row]
                support += counts[row]
        supports[own] = support


@kernel
def _multiply_odds(fires: Mask, odds: Floats, probabilities: Floats) -> None:
    """IN and OUT: `probabilities`. The second line of `odds` is for the rows that fire."""
    width = probabilities.shape[1]
    for row in range(len(fires)):
        total = spread(0.0)
        for lane in range(0, width, LANES):
            total += load(probabilities, row * width + lane) * load(odds, fires[row] * width + lane)
        for lane in range(0, width, LANES):
            line = load(probabilities, row * width + lane) * load(odds, fires[row] * width + lane)
            store(probabilities, row * width + lane, line * (1 / lane_sum(total)))
