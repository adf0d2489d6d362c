"""What each row brings to a histogram: its derivatives for a new rule, or its exact cost for an old one."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask, Singles
from kora_dsl.mining.weighted.lanes import SINGLE_LANES

ROWS, SUPPORT, GRADIENT, HESSIAN = range(4)
"""The first places in a row's line. Each further logit adds a gradient and a Hessian. Padding ends it."""
COST = GRADIENT


@kernel
def draw_sample(
    groups: Codes,
    chances: Floats,
    labels: Codes,
    classes: int,
    weights: Floats,
    counts: Floats,
    size: int,
    phase: float,
) -> tuple[Indices, Singles]:
    """About `size` rows, the misjudged and the doubtful first, and their tallies, weighted back.

    Another `phase`, from 0 to 1, draws other rows.
    """
    first = 1 if classes == 2 else 0
    urgency, total = np.zeros(len(groups)), 0.0
    for row in range(len(groups)):
        urgency[row] = weights[row] * (1 - chances[np.uint32(groups[row]), np.uint32(labels[row])] + 1e-4)
        total += urgency[row]
    stride = total / size
    for _ in range(2):  # no row is drawn twice, so share out what the most urgent ones leave over
        total = 0.0
        for row in range(len(groups)):
            total += min(urgency[row], stride)
        stride = total / size
    rows, drawn, passed, reached = np.zeros(len(groups), np.int64), 0, phase, 0
    for row in range(len(groups)):
        passed += min(urgency[row] / stride, 1.0)
        rows[np.uint64(drawn)] = row
        drawn += int(passed) > reached
        reached = int(passed)
    tallies = np.zeros(
        (drawn, (GRADIENT + 2 * (classes - first) + SINGLE_LANES - 1) // SINGLE_LANES * SINGLE_LANES),
        np.float32,
    )
    for place in range(drawn):
        row = rows[place]
        boost, group = max(1.0, stride / urgency[row]), np.uint32(groups[row])
        weight, own = weights[row] * boost, labels[row]
        tallies[place, ROWS], tallies[place, SUPPORT] = 1, counts[row] * boost
        for logit in range(classes - first):
            chance = chances[group, np.uint64(first + logit)]
            tallies[place, GRADIENT + 2 * logit] = weight * (chance - (first + logit == own))
            tallies[place, HESSIAN + 2 * logit] = weight * chance * (1 - chance)
    return rows[:drawn], tallies


@kernel
def firing_costs(
    groups: Codes,
    chances: Floats,
    labels: Codes,
    weights: Floats,
    counts: Floats,
    points: Floats,
    covered: Mask,
) -> Singles:
    """Tallies for every row, whose `COST` is its loss if a rule fires on it, less its loss if not.

    All points are held. The rule gives each class these points, and now fires on the covered rows.
    """
    odds, shifts = np.zeros((2, len(points))), np.zeros(len(chances))
    for label in range(len(points)):
        odds[0, label], odds[1, label] = np.exp(points[label]), np.exp(-points[label])
    fires = np.zeros(len(chances), np.int64)
    for row in range(len(groups)):
        fires[np.uint32(groups[row])] = covered[row]
    for group in range(len(chances)):
        total = 0.0
        for label in range(len(points)):
            total += chances[group, label] * odds[np.uint64(fires[group]), label]
        shifts[group] = np.log(total) * (1 - 2 * fires[group])
    tallies = np.zeros((len(groups), SINGLE_LANES), np.float32)
    for row in range(len(groups)):
        tallies[row, ROWS], tallies[row, SUPPORT] = 1, counts[row]
        tallies[row, COST] = weights[row] * (shifts[np.uint32(groups[row])] - points[np.uint32(labels[row])])
    return tallies
