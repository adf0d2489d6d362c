"""Rows held as typed columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.floating[Any]]

BLOCK_ROWS = 32_768
_CACHED_VALUES = 20_000


def column_blocks(columns: Iterable[Column], rows: int) -> Iterator[list[Column]]:
    """As many columns at a time as fit the processor's cache, with so many rows of each."""
    listed, step = list(columns), _CACHED_VALUES // rows + 1
    return (listed[start : start + step] for start in range(0, len(listed), step))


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
    times: NDArray[np.float64] | None = None
    recordings: NDArray[np.int32] | None = None
    """For samples and windows. The rows of a recording are adjacent, and in order."""
    positions: NDArray[np.int64] | None = None
    """For windows: the row of each one's last sample."""
    extra: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    """By column name: each row's text in a column that was asked for beside the features."""

    def blocks(self, size: int = BLOCK_ROWS) -> list[slice]:
        """Runs of rows that fit the processor's cache, so that a row-major matrix is read only once."""
        return [slice(start, min(start + size, self.rows)) for start in range(0, self.rows, size)]

    def class_totals(self, class_count: int) -> NDArray[np.float64]:
        """The weight of each class's rows."""
        assert self.labels is not None
        return np.bincount(self.labels, self.weights, class_count).astype(np.float64)

    def without_weightless(self) -> Table:
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def take(self, rows: NDArray[np.intp]) -> Table:
        def part(member: Any) -> Any:
            if isinstance(member, Mapping):
                return {name: array[rows] for name, array in member.items()}
            return None if member is None else member[rows]

        return Table(len(rows), *(part(getattr(self, member.name)) for member in fields(self)[1:]))
