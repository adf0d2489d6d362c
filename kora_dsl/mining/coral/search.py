"""Finds the next regularity of a class, by growing a box from each feature and then polishing the best."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral import kernels
from kora_dsl.mining.coral.axes import Box, Side, Space
from kora_dsl.mining.coral.kernels import Bytes, Floats
from kora_dsl.runner import Runner

_STARTS = 48  # features that a box is grown from
_BEAM = 8  # boxes that are kept at each later length
_SPROUTS = 2  # ways to grow each of them
_POLISHED = 3
_POLISH_ROUNDS = 3
_CELLS_PER_CHUNK = 10_000_000


class Evidence(NamedTuple):
    """Rows, each remaining, covered or foreign, and what a regularity of them must achieve."""

    slots: NDArray[Any]
    weights: Floats
    roles: Bytes
    goal: Floats


class Candidate(NamedTuple):
    rank: tuple[float, ...]
    """Less is better. A regularity's starts with its steps of relaxation; a sprout's is minus its promise."""
    box: Box
    prices: tuple[float, ...]
    """Of each side, as in `kernels`."""
    own_share: float = 1.0


class _Extensions(NamedTuple):
    regularities: list[Candidate]
    sprouts: list[Candidate]


@dataclass(frozen=True, eq=False)
class Search:
    space: Space
    shapes: Bytes
    length: tuple[int, int]
    runner: Runner

    def best(self, everything: Evidence, sample: Evidence | None) -> Box | None:
        """Given a sample, search there, and then settle the result on all rows."""
        found = self._grow(sample or everything)
        found += self._polish(found, sample or everything)
        if sample and found:
            leader = min(found)
            found = self._resettle(leader, everything) or self._polish([leader], everything)
        return min(found).box if found else None

    def _grow(self, evidence: Evidence) -> list[Candidate]:
        leaders: list[Candidate] = []
        stems = [Candidate((), (), ())]
        for length in range(1, self.length[1] + 1):
            ways = 0 if length == self.length[1] else _STARTS if length == 1 else _SPROUTS
            regularities, sprouts = self._extend_all(stems, evidence, ways)
            leaders = _distinct(leaders + self._leaders(regularities, evidence, _POLISHED))[:_POLISHED]
            # A box only shrinks as it grows, so it must already cover more than a strict regularity does.
            to_beat = leaders[0].own_share if leaders and leaders[0].rank[0] == 0 else 0
            stems = _distinct([sprout for sprout in sprouts if sprout.own_share > to_beat])
            del stems[_STARTS if length == 1 else _BEAM :]
        return leaders

    def _polish(self, leaders: list[Candidate], evidence: Evidence) -> list[Candidate]:
        """Take one or two sides off the leaders and put the best one on, again for as long as that helps."""
        found: list[Candidate] = []
        tried: set[frozenset[Side]] = set()
        for _ in range(_POLISH_ROUNDS):
            stems = _distinct([stem for leader in leaders for stem in _stems(leader, self.length[0] - 1)])
            stems = [stem for stem in stems if frozenset(stem.box) not in tried]
            tried.update(frozenset(stem.box) for stem in stems)
            found += self._leaders(self._extend_all(stems, evidence, 0).regularities, evidence, 1)
            leaders = sorted(found)[:1]
        return found

    def _resettle(self, leader: Candidate, evidence: Evidence) -> list[Candidate]:
        """The regularities that come of choosing one side anew on its own axis."""

        def choose_anew(at: int) -> list[Candidate]:
            axis = leader.box[at].axis
            stem = _part(leader, [place for place in range(len(leader.box)) if place != at])
            return self._extend(stem, evidence, 0, (axis, axis + 1)).regularities

        return list(chain.from_iterable(self.runner.map_here(choose_anew, range(len(leader.box)))))

    def _leaders(self, regularities: list[Candidate], evidence: Evidence, count: int) -> list[Candidate]:
        """The best of those whose every side sharpens them. The kernel has tested only the last side."""

        def own_and_foreign(box: Box) -> list[float]:
            rows = self.space.rows_inside(box, evidence.slots)
            totals: list[float] = np.bincount(evidence.roles[rows], evidence.weights[rows], 3).tolist()
            return [totals[kernels.REMAINING], totals[kernels.FOREIGN]]

        def is_sharp(candidate: Candidate) -> bool:
            if len(box := candidate.box) == self.length[0]:
                return True
            own, foreign = own_and_foreign(box)
            wider = (own_and_foreign(box[:at] + box[at + 1 :]) for at in range(len(box) - 1))
            return all(
                foreign * wider_own < kernels.SHARPENING * own * wider_foreign
                for wider_own, wider_foreign in wider
            )

        return list(islice(filter(is_sharp, _distinct(regularities)), count))

    def _extend_all(self, stems: Sequence[Candidate], evidence: Evidence, ways: int) -> _Extensions:
        step = max(1, _CELLS_PER_CHUNK // evidence.slots.size)

        def extend_chunk(start: int) -> list[_Extensions]:
            return [
                self._extend(stem, evidence, ways, (0, len(self.shapes)))
                for stem in stems[start : start + step]
            ]

        merged = _Extensions([], [])
        for chunk in self.runner.map_here(extend_chunk, range(0, len(stems), step)):
            for regularities, sprouts in chunk:
                merged.regularities.extend(regularities)
                merged.sprouts.extend(sprouts)
        return merged

    def _extend(self, stem: Candidate, evidence: Evidence, ways: int, axes: tuple[int, int]) -> _Extensions:
        """With one more side: the best regularity, if there is one, and up to `ways` boxes to grow on."""
        best_axis, found, admitted = self._try_sides(stem, evidence, axes)
        extensions, length = _Extensions([], []), len(stem.box) + 1
        level, minus_own, *tie_breaks, price = found[best_axis, : kernels.MINUS_PROMISE].tolist()
        if length >= self.length[0] and level < math.inf:
            box = (*stem.box, self.space.side(best_axis, admitted[0]))
            rank = (level, minus_own, length, *tie_breaks)
            extensions.regularities.append(Candidate(rank, box, (*stem.prices, price), -minus_own))
        for axis in found[:, kernels.MINUS_PROMISE].argsort(kind="stable")[:ways].tolist() if ways else ():
            minus_promise, price, own_share = found[axis, kernels.MINUS_PROMISE :].tolist()
            if minus_promise < math.inf:
                box = (*stem.box, self.space.side(axis, admitted[1]))
                extensions.sprouts.append(Candidate((minus_promise,), box, (*stem.prices, price), own_share))
        return extensions

    def _try_sides(
        self, stem: Candidate, evidence: Evidence, axes: tuple[int, int]
    ) -> tuple[int, Floats, Bytes]:
        space, length = self.space, len(stem.box) + 1
        shapes = self.shapes.copy()
        for side in stem.box:
            for axis in space.clashes[side.axis]:
                shapes[axis] = kernels.CLOSED
        # Chance also chose the features and the length. Each further length gets half the allowance.
        choices = math.comb(space.feature_count, length) << max(1, length - self.length[0] + 1)
        counts = np.zeros((3, space.offsets[-1]))
        rows = space.rows_inside(stem.box, evidence.slots)
        kernels.count_slots(
            evidence.slots, evidence.weights, evidence.roles, rows, space.starts, axes, counts
        )
        order, sums = np.empty(space.widest, np.int64), np.zeros((space.widest + 1, 3))
        found = np.full((len(shapes), kernels.FOUND_WIDTH), math.inf)
        admitted = np.zeros((2, space.offsets[-1]), np.uint8)
        price = sum(stem.prices) + math.log(choices)
        best_axis = kernels.find_sides(
            counts,
            space.starts,
            shapes,
            space.tries,
            evidence.goal,
            price,
            length > self.length[0],
            order,
            sums,
            found,
            admitted,
        )
        return best_axis, found, admitted


def _stems(candidate: Candidate, least_length: int) -> Iterator[Candidate]:
    """The box without one or two of its sides."""
    places = range(len(candidate.box))
    for length in places[max(least_length, len(places) - 2) :]:
        yield from (_part(candidate, kept) for kept in combinations(places, length))


def _part(candidate: Candidate, kept: Sequence[int]) -> Candidate:
    return Candidate((), tuple(candidate.box[at] for at in kept), tuple(candidate.prices[at] for at in kept))


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    """The best first, and each box once, in whatever order its sides come."""
    firsts: dict[frozenset[Side], Candidate] = {}
    for candidate in sorted(candidates):
        firsts.setdefault(frozenset(candidate.box), candidate)
    return list(firsts.values())
