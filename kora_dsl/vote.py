"""The reference evaluator: what a model decides on each row. Every generated target must agree with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier, Condition, Feature
from kora_dsl.ir.regions import Region, box_of
from kora_dsl.table.table import Column, Table

ABSTAIN = -1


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


def holds(region: Region, column: Column) -> NDArray[np.bool_]:
    result = np.isnan(column) if region.missing else np.zeros(len(column), np.bool_)
    for low, high in region.ranges:
        result |= (column >= low) & (column <= high)
    return result


def fires(
    conditions: Iterable[Condition], features: Mapping[str, Feature], table: Table
) -> NDArray[np.bool_]:
    """The rows on which every condition holds."""
    result = np.ones(table.rows, np.bool_)
    for name, region in box_of(conditions, features).items():
        result &= holds(region, table.columns[name])
    return result


def firings(model: Classifier, table: Table) -> Iterator[NDArray[np.bool_]]:
    """The rows that each of `model.all_rules` fires on."""
    return (fires(rule.conditions, model.feature_named, table) for rule in model.all_rules)


def decide(model: Classifier, table: Table) -> Outcome:
    fired = firings(model, table)
    forced = np.full(table.rows, ABSTAIN, np.int32)
    for always in model.always:
        forced[next(fired) & (forced == ABSTAIN)] = model.class_codes[always.label]
    unscored = np.iinfo(np.int32).min if model.vote.strongest else 0
    scores = np.full((len(model.classes), table.rows), unscored, np.int32)
    for rule, rows in zip(model.rules, fired, strict=True):
        for label, points in rule.points:
            score = scores[model.class_codes[label]]
            if model.vote.strongest:
                np.maximum(score, points or 0, out=score, where=rows)
            else:
                score += rows * np.int32(points or 0)
    scores[scores == unscored] = 0
    scores += np.array(model.base_scores, np.int32)[:, None]
    order = np.array(model.tie_order, np.int32)
    best = order[scores[order].argmax(axis=0)]
    ranked = np.sort(scores, axis=0)
    margins = ranked[-1] - ranked[-2]
    reasons = np.where(margins > model.vote.threshold, Reason.VOTE, Reason.CLOSE).astype(np.int8)
    for feature in model.features:
        if feature.required:
            reasons[np.isnan(table.columns[feature.name])] = Reason.GAP
    if model.vote.otherwise != "best":
        fallback = model.vote.fallback
        best[reasons != Reason.VOTE] = ABSTAIN if fallback is None else model.class_codes[fallback]
    reasons[forced != ABSTAIN] = Reason.ALWAYS
    return Outcome(np.where(forced == ABSTAIN, best, forced), scores.T, margins, reasons)


def probabilities(model: Classifier, scores: NDArray[np.int32]) -> NDArray[np.float64]:
    """The softmax of the scores, less their `shift`, times the model's `scale`."""
    assert model.vote.scale is not None
    shift = dict(model.vote.shift)
    logits = (scores - np.array([shift.get(label, 0.0) for label in model.classes])) * model.vote.scale
    odds: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
