"""What new rules would gain, were all the points refitted with them.

Let a new rule have gradient g and Hessian h, and Hessian b with the rules of the fit. With q = inverse(L) b,
gain = (g - q . whitened)^2 / (h - q . q + ridge) / 2, summed over the logits.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, load, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats, Unsigned
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.histogram import Changes, list_changes
from kora_dsl.mining.weighted.newton import BASE_RIDGE, Cells, solve_lower


def gains_of(ensemble: Ensemble, covers: Sequence[Bits]) -> tuple[Floats, Floats, Floats]:
    """For each cover: the fall in the objective, the last logit's gradient, and the support."""
    targets, cells, fit, logits = ensemble.targets, ensemble.cells, ensemble.fit, ensemble.logits
    sets = np.array([targets.counted, *covers])
    # Each set has a line of b for each rule, and then one of g. The first is the base's, which the fit holds.
    sums, supports = np.zeros((len(sets), ensemble.size + 1, cells.masses.shape[1])), np.empty(len(sets))
    roots = fit.factors[:, 0, 0]
    sums[0, :-1, logits] = fit.factors[:, :, 0].T * roots
    sums[0, 0, logits] -= BASE_RIDGE
    sums[0, -1, logits] = fit.whitened[:, 0] * roots - BASE_RIDGE * ensemble.points[:, 0]
    supports[0] = targets.counts.sum()
    rows, by_cell = (targets.labels, targets.weights, targets.counts), (fit.probabilities, fit.curvatures)
    scratch = np.zeros(cells.masses.shape), np.zeros((2, len(cells.sizes) + 1), np.uint32)
    _sum_by_rule(list_changes(sets, 1), rows, cells, by_cell, scratch, sums, supports)

    solved = solve_lower(fit.factors, sums[1:], logits)
    gradients = sums[1:, -1, logits] - np.einsum("slr,lr->sl", solved, fit.whitened)
    hessians = sums[1:, 0, logits] - np.einsum("slr,slr->sl", solved, solved)
    gains = (gradients * gradients / (np.maximum(hessians, 0) + ensemble.logit_ridge)).sum(axis=1) / 2
    return gains, gradients[:, -1], supports[1:]


@kernel
def _sum_by_rule(
    changes: Changes,
    by_row: tuple[Unsigned, Floats, Floats],
    cells: Cells,
    by_cell: tuple[Floats, Floats],
    scratch: tuple[Floats, Unsigned],
    sums: Floats,
    supports: Floats,
) -> None:
    """OUT: `sums` and `supports` of each set but the first. Changed rows are first summed by cell."""
    (references, opposite, row_starts, rows), (labels, weights, counts) = changes, by_row
    (of_row, starts, rules, _, sizes), (probabilities, curvatures) = cells, by_cell
    moved, touched, last_visit = scratch[0], scratch[1][0], scratch[1][1]
    width, size = sums.shape[2], sums.shape[1] * sums.shape[2]
    for own in range(1, len(sums)):
        like, count = references[own], 0
        support = supports[0] - supports[like] if opposite[own] else supports[like]
        for at in range(0, size, LANES):
            line = load(sums, like * size + at)
            store(sums, own * size + at, load(sums, at) - line if opposite[own] else line)
        for place in range(row_starts[own], row_starts[own + 1]):
            row, sign = rows[place] >> 1, 2 * (rows[place] & 1) - 1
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
                curvature = load(curvatures, at) * (weight / sizes[cell])
                for entry in range(starts[cell], starts[cell + 1]):
                    add_to(sums, own * size + rules[entry] * width + lane, curvature)
