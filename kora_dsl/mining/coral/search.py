"""Finds the next regularity of a class, by growing a box from each feature and then polishing the best."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.axes import Box, Side, Space
from kora_dsl.mining.coral.candidates import EMPTY_BOX, Bytes, Candidates, Floats, Integers, Records
from kora_dsl.mining.coral.counting import (
    NO_SIDE,
    Memory,
    Part,
    Remembered,
    count_slots,
    find_inside,
    keep_sharp,
)
from kora_dsl.mining.coral.sides import Form, find_sides, room_for
from kora_dsl.runner import Runner

_STARTS = 48  # features that a box is grown from
_BEAM = 8  # boxes that are kept at each later length
_SPROUTS = 2  # ways to grow each of them
_POLISHED = 3
_POLISH_ROUNDS = 3
_CELLS_PER_CHUNK = 20_000_000
_CELLS_PER_SLOT = 50  # what trying the sides costs, beside counting
_NONE = np.empty(0, np.int64)


class Evidence(NamedTuple):
    """The rows, and what a regularity of them must achieve."""

    own: Remembered
    foreign: Remembered
    goal: Floats
    step: int
    """How many regularities the covering has so far."""


class Search:
    """A candidate's number holds until the next call of `best`."""

    def __init__(self, space: Space, shapes: Bytes, length: tuple[int, int], runner: Runner) -> None:
        self._space, self._runner, (self._shortest, self._longest) = space, runner, length
        # Chance also chose the features and the length. Each further length gets half the allowance.
        prices = [
            math.log(math.comb(space.feature_count, sides) << max(1, sides - self._shortest + 1))
            for sides in range(1, self._longest + 1)
        ]
        self._form = Form(space.starts, shapes, space.tries, space.clashes, self._shortest, np.array(prices))
        self._candidates = Candidates(space.widest)

    def best(self, everything: Evidence, sample: Evidence | None) -> int | None:
        """Given a sample, search there, and then settle the result on all rows."""
        candidates = self._candidates
        candidates.clear()
        found = self._grow(sample or everything)
        found = candidates.distinct(np.concatenate([found, self._polish(found, sample or everything)]))
        if sample and len(found):
            leader = found[:1]
            # Choose each side anew on its own axis.
            found, _ = self._extend(candidates.stems(leader, 0, on_same_axis=True), everything, 0)
            found = candidates.distinct(found)
            if not len(found):
                found = self._polish(leader, everything)
        return int(found[0]) if len(found) else None

    def box(self, candidate: int) -> Box:
        records, admitted = self._candidates.records, self._candidates.admitted
        sides = records["sides"][candidate, : records["length"][candidate]]
        return tuple(
            Side(axis, admitted[side, : self._space.axes[axis].size].tobytes())
            for side, axis in zip(sides.tolist(), records["axis"][sides].tolist(), strict=True)
        )

    def rows_inside(self, candidate: int, rows: Remembered) -> NDArray[np.intp]:
        candidates, starts = self._candidates, self._space.starts
        count = find_inside(
            rows.part, rows.memory, candidates.records, candidates.admitted, starts, candidate, NO_SIDE
        )
        return rows.memory.inside[:count].astype(np.intp)

    def _grow(self, evidence: Evidence) -> Integers:
        candidates, leaders, stems = self._candidates, _NONE, np.array([EMPTY_BOX], np.int64)
        for length in range(1, self._longest + 1):
            ways = min(_STARTS, len(self._space.axes)) if length == 1 else _SPROUTS
            regularities, sprouts = self._extend(stems, evidence, ways if length < self._longest else 0)
            leaders = self._leaders(np.concatenate([leaders, regularities]), evidence, _POLISHED)
            # A box only shrinks as it grows, so it must already cover more than a strict regularity does.
            to_beat = 0.0
            if len(leaders) and candidates.records["rank"][leaders[0], 0] == 0:
                to_beat = candidates.records["own_share"][leaders[0]]
            stems = candidates.distinct(sprouts, to_beat)[: _STARTS if length == 1 else _BEAM]
            if not len(stems):
                break
        return leaders

    def _polish(self, leaders: Integers, evidence: Evidence) -> Integers:
        """Take one or two sides off the leaders and put the best one on, again for as long as that helps.

        Gives the best regularity that it meets, if any.
        """
        candidates, found, tried = self._candidates, _NONE, _NONE
        for _ in range(_POLISH_ROUNDS):
            stems = candidates.distinct(candidates.stems(leaders, self._shortest - 1), without=tried)
            if not len(stems):
                break
            tried = np.concatenate([tried, stems])
            regularities, _sprouts = self._extend(stems, evidence, 0)
            leaders = found = self._leaders(np.concatenate([found, regularities]), evidence, 1)
        return found

    def _leaders(self, regularities: Integers, evidence: Evidence, count: int) -> Integers:
        """The best of those whose every side sharpens them."""
        ranked = self._candidates.distinct(regularities)
        return ranked[: keep_sharp(*self._counting(evidence), ranked, count)]

    def _extend(self, stems: Integers, evidence: Evidence, ways: int) -> tuple[Integers, Integers]:
        """With one more side: each stem's best regularity, and up to `ways` boxes to grow on."""
        space, candidates = self._space, self._candidates
        places = candidates.reserve(len(stems) * (1 + ways)).reshape(len(stems), 1 + ways)
        rows = len(evidence.own.part.rows) + len(evidence.foreign.part.rows)
        step = max(1, _CELLS_PER_CHUNK // (rows * len(space.axes) + _CELLS_PER_SLOT * space.offsets[-1]))

        def extend_chunk(start: int) -> None:
            chunk = stems[start : start + step]
            counts, room = np.zeros((len(chunk), 3, space.offsets[-1])), room_for(self._form, space.widest)
            count_slots(*self._counting(evidence), chunk, evidence.step, counts)
            find_sides(
                counts,
                evidence.goal,
                self._form,
                room,
                candidates.records,
                candidates.admitted,
                chunk,
                places[start : start + step],
            )

        self._runner.map_here(extend_chunk, range(0, len(stems), step))
        return places[:, 0].flatten(), places[:, 1:].flatten()

    def _counting(self, evidence: Evidence) -> tuple[Part, Memory, Part, Memory, Records, Bytes, Integers]:
        own, foreign, candidates = evidence.own, evidence.foreign, self._candidates
        return (
            own.part,
            own.memory,
            foreign.part,
            foreign.memory,
            candidates.records,
            candidates.admitted,
            self._space.starts,
        )
