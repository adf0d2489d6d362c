"""The comparisons that the search may use, and those that the expert's constraints bar or bind."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Classifier, Kind
from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.weighted.arrays import Indices, Mask
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    FEATURE_SHIFT,
    GAP,
    MISSING,
    NOTHING,
    OPERATOR_SHIFT,
    PRESENT,
    UNEQUAL,
)


class Menu(NamedTuple):
    """There are two *slots* for each bin, and a feature's last bin holds its gaps.

    Slot `2 * bin` tests for that bin, and for those below it if the feature is ordered. The next slot tests
    for the feature's other values.
    """

    first_bins: Indices
    """Where each feature's bins start among all bins, and then their total."""
    ordered: Mask
    comparisons: Indices
    """By slot; `NOTHING` where it is not on offer."""
    trends: Indices
    """By feature: 1 or -1 if `monotone` says that the logit rises or falls with it, and else 0."""
    forbidden: Indices
    """Shape (pairs, 2): features that may not share a rule, each pair both ways round."""


def build_menu(spec: Classifier, tops: list[Indices], has_gaps: Mask) -> Menu:
    """`tops` holds, for each feature, the highest rank in each bin."""
    sizes = np.array([len(top) for top in tops])
    first_bins = np.concatenate(([0], sizes.cumsum()))
    gap_bins = first_bins[1:] - 1
    features, ranks = np.repeat(np.arange(len(tops)), sizes), np.concatenate(tops)
    ordered = np.array([feature.kind.is_ordered for feature in spec.features])
    operators = np.where(ordered[features, None], (AT_MOST, ABOVE), (EQUAL, UNEQUAL))
    operators[gap_bins] = MISSING, PRESENT

    unlisted = np.array([len(each.values) if each.kind is Kind.NOMINAL else -1 for each in spec.features])
    is_unlisted = ranks == unlisted[features]
    two_valued = ~ordered & (sizes == 3) & ~is_unlisted[gap_bins - 1]
    offered = np.repeat(sizes[features, None] > 2, 2, axis=1)
    offered[gap_bins[ordered & (sizes > 1)] - 1] = False  # no cut lies above the top bin
    offered[two_valued[features], 1] = False  # `x != a` is `x == b`, which reads better
    offered[is_unlisted] = False
    offered[gap_bins] = (has_gaps & (sizes > 1))[:, None]
    packed = (features << FEATURE_SHIFT | ranks)[:, None] | operators << OPERATOR_SHIFT

    numbers = {feature.name: number for number, feature in enumerate(spec.features)}
    trends = np.zeros(len(tops), np.int64)
    for trend in spec.monotone:
        trends[numbers[trend.feature]] = trend.direction_for(spec.classes[1])
    pairs = [(numbers[first], numbers[second]) for first, second in spec.forbid]
    forbidden = np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)
    return Menu(first_bins, ordered, np.where(offered, packed, NOTHING).ravel(), trends, forbidden)


@bare_kernel
def sign_of(trends: Indices, comparisons: Indices) -> int:
    """Positive or negative if `monotone` asks that of the points of a rule with these, and else 0."""
    sign = 0
    for place in range(len(comparisons)):
        comparison = comparisons[place]
        operator = comparison >> OPERATOR_SHIFT & 7
        if operator < MISSING:  # which also leaves out `NOTHING`
            is_upper = operator == ABOVE or (operator == EQUAL and comparison & GAP == 1)
            sign += trends[comparison >> FEATURE_SHIFT] * (1 if is_upper else -1)
    return sign
