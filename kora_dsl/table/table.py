"""Rows held as typed columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.floating[Any]]

_BLOCK_ROWS = 32_768


@dataclass(frozen=True, eq=False)
class Table:
    rows: int
    columns: Mapping[str, Column]
    """By feature name: each row's position on the feature's scale (see `ir.regions`), NaN for a gap.

    `number` and `integer` are float64 and the other kinds float32. A column may be a strided, read-only
    view of the user's own array.
    """
    labels: NDArray[np.int32] | None = None
    """Positions in the classifier's `classes`."""
    weights: NDArray[np.float64] | None = None
    groups: NDArray[np.int32] | None = None
    ids: NDArray[np.object_] | None = None
    unlisted: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    """For a nominal with values outside its list: each such row's own text, and None for other rows."""

    def blocks(self, size: int = _BLOCK_ROWS) -> list[slice]:
        """Runs of rows that fit the processor's cache, so that a row-major matrix is read only once."""
        return [slice(start, min(start + size, self.rows)) for start in range(0, self.rows, size)]

    def class_totals(self, class_count: int) -> NDArray[np.float64]:
        """The weight of each class's rows."""
        assert self.labels is not None
        return np.bincount(self.labels, self.weights, class_count).astype(np.float64)

    def without_weightless(self) -> Table:
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def take(self, rows: NDArray[np.intp]) -> Table:
        def part(array: NDArray[Any] | None) -> NDArray[Any] | None:
            return None if array is None else array[rows]

        return Table(
            len(rows),
            {name: column[rows] for name, column in self.columns.items()},
            part(self.labels),
            part(self.weights),
            part(self.groups),
            part(self.ids),
            {name: texts[rows] for name, texts in self.unlisted.items()},
        )
