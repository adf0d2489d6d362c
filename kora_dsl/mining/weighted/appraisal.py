"""What new rules would gain, were all the points refitted with them.

A rule's *sums* have a line of classes for each rule of the fit, with the Hessian over the rows on which both
fire, and then one with its gradient. They are linear in its rows, so they are mended from another rule's.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, load, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats
from kora_dsl.mining.weighted.bitsets import holds, list_rows, nearest
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import Firings
from kora_dsl.mining.weighted.newton import BASE_RIDGE, Fit, divide


@summing_kernel
def appraise(
    evidence: Evidence, firings: Firings, fit: Fit, base: Floats, ridge: float, covers: Bits
) -> Floats:
    """For each line of `covers`: the fall in the objective, the last logit's gradient, and the support.

    `base` holds the points of rule 0.
    """
    (labels, _, weights, counts, counted), (groups, starts, rules, masses, sizes) = evidence, firings
    (logits, count, _), width = fit.factors.shape, masses.shape[1]
    first, size = 1 if logits == 1 else 0, (count + 1) * width
    sets, changes = np.empty((len(covers) + 1, len(counted)), np.uint64), np.empty(len(counted), np.uint64)
    sums, figures = np.zeros((len(sets), count + 1, width)), np.zeros((len(sets), 3))
    rows, moved = np.empty(len(groups), np.int32), np.zeros(masses.shape)
    touched, visits = np.empty(len(masses) + 1, np.int32), np.zeros(len(masses), np.int32)

    for logit in range(logits):  # the first set is the base's own, whose sums the fit holds
        root, label = fit.factors[logit, 0, 0], first + logit
        for rule in range(count):
            sums[0, rule, label] = fit.factors[logit, rule, 0] * root
        sums[0, 0, label] -= BASE_RIDGE
        sums[0, count, label] = fit.slack[logit, 0] * root - BASE_RIDGE * base[label]
    for place in range(len(groups)):
        figures[0, 2] += counts[place]
    for own in range(len(sets)):
        for word in range(len(counted)):
            sets[own, word] = covers[own - 1, word] if own else counted[word]

    for own in range(1, len(sets)):
        wanted, met = sets[own], 0
        like, opposite = nearest(sets[:own], wanted, changes)
        support = figures[0, 2] - figures[like, 2] if opposite else figures[like, 2]
        for at in range(0, size, LANES):
            line = load(sums, like * size + at)
            store(sums, own * size + at, load(sums, at) - line if opposite else line)
        for place in range(list_rows(changes, rows)):
            row = np.uint32(rows[place])
            group, sign = np.uint32(groups[row]), 2 * holds(wanted, row) - 1
            moved[group, np.uint32(labels[row])] += sign * weights[row]
            support += sign * counts[row]
            touched[np.uint64(met)] = group
            met += visits[group] != own
            visits[group] = own
        for place in range(met):
            group, by_lane = np.uint32(touched[place]), spread(0.0)
            for lane in range(0, width, LANES):
                by_lane += load(moved, group * width + lane)
            weight = lane_sum(by_lane)
            for lane in range(0, width, LANES):
                at = group * width + lane
                add_to(
                    sums, own * size + count * width + lane, load(fit.chances, at) * weight - load(moved, at)
                )
                store(moved, at, spread(0.0))
                curvature = load(fit.curvatures, at) * (weight / sizes[group])
                for entry in range(starts[group], starts[np.uint32(group + 1)]):
                    add_to(sums, own * size + rules[np.uint64(entry)] * width + lane, curvature)
        figures[own, 0], figures[own, 1] = _gain(fit, sums[own], ridge)
        figures[own, 2] = support
    return figures[1:]


@summing_kernel
def _gain(fit: Fit, sums: Floats, ridge: float) -> tuple[float, float]:
    """That of a Newton step in which each logit goes its own way, and the last logit's gradient."""
    quotients, _ = divide(fit.factors, sums)
    (logits, count), gain, gradient = quotients.shape, 0.0, 0.0
    first = 1 if logits == 1 else 0
    for logit in range(logits):
        gradient, hessian = sums[count, first + logit], sums[0, first + logit]
        for rule in range(count):
            gradient -= quotients[logit, rule] * fit.slack[logit, rule]
            hessian -= quotients[logit, rule] ** 2
        gain += gradient**2 / (max(hessian, 0.0) + ridge) / 2
    return gain, gradient
