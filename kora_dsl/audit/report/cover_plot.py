"""Which rules fire on which rows: a strip for each rule, over rows sorted by class and by their rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.report.evidence import Evidence
from kora_dsl.ir import Classifier
from kora_dsl.table.table import Table

_HEIGHT = 10
_COLUMNS = 300
_NARROWEST_BAND = 4
_MOST_RULES = 60
_MOST_BANDS = 60


class Band(NamedTuple):
    """The columns of one class; with no labels, `code` is None."""

    code: int | None
    start: int
    width: int


class Strip(NamedTuple):
    evidence: Evidence | None
    """None for the rows on which no rule fires."""
    rows: int
    outlines: list[tuple[int | None, str]]
    """(class, SVG path whose height in each column is the share of its rows that the rule fires on)"""


@dataclass(frozen=True)
class CoverPlot:
    bands: list[Band]
    strips: list[Strip]
    height: int = _HEIGHT

    @property
    def width(self) -> int:
        return sum(band.width for band in self.bands)


def cover_plot(
    model: Classifier,
    table: Table,
    evidence: Sequence[Evidence],
    covered: NDArray[np.bool_],
    uncovered_rows: int,
) -> CoverPlot:
    widest = sorted(evidence, key=lambda one: -one.rows)[:_MOST_RULES]
    shown = sorted(widest, key=lambda one: one.favoured)
    fired = np.array(
        [*(vote.fires(one.rule.conditions, model.feature_named, table) for one in shown), ~covered]
    )
    strips = [*(Strip(one, one.rows, []) for one in shown), Strip(None, uncovered_rows, [])]
    bands: list[Band] = []
    for code, rows in _classes(table):
        width = max(_NARROWEST_BAND, round(_COLUMNS * len(rows) / table.rows))
        band = Band(code, sum(band.width for band in bands), width)
        own_first = sorted(range(len(shown)), key=lambda place: code not in shown[place].favoured)
        keys = np.packbits(~fired[:, rows][[*own_first, -1]], axis=0)
        rows = rows[np.lexsort(keys[::-1])]
        for strip, hits in zip(strips, fired, strict=True):
            if hits[rows].any():
                strip.outlines.append((code, _outline(hits[rows], band)))
        bands.append(band)
    return CoverPlot(bands, strips)


def _classes(table: Table) -> list[tuple[int | None, NDArray[np.intp]]]:
    if table.labels is None or len(codes := np.unique(table.labels)) > _MOST_BANDS:
        return [(None, np.arange(table.rows))]
    return [(code, np.flatnonzero(table.labels == code)) for code in codes.tolist()]


def _outline(hits: NDArray[np.bool_], band: Band) -> str:
    """A column with any hit has some height, so that a single row shows."""
    edges = np.arange(band.width + 1) * len(hits) // band.width
    starts, ends = edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)
    before = np.concatenate([[0], hits.cumsum()])
    heights = np.ceil(_HEIGHT * (before[ends] - before[starts]) / (ends - starts)).astype(int)
    steps = "".join(f"V{_HEIGHT - height}h{len(list(run))}" for height, run in groupby(heights.tolist()))
    return f"M{band.start} {_HEIGHT}{steps}V{_HEIGHT}z"
