"""Moves the base points, or the cut-off, for the vote's `recall` and `cost`, by held-out decisions."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.mining.fitting import fit, with_features
from kora_dsl.mining.task import Task
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Fold, Observations
from kora_dsl.table.table import Table
from kora_dsl.vote import confusion, decide

_FOLDS = 5
_MOST_CANDIDATES = 60


class _Trial(NamedTuple):
    model: ir.Classifier
    rows: Table
    """Their weights are not balanced: a cost is per row."""
    unit: float = 1
    """This model's points for one point of the final model."""


def set_operating_point(model: ir.Classifier, task: Task) -> ir.Classifier:
    fitted = [_Trial(model, with_features(model, task.table))]
    trials = _held_out_trials(model, task) or fitted
    offsets: dict[str, int] = {}
    if model.vote.cost and task.spec.balance:  # the costs say what each class is worth, so undo the balancing
        offsets = {label: -round(shift) for label, shift in model.vote.shift}
    for label, percent in model.vote.recall:
        offsets[label] = _offset_for_recall(trials, fitted, task, label, percent / 100, offsets)
    for _ in range(min(2, len(model.vote.cost))):  # several costs bear on each other, so go round twice
        for label, _cost in model.vote.cost:
            offsets[label] = _offset_for_cost(trials, label, offsets)
    moved, outcomes = _moved(model, offsets), _confusion(trials, offsets)
    for label, _ in (*model.vote.recall, *model.vote.cost):
        caught, false_alarms = _rates(outcomes, model.class_codes[label])
        cutoff = moved.vote.cutoff
        task.runner.reporter.notice(
            f'a cut-off of {cutoff[1]} catches {caught:.1%} of "{label}", '
            f"and wrongly claims {false_alarms:.1%} of the other rows"
            if cutoff
            else f'{offsets[label]:+d} base points for "{label}" catch {caught:.1%} of it, '
            f"and wrongly claim {false_alarms:.1%} of the other rows"
        )
    if model.vote.scale is None or model.vote.cutoff:
        return moved
    return replace(moved, vote=replace(moved.vote, shift=_added(model, dict(model.vote.shift), offsets)))


def _held_out_trials(model: ir.Classifier, task: Task) -> list[_Trial]:
    observations, named = task.observations, [label for label, _ in (*model.vote.recall, *model.vote.cost)]
    for label in named:
        if model.class_codes[label] not in observations.labels:
            raise KoraError(
                f'no training row has class "{label}", so its base points cannot be set', span_of(label)
            )
    folds = observations.folds(_FOLDS)
    sizes = np.bincount(observations.labels, observations.counts)
    learned = np.array([np.bincount(observations.labels, fold.train) > 0 for fold in folds])
    tested = np.bincount(observations.labels, sum(fold.test for fold in folds)) > 0
    is_testable = learned.all(axis=0) & tested & (sizes >= _FOLDS)
    if is_testable.sum() < 2 or not all(is_testable[model.class_codes[label]] for label in named):
        task.runner.reporter.notice(
            "too few different rows or groups to hold out, so the training rows set the base points"
        )
        return []
    trials = []
    with task.runner.reporter.stage("Setting the base points", len(folds)) as advance:
        for fold, trained in zip(
            folds, task.runner.map(_fit_part, (task.spec, observations), folds), strict=True
        ):
            unit = model.vote.scale / trained.vote.scale if model.vote.scale and trained.vote.scale else 1
            if fold.test.any():
                trials.append(
                    _Trial(trained, with_features(trained, observations.part(fold.test).table), unit)
                )
            advance(1)
    return trials


def _fit_part(shared: tuple[ir.Classifier, Observations], fold: Fold) -> ir.Classifier:
    spec, observations = shared
    return fit(Task(spec, observations.part(fold.train), Runner(1)))


def _offset_for_recall(
    trials: list[_Trial],
    fitted: list[_Trial],
    task: Task,
    label: str,
    share: float,
    others: Mapping[str, int],
) -> int:
    code = task.spec.class_codes[label]
    reach = int(np.abs(_shortfalls([*trials, *fitted], code, others)).max()) + 1
    offsets = range(-reach, reach + 1)

    def rates(offset: int, among: list[_Trial] = trials) -> tuple[float, float]:
        return _rates(_confusion(among, {**others, label: offset}), code)

    def least_for(target: float, among: list[_Trial]) -> int:
        target = min(target, rates(reach, among)[0]) - 1e-9
        return offsets[bisect_left(offsets, target, key=lambda offset: rates(offset, among)[0])]

    if (most := rates(reach, fitted)[0]) < share - 1e-9:
        raise KoraError(
            f'no base points can catch {share:.1%} of "{label}": the most is {most:.1%}',
            span_of(label),
            "an `always` rule, or a gap in a required feature, decides the rest",
        )
    # Catching k of n held-out rows catches k / (n + 1) of new ones, on average.
    size = float(task.observations.evidence()[task.observations.labels == code].sum())
    if share * (size + 1) > size and share < 1:
        task.runner.reporter.notice(
            f'"{label}" has too few independent rows to show a recall of {share:.1%}: '
            f"it has {size:.0f}, and that takes {np.ceil(share / (1 - share) - 1e-9):.0f}"
        )
    least = max(least_for(share * (size + 1) / size, trials), least_for(share, fitted))
    # A negative offset rises towards 0 for as long as that adds no false alarm.
    higher = range(least + 1, 1)
    return least + bisect_left(higher, rates(least)[1] + 1e-12, key=lambda offset: rates(offset)[1])


def _offset_for_cost(trials: list[_Trial], label: str, others: Mapping[str, int]) -> int:
    model = trials[0].model
    costs = np.array([dict(model.vote.cost).get(name, 1.0) for name in model.classes])
    shortfalls = _shortfalls(trials, model.class_codes[label], others)
    loses_all, wins_all = shortfalls.min() - 2 * (model.vote.threshold + 1), shortfalls.max()
    steps = np.linspace(min(loses_all, 0), max(wins_all, 0), _MOST_CANDIDATES)
    candidates = sorted({0, *map(round, steps.tolist())})
    totals = []
    for offset in candidates:
        outcomes = _confusion(trials, {**others, label: offset})
        totals.append(costs @ (outcomes.sum(axis=1) - outcomes.diagonal()))
    cheapest = np.flatnonzero(np.isclose(totals, min(totals)))
    return int(candidates[cheapest[len(cheapest) // 2]])


def _shortfalls(trials: list[_Trial], code: int, others: Mapping[str, int]) -> NDArray[np.float64]:
    """For each row, the final model's points that the class would need to win it."""
    parts = []
    for trial in trials:
        scores = decide(
            _moved(trial.model, {**others, trial.model.classes[code]: 0}, trial.unit), trial.rows
        ).scores
        lead = np.delete(scores, code, axis=1).max(axis=1) - scores[:, code]
        parts.append(np.ceil((lead + trial.model.vote.threshold + 1) / trial.unit))
    return np.concatenate(parts)


def _confusion(trials: list[_Trial], offsets: Mapping[str, int]) -> NDArray[np.float64]:
    parts = []
    for model, rows, unit in trials:
        assert rows.labels is not None
        decisions = decide(_moved(model, offsets, unit), rows).decisions
        parts.append(confusion(rows.labels, decisions, rows.weights, len(model.classes)))
    return np.asarray(np.sum(parts, axis=0))


def _rates(outcomes: NDArray[np.float64], code: int) -> tuple[float, float]:
    """The share of a class that is caught, and the share of the other rows that it wrongly claims."""
    others = np.delete(outcomes, code, axis=0)
    return outcomes[code, code] / outcomes[code].sum(), others[:, code].sum() / (others.sum() or 1)


def _moved(model: ir.Classifier, offsets: Mapping[str, int], unit: float = 1) -> ir.Classifier:
    offsets = {label: round(offset * unit) for label, offset in offsets.items()}
    if model.vote.cutoff:
        event, score = model.vote.cutoff
        score += sum(-offset if label == event else offset for label, offset in offsets.items())
        return replace(model, vote=replace(model.vote, cutoff=(event, score)))
    base = _added(model, dict(model.base), offsets)
    return replace(model, base=tuple((label, int(points)) for label, points in base))


def _added(
    model: ir.Classifier, points: Mapping[str, float], offsets: Mapping[str, int]
) -> tuple[tuple[str, float], ...]:
    totals = ((label, round(points.get(label, 0) + offsets.get(label, 0), 6)) for label in model.classes)
    return tuple((label, total) for label, total in totals if total)
