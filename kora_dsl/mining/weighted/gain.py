"""What new rules would gain, were all the points refitted with them.

Let a new rule have gradient g and Hessian h, and Hessian b with the rules of the fit. With q = inverse(L) b,
gain = (g - q . whitened)^2 / (h - q . q + ridge) / 2, summed over the logits.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import borrowed, kernel, summing_kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, load, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats, Unsigned
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.histogram import list_changes
from kora_dsl.mining.weighted.newton import BASE_RIDGE, Cells, Fit, solve_lower
from kora_dsl.mining.weighted.problem import Targets


def gains_of(ensemble: Ensemble, covers: Bits) -> Floats:
    """Three lines, with for each cover: the fall in the objective, the last logit's gradient, the support."""
    targets, cells, fit = ensemble.targets, ensemble.cells, ensemble.fit
    sets = np.concatenate((targets.counted[None], covers))
    sums = np.zeros((len(sets), ensemble.size + 1, cells.masses.shape[1]))
    figures, solved = np.zeros((3, len(sets))), np.empty(fit.whitened.shape)
    moved, lists = np.zeros(cells.masses.shape), np.zeros((3, len(targets.labels) + 1), np.uint32)
    _sum_by_rule(sets, targets, cells, fit, ensemble.class_points(0), moved, lists, sums, figures[2])
    _fill_gains(fit.factors, fit.whitened, sums, ensemble.logit_ridge, solved, figures)
    return figures[:, 1:]


@kernel
def _sum_by_rule(
    sets: Bits,
    targets: Targets,
    cells: Cells,
    fit: Fit,
    base: Floats,
    moved: Floats,
    lists: Unsigned,
    sums: Floats,
    supports: Floats,
) -> None:
    """OUT: `supports`, and `sums`, which for each set has a line of b for each rule, and then one of g.

    The rows in which a set differs from its reference are first summed by cell, in `moved`.
    """
    sets, lists = borrowed((sets, lists))
    (labels, _, weights, counts, _), (of_row, starts, rules, _, sizes) = targets, cells
    changes, touched, last_visit = lists[0], lists[1], lists[2]
    width, size, first = sums.shape[2], sums.shape[1] * sums.shape[2], len(base) - len(fit.factors)
    for logit in range(len(fit.factors)):  # the first set is the base's own, whose sums the fit holds
        root, label = fit.factors[logit, 0, 0], first + logit
        for rule in range(sums.shape[1] - 1):
            sums[0, rule, label] = fit.factors[logit, rule, 0] * root - BASE_RIDGE * (rule == 0)
        sums[0, -1, label] = fit.whitened[logit, 0] * root - BASE_RIDGE * base[label]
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
                gradient = load(fit.probabilities, at) * weight - load(moved, at)
                add_to(sums, (own + 1) * size - width + lane, gradient)
                store(moved, at, spread(0.0))
                curvature = load(fit.curvatures, at) * (weight / sizes[cell])
                for entry in range(starts[cell], starts[cell + 1]):
                    add_to(sums, own * size + rules[entry] * width + lane, curvature)


@summing_kernel
def _fill_gains(
    factors: Floats, whitened: Floats, sums: Floats, ridge: float, solved: Floats, figures: Floats
) -> None:
    """OUT: the first two lines of `figures`."""
    first = 1 if len(factors) == 1 else 0
    for own in range(1, len(sums)):
        solve_lower(factors, sums[own], solved)
        for logit in range(len(factors)):
            gradient, hessian = sums[own, -1, first + logit], sums[own, 0, first + logit]
            for rule in range(factors.shape[1]):
                gradient -= solved[logit, rule] * whitened[logit, rule]
                hessian -= solved[logit, rule] * solved[logit, rule]
            figures[0, own] += gradient * gradient / (max(hessian, 0.0) + ridge) / 2
            figures[1, own] = gradient
