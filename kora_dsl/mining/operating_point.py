"""Moves the base points, or the cut-off, for the vote's `recall` and `cost`, by held-out decisions."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.mining.fitting import with_features
from kora_dsl.mining.fold_models import FOLDS, FoldModel, moved, shifted
from kora_dsl.mining.task import Task
from kora_dsl.table.observations import Floats, Observations
from kora_dsl.table.table import Table
from kora_dsl.vote import Outcome, confusion, decide

_MOST_CANDIDATES = 60
_NEARER = 3


class _Trial(NamedTuple):
    model: ir.Classifier
    rows: Table
    """Their weights are not balanced: a cost is per row."""
    unit: float = 1
    """This model's points for one point of the final model."""

    def outcome(self, offsets: Mapping[str, int]) -> Outcome:
        own = {label: round(offset * self.unit) for label, offset in offsets.items()}
        return decide(moved(self.model, own), self.rows)


def set_operating_point(model: ir.Classifier, folds: list[FoldModel], task: Task) -> ir.Classifier:
    goals, folds = model.vote, folds if _can_hold_out(folds, task) else []
    fitted = _Trial(model, with_features(model, task.table))
    trials = [_trial(fold, model, fold.held_out.table) for fold in folds] or [fitted]
    recalls = {
        label: _Recall(label, fitted, folds, task.observations) for label, _ in (*goals.recall, *goals.cost)
    }
    offsets: dict[str, int] = {}
    if goals.cost and task.spec.balance:  # the costs say what each class is worth, so undo the balancing
        offsets = {label: -round(shift) for label, shift in zip(model.classes, model.shifts, strict=True)}
    for label, percent in goals.recall:
        offsets[label] = _offset_for_recall(recalls[label], trials, task, percent / 100, offsets)
    for _ in range(min(2, len(goals.cost))):  # several costs bear on each other, so go round twice
        for label, _cost in goals.cost:
            offsets[label] = _offset_for_cost(trials, label, offsets)
    result = moved(model, offsets)
    for label, recall in recalls.items():
        caught, cutoff = recall.expected(offsets), result.vote.cutoff
        change = (
            f"a cut-off of {cutoff[1]}" if cutoff else f"a change of {offsets[label]:+d} in its base points"
        )
        task.runner.reporter.notice(
            f'with {change}, the model should catch {caught:.1%} of "{label}", '
            f"and wrongly claim {_false_alarms(trials, recall.code, offsets):.1%} of the other rows"
        )
    return result if goals.scale is None or goals.cutoff else shifted(result, offsets)


class _Recall:
    """The share of one class that the final model catches, with any offsets."""

    def __init__(self, label: str, fitted: _Trial, folds: list[FoldModel], rows: Observations) -> None:
        self.label, self.code, self.fitted = label, fitted.model.class_codes[label], fitted
        parts = (rows.part(fold.shares * (rows.labels == self.code)).table for fold in folds)
        self._seen = [
            _trial(fold, fitted.model, with_features(fold.model, part))
            for fold, part in zip(folds, parts, strict=True)
        ]
        self._unseen = [_trial(fold, fitted.model, fold.held_out.table) for fold in folds]

    def in_training(self, offsets: Mapping[str, int]) -> float:
        return self._caught([self.fitted], offsets)

    def expected(self, offsets: Mapping[str, int]) -> float:
        """On new rows: less by as much as the folds' models lose on rows that they have not seen."""
        optimism = (
            self._caught(self._seen, offsets) - self._caught(self._unseen, offsets) if self._seen else 0
        )
        return min(1.0, max(0.0, self.in_training(offsets) - optimism))

    def _caught(self, trials: list[_Trial], offsets: Mapping[str, int]) -> float:
        outcomes = _confusion(trials, offsets)[self.code]
        return float(outcomes[self.code] / outcomes.sum())


def _trial(fold: FoldModel, final: ir.Classifier, rows: Table) -> _Trial:
    scales = final.vote.scale, fold.model.vote.scale
    return _Trial(fold.model, rows, scales[0] / scales[1] if scales[0] and scales[1] else 1)


def _can_hold_out(folds: list[FoldModel], task: Task) -> bool:
    """Whether each fold has learned every class that has a goal."""
    rows, spec = task.observations, task.spec
    sizes = np.bincount(rows.labels, rows.counts, len(spec.classes))
    for label, _ in (*spec.vote.recall, *spec.vote.cost):
        code = spec.class_codes[label]
        if not sizes[code]:
            raise KoraError(f'no training row has class "{label}", so it can have no goal', span_of(label))
        is_tested = any(code in fold.held_out.labels for fold in folds)
        if sizes[code] < FOLDS or not is_tested or not all(fold.totals[code] for fold in folds):
            why = f'"{label}" has too few independent rows to hold some out'
            if rows.clusters is not None and not np.ptp(rows.clusters[rows.labels == code]):
                why = f'all of "{label}" lies in one {"stretch of time" if rows.groups is None else "group"}'
            task.runner.reporter.notice(f"{why}, so the training rows set its goal; new rows may miss it")
            return False
    return True


def _offset_for_recall(
    recall: _Recall, trials: list[_Trial], task: Task, share: float, others: Mapping[str, int]
) -> int:
    label, rows = recall.label, task.observations
    reach = int(np.abs(_shortfalls([*trials, recall.fitted], recall.code, others)).max()) + 1

    def least(caught: Callable[[Mapping[str, int]], float], target: float, lowest: int) -> int:
        target = min(target, caught({**others, label: reach})) - 1e-9
        return lowest + bisect_left(range(lowest, reach), target, key=lambda n: caught({**others, label: n}))

    if (most := recall.in_training({**others, label: reach})) < share - 1e-9:
        raise KoraError(
            f'no base points can catch {share:.1%} of "{label}": the most is {most:.1%}',
            span_of(label),
            "an `always` rule, or a gap in a required feature, decides the rest",
        )
    # Catching k of n held-out rows catches k / (n + 1) of new ones, on average.
    size = float(rows.evidence()[rows.labels == recall.code].sum())
    if share * (size + 1) > size and share < 1 and trials[0] is not recall.fitted:
        task.runner.reporter.notice(
            f'"{label}" has too few independent rows to show a recall of {share:.1%}: '
            f"it has {size:.0f}, and that takes {np.ceil(share / (1 - share) - 1e-9):.0f}"
        )
    target, lowest = share * (size + 1) / size, least(recall.in_training, share, -reach)
    offset = least(recall.expected, target, lowest)
    # Recall moves in steps. One that nearly does is better than one far above, and the mean still does.
    below, above = (recall.expected({**others, label: offset + step}) for step in (-1, 0))
    if offset > lowest and _NEARER * (target - below) < above - target:
        offset = least(recall.expected, below, lowest)

    def false_alarms(offset: int) -> float:
        return _false_alarms(trials, recall.code, {**others, label: offset})

    # A negative offset rises towards 0 for as long as that adds no false alarm.
    return offset + bisect_left(range(offset + 1, 1), false_alarms(offset) + 1e-12, key=false_alarms)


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


def _shortfalls(trials: list[_Trial], code: int, others: Mapping[str, int]) -> Floats:
    """For each row, the final model's points that the class would need to win it."""
    parts = []
    for trial in trials:
        scores = trial.outcome({**others, trial.model.classes[code]: 0}).scores
        lead = np.delete(scores, code, axis=1).max(axis=1) - scores[:, code]
        parts.append(np.ceil((lead + trial.model.vote.threshold + 1) / trial.unit))
    return np.concatenate(parts)


def _confusion(trials: list[_Trial], offsets: Mapping[str, int]) -> Floats:
    parts = []
    for trial in trials:
        rows, decisions = trial.rows, trial.outcome(offsets).decisions
        assert rows.labels is not None
        parts.append(confusion(rows.labels, decisions, rows.weights, len(trial.model.classes)))
    return np.asarray(np.sum(parts, axis=0))


def _false_alarms(trials: list[_Trial], code: int, offsets: Mapping[str, int]) -> float:
    """The share of the other rows that the class wrongly claims."""
    others = np.delete(_confusion(trials, offsets), code, axis=0)
    return float(others[:, code].sum() / (others.sum() or 1))
