"""Judges a spec by cross-validation, and a model by its decisions on labelled rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits, vote
from kora_dsl.audit.metrics import Figures, Predictions, independent_rows, measure, pooled, predictions_of
from kora_dsl.audit.origin import Origin
from kora_dsl.audit.trials import Job, run_trials
from kora_dsl.diagnostics import KoraError, quoted_list
from kora_dsl.ir import Classifier, WeightedMethod
from kora_dsl.runner import Runner
from kora_dsl.table.folds import assign_folds
from kora_dsl.table.table import Table

DEFAULT_FOLDS = 5
_ENOUGH_PREDICTIONS = 2000  # a smaller table is split again, to even out the luck of one split
_MOST_REPEATS = 5


@dataclass(frozen=True)
class CrossValidation:
    folds: int
    repeats: int
    rules: float
    comparisons: float
    """Like `rules`, a mean over the folds' models."""
    figures: Figures


class _Fold(NamedTuple):
    fold_of_row: NDArray[np.int32]
    number: int

    @property
    def held_out(self) -> NDArray[np.bool_]:
        return np.equal(self.fold_of_row, self.number)


class _Tested(NamedTuple):
    predictions: Predictions
    rules: int
    comparisons: int


def score_model(model: Classifier, table: Table, outcome: vote.Outcome, origin: Origin) -> Figures:
    observations = independent_rows(table) if origin is Origin.NEW else None
    return measure(model, predictions_of(model, table, outcome), observations)


def with_budget(spec: Classifier, budget: int) -> Classifier:
    method = spec.method or WeightedMethod()
    if not isinstance(method, WeightedMethod):
        raise KoraError(
            "only `rules weighted` has a budget, and this spec uses another method",
            hint="leave out --budgets, or change the spec to `rules weighted`",
        )
    if not 1 <= budget <= limits.BUDGET:
        raise KoraError(f"a budget must be from 1 to {limits.BUDGET}, and {budget} is not")
    return replace(spec, method=replace(method, budget=budget))


def cross_validate(
    specs: Sequence[Classifier], table: Table, runner: Runner, folds: int | None = None
) -> list[CrossValidation]:
    """Train each spec on all folds but one and test it on that one, in turn. All see the same folds.

    The specs have the same typed features and classes.
    """
    table = table.without_weightless()
    splits = _splits(table, folds)
    every_fold = [fold for split in splits for fold in split]
    for fold in every_fold:
        _check_trainable(specs[0], table, fold)
    results = {}
    for spec in dict.fromkeys(specs):
        tested = run_trials(
            "Cross-validating", _test_fold, table, [(spec, fold) for fold in every_fold], runner
        )
        results[spec] = _summarise(spec, table, tested, len(splits))
    return [results[spec] for spec in specs]


def cautions(figures: Figures, folds: int | None, table: Table) -> list[str]:
    """What the headline figures hide about rare classes."""
    assert table.labels is not None
    notices = []
    total = sum(one.rows for one in figures.classes)
    missed = [one for one in figures.classes if one.rows and not one.predicted]
    if missed := [one for one in missed if one.label != figures.majority_class]:
        notices.append(
            f"no row is ever predicted to be {quoted_list([one.label for one in missed])} "
            f"({sum(one.rows for one in missed) / total:.1%} of the rows); to catch a rare class, "
            "set `recall CLASS 90%` or `cost CLASS 10` in the spec's `vote` block"
        )
    counted_labels = table.labels if table.weights is None else table.labels[table.weights > 0]
    counts = np.bincount(counted_labels, minlength=len(figures.classes))
    rows_of = {one.label: count for one, count in zip(figures.classes, counts, strict=True)}
    if absent := [label for label, count in rows_of.items() if not count]:
        notices.append(
            f"the data has no row of {quoted_list(absent)}, so the means over classes leave that out"
        )
    if scarce := [label for label, count in rows_of.items() if 0 < count < (folds or 0)]:
        notices.append(
            f"there are fewer rows of {quoted_list(scarce)} than folds, so those figures are rough"
        )
    return notices


def _splits(table: Table, folds: int | None) -> list[list[_Fold]]:
    """The folds of each repeat."""
    unit = "rows" if table.groups is None else "groups"
    units = table.rows if table.groups is None else len(np.unique(table.groups))
    count = folds or max(2, min(DEFAULT_FOLDS, units))
    if count > units:
        hint = f"ask for at most {units} folds" if units > 1 else f"it takes at least two {unit}"
        raise KoraError(f"cannot make {count} folds of {units} {unit}", hint=hint)
    repeats = 1 if count == units else min(_MOST_REPEATS, math.ceil(_ENOUGH_PREDICTIONS / table.rows))
    assigned = [assign_folds(table, count, seed) for seed in range(repeats)]
    return [[_Fold(split, number) for number in np.unique(split).tolist()] for split in assigned]


def _check_trainable(spec: Classifier, table: Table, fold: _Fold) -> None:
    assert table.labels is not None
    left = np.bincount(table.labels[~fold.held_out], minlength=len(spec.classes))
    if np.count_nonzero(left) < 2:
        gone = [spec.classes[code] for code in np.unique(table.labels) if not left[code]]
        raise KoraError(
            f"cannot cross-validate: every row of {quoted_list(gone)} falls in one fold, "
            "which leaves nothing to tell apart in the others",
            hint=f"a class needs at least two {'different rows' if table.groups is None else 'groups'}",
        )


def _test_fold(job: Job, trial: tuple[Classifier, _Fold]) -> _Tested:
    spec, fold = trial
    model = job.train(spec, job.table.take(np.flatnonzero(~fold.held_out)))
    held_out = job.table.take(np.flatnonzero(fold.held_out))
    predictions = predictions_of(model, held_out, vote.decide(model, held_out))
    return _Tested(predictions, len(model.all_rules), model.comparisons)


def _summarise(spec: Classifier, table: Table, tested: Sequence[_Tested], repeats: int) -> CrossValidation:
    # Repeats add no observations. And as each row also trains the other folds' models, the rows' errors are
    # not independent: in simulations a 95% interval held as it should only with twice the variance.
    observations = independent_rows(table) / 2
    figures = measure(spec, pooled([fold.predictions for fold in tested]), observations, repeats)
    rules, size = fmean(fold.rules for fold in tested), fmean(fold.comparisons for fold in tested)
    return CrossValidation(len(tested) // repeats, repeats, rules, size, figures)
