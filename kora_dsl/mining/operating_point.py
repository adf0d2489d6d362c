"""Sets the base points for the vote's `recall` and `cost`, from decisions on held-out rows."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.mining.fitting import fit, make_task
from kora_dsl.mining.task import Task
from kora_dsl.runner import Runner
from kora_dsl.table.fingerprint import row_hashes
from kora_dsl.table.folds import assign_folds
from kora_dsl.table.table import Table
from kora_dsl.vote import confusion, decide

_FOLDS = 5
_MOST_CANDIDATES = 60


class _Fold(NamedTuple):
    model: ir.Classifier
    held_out: Table
    unit: float
    """This model's points for one point of the final model."""


def set_operating_point(model: ir.Classifier, task: Task) -> ir.Classifier:
    folds = _folds(model, task)
    offsets: dict[str, int] = {}
    for label, percent in model.vote.recall:
        offsets[label] = _offset_for_recall(folds, label, percent / 100)
    for _ in range(min(2, len(model.vote.cost))):  # several costs bear on each other, so go round twice
        for label, _cost in model.vote.cost:
            offsets[label] = _offset_for_cost(folds, label, offsets)
    outcomes = _confusion(folds, offsets)
    for label, offset in offsets.items():
        caught, false_alarms = _rates(outcomes, model.class_codes[label])
        task.runner.reporter.notice(
            f'{offset:+d} base points for "{label}" catch {caught:.1%} of it, '
            f"and wrongly claim {false_alarms:.1%} of the other rows"
        )
    shift = _added(model, dict(model.vote.shift), offsets) if model.vote.scale is not None else ()
    return replace(_moved(model, offsets), vote=replace(model.vote, shift=shift))


def _folds(model: ir.Classifier, task: Task) -> list[_Fold]:
    table = task.table
    # Copies of a row stay together, so that a repeated row and a weight of 2 give the same result.
    groups = np.unique(row_hashes(table), return_inverse=True)[1] if table.groups is None else table.groups
    assignment = assign_folds(replace(table, groups=groups.astype(np.int32)), _FOLDS)
    judged = replace(table, weights=task.weights)
    named = [model.class_codes[label] for label, _ in (*model.vote.recall, *model.vote.cost)]
    for code in named:
        if code not in task.labels:
            label = model.classes[code]
            raise KoraError(
                f'no training row has class "{label}", so its base points cannot be set', span_of(label)
            )
    spread = [len(np.unique(assignment[task.labels == code])) for code in range(len(model.classes))]
    if min(spread[code] for code in named) < _FOLDS or sorted(spread)[-2] < _FOLDS:
        task.runner.reporter.notice(
            "too few different rows or groups to hold out, so the training rows set the base points"
        )
        return [_Fold(model, judged, 1)]
    folds = []
    with task.runner.reporter.stage("Setting the base points", _FOLDS) as advance:
        models = task.runner.map(_fit_without, (task.spec, table, assignment), range(_FOLDS))
        for fold, trained in enumerate(models):
            unit = model.vote.scale / trained.vote.scale if model.vote.scale and trained.vote.scale else 1
            folds.append(_Fold(trained, judged.take(np.flatnonzero(assignment == fold)), unit))
            advance(1)
    return folds


def _fit_without(shared: tuple[ir.Classifier, Table, NDArray[np.int32]], fold: int) -> ir.Classifier:
    spec, table, assignment = shared
    return fit(make_task(spec, table.take(np.flatnonzero(assignment != fold)), Runner(1)))


def _offset_for_recall(folds: list[_Fold], label: str, share: float) -> int:
    code = folds[0].model.class_codes[label]
    reach = int(np.abs(_shortfalls(folds, code)).max()) + 1
    offsets = range(-reach, reach + 1)

    def rates(offset: int) -> tuple[float, float]:
        return _rates(_confusion(folds, {label: offset}), code)

    found = bisect_left(offsets, share - 1e-9, key=lambda offset: rates(offset)[0])
    if found == len(offsets):
        raise KoraError(
            f'no base points can catch {share:.1%} of "{label}": the most is {rates(reach)[0]:.1%}',
            span_of(label),
            "an `always` rule, or a gap in a required feature, decides the rest",
        )
    least = offsets[found]
    # A negative offset rises towards 0 for as long as that adds no false alarm.
    higher = range(least + 1, 1)
    return least + bisect_left(higher, rates(least)[1] + 1e-12, key=lambda offset: rates(offset)[1])


def _offset_for_cost(folds: list[_Fold], label: str, others: Mapping[str, int]) -> int:
    model = folds[0].model
    costs = np.array([dict(model.vote.cost).get(name, 1.0) for name in model.classes])
    shortfalls = _shortfalls(folds, model.class_codes[label])
    loses_all, wins_all = shortfalls.min() - 2 * (model.vote.threshold + 1), shortfalls.max()
    steps = np.linspace(min(loses_all, 0), max(wins_all, 0), _MOST_CANDIDATES)
    candidates = sorted({0, *map(round, steps.tolist())})
    totals = []
    for offset in candidates:
        outcomes = _confusion(folds, {**others, label: offset})
        totals.append(costs @ (outcomes.sum(axis=1) - outcomes.diagonal()))
    cheapest = np.flatnonzero(np.isclose(totals, min(totals)))
    return int(candidates[cheapest[len(cheapest) // 2]])


def _shortfalls(folds: list[_Fold], code: int) -> NDArray[np.float64]:
    """For each held-out row, the final model's points that the class would need to win it."""
    parts = []
    for model, held_out, unit in folds:
        scores = decide(model, held_out).scores
        lead = np.delete(scores, code, axis=1).max(axis=1) - scores[:, code]
        parts.append(np.ceil((lead + model.vote.threshold + 1) / unit))
    return np.concatenate(parts)


def _confusion(folds: list[_Fold], offsets: Mapping[str, int]) -> NDArray[np.float64]:
    parts = []
    for model, held_out, unit in folds:
        assert held_out.labels is not None
        moved = _moved(model, {label: round(offset * unit) for label, offset in offsets.items()})
        decisions = decide(moved, held_out).decisions
        parts.append(confusion(held_out.labels, decisions, held_out.weights, len(model.classes)))
    return np.asarray(np.sum(parts, axis=0))


def _rates(outcomes: NDArray[np.float64], code: int) -> tuple[float, float]:
    """The share of a class that is caught, and the share of the other rows that it wrongly claims."""
    others = np.delete(outcomes, code, axis=0)
    return outcomes[code, code] / outcomes[code].sum(), others[:, code].sum() / others.sum()


def _moved(model: ir.Classifier, offsets: Mapping[str, int]) -> ir.Classifier:
    base = _added(model, dict(model.base), offsets)
    return replace(model, base=tuple((label, int(points)) for label, points in base))


def _added(
    model: ir.Classifier, points: Mapping[str, float], offsets: Mapping[str, int]
) -> tuple[tuple[str, float], ...]:
    totals = ((label, round(points.get(label, 0) + offsets.get(label, 0), 6)) for label in model.classes)
    return tuple((label, total) for label, total in totals if total)
