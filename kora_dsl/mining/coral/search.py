"""Finds the next regularity of a class: a beam search from each feature, and then a local search."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.coral.axes import Axes, Box, Side
from kora_dsl.mining.coral.boxes import EMPTY_BOX, Boxes, Bytes, Integers
from kora_dsl.mining.coral.histograms import (
    NO_SIDE,
    CachedSubset,
    Sides,
    fill_histograms,
    find_inside,
    keep_sharp,
)
from kora_dsl.mining.coral.sides import Constraints, add_sides, new_scratch
from kora_dsl.mining.coral.significance import Goal
from kora_dsl.runner import Runner

_STARTS = 48  # features that a box is grown from
_BEAM = 8  # boxes that are kept at each later length
_CHILDREN = 2  # ways to grow each of them
_REFINED = 3
_REFINING_ROUNDS = 3
_CELLS_PER_CHUNK = 20_000_000
_CELLS_PER_SLOT = 50  # what trying the sides costs, beside counting
_NONE = np.empty(0, np.int64)


class Contrast(NamedTuple):
    """The rows, and what a regularity of them must achieve."""

    own: CachedSubset
    foreign: CachedSubset
    goal: Goal
    step: int
    """How many regularities the covering has so far."""


class Search:
    def __init__(self, axes: Axes, shapes: Bytes, length: tuple[int, int], runner: Runner) -> None:
        self._axes, self._runner, self._boxes = axes, runner, Boxes(axes.widest)
        self._shortest, self._longest = length[0], min(length[1], len(axes))
        # Chance also chose the features and the length. Each further length gets half the allowance.
        log_tests = [
            math.log(math.comb(axes.tried, sides) << max(1, sides - self._shortest + 1))
            for sides in range(1, self._longest + 1)
        ]
        self._constraints = Constraints(shapes, axes.tries, axes.clashes, self._shortest, np.array(log_tests))

    def best(self, whole: Contrast, sample: Contrast | None) -> tuple[Box, Integers] | None:
        """The box and its own rows. Given a sample, search there, and then settle the result on all rows."""
        boxes = self._boxes
        boxes.clear()
        found = self._grow(sample or whole)
        found = boxes.ranked(np.concatenate([found, self._refine(found, sample or whole)]))
        if sample and len(found):
            first = found[:1]
            # Choose each side anew on its own axis.
            found = boxes.ranked(self._extend(boxes.parents(first, 0, on_same_axis=True), whole, 0)[0])
            if not len(found):
                found = self._refine(first, whole)
        if not len(found):
            return None
        sides = boxes.records["sides"][found[0], : boxes.records["length"][found[0]]]
        box = tuple(
            Side(axis, boxes.admitted[side, : self._axes[axis].size].tobytes())
            for side, axis in zip(sides.tolist(), boxes.records["axis"][sides].tolist(), strict=True)
        )
        count = find_inside(whole.own.subset, whole.own.cache, self._sides(), found[0], NO_SIDE)
        return box, whole.own.cache.inside[:count].astype(np.int64)

    def _grow(self, contrast: Contrast) -> Integers:
        boxes, best, beam = self._boxes, _NONE, np.array([EMPTY_BOX], np.int64)
        for length in range(1, self._longest + 1):
            ways = min(_STARTS, len(self._axes)) if length == 1 else _CHILDREN
            regularities, children = self._extend(beam, contrast, ways if length < self._longest else 0)
            best = self._sharpest(np.concatenate([best, regularities]), contrast, _REFINED)
            # A box only shrinks as it grows, so it must already cover more than a strict regularity does.
            is_strict = len(best) and boxes.records["rank"][best[0], 0] == 0
            to_beat = boxes.records["own_share"][best[0]] if is_strict else 0.0
            beam = boxes.ranked(children, to_beat)[: _STARTS if length == 1 else _BEAM]
            if not len(beam):
                break
        return best

    def _refine(self, best: Integers, contrast: Contrast) -> Integers:
        """Take one or two sides off these boxes and put the best one on, again for as long as that helps.

        Gives the best regularity that it meets, if any.
        """
        boxes, found, tried = self._boxes, _NONE, _NONE
        for _ in range(_REFINING_ROUNDS):
            parents = boxes.ranked(boxes.parents(best, self._shortest - 1), without=tried)
            if not len(parents):
                break
            tried = np.concatenate([tried, parents])
            regularities = self._extend(parents, contrast, 0)[0]
            best = found = self._sharpest(np.concatenate([found, regularities]), contrast, 1)
        return found

    def _sharpest(self, regularities: Integers, contrast: Contrast, count: int) -> Integers:
        """The best of those whose every side sharpens them."""
        ranked, own, foreign = self._boxes.ranked(regularities), contrast.own, contrast.foreign
        subsets, caches = (own.subset, foreign.subset), (own.cache, foreign.cache)
        return ranked[: keep_sharp(subsets, caches, self._sides(), ranked, count)]

    def _extend(self, parents: Integers, contrast: Contrast, ways: int) -> tuple[Integers, Integers]:
        """With one more side: each parent's best regularity, and up to `ways` children to grow on."""
        axes, (own, foreign, goal, step) = self._axes, contrast
        places = self._boxes.reserve(len(parents) * (1 + ways)).reshape(len(parents), 1 + ways)
        rows, sides = len(own.subset.rows) + len(foreign.subset.rows), self._sides()
        size = max(1, _CELLS_PER_CHUNK // (rows * len(axes) + _CELLS_PER_SLOT * axes.slots))

        def extend_chunk(start: int) -> None:
            chunk, scratch = parents[start : start + size], new_scratch(len(axes), axes.widest, axes.slots)
            histograms = np.zeros((len(chunk), 3, axes.slots))
            fill_histograms(own.subset, own.cache, sides, chunk, step, histograms)
            fill_histograms(foreign.subset, foreign.cache, sides, chunk, 0, histograms)
            add_sides(
                histograms, goal, self._constraints, scratch, sides, chunk, places[start : start + size]
            )

        self._runner.map_here(extend_chunk, range(0, len(parents), size))
        return places[:, 0].flatten(), places[:, 1:].flatten()

    def _sides(self) -> Sides:
        return self._boxes.records, self._boxes.admitted, self._axes.starts
