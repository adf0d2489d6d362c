"""The comparisons that the search may use, and those that the expert's constraints bar or bind."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Classifier, Kind
from kora_dsl.mining.weighted.arrays import Indices, Mask
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    FEATURE_SHIFT,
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
    signs: Indices
    """By slot: the sign that `monotone` asks of the points of a rule that has it, or 0."""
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
    signs = np.zeros_like(operators)
    for trend in spec.monotone:
        own = slice(first_bins[numbers[trend.feature]], gap_bins[numbers[trend.feature]])
        upper = (operators[own] == ABOVE) | ((operators[own] == EQUAL) & (ranks[own, None] == 1))
        signs[own] = np.where(upper, 1, -1) * trend.direction_for(spec.classes[1])
    pairs = [(numbers[first], numbers[second]) for first, second in spec.forbid]
    forbidden = np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)
    return Menu(first_bins, ordered, np.where(offered, packed, NOTHING).ravel(), signs.ravel(), forbidden)
