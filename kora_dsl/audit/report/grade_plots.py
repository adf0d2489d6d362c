"""For each feature, how the classes share the rows of each of its grades."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.wording import band
from kora_dsl.ir import Bound, Classifier, Condition, Cuts, Feature, Kind, OneOf
from kora_dsl.ir.card import between, edges_of
from kora_dsl.ir.regions import region_of
from kora_dsl.table.observations import Floats
from kora_dsl.table.table import Column, Table

Grades = tuple[list[str], NDArray[np.intp]]
"""Their names, and each row's."""

_QUARTERS = ["lowest quarter", "second quarter", "third quarter", "highest quarter"]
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


def grade_plots(model: Classifier, table: Table, counts: Floats) -> GradePlots:
    conditions = {feature.name: model.conditions_on.get(feature.name, []) for feature in model.features}
    plots, shapes = GradePlots({}, [], []), 0
    for feature in sorted(model.testable_features, key=lambda feature: -len(conditions[feature.name])):
        if feature.name not in table.columns:
            continue
        if shapes > _MOST_SHAPES:
            plots.left_out.append(feature.name)
        elif grades := _grades(feature, conditions[feature.name], values := vote.values_of(feature, table)):
            gaps = np.isnan(values)
            bars = plots.bars[feature.name] = list(_bars(*grades, gaps, table, counts, len(model.classes)))
            shapes += sum(2 + len(bar.parts) for bar in bars)
        else:
            plots.ungraded.append(feature.name)
    return plots


def _grades(feature: Feature, conditions: Sequence[Condition], values: Column) -> Grades | None:
    listed = feature.grades.values if isinstance(feature.grades, Cuts) else ()
    cuts = [*(Bound(feature.name, "<=", cut) for cut in listed), *conditions]
    if not (edges := edges_of(feature, cuts) if feature.kind.is_ordered else []) and not feature.special:
        return _quarters(values) if feature.kind.is_numeric else _categories(feature, values, conditions)
    ends = [None, *edges[:: math.ceil(len(edges) / _MOST_GRADES) or 1], None]
    ranges = [between(feature.name, *pair) for pair in pairwise(ends)]
    ranges += (OneOf(feature.name, (value,)) for value in feature.special)
    inside = [vote.holds(region_of(condition, feature), values) for condition in ranges]
    return list(map(band, ranges)), np.argmax(inside, axis=0)


def _quarters(values: Column) -> Grades | None:
    """For a feature with no cut in the model. The quartiles are values of the data, so they stay unnamed."""
    present = values[~np.isnan(values)]
    if not len(present) or present.min() == present.max():
        return None
    return _QUARTERS, np.searchsorted(np.quantile(present, [0.25, 0.5, 0.75], method="lower"), values)


def _categories(feature: Feature, values: Column, conditions: Sequence[Condition]) -> Grades | None:
    """Of many, those that rules name and then the commonest."""
    if not (names := ("no", "yes") if feature.kind is Kind.FLAG else feature.values):
        return None
    codes = np.nan_to_num(values).astype(np.intp)
    counts = np.bincount(codes[~np.isnan(values)], minlength=len(names) + 1)
    named = {value for condition in conditions if isinstance(condition, OneOf) for value in condition.values}
    ranked = sorted(range(len(names)), key=lambda code: (names[code] not in named, -counts[code]))
    shown = sorted(ranked[: min(_MOST_GRADES, max(_MOST_CATEGORIES, len(named)))])
    grade_of_code = np.full(len(names) + 1, len(shown))
    grade_of_code[shown] = range(len(shown))
    return [*(names[code] for code in shown), "(any other value)"], grade_of_code[codes]


def _bars(
    names: list[str],
    grades: NDArray[np.intp],
    gaps: NDArray[np.bool_],
    table: Table,
    counts: Floats,
    class_count: int,
) -> Iterator[Bar]:
    assert table.labels is not None
    cells = np.where(gaps, len(names), grades) * class_count + table.labels
    size = (len(names) + 1) * class_count
    rows = np.bincount(cells, counts, size).reshape(-1, class_count)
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
