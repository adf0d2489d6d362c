"""How often a model's features and rules return when it is trained on other samples of its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kora_dsl import ir, vote
from kora_dsl.audit.held_out import labelled_cases
from kora_dsl.audit.trials import train, train_parts
from kora_dsl.diagnostics import KoraError
from kora_dsl.mining.fitting import with_features
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Floats
from kora_dsl.table.table import Table

DEFAULT_RESAMPLES = 30
_PARTS = 3  # two thirds are about as many different rows as a bootstrap draws, with no copies to mislead
_ALIKE = 0.7
_COMPARED_ROWS = 20_000


@dataclass(frozen=True)
class Stability:
    model: ir.Classifier
    resamples: int
    features: dict[str, int]
    """How many resamples use each of the model's features, and each other one that half of them use."""
    rules: dict[str, int]
    """By name, for the rules that were mined."""


def resampled(
    spec: ir.Classifier, table: Table, runner: Runner, resamples: int, final: ir.Classifier | None = None
) -> Stability:
    """Train many times on two thirds of the observations, groups or stretches. `final` has seen them all."""
    spec, cases = labelled_cases(spec, table, runner)
    rows = cases.observations
    units = replace(rows, groups=rows.clusters, stretches=None)  # stretches are drawn at random too
    seeds = range(-(-resamples // min(_PARTS, units.most_folds())))
    shares = [fold.train for seed in seeds for fold in units.folds(_PARTS, seed)][:resamples]
    needed = np.unique(rows.labels)[: 1 if isinstance(spec.method, ir.NormalMethod) else None]
    parts = [(spec, part) for part in shares if np.bincount(rows.labels, part)[needed].all()]
    if not parts:
        raise KoraError("every resample lacks a class", hint="a class needs several rows, in several groups")
    others = train_parts("Resampling", rows, parts, runner)
    model = final or train(spec, rows.part(np.ones(len(rows))), runner)
    given = {rule.name for rule in spec.rules}
    found = stability(model, others, rows.sample(_COMPARED_ROWS).table)
    return replace(found, rules={name: count for name, count in found.rules.items() if name not in given})


def stability(model: ir.Classifier, others: Sequence[ir.Classifier], table: Table) -> Stability:
    """A rule returns as one that tests the same features, and moves the same rows the same way."""
    used = Counter(name for other in others for name in other.used_names)
    names = model.used_names | {name for name, count in used.items() if 2 * count >= len(others)}
    own, returns = list(_effects(model, table)), np.zeros(len(model.rules), np.intp)
    for other in others:
        theirs = list(_effects(other, table, {features for features, _, _ in own}))
        returns += np.array(
            [
                any(f == features and (r @ rows) * np.sign(p @ points) >= _ALIKE for f, r, p in theirs)
                for features, rows, points in own
            ],
            np.intp,
        )
    return Stability(
        model,
        len(others),
        {name: used[name] for name in sorted(names, key=lambda name: (-used[name], name))},
        {rule.name: int(count) for rule, count in zip(model.rules, returns, strict=True)},
    )


def _effects(
    model: ir.Classifier, table: Table, among: set[frozenset[str]] | None = None
) -> Iterator[tuple[frozenset[str], Floats, Floats]]:
    """Each rule's features; its rows, scaled to make a dot product a correlation; its centred points."""
    table = with_features(model, table)
    weights = np.ones(table.rows) if table.weights is None else table.weights
    for rule in model.rules:
        features = frozenset(condition.feature for condition in rule.conditions)
        if among is None or features in among:
            fired = vote.fires(rule.conditions, model.feature_named, table)
            rows = (fired - np.average(fired, weights=weights)) * np.sqrt(weights)
            points = np.array([dict(rule.points).get(label) or 0 for label in model.classes], np.float64)
            yield features, rows / (np.linalg.norm(rows) or 1), points - points.mean()
