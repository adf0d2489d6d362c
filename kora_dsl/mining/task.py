"""What every miner is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier, Rule
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table


@dataclass(frozen=True, eq=False)
class Task:
    spec: Classifier
    """Checked, with every feature typed and every class and category listed. A class may have no rows."""
    table: Table
    """Without rows of weight 0. `table.weights` are the user's own, before any balancing."""
    labels: NDArray[np.int32]
    weights: NDArray[np.float64] | None
    """The user's weights as row counts, after `balance classes`, which keeps their sum. None if all are 1."""
    runner: Runner


@dataclass(frozen=True)
class Mined:
    rules: tuple[Rule, ...]
    """The spec's own rules in their order, each with points, and then the mined ones, named ""."""
    cuts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By feature name: the ascending cuts that the model lists."""
    base: tuple[tuple[str, int], ...] = ()
    scale: float | None = None
    shift: tuple[tuple[str, float], ...] = ()


def as_row_counts(weights: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """Weights as amounts of evidence. If none reaches 1 they are shares, and are scaled to average 1."""
    return weights if weights is None or weights.max(initial=0) >= 1 else weights / weights.mean()


def balancing_factors(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """What `balance classes` multiplies each class's weights by: 1 for a class without rows."""
    even = totals.sum() / np.count_nonzero(totals)
    factors: NDArray[np.float64] = even / np.where(totals > 0, totals, even)
    return factors
