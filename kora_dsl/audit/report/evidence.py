"""Recounts, on the report's rows, what stands behind each rule."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.intervals import Interval, share_interval
from kora_dsl.ir import Always, AnyRule, Classifier
from kora_dsl.table.observations import Floats, Indices, Observations
from kora_dsl.table.table import Table


@dataclass(frozen=True, eq=False)
class Evidence:
    rule: AnyRule
    favoured: tuple[int, ...]
    """The classes above the widest step in its points: `a +3, b -15` speaks against b more than for a."""
    rows: int
    class_rows: tuple[tuple[int, int], ...] = ()
    """(class, rows that the rule fires on), the commonest first, for the classes that have any."""
    precision: float | None = None
    """The share of the weight that it fires on that belongs to a favoured class."""
    interval: Interval | None = None


def recount(
    model: Classifier, table: Table, counts: Floats, fresh: Observations | None
) -> tuple[list[Evidence], NDArray[np.bool_]]:
    """The evidence for each of `model.all_rules`, and the rows on which any of them fires.

    Each row counts for `counts` rows. `fresh` are the table's observations if it is new, and give intervals.
    """
    covered = np.zeros(table.rows, np.bool_)
    found = []
    for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True):
        covered |= fired
        found.append(_evidence(model, rule, table, counts, np.flatnonzero(fired), fresh))
    return found, covered


def untested_rules(model: Classifier, table: Table, decisions: NDArray[np.int32]) -> list[str]:
    """The `always` rules that fire on no row, or only where an earlier one gives another answer."""
    pairs = zip(model.always, vote.firings(model, table), strict=False)
    return [rule.name for rule, fired in pairs if model.answer_of(rule) not in decisions[fired]]


def _evidence(
    model: Classifier, rule: AnyRule, table: Table, counts: Floats, rows: Indices, fresh: Observations | None
) -> Evidence:
    favoured = favoured_classes(model, rule)
    if table.labels is None or not len(rows):
        return Evidence(rule, favoured, int(counts[rows].sum()))
    labels = table.labels[rows]
    by_class = np.bincount(labels, counts[rows], len(model.classes)).astype(np.int64)
    weights = by_class if table.weights is None else np.bincount(labels, table.weights[rows], len(by_class))
    commonest = np.argsort(-by_class, kind="stable")[: np.count_nonzero(by_class)].tolist()
    class_rows = tuple((code, int(by_class[code])) for code in commonest)
    if not (favoured and weights.any()):
        return Evidence(rule, favoured, int(by_class.sum()), class_rows)
    interval = None
    if fresh is not None and fresh.of_source is not None:
        fired = fresh.take(np.flatnonzero(np.bincount(fresh.of_source[rows] + 1)[1:]))
        interval = share_interval(fired, np.isin(fired.labels, favoured).astype(np.float64))
    precision = float(weights[list(favoured)].sum() / weights.sum())
    return Evidence(rule, favoured, int(by_class.sum()), class_rows, precision, interval)


def favoured_classes(model: Classifier, rule: AnyRule) -> tuple[int, ...]:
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
