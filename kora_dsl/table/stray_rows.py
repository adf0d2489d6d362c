"""Rows that are not data: a header that stands again where files were joined, and a last row of totals."""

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
    r"((grand |sub-?)?totals?|sum|summe|gesamt|totale?|итого|合计|合計|average|mean|avg)\s*:?", re.IGNORECASE
)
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


def totals_problem(spec: Classifier, grid: Grid, amounts: Sequence[Column], found: Mapping[str, int]) -> str:
    """Why the last row looks like one of totals, if it does. Of a frame, only the label is looked at."""
    if grid.rows < 3 or (spec.window and not grid.is_sheet):
        return ""
    labels = [found[spec.target]] if spec.target in found else []
    if word := _totals_word(spec, grid, range(len(grid.header.names)) if grid.is_sheet else labels):
        return f"{word} looks like a row of totals"
    if grid.is_sheet and _ends_in_sums(amounts):
        return "the numbers are their columns' sums, like a row of totals"
    return ""


def _totals_word(spec: Classifier, grid: Grid, positions: Iterable[int]) -> str | None:
    """A word such as "Total" that only the last row has, and that the spec does not list."""
    for position in positions:
        last = "".join(map(str, some_values(grid.values(position), slice(grid.rows - 1, None))))
        if (
            _TOTALS.fullmatch(last)
            and last not in spec.classes
            and all(last not in f.codes for f in spec.features)
        ):
            cells = as_coded(cells_of(grid.column(position)))
            if cells.totals()[[value == last for value in cells.values]].sum() == 1:
                return shown(last)
    return None


@np.errstate(all="ignore")
def _ends_in_sums(columns: Sequence[Column]) -> bool:
    """Is the last row, in most columns where it has a number, the sum of too many others to be chance?"""
    filled = [column for column in columns if np.isfinite(column[-1]) and column[-1]]
    terms, others = 0, 0
    for column in filled:
        above = np.where(np.isnan(column[:-1]), 0, column[:-1]) if np.isnan(column.max()) else column[:-1]
        if math.isclose(above.sum(dtype=np.float64), column[-1], rel_tol=1e-6):
            terms += int(np.count_nonzero(above)) - 1
        elif 2 * (others := others + 1) > len(filled):
            return False
    return terms >= _TERMS_BY_CHANCE
