"""The rules that may be mined."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kora_dsl.mining.weighted.conjunctions import EQUAL, NOTHING, Conjunction, pack, unpack
from kora_dsl.mining.weighted.grid import Grid


@dataclass(frozen=True, eq=False)
class Space:
    grid: Grid
    shortest: int
    longest: int
    support: float
    rows: float
    """The weight of all rows. Like `support`, it is in observations."""
    chance_gain: float
    """About what the best of all comparisons would gain on noise."""

    @property
    def distinct(self) -> bool:
        """Two comparisons on one feature read as one condition, which would fall short of a least length."""
        return self.shortest > 1

    @cached_property
    def _signs(self) -> dict[int, int]:
        menu = self.grid.menu
        signed = np.flatnonzero((menu.signs != 0) & (menu.comparisons != NOTHING))
        return dict(
            zip(map(_direction, menu.comparisons[signed].tolist()), menu.signs[signed].tolist(), strict=True)
        )

    def sign(self, conjunction: Conjunction) -> int:
        """Positive or negative if `monotone` asks that of the rule's points, and else 0."""
        return (
            sum(self._signs.get(_direction(comparison), 0) for comparison in conjunction)
            if self._signs
            else 0
        )


def _direction(comparison: int) -> int:
    """The comparison without its cut, which has no bearing on the sign."""
    feature, operator, _ = unpack(comparison)
    return comparison if operator == EQUAL else pack(feature, operator, 0)
