"""For each feature, how the classes share the rows of each of its grades."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Bound, Classifier, Condition, Cuts, Feature, Interval, Kind, OneOf
from kora_dsl.ir.regions import next_below, position
from kora_dsl.mining.cuts import cut_between
from kora_dsl.table.table import Column, Table

Edges = dict[float, tuple[str, bool]]
"""By the greatest value of the grade below it: each cut, and whether it belongs to that grade."""
Grades = tuple[list[str], NDArray[np.intp]]
"""Their names, and each row's."""

_FEWEST_FOR_QUARTILES = 20
_MOST_GRADES = 32
_MOST_CATEGORIES = 12
_MOST_SHAPES = 6000  # bars and their parts, over all plots: about half a megabyte


class Part(NamedTuple):
    code: int
    rows: int
    start: float
    share: float


@dataclass(frozen=True)
class Bar:
    grade: str
    rows: int
    parts: tuple[Part, ...]

    @property
    def largest(self) -> Part:
        return max(self.parts, key=lambda part: part.share)


@dataclass(frozen=True)
class GradePlots:
    bars: dict[str, list[Bar]]
    """By feature, those that rules use first."""
    ungraded: list[str]
    left_out: list[str]
    """For want of room."""


def grade_plots(model: Classifier, table: Table) -> GradePlots:
    conditions = {feature.name: model.conditions_on.get(feature.name, []) for feature in model.features}
    plots, shapes = GradePlots({}, [], []), 0
    for feature in sorted(model.features, key=lambda feature: -len(conditions[feature.name])):
        if feature.name not in table.columns:
            continue
        if shapes > _MOST_SHAPES:
            plots.left_out.append(feature.name)
        elif grades := _grades(feature, conditions[feature.name], table.columns[feature.name]):
            gaps = np.isnan(table.columns[feature.name])
            bars = plots.bars[feature.name] = list(_bars(*grades, gaps, table, len(model.classes)))
            shapes += sum(2 + len(bar.parts) for bar in bars)
        else:
            plots.ungraded.append(feature.name)
    return plots


def _grades(feature: Feature, conditions: Sequence[Condition], values: Column) -> Grades | None:
    edges = _edges(feature, conditions) if feature.kind.is_ordered else {}
    if not feature.kind.is_numeric and not edges:
        return _categories(feature, values, conditions)
    edges = edges or _quartiles(feature, values)
    return _runs(values, edges) if edges else None


def _quartiles(feature: Feature, values: Column) -> Edges:
    """For a feature with no cut in the model. On a few rows they would all but give the values away."""
    ordered = np.sort(values[~np.isnan(values)])
    if len(ordered) < _FEWEST_FOR_QUARTILES:
        return {}
    ends = np.unique(np.searchsorted(ordered, ordered[len(ordered) * np.arange(1, 4) // 4 - 1], "right"))
    cuts = (cut_between(feature, ordered[end - 1], ordered[end]) for end in ends[ends < len(ordered)])
    return {position(feature, cut): (cut, True) for cut in cuts}


def _edges(feature: Feature, conditions: Sequence[Condition]) -> Edges:
    """The cuts that the model lists, and those that its rules test."""
    cuts = [(cut, True) for cut in feature.grades.values] if isinstance(feature.grades, Cuts) else []
    for condition in conditions:
        if isinstance(condition, Bound):
            cuts.append((condition.cut, condition.operator in ("<=", ">")))
        elif isinstance(condition, Interval):
            cuts += [(condition.low, not condition.low_closed), (condition.high, condition.high_closed)]
        elif isinstance(condition, OneOf):
            cuts += [(value, closed) for value in condition.values for closed in (False, True)]
    edges = {}
    for cut, closed in cuts:
        place = position(feature, cut)
        edges[place if closed else next_below(feature.kind, place)] = cut, closed
    tops = sorted(edges)
    return {top: edges[top] for top in tops[:: math.ceil(len(tops) / _MOST_GRADES) or 1]}


def _runs(values: Column, edges: Edges) -> Grades:
    floors = ["", *(f"{'>' if closed else '≥'} {cut}" for cut, closed in edges.values())]
    ceilings = [*(f"{'≤' if closed else '<'} {cut}" for cut, closed in edges.values()), ""]
    names = [", ".join(filter(None, ends)) for ends in zip(floors, ceilings, strict=True)]
    return names, np.searchsorted(np.array(list(edges), np.float64), values)


def _categories(feature: Feature, values: Column, conditions: Sequence[Condition]) -> Grades:
    """Of many, those that rules name and then the commonest."""
    names = ("no", "yes") if feature.kind is Kind.FLAG else feature.values
    codes = np.nan_to_num(values).astype(np.intp)
    counts = np.bincount(codes[~np.isnan(values)], minlength=len(names) + 1)
    named = {value for condition in conditions if isinstance(condition, OneOf) for value in condition.values}
    ranked = sorted(range(len(names)), key=lambda code: (names[code] not in named, -counts[code]))
    shown = sorted(ranked[: min(_MOST_GRADES, max(_MOST_CATEGORIES, len(named)))])
    grade_of_code = np.full(len(names) + 1, len(shown))
    grade_of_code[shown] = range(len(shown))
    return [*(names[code] for code in shown), "(any other value)"], grade_of_code[codes]


def _bars(
    names: list[str], grades: NDArray[np.intp], gaps: NDArray[np.bool_], table: Table, class_count: int
) -> Iterator[Bar]:
    assert table.labels is not None
    cells = np.where(gaps, len(names), grades) * class_count + table.labels
    size = (len(names) + 1) * class_count
    rows = np.bincount(cells, minlength=size).reshape(-1, class_count)
    weights = rows if table.weights is None else np.bincount(cells, table.weights, size).reshape(rows.shape)
    for name, class_rows, class_weights in zip([*names, "(missing)"], rows, weights, strict=True):
        if class_rows.any():
            shares = class_weights / (class_weights.sum() or 1)
            starts = shares.cumsum() - shares
            parts = (
                Part(code, int(class_rows[code]), float(starts[code]), float(shares[code]))
                for code in np.flatnonzero(class_rows).tolist()
            )
            yield Bar(name, int(class_rows.sum()), tuple(parts))
