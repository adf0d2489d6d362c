"""Rows that are not data: a header that stands again where files were joined, and a row of totals."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier
from kora_dsl.table.cells import Cells, Coded, as_coded, shown
from kora_dsl.table.convert import cells_of, some_values
from kora_dsl.table.sources.grid import Grid
from kora_dsl.table.table import Column

_GREATEST_SHARE = 0.25
_TOTALS = re.compile(
    r"((grand |sub-?)?totals?|total g[eé]n?[eé]?ral|tota(al|le|lt)|sum(me|ma)?|gesamt(summe|ergebnis)?|razem"
    r"|итого|всего|[合总][计計])( \(.*\))?\s*:?",
    re.IGNORECASE,
)
_AVERAGES = re.compile(r"(average|mean|avg|median|overall)\s*:?", re.IGNORECASE)
_FOOTER_ROWS = 5
_SUBTOTAL_COLUMNS, _SUBTOTAL_ROWS = 8, 5_000
_TERMS_BY_CHANCE = 8


class RepeatedHeader:
    """A column may hold its own name, as `y` beside `n`. So all must hold theirs, in the same few rows."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._rows: NDArray[np.bool_] | None = None
        self._is_possible = True

    def see(self, name: str, cells: Cells) -> None:
        if not self._is_possible or not name or name[0].isdigit():  # such a name may be read as a number
            return
        spellings = (name, f"\ufeff{name}")  # each joined file may bring its byte order mark
        if not isinstance(cells, Coded) or not any(text in cells.values for text in spellings):
            self._is_possible = False
            return
        rows = np.array([value in spellings for value in cells.values])[cells.codes]
        self._is_possible = self._rows is None or np.array_equal(rows, self._rows)
        self._rows = rows
        self._names.add(name)

    def first_row(self, is_faulty: bool) -> int | None:
        """One column is too little evidence, unless it has a fault anyway."""
        if not self._is_possible or self._rows is None or self._rows.mean() > _GREATEST_SHARE:
            return None
        return int(self._rows.argmax()) if is_faulty or len(self._names) > 1 else None


def find_totals(
    spec: Classifier, grid: Grid, amounts: Sequence[Column], found: Mapping[str, int]
) -> tuple[int, str] | None:
    """A row that looks like one of totals, and why. Of a frame, only the last row's label is looked at."""
    if grid.rows < 3 or (spec.window and not grid.is_sheet):
        return None
    if not grid.is_sheet:
        return _word_of_totals(spec, grid, [found[spec.target]] if spec.target in found else [], 1, amounts)
    footer = min(_FOOTER_ROWS, grid.rows // 4) or 1  # averages or notes may follow the totals
    texts = [position for position in range(len(grid.header.names)) if position not in grid.parsed]
    return (
        _word_of_totals(spec, grid, texts, footer, amounts)
        or _row_of_sums(amounts, footer)
        or _first_subtotal(grid, texts, amounts)
    )


def _word_of_totals(
    spec: Classifier, grid: Grid, positions: Iterable[int], footer: int, amounts: Sequence[Column]
) -> tuple[int, str] | None:
    """A word such as "Total" that only one of the last rows has, and that the spec does not list."""
    start = grid.rows - footer
    for position in positions:
        for row, word in enumerate(map(str, some_values(grid.column(position), slice(start, None))), start):
            is_average = row == grid.rows - 1 and _AVERAGES.fullmatch(word) and _ends_in_averages(amounts)
            is_telling = is_average or _TOTALS.fullmatch(word)
            if is_telling and word not in spec.classes and all(word not in f.codes for f in spec.features):
                cells = as_coded(cells_of(grid.column(position)))
                if cells.totals()[[value == word for value in cells.values]].sum() == 1:
                    return row, f"{shown(word)} looks like a row of totals"
    return None


@np.errstate(all="ignore")
def _ends_in_averages(columns: Sequence[Column]) -> bool:
    """Is each last number near the middle of its column? "Average" may also be a grade, as "Good" is."""
    for column in columns:
        if len(terms := column[:-1][np.isfinite(column[:-1])]):
            distance = min(abs(column[-1] - terms.mean()), abs(column[-1] - np.median(terms)))
            if distance > terms.std() / 4:
                return False
    return True


@np.errstate(all="ignore")
def _first_subtotal(grid: Grid, texts: Sequence[int], columns: Sequence[Column]) -> tuple[int, str] | None:
    """A row that sums those above it, and has a word such as "Total" in some text."""
    for column in columns[:_SUBTOTAL_COLUMNS]:
        top = np.nan_to_num(column[:_SUBTOTAL_ROWS].astype(np.float64))
        row = int((np.isclose(2 * top, top.cumsum()) & (top != 0) & (np.cumsum(top != 0) > 3)).argmax())
        if row and (found := _row_of_sums([other[: row + 1] for other in columns], 1)):
            cells = (str(cell) for at in texts for cell in some_values(grid.column(at), slice(row, row + 1)))
            if any(map(_TOTALS.fullmatch, " ".join(cells).split())):
                return found
    return None


@np.errstate(all="ignore")
def _row_of_sums(columns: Sequence[Column], footer: int) -> tuple[int, str] | None:
    """The first row or one of the last, if most of its numbers sum too many others to be chance."""
    if not columns:
        return None
    rows = [0, *range(-footer, 0)]
    sizes = np.nan_to_num(np.abs([column.take(rows) for column in columns]))
    shares = np.nansum(sizes / sizes.sum(axis=1, keepdims=True), axis=0) / (sizes > 0).sum(axis=0).clip(1)
    row = rows[shares.argmax()] % len(columns[0])  # only the largest can be it
    filled = [column for column in columns if np.isfinite(column[row]) and column[row]]
    count, others = 0, 0
    for column in filled:
        total, terms = float(column[row]), column[:row] if row else column[1:]
        terms = terms[~np.isnan(terms)] if np.isnan(terms.max()) else terms
        rounding = min(0.5, abs(total) / 200)
        if math.isclose(terms.sum(dtype=np.float64), total, rel_tol=1e-6, abs_tol=rounding):
            # Terms of both signs often add up to a small number by chance.
            count += int(np.count_nonzero(terms)) - 1 if (np.abs(terms) < abs(total)).all() else 0
        elif 2 * (others := others + 1) > len(filled):
            return None
    problem = "the numbers are their columns' sums, like a row of totals"
    return (row, problem) if count >= _TERMS_BY_CHANCE else None
