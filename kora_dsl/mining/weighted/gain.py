"""What candidate rules would gain, were all the points refitted with them.

Let a candidate have gradient g and Hessian h, and Hessian b with the rules of the fit. With q = inverse(L) b,
gain = (g - q . whitened)^2 / (h - q . q + ridge) / 2, summed over the logits.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.bits import set_bits
from kora_dsl.mining.jit import borrowed, kernel, summing_kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, load, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats, Mask, Unsigned
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.histogram import list_changes
from kora_dsl.mining.weighted.newton import BASE_RIDGE


class Gains:
    """By cover: the fall in the objective, the support, and the last logit's gradient. The base is first."""

    def __init__(self, ensemble: Ensemble, covers: Bits) -> None:
        (labels, _, weights, counts, counted), cells, fit = ensemble.targets, ensemble.cells, ensemble.fit
        (logits, self._rules), count = fit.whitened.shape, len(covers)
        self._rows = sets, *_ = covers & counted, cells.of_row, weights, fit.curvatures
        self._solved, self._left = (
            np.empty((count, logits, self._rules + count)),
            np.zeros((count, logits, 2)),
        )
        self.falls, self.supports, self.gradients = np.zeros(count), np.empty(count), self._left[:, -1, 0]
        sums = np.zeros((count, self._rules + 1, cells.masses.shape[1]))
        scratch = np.zeros(cells.masses.shape), np.zeros((3, len(labels) + 1), np.uint32)
        base = ensemble.class_points(0)
        _sum_by_rule(sets, (labels, weights, counts), cells[:3], fit[1:], base, scratch, sums, self.supports)
        _whiten(fit.factors, fit.whitened, sums, ensemble.logit_ridge, self._solved, self._left, self.falls)

    def take(self, place: int, rest: Mask) -> None:
        """Count this cover among the fit's rules, and score the rest again. All others now gain 0."""
        _take(place, rest, self._rows, self._rules, self._solved, self._left, self.falls)
        self._rules += 1


@kernel
def _sum_by_rule(
    sets: Bits,
    rows: tuple[Unsigned, Floats, Floats],
    cells: tuple[Unsigned, Unsigned, Unsigned],
    fit: tuple[Floats, Floats, Floats, Floats],
    base: Floats,
    scratch: tuple[Floats, Unsigned],
    sums: Floats,
    supports: Floats,
) -> None:
    """OUT: `supports`, and `sums`, which for each set has a line of b for each rule, and then one of g.

    The rows in which a set differs from its reference are first summed by cell, in `moved`.
    """
    (sets, (moved, lists)), (probabilities, curvatures, factors, whitened) = borrowed((sets, scratch)), fit
    (labels, weights, counts), (of_row, starts, rules) = rows, cells
    changes, touched, last_visit = lists[0], lists[1], lists[2]
    width, size, first = sums.shape[2], sums.shape[1] * sums.shape[2], len(base) - len(factors)
    for logit in range(len(factors)):  # the first set is the base's own, whose sums the fit holds
        root, label = factors[logit, 0, 0], first + logit
        for rule in range(sums.shape[1] - 1):
            sums[0, rule, label] = factors[logit, rule, 0] * root - BASE_RIDGE * (rule == 0)
        sums[0, -1, label] = whitened[logit, 0] * root - BASE_RIDGE * base[label]
    support = 0.0
    for row in range(len(counts)):
        support += counts[row]
    supports[0] = support
    for own in range(1, len(sums)):
        reference, opposite, changed = list_changes(sets, own, sets[own], changes)
        support, count = supports[0] - supports[reference] if opposite else supports[reference], 0
        for at in range(0, size, LANES):
            line = load(sums, reference * size + at)
            store(sums, own * size + at, load(sums, at) - line if opposite else line)
        for place in range(changed):
            row, sign = changes[place] >> 1, 2 * (changes[place] & 1) - 1
            cell = touched[np.uint64(count)] = of_row[row]
            moved[cell, labels[row]] += sign * weights[row]
            support += sign * counts[row]
            count += last_visit[cell] != own
            last_visit[cell] = own
        supports[own] = support
        for place in range(count):
            cell, by_lane = touched[place], spread(0.0)
            for lane in range(0, width, LANES):
                by_lane += load(moved, cell * width + lane)
            weight = lane_sum(by_lane)
            for lane in range(0, width, LANES):
                at = cell * width + lane
                gradient = load(probabilities, at) * weight - load(moved, at)
                add_to(sums, (own + 1) * size - width + lane, gradient)
                store(moved, at, spread(0.0))
                curvature = load(curvatures, at) * weight
                for entry in range(starts[cell], starts[cell + 1]):
                    add_to(sums, own * size + rules[entry] * width + lane, curvature)


@summing_kernel
def _whiten(
    factors: Floats, whitened: Floats, sums: Floats, ridge: float, solved: Floats, left: Floats, gains: Floats
) -> None:
    """OUT: q in `solved`, `left` with what the fit's rules leave of g and of h + ridge, and `gains`."""
    first = 1 if len(factors) == 1 else 0
    for logit in range(len(factors)):
        for rule in range(factors.shape[1]):
            for own in range(1, len(sums)):
                rest = sums[own, rule, first + logit]
                for column in range(rule):
                    rest -= factors[logit, rule, column] * solved[own, logit, column]
                solved[own, logit, rule] = rest / factors[logit, rule, rule]
        for own in range(1, len(sums)):
            gradient, hessian = sums[own, -1, first + logit], sums[own, 0, first + logit]
            for rule in range(factors.shape[1]):
                gradient -= solved[own, logit, rule] * whitened[logit, rule]
                hessian -= solved[own, logit, rule] * solved[own, logit, rule]
            left[own, logit, 0], left[own, logit, 1] = gradient, max(hessian, 0.0) + ridge
            gains[own] += gradient * gradient / left[own, logit, 1] / 2


@summing_kernel
def _take(
    taken: int,
    rest: Mask,
    rows: tuple[Bits, Unsigned, Floats, Floats],
    rules: int,
    solved: Floats,
    left: Floats,
    gains: Floats,
) -> None:
    """One more step of the Cholesky factorisation, with this pivot. IN and OUT: the last three."""
    (sets, of_row, weights, curvatures), first = rows, 1 if left.shape[1] == 1 else 0
    for own in range(len(rest)):
        gains[own] = 0
        for logit in range(left.shape[1] * rest[own]):
            cross, pivot = 0.0, left[taken, logit, 1]
            for word in range(sets.shape[1]):
                for row in set_bits(sets[own, word] & sets[taken, word], word):
                    cross += curvatures[of_row[np.uint64(row)], first + logit] * weights[np.uint64(row)]
            for rule in range(rules):
                cross -= solved[own, logit, rule] * solved[taken, logit, rule]
            solved[own, logit, rules] = cross / np.sqrt(pivot)
            left[own, logit, 0] -= cross * left[taken, logit, 0] / pivot
            left[own, logit, 1] -= cross * cross / pivot
            gains[own] += left[own, logit, 0] * left[own, logit, 0] / left[own, logit, 1] / 2
