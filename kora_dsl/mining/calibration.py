"""Makes probabilities hold for new groups and later times, on which rules do worse than on their own.

Each probability p becomes p^t * prior^(1 - t), normalised, for the t that suits held-out clusters best.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir, vote
from kora_dsl.mining.fitting import with_features, with_smooth
from kora_dsl.mining.fold_models import FoldModel, moved, shifted
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.calibration import as_scale
from kora_dsl.table.observations import Floats, Observations

_DEPENDENT = 2.0  # the design effect from which clusters matter
_CLUSTERS_FOR_RULE = 50  # with as many groups as this for each rule, the rules cannot fit single groups
_CLUSTERS_FOR_PRIOR = 15
_POWERS = np.geomspace(1 / 16, 1, 41)


def may_be_overconfident(model: ir.Classifier, task: Task) -> bool:
    """Whether the rows of a group, or of a stretch of time, are alike in their classes or their scores."""
    rows = task.observations
    if model.vote.scale is None or not model.rules or rows.clusters is None:
        return False
    if np.count_nonzero(np.bincount(rows.clusters)) > _CLUSTERS_FOR_RULE * len(model.rules):
        return False
    scores = _scores(model, rows)
    leads = scores[np.arange(len(rows)), rows.labels] - scores.mean(axis=1)
    totals = np.bincount(rows.labels, rows.weights)[rows.labels]
    deviations = rows.weights * (leads - np.bincount(rows.labels, rows.weights * leads)[rows.labels] / totals)
    together = np.square(np.bincount(rows.clusters * len(model.classes) + rows.labels, deviations)).sum()
    is_alike = together > _DEPENDENT * (deviations * deviations / rows.counts).sum()
    return bool(is_alike or rows.apart().effective_size() > _DEPENDENT * rows.strict().effective_size())


def calibrated(
    model: ir.Classifier, folds: list[FoldModel], task: Task
) -> tuple[ir.Classifier, list[FoldModel]]:
    """The folds' models change in the same way."""
    clusters = task.observations.clusters
    # The classes' shares of a few groups, or of recordings, tell only what someone happened to collect.
    has_prior = (
        not task.spec.signals and clusters is not None and len(np.unique(clusters)) >= _CLUSTERS_FOR_PRIOR
    )

    def log_prior(totals: Floats) -> Floats:
        """0 for the commonest class. A class without rows counts as the rarest."""
        logs: Floats = np.log(np.maximum(totals, totals[totals > 0].min()) / totals.max())
        return logs * has_prior

    losses = sum((_losses(fold, log_prior(fold.totals)) for fold in folds), np.zeros(len(_POWERS)))
    if np.allclose(losses, losses[0]):  # no fold could be held out, or none has a rule
        return model, folds
    power, spec = float(_POWERS[losses.argmin()]), task.spec
    folds = [
        fold._replace(model=_tempered(fold.model, log_prior(fold.totals), power, spec)) for fold in folds
    ]
    return _tempered(model, log_prior(task.table.class_totals(len(model.classes))), power, spec), folds


def _losses(fold: FoldModel, log_prior: Floats) -> Floats:
    """The log loss of each power, on the held-out rows of the classes that the fold has learned."""
    model, rows = fold.model, fold.held_out.take(np.flatnonzero(fold.totals[fold.held_out.labels]))
    if not model.rules or model.vote.scale is None:
        return np.zeros(len(_POWERS))
    logits = (_scores(model, rows) - model.shifts) * model.vote.scale - log_prior
    truth, tempered = (np.arange(len(rows)), rows.labels), (power * logits + log_prior for power in _POWERS)
    return np.array([rows.weights @ (np.logaddexp.reduce(one, axis=1) - one[truth]) for one in tempered])


def _scores(model: ir.Classifier, rows: Observations) -> NDArray[np.int32]:
    return vote.decide(with_smooth(model, 1), with_features(model, rows.table)).scores[rows.rows]


def _tempered(model: ir.Classifier, log_prior: Floats, power: float, spec: ir.Classifier) -> ir.Classifier:
    """The answers follow the probabilities, unless the spec balances the classes or gives the cut-off."""
    if not model.rules or model.vote.scale is None:
        return model
    scale = as_scale(model.vote.scale * power)
    gains = dict(zip(model.classes, ((1 - power) * log_prior / scale).tolist(), strict=True))
    model = replace(model, vote=replace(model.vote, scale=scale))
    if not spec.balance and not spec.vote.cutoff:
        model = moved(model, {label: round(gain) for label, gain in gains.items()})
    is_in_base = not spec.balance and not model.vote.cutoff
    return model if is_in_base else shifted(model, {label: -gain for label, gain in gains.items()})
