"""Figures for parts of the tested rows: each group, and each value or period of a column."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.metrics import Basis, Figures, measure
from kora_dsl.audit.predictions import Predictions
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.table import timeline
from kora_dsl.table.cells import CellError, Coded
from kora_dsl.table.numeric import notation_of
from kora_dsl.table.observations import Floats, Indices
from kora_dsl.table.table import Table

_MOST_PERIODS, _MOST_NUMBERS, _MOST_VALUES = 36, 24, 100
_NUMBER_BANDS = 5
_NO_VALUE = "(empty)"


@dataclass(frozen=True)
class GroupFigures:
    name: str
    rows: float
    accuracy: float


@dataclass(frozen=True)
class Subgroup:
    name: str
    figures: Figures


def group_figures(classifier: Classifier, table: Table, predictions: Predictions) -> tuple[GroupFigures, ...]:
    """For each group, or else each recording, the worst first. `table.extra` may hold their names."""
    groups = table.groups if classifier.group else table.recordings
    if groups is None or np.count_nonzero(np.bincount(groups)) in (1, table.rows):
        return ()
    observations = predictions.observations
    assert observations.of_source is not None
    size, is_right = len(observations), predictions.decisions == predictions.labels
    weights = np.ones(table.rows) if table.weights is None else table.weights

    def totals(shares: Floats) -> Floats:
        tested = np.bincount(predictions.rows, shares, size)[observations.of_source]
        return np.bincount(groups, weights * tested).astype(np.float64)

    rows, right = totals(predictions.shares), totals(predictions.shares * is_right)
    names = table.extra.get(classifier.group or classifier.recording or "recording")
    codes, firsts = np.unique(groups, return_index=True)
    found = (
        GroupFigures(
            f"#{code + 1}" if names is None else str(names[first]), rows[code], right[code] / rows[code]
        )
        for code, first in zip(codes, firsts, strict=True)
        if rows[code]
    )
    return tuple(sorted(found, key=lambda group: (group.accuracy, group.name)))


def subgroups(
    classifier: Classifier,
    table: Table,
    parts: tuple[list[str], Indices],
    predictions: Predictions,
    basis: Basis,
) -> Iterator[Subgroup]:
    """`parts` are those of `parts_by`."""
    of_source, size = predictions.observations.of_source, len(predictions.observations)
    assert of_source is not None
    weights = np.ones(table.rows) if table.weights is None else table.weights
    whole = np.bincount(of_source % size, weights, size)
    for number, name in enumerate(parts[0]):
        own = predictions.scaled(np.bincount(of_source % size, weights * (parts[1] == number), size) / whole)
        if len(own.rows):
            yield Subgroup(name, measure(classifier, own, basis))


def parts_by(classifier: Classifier, table: Table, column: str) -> tuple[list[str], Indices]:
    """The names of a column's parts, and each row's. Many dates make periods, and many numbers bands."""
    values, codes = np.unique(table.extra[column].astype(str), return_inverse=True)
    texts: list[str] = values.tolist()
    names, order = [text or _NO_VALUE for text in texts], np.arange(len(texts), dtype=np.float64)
    with suppress(CellError):
        cells = Coded([*texts, ""], np.arange(len(texts)))
        order = timeline.read_times(
            cells, notation_of(classifier.data.missing, classifier.data.decimal, None)
        )
        if timeline.are_dates(texts) and len(texts) > _MOST_PERIODS:
            names = _named(order, _periods)
        elif len(texts) > _MOST_NUMBERS:
            names = _named(order, lambda numbers: _bands(numbers, order[codes]))
    listed = list(dict.fromkeys(names[position] for position in order.argsort(kind="stable")))
    if len(listed) > _MOST_VALUES:
        hint = f"name a column of dates, of numbers, or of at most {_MOST_VALUES} other values"
        raise KoraError(
            f'"{column}" has {len(listed):,} different values, too many to list figures for', hint=hint
        )
    return listed, np.array([listed.index(name) for name in names])[codes]


def _named(numbers: Floats, name: Callable[[Floats], NDArray[np.str_]]) -> list[str]:
    names = np.full(len(numbers), _NO_VALUE, object)
    names[~np.isnan(numbers)] = name(numbers[~np.isnan(numbers)])
    return list(map(str, names))


def _periods(seconds: Floats) -> NDArray[np.str_]:
    """The shortest of which there are few enough."""
    moments = seconds.astype(np.int64).astype("M8[s]")
    periods = (moments.astype(f"M8[{unit}]") for unit in "mhDM")
    few = (period for period in periods if len(np.unique(period)) <= _MOST_PERIODS)
    return np.datetime_as_string(next(few, moments.astype("M8[Y]")))


def _bands(numbers: Floats, column: Floats) -> NDArray[np.str_]:
    """Of about as many rows each."""
    cuts = np.unique(np.nanquantile(column, np.arange(1, _NUMBER_BANDS) / _NUMBER_BANDS, method="lower"))
    bands = np.searchsorted(cuts, numbers)
    spans = {
        band: f"{numbers[bands == band].min():.10g} to {numbers[bands == band].max():.10g}"
        for band in set(bands)
    }
    return np.array([spans[band] for band in bands])
