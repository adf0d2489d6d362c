"""Proves that no row can get past some `always` rules, or win a class the vote.

Both questions are NP-hard, so each search has an allowance of steps. When that runs out, nothing is proved.
A set of rules is an integer with one bit for each.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain, groupby, islice
from operator import and_, xor
from typing import NamedTuple, TypeVar

from kora_dsl.ir import Classifier, Feature
from kora_dsl.ir.regions import Box, Region, can_hold, next_above, valid_region

State = TypeVar("State")

_LEAST_STEPS = 12  # for each search
_SPLIT_COST = 10  # in steps of scoring a vote
_MOST_GAPS = 200  # in the first row that is tried
_INDEX_BITS = 10**9


def _allowance(rules: int) -> int:
    """The steps for all searches of a kind. Many rules make a proof unlikely, and leave an editor no time."""
    return int(500_000 / (1 + (rules / 160) ** 2))


class _UnprovedError(Exception):
    """A search found a row after all, or ran out of steps or memory."""


class _Cells(NamedTuple):
    """One feature's values, cut wherever some rule begins or ends."""

    lows: list[float]
    admitting: list[int]
    """For each cell, the rules that it does not stop from firing."""
    admitting_gap: int

    def within(self, region: Region, *, only_ends: bool) -> Iterator[int]:
        """The gap and the outermost cells come first, being the likeliest to stop other rules."""
        if region.missing:
            yield self.admitting_gap
        for low, high in region.ranges:
            first, last = bisect_right(self.lows, low) - 1, bisect_right(self.lows, high) - 1
            yield self.admitting[last]
            for cell in range(first, min(last, first + 1) if only_ends else last):
                yield self.admitting[cell]


class Index:
    """Tells which of some boxes a feature's value leaves able to fire."""

    def __init__(self, boxes: Sequence[Box], features: Mapping[str, Feature]) -> None:
        self.boxes, self._features = boxes, features
        self.everything = (1 << len(boxes)) - 1
        self.testers: dict[str, list[int]] = defaultdict(list)
        for number, box in enumerate(boxes):
            for name in box:
                self.testers[name].append(number)
        self.valid = {name: valid_region(features[name]) for name in self.testers}
        self._cells: dict[str, _Cells] = {}
        self._bits = 0

    @cached_property
    def admitting_gap(self) -> dict[str, int]:
        """For each feature, the rules that can fire without it."""
        return {
            name: self.everything ^ _set_of(n for n in numbers if not self.boxes[n][name].missing)
            for name, numbers in self.testers.items()
        }

    def admitting(self, name: str, region: Region, *, only_ends: bool = False) -> Iterator[int]:
        """The rules admitted by each distinct case in the region, or at the ends of its ranges."""
        if name not in self._cells:
            self._cells[name] = self._cut(name)
        return self._cells[name].within(region, only_ends=only_ends)

    def _cut(self, name: str) -> _Cells:
        regions = [(number, self.boxes[number][name]) for number in self.testers[name]]
        self._bits += 2 * len(self.boxes) * sum(len(region.ranges) + 1 for _, region in regions)
        if self._bits > _INDEX_BITS:
            raise _UnprovedError
        kind, valid = self._features[name].kind, self.valid[name].ranges
        least, greatest = valid[0][0], valid[-1][1]
        indifferent = self.everything ^ _set_of(self.testers[name])
        toggles: dict[float, int] = defaultdict(int, {least: indifferent})
        for number, region in regions:
            for low, high in region.ranges:
                toggles[low] ^= 1 << number
                if high < greatest:
                    toggles[next_above(kind, high)] ^= 1 << number
        lows = sorted(toggles)
        return _Cells(lows, list(accumulate((toggles[low] for low in lows), xor)), self.admitting_gap[name])


def shadowing(index: Index, number: int) -> list[int]:
    """Earlier boxes that together hold every row of this one, if that can be proved."""
    box, earlier = index.boxes[number], (1 << number) - 1
    steps = max(_LEAST_STEPS, _allowance(len(index.boxes)) // len(index.boxes) // _SPLIT_COST)
    culprits: set[int] = set()

    def split(state: tuple[int, frozenset[str]]) -> Iterator[tuple[int, frozenset[str]]]:
        alive, fixed = state
        if not alive:
            raise _UnprovedError
        first = next(_members(alive))
        name = next((name for name in chain(box, index.boxes[first]) if name not in fixed), None)
        if name is None:
            culprits.add(first)
            return
        cases = index.admitting(name, box.get(name) or index.valid[name]._replace(missing=True))
        for left, _ in groupby(alive & admitted for admitted in cases):
            yield left, fixed | {name}

    likely = earlier
    for name, admitted in islice(index.admitting_gap.items(), _MOST_GAPS):
        if name not in box:
            likely &= admitted
    if not likely:  # a row with gaps in the other features gets past
        return []
    try:
        despite_gaps = likely
        for name, region in box.items():
            ends = list(index.admitting(name, region, only_ends=True))
            if not all(despite_gaps & admitted for admitted in ends):
                return []
            likely, despite_gaps = reduce(and_, ends, likely), despite_gaps & ends[0]
        for other in islice(_members(likely), _LEAST_STEPS):
            if all(name in box and box[name].within(region) for name, region in index.boxes[other].items()):
                return [other]
        _exhaust((earlier, frozenset[str]()), split, steps)
    except _UnprovedError:
        return []
    return sorted(culprits)


class _Standing(NamedTuple):
    """Each class's least and greatest score, and the classes from the highest least score down."""

    least: list[int]
    greatest: list[int]
    leaders: list[int]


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
        self._base = model.base_scores
        self._tie_rank = {code: rank for rank, code in enumerate(model.tie_order)}
        self._steps = (
            _allowance(len(index.boxes)) // len(model.classes) // (len(givers) + 4 * len(model.classes))
        )
        self._names = sorted(index.testers, key=lambda name: -len(index.testers[name]))
        depths = {name: depth for depth, name in enumerate(self._names)}
        self._completed: dict[int, list[int]] = defaultdict(list)
        for number, box in enumerate(index.boxes):
            self._completed[max(map(depths.__getitem__, box))].append(number)
        self._possible = _set_of(n for n, box in enumerate(index.boxes) if can_hold(box))
        self._at_the_start = self._standing(self._possible, 0)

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
            hopes: dict[int, int] = {}
            for admitted in self._index.admitting(name, self._index.valid[name]._replace(missing=gap)):
                if (steps := steps - 1) < 0:
                    raise _UnprovedError
                if (left := alive & admitted) not in hopes and not left & decided & self._always:
                    hopes[left] = self._hope(code, self._standing(left, left & decided))
            hopeful = sorted((left for left in hopes if hopes[left] >= 0), key=lambda left: -hopes[left])
            return ((depth + 1, left, decided) for left in hopeful)

        try:
            if self._hope(code, self._at_the_start) >= 0:
                _exhaust((0, self._possible, 0), split, steps)
        except _UnprovedError:
            return False
        return True

    def _hope(self, code: int, standing: _Standing) -> int:
        """At most how many points the class can have to spare."""
        rival = next(other for other in standing.leaders if other != code)
        least_lead = 0 if self._model.vote.otherwise == "best" else self._model.threshold + 1
        loses_tie = self._tie_rank[rival] < self._tie_rank[code]
        return standing.greatest[code] - standing.least[rival] - max(least_lead, loses_tie)

    def _standing(self, alive: int, firing: int) -> _Standing:
        """When the `firing` rules fire, and the others `alive` may."""
        least, greatest = list(self._base), list(self._base)
        for code, awards in enumerate(self._awards):
            if self._model.vote.strongest:
                sure = [points for points, rules in awards if rules & firing]
                possible = [points for points, rules in awards if rules & alive] + ([] if sure else [0])
                least[code] += max(sure, default=min(possible))
                greatest[code] += max(possible)
                continue
            for points, rules in awards:
                least[code] += points * (rules & (firing if points > 0 else alive)).bit_count()
                greatest[code] += points * (rules & (alive if points > 0 else firing)).bit_count()
        return _Standing(least, greatest, sorted(self._tie_rank, key=least.__getitem__, reverse=True))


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
