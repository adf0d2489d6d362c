"""The reference evaluator: what a model decides on each row. Every generated target must agree with it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier, Condition, Feature
from kora_dsl.ir.regions import Box, Region, box_of
from kora_dsl.runner import Runner
from kora_dsl.table.table import Column, Table

ABSTAIN = -1

Mask = NDArray[np.bool_]

_NO_SCORE = np.iinfo(np.int32).min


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
    """Shape (rows, classes)."""
    margins: NDArray[np.int32]
    """The top score less the runner-up's."""
    reasons: NDArray[np.int8]
    covered: NDArray[np.int64] | None = None
    """If asked for, with shape (`model.all_rules`, classes): the rows that each rule fires on."""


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


def fires(conditions: Iterable[Condition], features: Mapping[str, Feature], table: Table) -> Mask:
    """The rows on which every condition holds."""
    return _inside(box_of(conditions, features), table.columns)


def firings(model: Classifier, table: Table) -> Iterator[Mask]:
    """The rows that each of `model.all_rules` fires on."""
    return (_inside(box, table.columns) for box in _boxes(model))


def decide(
    model: Classifier, table: Table, runner: Runner | None = None, *, count_covered: bool = False
) -> Outcome:
    """`count_covered` needs a table with labels."""
    boxes, class_count = _boxes(model), len(model.classes)
    scores = np.empty((class_count, table.rows), np.int32)
    decisions, margins = np.empty((2, table.rows), np.int32)
    reasons = np.empty(table.rows, np.int8)

    def decide_block(block: slice) -> NDArray[np.int64]:
        columns = _gather(model, table, block)
        covered = np.zeros((len(boxes) if count_covered else 0, class_count), np.int64)

        def fired(rule: int) -> Mask:
            rows = _inside(boxes[rule], columns)
            if count_covered:
                assert table.labels is not None
                covered[rule] = np.bincount(table.labels[block].compress(rows), minlength=class_count)
            return rows

        _score(model, map(fired, range(len(model.always), len(boxes))), scores[:, block])
        decisions[block], margins[block] = _rank(model, scores[:, block])
        _overrule(model, fired, columns, margins[block], decisions[block], reasons[block])
        return covered

    covered = (runner or Runner(1)).map_here(decide_block, table.blocks())
    return Outcome(decisions, scores.T, margins, reasons, np.sum(covered, axis=0) if count_covered else None)


@np.errstate(under="ignore")
def probabilities(model: Classifier, scores: NDArray[np.int32]) -> NDArray[np.float64]:
    """The softmax of the scores, less their `shift`, times the model's `scale`."""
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


def _boxes(model: Classifier) -> list[Box]:
    return [box_of(rule.conditions, model.feature_named) for rule in model.all_rules]


def _gather(model: Classifier, table: Table, block: slice) -> dict[str, Column]:
    return {f.name: np.ascontiguousarray(table.columns[f.name][block]) for f in model.needed_features}


def _inside(box: Box, columns: Mapping[str, Column]) -> Mask:
    result, *others = [holds(region, columns[name]) for name, region in box.items()]
    for other in others:
        result &= other
    return result


def _score(model: Classifier, fired: Iterable[Mask], scores: NDArray[np.int32]) -> None:
    """Fill `scores`, of shape (classes, rows)."""
    scores[:] = _NO_SCORE if model.vote.strongest else 0
    for rule, rows in zip(model.rules, fired, strict=True):
        for label, points in rule.points:
            score = scores[model.class_codes[label]]
            if model.vote.strongest:
                np.maximum(score, np.where(rows, np.int32(points or 0), np.int32(_NO_SCORE)), out=score)
            else:
                score += rows * np.int32(points or 0)
    if model.vote.strongest:
        scores *= scores != _NO_SCORE  # 0 where no rule fired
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
    np.multiply(margins <= model.vote.threshold, np.int8(Reason.CLOSE), out=reasons)
    for feature in model.needed_features:
        if feature.required:
            reasons[np.isnan(columns[feature.name])] = Reason.GAP
    if model.vote.otherwise != "best":
        fallback = model.vote.fallback
        decisions[reasons != np.int8(Reason.VOTE)] = (
            ABSTAIN if fallback is None else model.class_codes[fallback]
        )
    for rule, always in reversed(list(enumerate(model.always))):
        rows = fired(rule)
        decisions[rows], reasons[rows] = model.class_codes[always.label], Reason.ALWAYS
