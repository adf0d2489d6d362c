"""The rules of an ensemble as kernels see them."""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.weighted.arrays import Bits, Floats
from kora_dsl.mining.weighted.bitsets import sum_over


class Roster(NamedTuple):
    """The arrays are by rule number, with room for the whole budget."""

    first_mined: int
    covers: Bits
    points: Floats
    lowest: Floats
    highest: Floats
    ridges: Floats
    reach: Floats
    """By class, not by rule: the greatest size of a mined point."""


@bare_kernel
def enrol(
    roster: Roster, size: int, number: int, covered: Bits, sign: int, counts: Floats, support: float
) -> bool:
    """Put a rule in this place, unless it lacks support or parts the rows as one of the first `size` does."""
    covers = roster.covers
    for other in range(1, size):
        is_same, is_opposite = other != number, other != number and other >= roster.first_mined
        for word in range(len(covered)):
            is_same &= covered[word] == covers[other, word]
            is_opposite &= covered[word] == covers[other, word] ^ covers[0, word]
            if not (is_same or is_opposite):
                break
        else:
            return False
    if sum_over(covered, counts) < support:
        return False
    for word in range(len(covered)):
        covers[number, word] = covered[word]
    for label in range(len(roster.reach)):
        roster.lowest[number, label] = 0 if sign > 0 else -roster.reach[label]
        roster.highest[number, label] = 0 if sign < 0 else roster.reach[label]
    return True
