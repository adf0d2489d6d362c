"""Turns a grade policy into the printed cuts of a numeric or ordinal feature.

Rows are graded in ascending order of value, without gaps. Grade `j` is the rows `edges[j]:edges[j + 1]`.
`docs/grading.md` numbers the steps of the `entropy` policy.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import Notify, name_list
from kora_dsl.ir import Cuts, Entropy, Feature, GradePolicy, Kind, Uniform
from kora_dsl.ir.regions import position
from kora_dsl.mining.cuts import cut_between
from kora_dsl.mining.jit import helper, kernel
from kora_dsl.mining.task import Task
from kora_dsl.table.derive import on_scale
from kora_dsl.table.observations import Codes, Floats, Indices
from kora_dsl.table.table import Column

TRIES_OF_A_LEARNED_CUT = 8
"""A cut that is placed with the labels in view has about this many independent tries at fitting them."""
_CELLS_PER_CHUNK = 200_000
_LABEL_BITS = 0xFFFF
_TIE = 1e-12  # entropies this close are equal, so that rounding never picks a cut


class Rows(NamedTuple):
    labels: Codes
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
        edges = _equal_count_edges(values, None if rows.evidence is None else evidence, policy.start)
        edges = _joined_edges(labels, evidence, edges, rows.class_count, float(policy.loss))
        for cut in range(1, len(edges) - 1):
            pair, sums = slice(edges[cut - 1], edges[cut + 1]), np.zeros((2, rows.class_count))
            moved = _purest_boundary(values[pair], labels[pair], weights[pair], edges[cut] - pair.start, sums)
            edges[cut] = pair.start + moved
        if len(edges) == 2:
            edges = _separating_edges(values, labels)[: policy.start + 1]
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


def _in_ascending_order(values: Floats, rows: Rows) -> tuple[Floats, Codes, Floats, Floats]:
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


def _equal_count_edges(values: Floats, weights: Floats | None, count: int) -> list[int]:
    """End each grade at the boundary nearest to an equal share of the rows that remain (the later of two).

    It ends sooner where the values that follow are only just enough for the grades that follow.
    """
    ends = np.flatnonzero(np.append(values[1:] != values[:-1], True))
    running = (ends + 1 if weights is None else weights.cumsum()[ends]).data  # a memoryview is quick to index
    edges, first, before = [0], 0, 0.0
    for grades_left in range(min(count, len(ends)), 1, -1):
        target = before + (running[-1] - before) / grades_left * (1 + 1e-9)
        last = bisect_left(running, target)
        if last > first and running[last - 1] + running[last] > 2 * target:
            last -= 1
        last = min(last, len(ends) - grades_left)
        edges.append(ends.item(last) + 1)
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


def _separating_edges(values: Floats, labels: Codes) -> list[int]:
    """Step 6: the boundaries that have no class on both sides."""
    stops = np.zeros(labels.max() + 1, np.int64)
    np.maximum.at(stops, labels, np.arange(1, len(labels) + 1))
    # The classes that stop by some row are alone before it, if they have that many rows.
    sizes = np.bincount(labels)[stops.argsort()].cumsum()
    apart = sizes[(sizes == np.sort(stops)) & (sizes > 0) & (sizes < len(labels))]
    return [0, *apart[values[apart] != values[apart - 1]].tolist(), len(labels)]


def _joined_edges(labels: Codes, weights: Floats, edges: list[int], classes: int, loss: float) -> list[int]:
    """Steps 2 to 4, from the starting `edges`. A feature that is dropped keeps one grade."""
    before = np.zeros((len(edges), classes))
    _add_up(labels, weights, np.array(edges), before)
    order, entropies, total = np.arange(len(edges)), np.zeros(len(edges)), float(before[-1].sum())
    _merge_path(before, total, order, entropies)
    information, size = (entropies[1] - entropies[1:]).tolist(), 0  # J, by the number of cuts
    penalty = max(1.0, (classes - 1) / 2) * math.log(max(total, 2.0)) / total
    if any(gain > cuts * penalty for cuts, gain in enumerate(information)):
        most = max(information)
        size = next(cuts for cuts, gain in enumerate(information) if gain >= most - _TIE)
        while size and information[size - 1] >= (1 - loss) * most - _TIE:
            size -= 1
    return [edges[place] for place in sorted(order[: size + 2].tolist())]


@kernel
def _add_up(labels: Codes, weights: Floats, edges: Indices, before: Floats) -> None:
    """OUT, from zeros: the weight of each class `before` each edge."""
    for edge in range(1, len(edges)):
        for label in range(before.shape[1]):
            before[edge, label] = before[edge - 1, label]
        for row in range(edges[edge - 1], edges[edge]):
            before[edge, labels[row]] += weights[row]


@kernel
def _merge_path(before: Floats, total: float, order: Indices, entropies: Floats) -> None:
    """Join grades down to one, given the weight of each class `before` each edge.

    OUT: H by the number of grades; and the edges' `order`, in which each that goes is put behind those left.
    """
    for grade in range(len(order) - 1):
        entropies[-1] += _grade_entropy(before, grade, grade + 1, total, len(order) - 1)
    for size in range(len(order) - 2, 0, -1):
        best, least, previous = 0, math.inf, 0.0
        for grade in range(size + 1):
            alone = _grade_entropy(before, order[grade], order[grade + 1], total, size)
            entropies[size] += alone
            if grade:
                joined = _grade_entropy(before, order[grade - 1], order[grade + 1], total, size)
                if joined - previous - alone < least - _TIE:
                    best, least = grade, joined - previous - alone
            previous = alone
        entropies[size] += least
        for place in range(best, size + 1):
            order[place], order[place + 1] = order[place + 1], order[place]


@helper
def _grade_entropy(before: Floats, low: int, high: int, total: float, size: int) -> float:
    """The part of H from one of `size` grades, which lies between these edges."""
    share, entropy, totals = 0.0, 0.0, before[-1]
    for label in range(len(totals)):
        unit = (totals[label] + 1) / ((total + len(totals)) * (totals[label] + size))
        joint = (before[high, label] - before[low, label] + 1) * unit
        share += joint
        entropy -= _x_log_x(joint)
    return entropy + _x_log_x(share)


@kernel
def _purest_boundary(values: Floats, labels: Codes, weights: Floats, middle: int, sums: Floats) -> int:
    """Step 5: the leftmost boundary with the least class entropy. `sums` is scratch: two rows of zeros."""
    left, totals, total = sums[0], sums[1], 0.0
    for row in range(len(values)):
        left[labels[row]] += weights[row] * (row < middle)
        totals[labels[row]] += weights[row]
        total += weights[row]
    known = _split_entropy(left, totals)
    for label in range(len(left)):
        left[label] = 0
    # Moving a unit of weight lowers the entropy by at most this, so a poor boundary rules out the next ones.
    slope = math.log((total + 1) * len(totals)) + 1
    best, least, to_skip = middle, math.inf, 0.0
    for row in range(len(values) - 1):
        left[labels[row]] += weights[row]
        to_skip -= weights[row]
        if to_skip <= 0 and values[row] != values[row + 1]:
            entropy = _split_entropy(left, totals)
            if entropy < least - _TIE * total:
                best, least = row + 1, entropy
            to_skip = (entropy - min(known, least)) / slope - 1
    return best


@helper
def _split_entropy(left: Floats, totals: Floats) -> float:
    """The plain class entropy of two grades, times their weight."""
    on_left, on_right, entropy = 0.0, 0.0, 0.0
    for label in range(len(left)):
        on_left += left[label]
        on_right += totals[label] - left[label]
        entropy -= _x_log_x(left[label]) + _x_log_x(totals[label] - left[label])
    return entropy + _x_log_x(on_left) + _x_log_x(on_right)


@helper
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0
