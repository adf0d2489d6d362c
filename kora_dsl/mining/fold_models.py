"""Models trained on parts of the training rows, whose held-out rows show what new rows will do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kora_dsl import ir
from kora_dsl.mining.fitting import fit, with_features
from kora_dsl.mining.task import Task
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Floats, Fold, Observations

FOLDS = 5
_QUICK_FOLDS, _QUICK_ROWS = 3, 20_000


class FoldModel(NamedTuple):
    model: ir.Classifier
    shares: Floats
    """Of each row, that trained it."""
    totals: Floats
    """Their weight by class."""
    held_out: Observations
    """With a table that has the model's features."""


def fold_models(task: Task, whole: bool) -> list[FoldModel]:
    """Unless `whole`, fewer folds of a sample will do. A fold that leaves one class to learn is skipped."""
    rows = task.observations if whole else task.observations.sample(_QUICK_ROWS)
    folds = [
        fold
        for fold in rows.folds(FOLDS if whole else _QUICK_FOLDS)
        if fold.test.any() and np.count_nonzero(np.bincount(rows.labels, fold.train)) > 1
    ]
    found = []
    with task.runner.reporter.stage("Testing on held-out rows", len(folds)) as advance:
        for fold, model in zip(
            folds, task.runner.map(_fit_part, (task.spec, rows, not whole), folds), strict=True
        ):
            totals = rows.class_totals(len(model.classes), fold.train)
            held_out = rows.part(fold.test)
            found.append(
                FoldModel(
                    model, fold.train, totals, replace(held_out, table=with_features(model, held_out.table))
                )
            )
            advance(1)
    return found


def moved(model: ir.Classifier, offsets: Mapping[str, int]) -> ir.Classifier:
    """With these points added to the classes' base, or to the cut-off."""
    if model.vote.cutoff:
        event, score = model.vote.cutoff
        score += sum(-offset if label == event else offset for label, offset in offsets.items())
        return replace(model, vote=replace(model.vote, cutoff=(event, score)))
    base = _added(model, model.base, offsets)
    return replace(model, base=tuple((label, int(points)) for label, points in base))


def shifted(model: ir.Classifier, offsets: Mapping[str, float]) -> ir.Classifier:
    """With these points left out of the probabilities."""
    return replace(model, vote=replace(model.vote, shift=_added(model, model.vote.shift, offsets)))


def _added(
    model: ir.Classifier, points: tuple[tuple[str, float], ...], offsets: Mapping[str, float]
) -> tuple[tuple[str, float], ...]:
    totals = (
        (label, round(dict(points).get(label, 0) + offsets.get(label, 0), 2)) for label in model.classes
    )
    return tuple((label, total) for label, total in totals if total)


def _fit_part(shared: tuple[ir.Classifier, Observations, bool], fold: Fold) -> ir.Classifier:
    spec, observations, rough = shared
    return fit(Task(spec, observations.part(fold.train), Runner(1)), rough)
