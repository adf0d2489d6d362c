"""What each row brings to a histogram: its derivatives for a new rule, or its exact cost for an old one."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, kernel, summing_kernel
from kora_dsl.mining.simd import SINGLE_LANES, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Singles
from kora_dsl.mining.weighted.bitsets import include
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import Firings

ROWS, SUPPORT, GRADIENT, HESSIAN = range(4)
"""The first places in a row's line. Each further logit adds a gradient and a Hessian. Padding ends it."""
COST = GRADIENT


@summing_kernel
def draw_sample(
    evidence: Evidence, groups: Codes, chances: Floats, size: int, phase: float
) -> tuple[Bits, Singles]:
    """About `size` rows, the misjudged and the doubtful first, and their tallies, weighted back.

    Other rows' lines are left unwritten. Another `phase`, from 0 to 1, draws other rows.
    """
    labels, classes, weights, counts, _ = evidence
    first = 1 if classes == 2 else 0
    urgency, stride = np.empty(len(groups)), np.inf
    for row in range(len(groups)):
        urgency[row] = weights[row] * (1 - chances[np.uint32(groups[row]), np.uint32(labels[row])] + 1e-4)
    for _ in range(3):  # no row is drawn twice, so share out what the most urgent ones leave over
        total = 0.0
        for row in range(len(groups)):
            total += urgency[row] if urgency[row] < stride else stride
        stride = total / size
    rows, count, passed, reached, rate = np.empty(len(groups), np.int32), 0, phase, 0, 1 / stride
    for row in range(len(groups)):
        passed += urgency[row] * rate if urgency[row] < stride else 1.0
        rows[np.uint64(count)] = row
        count += int(passed) > reached
        reached = int(passed)
    width = (GRADIENT + 2 * (classes - first) + SINGLE_LANES - 1) // SINGLE_LANES * SINGLE_LANES
    tallies, drawn = (
        np.empty((len(groups), width), np.float32),
        np.zeros((len(groups) + WORD_BITS - 1) // WORD_BITS, np.uint64),
    )
    for place in range(count):
        chosen = np.uint32(rows[place])
        include(drawn, chosen)
        boost, group = max(1.0, stride / urgency[chosen]), np.uint32(groups[chosen])
        weight, own = weights[chosen] * boost, labels[chosen]
        store(tallies, (chosen + 1) * width - SINGLE_LANES, spread(np.float32(0)))
        tallies[chosen, ROWS], tallies[chosen, SUPPORT] = 1, counts[chosen] * boost
        for logit in range(classes - first):
            chance = chances[group, np.uint64(first + logit)]
            tallies[chosen, GRADIENT + 2 * logit] = weight * (chance - (first + logit == own))
            tallies[chosen, HESSIAN + 2 * logit] = weight * chance * (1 - chance)
    return drawn, tallies


@kernel
def firing_costs(evidence: Evidence, firings: Firings, chances: Floats, rule: int, points: Floats) -> Singles:
    """Tallies for every row, whose `COST` is its loss if this rule fires on it, less its loss if not.

    All points are held. The rule gives each class these points.
    """
    (labels, _, weights, counts, _), (groups, starts, rules, _, _) = evidence, firings
    odds, shifts = np.zeros((2, len(points))), np.zeros(len(chances))
    for label in range(len(points)):
        odds[0, label], odds[1, label] = np.exp(points[label]), np.exp(-points[label])
    for group in range(len(chances)):
        fires, total = 0, 0.0
        for at in range(starts[group], starts[group + 1]):
            fires += rules[np.uint64(at)] == rule
        for label in range(len(points)):
            total += chances[group, label] * odds[np.uint64(fires), label]
        shifts[group] = np.log(total) * (1 - 2 * fires)
    tallies = np.empty((len(groups), SINGLE_LANES), np.float32)
    for row in range(len(groups)):
        store(tallies, row * SINGLE_LANES, spread(np.float32(0)))
        tallies[row, ROWS], tallies[row, SUPPORT] = 1, counts[row]
        tallies[row, COST] = weights[row] * (shifts[np.uint32(groups[row])] - points[np.uint32(labels[row])])
    return tallies
