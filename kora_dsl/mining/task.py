"""What every miner is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.ir import Always, Classifier, Condition, Feature, Rule
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Observations
from kora_dsl.table.table import Table


@dataclass(frozen=True, eq=False)
class Task:
    spec: Classifier
    """Checked, with every feature typed and every class and category listed. A class may have no rows."""
    observations: Observations
    runner: Runner
    ridge: float | None = None
    """Where the rows are blurred copies: the weighted miner's penalty. It then runs no pilot."""

    @property
    def table(self) -> Table:
        """The distinct rows. Its weights are in observations, before any balancing."""
        return self.observations.table

    @property
    def labels(self) -> NDArray[np.int32]:
        assert self.table.labels is not None
        return self.table.labels

    @cached_property
    def class_factors(self) -> NDArray[np.float64]:
        """What `balance classes` multiplies each class's weights by. Their sum stays the same."""
        totals = self.observations.class_totals(len(self.spec.classes))
        if not self.spec.balance:
            return np.ones(len(totals))
        even = totals.sum() / np.count_nonzero(totals)
        factors: NDArray[np.float64] = even / np.where(totals > 0, totals, even)
        return factors

    @cached_property
    def weights(self) -> NDArray[np.float64] | None:
        """The table's weights after any balancing. None if all are 1."""
        if not self.spec.balance:
            return self.table.weights
        factors = self.class_factors[self.labels]
        return factors if self.table.weights is None else factors * self.table.weights

    @cached_property
    def class_evidence(self) -> NDArray[np.float64]:
        """How many independent rows each class is worth."""
        return self.observations.class_evidence(len(self.spec.classes))

    def fires(self, conditions: Sequence[Condition]) -> vote.Mask:
        """The rows of the table on which they all hold."""
        return vote.fires(conditions, self.spec.feature_named, self.table)


@dataclass(frozen=True)
class Mined:
    rules: tuple[Rule, ...]
    """The spec's own rules in their order, each with points, and then the mined ones, named ""."""
    cuts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By feature name: the ascending cuts that the model lists."""
    base: tuple[tuple[str, int], ...] = ()
    scale: float | None = None
    shift: tuple[tuple[str, float], ...] = ()
    cutoff: tuple[str, int] | None = None
    features: tuple[Feature, ...] = ()
    """Computed features that the miner adds."""
    always: tuple[Always, ...] = ()
    """Rules that the miner adds after the spec's own."""
