"""The reference evaluator: what a model decides on each row. Every generated target must agree with it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.ir import ABSTAIN as ABSTAIN
from kora_dsl.ir import Classifier, Condition, Feature
from kora_dsl.ir.regions import Box, Region, box_of
from kora_dsl.runner import Runner
from kora_dsl.table.table import BLOCK_ROWS, Column, Table

Mask = NDArray[np.bool_]

_NO_SCORE = np.iinfo(np.int32).min
_RAISED = limits.POINTS + 1  # so that any points of a rule that fires beat the 0 of one that does not
_BLOCK_SCORES = 2**21
_FEW_RANGES = 6


class Reason(IntEnum):
    """What settled a row. `CLOSE` and `GAP` hand it to `otherwise`."""

    VOTE = 0
    ALWAYS = 1
    CLOSE = 2
    GAP = 3


@dataclass(frozen=True, eq=False)
class Outcome:
    decisions: NDArray[np.int32]
    """A class's code for each row, or `ABSTAIN`."""
    scores: NDArray[np.int32]
    """Shape (rows, classes), or (0, classes) if they were not kept."""
    margins: NDArray[np.int32]
    """The top score less the runner-up's."""
    reasons: NDArray[np.int8]
    covered: NDArray[np.int64] | None = None
    """If asked for, with shape (`model.all_rules`, classes): the rows that each rule fires on."""
    summed: NDArray[np.int64] | None = None
    """Under `smooth`: how many windows each row's scores are the sum of."""

    def take(self, rows: slice | NDArray[np.intp]) -> Outcome:
        summed = None if self.summed is None else self.summed[rows]
        by_row = (self.decisions[rows], self.scores[rows], self.margins[rows], self.reasons[rows])
        return Outcome(*by_row, summed=summed)


def values_of(feature: Feature, table: Table, rows: slice = slice(None)) -> Column:
    """A feature's column as the rules see it: in a closed nominal, an unlisted value is a gap."""
    column = np.ascontiguousarray(table.columns[feature.name][rows])
    return np.where(column < len(feature.values), column, np.nan) if feature.is_closed else column


def holds(region: Region, column: Column) -> Mask:
    parts = [np.isnan(column)] if region.missing else []
    for low, high in region.ranges:
        if low == high:
            parts.append(column == low)
        elif low == -math.inf:
            parts.append(column <= high)
        elif high == math.inf:
            parts.append(column >= low)
        else:
            parts.append((column >= low) & (column <= high))
    result: Mask = parts.pop() if parts else np.zeros(len(column), np.bool_)
    for part in parts:
        result |= part
    return result


class _Columns(dict[str, Column]):
    """Some rows' values by feature, and which of those rows lie in a box."""

    def __init__(self, features: Iterable[Feature], table: Table, rows: slice = slice(None)) -> None:
        self._features, self._codes = {f.name: f for f in features}, dict[str, NDArray[np.intp]]()
        super().__init__({name: values_of(f, table, rows) for name, f in self._features.items()})

    def inside(self, box: Box) -> Mask:
        result, *others = [self._holds(name, region) for name, region in box.items()]
        for other in others:
            result &= other
        return result

    def _holds(self, name: str, region: Region) -> Mask:
        """A set of many categories takes one look-up, in place of two comparisons for each range."""
        gap = len(self._features[name].values) + 1
        if gap == 1 or len(region.ranges) <= _FEW_RANGES:
            return holds(region, self[name])
        if name not in self._codes:
            self._codes[name] = np.fmin(self[name], gap).astype(np.intp)
        table = np.zeros(gap + 1, np.bool_)
        for low, high in region.ranges:
            table[int(low) : int(high) + 1] = True
        table[gap] = region.missing
        return table.take(self._codes[name])


def fires(conditions: Iterable[Condition], features: Mapping[str, Feature], table: Table) -> Mask:
    """The rows on which every condition holds."""
    box = box_of(conditions, features)
    return _Columns((features[name] for name in box), table).inside(box)


def firings(model: Classifier, table: Table) -> Iterator[Mask]:
    """The rows that each of `model.all_rules` fires on."""
    return (fires(rule.conditions, model.feature_named, table) for rule in model.all_rules)


def decide(
    model: Classifier,
    table: Table,
    runner: Runner | None = None,
    *,
    count_covered: bool = False,
    tally: NDArray[np.float64] | None = None,
    keep_scores: bool = True,
) -> Outcome:
    """`count_covered` needs a table with labels. With a `tally`, each row counts so many times."""
    boxes = [box_of(rule.conditions, model.feature_named) for rule in model.all_rules]
    class_count = len(model.classes)
    keep_scores = keep_scores or model.vote.smooth > 1
    scores = np.empty((class_count, table.rows * keep_scores), np.int32)
    decisions, margins = np.empty((2, table.rows), np.int32)
    reasons = np.empty(table.rows, np.int8)

    def decide_block(block: slice) -> NDArray[np.int64]:
        columns = _Columns(model.needed_features, table, block)
        covered = np.zeros((len(boxes) if count_covered else 0, class_count), np.int64)

        def fired(rule: int) -> Mask:
            rows = columns.inside(boxes[rule])
            if count_covered:
                assert table.labels is not None
                counts = None if tally is None else tally[block].compress(rows)
                covered[rule] = np.bincount(table.labels[block].compress(rows), counts, class_count)
            return rows

        own = scores[:, block] if keep_scores else np.empty((class_count, block.stop - block.start), np.int32)
        _score(model, map(fired, range(len(model.always), len(boxes))), own)
        decisions[block], margins[block] = _rank(model, own)
        _overrule(model, fired, columns, margins[block], decisions[block], reasons[block])
        return covered

    covered = (runner or Runner(1)).map_here(decide_block, _blocks(table, class_count))
    outcome = Outcome(
        decisions, scores.T, margins, reasons, np.sum(covered, axis=0) if count_covered else None
    )
    return smoothed(model, table, outcome) if model.vote.smooth > 1 else outcome


def has_probabilities(model: Classifier, reasons: NDArray[np.int8]) -> Mask:
    """The points' probabilities stand only beside an answer that the points gave, or a close abstention."""
    overruled = {"best": [], "abstain": [Reason.GAP], "class": [Reason.GAP, Reason.CLOSE]}[
        model.vote.otherwise
    ]
    return np.array([reason not in (Reason.ALWAYS, *overruled) for reason in Reason])[reasons]


def probabilities(model: Classifier, outcome: Outcome) -> NDArray[np.float64]:
    """Shape (rows, classes), with NaN for a row that has none."""
    shares = softmax(
        model, outcome.scores if outcome.summed is None else outcome.scores / outcome.summed[:, None]
    )
    shares[~has_probabilities(model, outcome.reasons)] = np.nan
    return shares


@np.errstate(under="ignore")
def softmax(model: Classifier, scores: NDArray[Any]) -> NDArray[np.float64]:
    """p = softmax(scale * (scores - shift))"""
    assert model.vote.scale is not None
    odds: NDArray[np.float64] = np.subtract(scores, model.shifts, dtype=np.float64)
    odds -= odds.max(axis=1, keepdims=True)
    odds *= model.vote.scale
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def confusion(
    labels: NDArray[np.int32],
    decisions: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    class_count: int,
) -> NDArray[np.float64]:
    """The rows' weights by true class and decision. The last column holds the abstentions."""
    width = class_count + 1
    cells = np.bincount(labels * width + decisions % width, weights, class_count * width)
    return cells.astype(np.float64).reshape(class_count, width)


def _blocks(table: Table, class_count: int) -> list[slice]:
    return table.blocks(min(BLOCK_ROWS, _BLOCK_SCORES // class_count + 1))


def _score(model: Classifier, fired: Iterable[Mask], scores: NDArray[np.int32]) -> None:
    """Fill `scores`, of shape (classes, rows)."""
    scores[:] = 0
    for rule, rows in zip(model.rules, fired, strict=True):
        for label, points in rule.points:
            score = scores[model.class_codes[label]]
            if model.vote.strongest:
                np.maximum(score, rows * np.int32((points or 0) + _RAISED), out=score)
            else:
                score += rows * np.int32(points or 0)
    if model.vote.strongest:
        scores -= (scores > 0) * np.int32(_RAISED)
    scores += np.array(model.base_scores, np.int32)[:, None]


def _rank(model: Classifier, scores: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each row's top class, and its lead over the runner-up."""
    first, *others = model.tie_order
    top = scores[first].copy()
    best, second = np.full_like(top, first), np.full_like(top, _NO_SCORE)
    for code in others:
        best += (scores[code] > top) * (code - best)  # several times faster than a masked store
        np.maximum(second, np.minimum(top, scores[code]), out=second)
        np.maximum(top, scores[code], out=top)
    return best, top - second


def _overrule(
    model: Classifier,
    fired: Callable[[int], Mask],
    columns: Mapping[str, Column],
    margins: NDArray[np.int32],
    decisions: NDArray[np.int32],
    reasons: NDArray[np.int8],
) -> None:
    """Fill `reasons`, and let `otherwise` and then `always` replace the top class in `decisions`."""
    np.multiply(margins <= model.threshold, np.int8(Reason.CLOSE), out=reasons)
    for feature in model.needed_features:
        if feature.required:
            reasons[np.isnan(columns[feature.name])] = Reason.GAP
    _fall_back(model, reasons, decisions)
    for rule, always in reversed(list(enumerate(model.always))):
        rows = fired(rule)
        decisions[rows], reasons[rows] = model.answer_of(always), Reason.ALWAYS


def _fall_back(model: Classifier, reasons: NDArray[np.int8], decisions: NDArray[np.int32]) -> None:
    if model.vote.otherwise != "best":
        decisions[reasons != np.int8(Reason.VOTE)] = model.class_codes.get(model.vote.fallback or "", ABSTAIN)


def smoothed(model: Classifier, table: Table, alone: Outcome) -> Outcome:
    """Decide each window on the summed scores of the last `smooth` windows in a row.

    A window that `always` decides stands alone, and the sum restarts after it. So does one with a required
    gap, unless `otherwise best` lets its points decide.
    """
    assert model.window and table.recordings is not None and table.positions is not None
    is_whole = (alone.reasons == Reason.VOTE) | (alone.reasons == Reason.CLOSE)
    voted = alone.reasons != Reason.ALWAYS if model.vote.otherwise == "best" else is_whole
    follows = np.zeros(table.rows, np.bool_)
    follows[1:] = (np.diff(table.recordings) == 0) & (np.diff(table.positions) == model.window.hop)
    follows[1:] &= voted[1:] & voted[:-1]
    rows = np.arange(table.rows)
    summed = np.minimum(rows - np.maximum.accumulate(rows * ~follows) + 1, model.vote.smooth)
    totals = np.vstack([np.zeros(len(model.classes), np.int64), alone.scores.cumsum(axis=0, dtype=np.int64)])
    scores = (totals[rows + 1] - totals[rows + 1 - summed]).astype(np.int32)
    decisions, margins = _rank(model, scores.T)
    reasons = np.where(is_whole, (margins <= model.threshold) * np.int8(Reason.CLOSE), alone.reasons)
    _fall_back(model, reasons, decisions)
    decisions = np.where(voted, decisions, alone.decisions)
    return replace(alone, decisions=decisions, scores=scores, margins=margins, reasons=reasons, summed=summed)
