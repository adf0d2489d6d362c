"""Proves that no row can get past some `always` rules, or win a class the vote.

Both questions are NP-hard, so each search has an allowance of steps. When that runs out, nothing is proved.
A set of rules is an integer with one bit for each.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from operator import xor
from typing import NamedTuple, TypeVar

from kora_dsl.ir import Classifier, Feature
from kora_dsl.ir.regions import Box, Region, can_hold, next_above, valid_region

State = TypeVar("State")

_STEPS = 500_000  # for all the searches of one kind
_LEAST_STEPS = 30  # for each
_INDEX_BITS = 10**9


class _UnprovedError(Exception):
    """A search found a row after all, or ran out of steps or memory."""


class _Cells(NamedTuple):
    """One feature's values, cut wherever some rule begins or ends."""

    lows: list[float]
    admitting: list[int]
    """For each cell, the rules that it does not stop from firing."""
    admitting_gap: int

    def within(self, region: Region) -> Iterator[int]:
        """The gap and the outermost cells come first, being the likeliest to stop other rules."""
        if region.missing:
            yield self.admitting_gap
        for low, high in region.ranges:
            first, last = bisect_right(self.lows, low) - 1, bisect_right(self.lows, high) - 1
            yield from (self.admitting[cell] for cell in chain([last], range(first, last)))


class Index:
    """Tells which of some boxes a feature's value leaves able to fire."""

    def __init__(self, boxes: Sequence[Box], features: Mapping[str, Feature]) -> None:
        self.boxes, self._features = boxes, features
        self.everything = (1 << len(boxes)) - 1
        self.testers: dict[str, list[int]] = defaultdict(list)
        for number, box in enumerate(boxes):
            for name in box:
                self.testers[name].append(number)
        self._cells: dict[str, _Cells] = {}
        self._bits = 0

    def admitting(self, name: str, region: Region | None = None, *, gap: bool = True) -> Iterator[int]:
        """The rules admitted by each distinct case in the region, or else on the whole feature."""
        if name not in self._cells:
            self._cells[name] = self._cut(name)
        return self._cells[name].within(region or valid_region(self._features[name])._replace(missing=gap))

    def _cut(self, name: str) -> _Cells:
        regions = [(number, self.boxes[number][name]) for number in self.testers[name]]
        self._bits += 2 * len(self.boxes) * sum(len(region.ranges) + 1 for _, region in regions)
        if self._bits > _INDEX_BITS:
            raise _UnprovedError
        feature = self._features[name]
        valid = valid_region(feature).ranges
        least, greatest = valid[0][0], valid[-1][1]
        indifferent = self.everything ^ _set_of(self.testers[name])
        toggles: dict[float, int] = defaultdict(int, {least: indifferent})
        for number, region in regions:
            for low, high in region.ranges:
                toggles[low] ^= 1 << number
                if high < greatest:
                    toggles[next_above(feature.kind, high)] ^= 1 << number
        lows = sorted(toggles)
        on_gap = indifferent | _set_of(number for number, region in regions if region.missing)
        return _Cells(lows, list(accumulate((toggles[low] for low in lows), xor)), on_gap)


def shadowing(index: Index, number: int) -> list[int]:
    """Earlier boxes that together hold every row of this one, if that can be proved."""
    box, earlier = index.boxes[number], (1 << number) - 1
    steps = max(_LEAST_STEPS, _STEPS // len(index.boxes))
    culprits: set[int] = set()

    def split(state: tuple[int, frozenset[str]]) -> Iterator[tuple[int, frozenset[str]]]:
        alive, fixed = state
        if not alive:
            raise _UnprovedError
        first = next(_members(alive))
        name = next((name for name in chain(box, index.boxes[first]) if name not in fixed), None)
        if name is None:
            culprits.add(first)
        else:
            yield from (
                (alive & admitted, fixed | {name}) for admitted in index.admitting(name, box.get(name))
            )

    try:
        likely = earlier
        for name, region in box.items():
            for admitted in islice(index.admitting(name, region), 2):
                likely &= admitted
        for other in islice(_members(likely), _LEAST_STEPS):
            if all(name in box and box[name].within(region) for name, region in index.boxes[other].items()):
                return [other]
        _exhaust((earlier, frozenset[str]()), split, steps)
    except _UnprovedError:
        return []
    return sorted(culprits)


class Contest:
    """A model's vote, on rows of which only some features are fixed. The index holds its `all_rules`."""

    def __init__(self, model: Classifier, index: Index) -> None:
        self._model, self._index = model, index
        self._always = (1 << len(model.always)) - 1
        givers: dict[tuple[int, int], list[int]] = defaultdict(list)
        for number, rule in enumerate(model.rules, len(model.always)):
            for label, points in rule.points:
                givers[model.class_codes[label], points or 0].append(number)
        self._awards: list[list[tuple[int, int]]] = [[] for _ in model.classes]
        for (code, points), numbers in givers.items():
            self._awards[code].append((points, _set_of(numbers)))
        self._base, self._tie_order = model.base_scores, model.tie_order
        self._steps = _STEPS // len(model.classes) // (len(givers) + 4 * len(model.classes))
        self._names = sorted(index.testers, key=lambda name: -len(index.testers[name]))
        depths = {name: depth for depth, name in enumerate(self._names)}
        self._completed: dict[int, list[int]] = defaultdict(list)
        for number, box in enumerate(index.boxes):
            self._completed[max(depths[name] for name in box)].append(number)
        self._possible = _set_of(n for n, box in enumerate(index.boxes) if can_hold(box))
        self._at_the_start = self._score_ranges(self._possible, 0)

    def never_wins(self, code: int) -> bool:
        """Is it proved that the vote gives this class no row?"""
        steps = self._steps
        vote = self._model.vote

        def split(state: tuple[int, int, int]) -> Iterator[tuple[int, int, int]]:
            nonlocal steps
            depth, alive, decided = state
            if not alive & ~decided:
                raise _UnprovedError
            name = self._names[depth]
            gap = vote.otherwise == "best" or not self._model.feature_named[name].required
            decided |= _set_of(self._completed[depth])
            hopes: dict[int, float] = {}
            for admitted in self._index.admitting(name, gap=gap):
                if (steps := steps - 1) < 0:
                    raise _UnprovedError
                if (left := alive & admitted) not in hopes and not left & decided & self._always:
                    hopes[left] = self._hope(code, self._score_ranges(left, left & decided))
            hopeful = sorted((left for left in hopes if hopes[left] >= 0), key=lambda left: -hopes[left])
            return ((depth + 1, left, decided) for left in hopeful)

        try:
            if self._hope(code, self._at_the_start) >= 0:
                _exhaust((0, self._possible, 0), split, steps)
        except _UnprovedError:
            return False
        return True

    def _hope(self, code: int, ranges: list[tuple[int, int]]) -> float:
        """At most how many points the class can have to spare."""
        vote, spare, loses_ties = self._model.vote, math.inf, True
        least_lead = 0 if vote.otherwise == "best" else self._model.threshold + 1
        for rival in self._tie_order:
            if rival == code:
                loses_ties = False
            else:
                spare = min(spare, ranges[code][1] - ranges[rival][0] - max(least_lead, loses_ties))
        return spare

    def _score_ranges(self, alive: int, firing: int) -> list[tuple[int, int]]:
        """Each class's least and greatest score, when the `firing` rules fire and the others `alive` may."""
        ranges = []
        for base, awards in zip(self._base, self._awards, strict=True):
            if self._model.vote.strongest:
                sure = [points for points, rules in awards if rules & firing]
                possible = [points for points, rules in awards if rules & alive] + ([] if sure else [0])
                least, greatest = max(sure, default=min(possible)), max(possible)
            else:
                least = sum(
                    points * (rules & (firing if points > 0 else alive)).bit_count()
                    for points, rules in awards
                )
                greatest = sum(
                    points * (rules & (alive if points > 0 else firing)).bit_count()
                    for points, rules in awards
                )
            ranges.append((base + least, base + greatest))
        return ranges


def _exhaust(root: State, split: Callable[[State], Iterator[State]], steps: int) -> None:
    """Visit every state under the root, depth first."""
    stack = [split(root)]
    while stack:
        if (state := next(stack[-1], None)) is None:
            stack.pop()
        elif (steps := steps - 1) < 0:
            raise _UnprovedError
        else:
            stack.append(split(state))


def _set_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)


def _members(rules: int) -> Iterator[int]:
    while rules:
        lowest = rules & -rules
        yield lowest.bit_length() - 1
        rules ^= lowest
