"""Finds a header that stands again among the rows, as it does where files were joined."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.cells import Cells, Coded

_GREATEST_SHARE = 0.25


class RepeatedHeader:
    """A column may hold its own name, as `y` beside `n`. So all must hold theirs, in the same few rows."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._rows: NDArray[np.bool_] | None = None
        self._is_possible = True

    def see(self, name: str, cells: Cells) -> None:
        if not self._is_possible or not name:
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
