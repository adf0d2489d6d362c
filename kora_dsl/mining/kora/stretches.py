"""Names the parts of a search, so that it can be cut into chunks and resumed anywhere.

The prefixes of one length are the ascending combinations of conditions, numbered in dictionary order.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import comb
from typing import NamedTuple


class Stretch(NamedTuple):
    """The conjunctions of `length` out of `width` conditions, from prefix number `start` up to `stop`."""

    width: int
    length: int
    start: int
    stop: int

    @classmethod
    def whole(cls, width: int, length: int) -> Stretch:
        return cls(width, length, 0, comb(width, length - 1))

    @property
    def size(self) -> int:
        return self.stop - self.start

    def split(self, pieces: int) -> list[Stretch]:
        ends = (self.start + self.size * piece // pieces for piece in range(pieces + 1))
        return [self._replace(start=start, stop=stop) for start, stop in pairwise(ends) if start < stop]

    def number_of(self, beginning: Sequence[int]) -> int:
        """How many prefixes come before those with this beginning."""
        places = self.length - 1
        later = sum(comb(self.width - 1 - member, places - place) for place, member in enumerate(beginning))
        alike = comb(self.width - 1 - beginning[-1], places - len(beginning))
        return comb(self.width, places) - later - alike

    def prefix(self, number: int) -> list[int]:
        """The prefix with this number. Past the last one, a path that comes after them all."""
        places = self.length - 1
        later = comb(self.width, places) - 1 - number
        if later < 0:
            return [self.width] * places
        members = []
        for remaining in range(places, 0, -1):
            above = bisect_right(range(self.width), later, key=lambda size: comb(size, remaining)) - 1
            later -= comb(above, remaining)
            members.append(self.width - 1 - above)
        return members
