"""Recounts, on the report's rows, what stands behind each rule."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.metrics import independent_rows, wilson_interval
from kora_dsl.ir import Always, AnyRule, Classifier
from kora_dsl.table.table import Table


@dataclass(frozen=True, eq=False)
class Evidence:
    rule: AnyRule
    favoured: tuple[int, ...]
    """The classes above the widest step in its points: `a +3, b -15` speaks against b more than for a."""
    rows: int
    class_rows: tuple[tuple[int, int], ...] = ()
    """(class, rows that the rule fires on), the commonest first, for the classes that have any."""
    own_weight: float = 0
    """Of the rows that it fires on and that belong to a favoured class."""
    weight: float = 0
    interval: tuple[float, float] | None = None

    @property
    def precision(self) -> float | None:
        return self.own_weight / self.weight if self.weight and self.favoured else None

    @property
    def own_rows(self) -> int:
        return sum(count for code, count in self.class_rows if code in self.favoured)


def recount(model: Classifier, table: Table, *, intervals: bool) -> tuple[list[Evidence], NDArray[np.bool_]]:
    """The evidence for each of `model.all_rules`, and the rows on which any of them fires."""
    covered = np.zeros(table.rows, np.bool_)
    found = []
    for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True):
        covered |= fired
        found.append(_evidence(model, rule, table, np.flatnonzero(fired), intervals))
    return found, covered


def untested_rules(model: Classifier, table: Table) -> list[str]:
    """The `always` rules that are the first to fire on no row."""
    undecided, names = np.ones(table.rows, np.bool_), []
    for rule, fired in zip(model.always, vote.firings(model, table), strict=False):
        if not (fired & undecided).any():
            names.append(rule.name)
        undecided &= ~fired
    return names


def _evidence(
    model: Classifier, rule: AnyRule, table: Table, rows: NDArray[np.intp], with_interval: bool
) -> Evidence:
    favoured = _favoured(model, rule)
    if table.labels is None or not len(rows):
        return Evidence(rule, favoured, len(rows))
    labels = table.labels[rows]
    counts = np.bincount(labels, minlength=len(model.classes))
    weights = counts if table.weights is None else np.bincount(labels, table.weights[rows], len(counts))
    own, total = float(weights[list(favoured)].sum()), float(weights.sum())
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    interval = None
    if with_interval and favoured and total:
        interval = wilson_interval(min(1.0, own / total), independent_rows(table, rows))
    class_rows = tuple((code, int(counts[code])) for code in commonest)
    return Evidence(rule, favoured, len(rows), class_rows, own, total, interval)


def _favoured(model: Classifier, rule: AnyRule) -> tuple[int, ...]:
    if isinstance(rule, Always):
        return (model.class_codes[rule.label],) if rule.label in model.classes else ()
    gains = [0] * len(model.classes)
    for label, points in rule.points:
        gains[model.class_codes[label]] += points or 0
    levels = sorted(set(gains), reverse=True)
    if len(levels) == 1:
        return ()
    least, _ = max(pairwise(levels), key=lambda step: step[0] - step[1])
    return tuple(code for code, gain in enumerate(gains) if gain >= least)
