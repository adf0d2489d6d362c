"""Turns a grade policy into the printed cuts of a numeric or ordinal feature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import Notify, name_list
from kora_dsl.ir import Cuts, Entropy, Feature, GradePolicy, Kind, Uniform
from kora_dsl.ir.regions import position
from kora_dsl.mining.cuts import cut_between
from kora_dsl.mining.grading_entropy import Floats, joined_edges, purest_edges, separating_edges
from kora_dsl.mining.task import Task
from kora_dsl.table.derive import on_scale
from kora_dsl.table.table import Column

TRIES_OF_A_LEARNED_CUT = 8
"""A cut that is placed with the labels in view has about this many independent tries at fitting them."""
_CELLS_PER_CHUNK = 200_000
_LABEL_BITS = 0xFFFF


class Rows(NamedTuple):
    labels: NDArray[np.int32]
    class_count: int
    weights: Floats | None = None
    """How much each row matters, which places the cuts. None if all are 1."""
    evidence: Floats | None = None
    """How many independent rows each is worth, which sets the number of cuts."""


def grade_features(task: Task, default: GradePolicy | None) -> dict[str, tuple[str, ...]]:
    """The cuts of each ordered feature by its own policy, else the spec's, else `default` if there is one.

    A feature with no cut has dropped out, and a notice says so.
    """
    spec, runner = task.spec, task.runner
    policies = [
        (feature, policy)
        for feature in spec.testable_features
        if feature.kind.is_ordered and (policy := spec.policy_for(feature) or default)
    ]
    step = max(1, _CELLS_PER_CHUNK // max(1, task.table.rows))
    evidence = task.observations.in_table_order(task.observations.evidence()) if policies else None
    rows = Rows(task.labels, len(spec.classes), task.weights, None if np.all(evidence == 1) else evidence)

    def grade_chunk(start: int) -> dict[str, tuple[str, ...]]:
        chunk = policies[start : start + step]
        return {f.name: feature_cuts(f, policy, task.table.columns[f.name], rows) for f, policy in chunk}

    starts = range(0, len(policies), step)
    with runner.reporter.stage("Grading", len(starts)) as advance:
        chunks = runner.map_here(grade_chunk, starts, advance)
    cuts = {name: found for chunk in chunks for name, found in chunk.items()}
    dropped = {f.name: on_scale(f, task.table.columns[f.name]) for f, _ in policies if not cuts[f.name]}
    _report_dropped(dropped, runner.reporter.notice)
    return cuts


def feature_cuts(feature: Feature, policy: GradePolicy, column: Column, rows: Rows) -> tuple[str, ...]:
    """The ascending cuts of one feature."""
    if isinstance(policy, Cuts):
        return policy.values
    column = on_scale(feature, column)
    if isinstance(policy, Uniform):
        return _uniform_cuts(feature, policy.count, np.sort(column[np.isfinite(column)]))
    values, labels, weights, evidence = _in_ascending_order(column.astype(np.float64), rows)
    if len(values) == 0:
        return ()
    if isinstance(policy, Entropy):
        edges = _equal_count_edges(values, evidence, policy.start)
        edges = joined_edges(labels, evidence, edges, rows.class_count, float(policy.loss))
        edges = purest_edges(values, labels, weights, edges, rows.class_count)
        if len(edges) == 2:
            edges = separating_edges(values, labels)[: policy.start + 1]
    else:
        edges = _equal_count_edges(values, weights, policy.count)
    return tuple(cut_between(feature, values[edge - 1], values[edge]) for edge in edges[1:-1])


def grade_codes(feature: Feature, cuts: Sequence[str], column: Column) -> NDArray[np.int16]:
    """Each row's category or grade, which is the number of cuts below its value.

    A gap gets -1, and the feature's `special` values -2, -3 and so on, in their listed order.
    """
    if not feature.kind.is_ordered:
        return np.asarray(np.fmax(column, -1), np.int16)
    column = np.ascontiguousarray(column)
    codes = np.negative(np.isnan(column), dtype=np.int16)
    for cut in cuts:
        codes += column > position(feature, cut)
    for code, value in enumerate(feature.special, 2):
        codes[column == position(feature, value)] = -code
    return codes


def _in_ascending_order(values: Floats, rows: Rows) -> tuple[Floats, NDArray[np.int32], Floats, Floats]:
    """The values, labels, weights and evidence of the rows without a gap. It overwrites `values`."""
    bits, is_plain = values.view(np.int64), rows.weights is None and rows.evidence is None
    if is_plain and not np.bitwise_or.reduce(bits) & _LABEL_BITS and not np.isinf(values).any():
        # Integers and float32s leave a double's last bits free to carry the label: `sort` beats `argsort`.
        bits |= rows.labels
        values.sort()
        count = values.searchsorted(np.nan)
        labels, ones = bits[:count].astype(np.int32) & _LABEL_BITS, np.ones(count)
        bits &= ~_LABEL_BITS
        return values[:count], labels, ones, ones
    present = np.flatnonzero(~np.isnan(values))
    order = present[values[present].argsort()]
    weights, evidence = (np.ones(len(order)) if each is None else each[order] for each in rows[2:])
    return values[order], rows.labels[order], weights, evidence


def _equal_count_edges(values: Floats, weights: Floats, count: int) -> list[int]:
    """End each grade at the boundary nearest to an equal share of the rows that remain (the later of two).

    It ends sooner where the values that follow are only just enough for the grades that follow.
    """
    ends = np.flatnonzero(np.append(values[1:] != values[:-1], True))
    running = weights.cumsum()[ends]
    edges, first, before = [0], 0, 0.0
    for grades_left in range(min(count, len(ends)), 1, -1):
        target = before + (running[-1] - before) / grades_left * (1 + 1e-9)
        last = int(running.searchsorted(target))
        if last > first and running[last - 1] + running[last] > 2 * target:
            last -= 1
        last = min(last, len(ends) - grades_left)
        edges.append(int(ends[last]) + 1)
        first, before = last + 1, running[last]
    return [*edges, len(values)]


def _uniform_cuts(feature: Feature, count: int, ascending: Column) -> tuple[str, ...]:
    if len(ascending) == 0:
        return ()
    low, high = float(ascending[0]), float(ascending[-1])
    width = high / count - low / count
    cuts: dict[float, str] = {}
    for step in range(1, count):
        if feature.kind in (Kind.INTEGER, Kind.ORDINAL):
            edge = low + (high - low) * step // count
            text = cut_between(feature, edge, edge + 1)
        else:
            text = _edge_text(feature, low / count * (count - step) + high / count * step, width, ascending)
        if low <= position(feature, text) < high:
            cuts.setdefault(position(feature, text), text)
    return tuple(cuts[place] for place in sorted(cuts))


def _edge_text(feature: Feature, edge: float, width: float, ascending: Column) -> str:
    """A short decimal that is very near the edge, and parts the training values as the edge does."""
    rounded = ascending.dtype.type
    after = min(max(1, int(ascending.searchsorted(rounded(edge), "right"))), len(ascending) - 1)
    below, above = float(ascending[after - 1]), float(ascending[after])
    near_low, near_high = float(rounded(edge - width / 500)), float(rounded(edge + width / 500))
    for low, high in (near_low, near_high), (max(below, near_low), min(above, near_high)):
        if low < high and below <= position(feature, text := cut_between(feature, low, high)) < above:
            return text
    return cut_between(feature, below, above) if below < above else str(math.inf)


def _report_dropped(columns: dict[str, Column], notify: Notify) -> None:
    varies = {name: np.fmin.reduce(column) < np.fmax.reduce(column) for name, column in columns.items()}
    if uninformative := [name for name in columns if varies[name]]:
        notify(
            f"grading dropped {name_list(uninformative)}: no cut says enough about the class. A feature that "
            "matters only together with another drops out too; to keep it, write `grades quantiles(4)`"
        )
    if constant := [name for name in columns if not varies[name]]:
        notify(f"grading dropped {name_list(constant)}: the training rows hold no two different values")
