"""The rules that may be mined."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.grid import Grid
from kora_dsl.mining.weighted.menu import sign_of


class Space(NamedTuple):
    grid: Grid
    shortest: int
    longest: int
    support: float
    rows: float
    """The weight of all rows. Like `support`, it is in observations."""
    chance_gain: float
    """About what the best of all comparisons would gain on noise."""

    def sign(self, conjunction: Conjunction) -> int:
        """Positive or negative if `monotone` asks that of the rule's points, and else 0."""
        return sign_of(self.grid.menu.trends, np.array(conjunction, np.int64))
