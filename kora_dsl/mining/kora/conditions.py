"""The conditions that rules are made of, in their fixed order, and which of them may share a rule."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.ir import Feature, IsMissing, IsSet, Kind, KoraMethod, OneOf
from kora_dsl.mining.bits import BLOCK_BITS, WORD_BITS, Bitsets, as_bits
from kora_dsl.mining.cuts import distinct_cuts, run_condition
from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.kora.layout import Integers, empty_bitsets, transposed
from kora_dsl.mining.kora.size import check_size
from kora_dsl.mining.task import Task
from kora_dsl.table.table import Table
from kora_dsl.vote import values_of

MANY_VALUES = 16

Conjunction = tuple[int, ...]
"""Conditions, by their ascending places in the fixed order."""
Run = tuple[int, int, int, int]
"""A condition: a run of the codes that `grade_codes` gives, from low to high; whether it is negated; and how
far on the next condition of its feature is that may join it, or 0. All later ones may too."""


class Constraints(NamedTuple):
    """Which conjunctions are candidates, as the search reads it."""

    allowed: Bitsets
    successors: Integers
    """For each condition, the first that may come after it in a rule."""
    mask_of: Integers
    partner_masks: Bitsets
    """Condition `c` may be followed only by those in `partner_masks[mask_of[c]]`."""
    shortest: int
    """From this length on, a conjunction stands for the longer ones that cannot improve on it."""


class Conditions:
    def __init__(self, task: Task, method: KoraMethod, cuts: Mapping[str, tuple[str, ...]]) -> None:
        """Refuses too large a search before it reads the rows."""
        self.spec, self.method, spec = task.spec, method, task.spec
        self._cuts = {name: distinct_cuts(spec.feature_named[name], texts) for name, texts in cuts.items()}
        narrow, broad = {}, {}
        for feature in spec.testable_features:
            if (feature.name, feature.name) not in spec.forbid:
                runs = _runs(feature, method, len(self._cuts.get(feature.name, ())))
                if feature.kind is Kind.NOMINAL and len(feature.values) > MANY_VALUES:
                    runs, broad[feature.name] = runs[: len(feature.values)], runs[len(feature.values) :]
                has_gaps = np.isnan(values_of(feature, task.table)).any()
                narrow[feature.name] = [*runs, (-1, -1, False, 0)] if has_gaps else runs
        parts = [(name, runs) for name, runs in (*narrow.items(), *broad.items()) if runs]
        self._names = [name for name, runs in parts for _ in runs]
        self._runs = np.array([run for _, runs in parts for run in runs], np.int64).reshape(-1, 4)
        sizes = np.array([len(runs) for _, runs in parts], np.int64)
        self._spans: dict[str, list[slice]] = defaultdict(list)
        """Where each feature's conditions are. A nominal with many values has its `!=` ones apart."""
        for (name, runs), stop in zip(parts, sizes.cumsum().tolist(), strict=True):
            self._spans[name].append(slice(stop - len(runs), stop))
        self.first_broad, followers = (
            sum(map(len, narrow.values())),
            self._runs[:, 3] * (method.select == "cover"),
        )
        self._successors = np.where(followers, np.arange(len(self)) + followers, sizes.cumsum().repeat(sizes))
        check_size(
            task, method, sum(map(self.count, range(method.length[0], method.length[1] + 1))), len(self)
        )
        by_condition = self._by_condition(task.table)
        self.by_row = transposed(by_condition, np.arange(len(self)), task.table.rows)
        """For each row, the conditions that hold on it."""
        self._constraints = self._shared_constraints(by_condition)

    def __len__(self) -> int:
        return len(self._runs)

    def constraints_for(self, label: str) -> Constraints:
        """Only with the conditions that `monotone` leaves to this class's rules."""
        allowed = np.ones((1, len(self)), np.bool_)
        for trend in self.spec.monotone:
            for span in self._spans[trend.feature]:
                low, high, negated, _ = self._runs[span].T
                must_reach_top = (trend.direction_for(label) > 0) != negated
                allowed[0, span] &= (low < 0) | np.where(must_reach_top, high == high.max(), low == 0)
        return self._constraints._replace(allowed=self._constraints.allowed & as_bits(allowed, BLOCK_BITS))

    def _shared_constraints(self, by_condition: Bitsets) -> Constraints:
        spec, method = self.spec, self.method
        clashes = [pair for a, b in spec.forbid for pair in product(self._spans[a], self._spans[b])]
        clashes += [(spans[0], spans[1]) for spans in self._spans.values() if spans[1:]]
        clashes = [(a, b) if a.start < b.start else (b, a) for a, b in clashes]
        starts = sorted({earlier.start for earlier, _ in clashes})
        mask_of, masks = np.zeros(len(self), np.int64), np.ones((len(starts) + 1, len(self)), np.bool_)
        for earlier, later in clashes:
            mask_of[earlier] = mask = bisect_right(starts, earlier.start)
            masks[mask, later] = False
        shortest = method.length[0] if method.select == "cover" else method.length[1] + 1
        allowed, first_with_rows = masks[:1].copy(), dict[bytes, int]()
        if shortest == 1 and not spec.forbid and not spec.monotone:
            # A condition that holds on the same rows as an earlier one would lose every tie with it.
            for place in np.flatnonzero(mask_of[: self.first_broad] == 0).tolist():
                allowed[0, place] = first_with_rows.setdefault(by_condition[place].tobytes(), place) == place
        allowed_bits, mask_bits = as_bits(allowed, BLOCK_BITS), as_bits(masks, BLOCK_BITS)
        return Constraints(allowed_bits, self._successors, mask_of, mask_bits, shortest)

    def spell(self, conjunction: Conjunction) -> tuple[ir.Condition, ...]:
        return tuple(map(self._condition, conjunction))

    def _condition(self, place: int) -> ir.Condition:
        name, (low, high, negated, _) = self._names[place], self._runs[place].tolist()
        feature = self.spec.feature_named[name]
        if low < 0:
            return IsMissing(name) if low == -1 else OneOf(name, (feature.special[-2 - low],))
        if feature.kind is Kind.FLAG:
            return IsSet(name, negated=low == 0)
        if feature.kind is Kind.NOMINAL:
            return OneOf(name, (feature.values[low],), bool(negated))
        edges = None, *self._cuts[name], None
        return run_condition(name, edges[low], edges[high + 1], bool(negated))

    def count(self, length: int) -> float:
        """About how many conjunctions there are of one length, `forbid` and `monotone` aside."""
        starting_from = np.ones(len(self) + 1)
        for _ in range(length):
            starting_from = np.append(starting_from[self._successors][::-1].cumsum()[::-1], 0)
        return float(starting_from[0])

    def _by_condition(self, table: Table) -> Bitsets:
        by_condition = empty_bitsets(len(self), table.rows)
        for name, spans in self._spans.items():
            for span in spans:
                feature, cuts = self.spec.feature_named[name], self._cuts.get(name, ())
                codes, zero = grade_codes(feature, cuts, values_of(feature, table)), len(feature.special) + 1
                below = empty_bitsets(zero + max(len(cuts), len(feature.values), 1) + 2, table.rows)
                _mark_rows(codes, zero, self._runs[span], below, by_condition[span])
        return by_condition


def _runs(feature: Feature, method: KoraMethod, top: int) -> list[Run]:
    """All but the test for a gap. An ordered feature's highest grade is `top`."""
    runs: list[Run]
    if feature.kind is Kind.FLAG:
        runs = [(1, 1, False, 0), (0, 0, False, 0)]
    elif feature.kind is Kind.NOMINAL:
        runs = [(code, code, negated, negated) for negated in (0, 1) for code in range(len(feature.values))]
    elif method.coding == "thresholds":
        runs = [(grade, top, False, top + 1 if grade < top else 0) for grade in range(1, top + 1)]
        runs += [(0, grade, False, 0) for grade in range(top)]
    else:
        runs = [(grade, grade, False, 0) for grade in range(top + 1) if top]
        # Of only two grades, each is the other's negation.
        runs += [(grade, grade, True, grade < top) for grade in range(top + 1) if top > 1]
    return runs + [(-code, -code, False, 0) for code, _ in enumerate(feature.special, 2)]


@kernel
def _mark_rows(codes: NDArray[np.int16], zero: int, runs: Integers, below: Bitsets, rows: Bitsets) -> None:
    """OUT: the `rows` of each run; and `below[zero + code]`, from zeros, the rows with lower codes."""
    for row in range(len(codes)):
        below[np.uint64(zero + codes[row] + 1), row // WORD_BITS] |= np.uint64(1 << row % WORD_BITS)
    for place in range(1, len(below)):
        for word in range(below.shape[1]):
            below[place, word] |= below[place - 1, word]
    for run in range(len(runs)):
        low, high, others = zero + runs[run, 0], zero + runs[run, 1], len(below) - 1 if runs[run, 2] else zero
        for word in range(below.shape[1]):
            rows[run, word] = (
                below[high + 1, word] ^ below[low, word] ^ below[others, word] ^ below[zero, word]
            )
