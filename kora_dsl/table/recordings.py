"""Splits samples into recordings: unbroken runs, which no window may cross."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import counted
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.categories import group_codes, row_names
from kora_dsl.table.cells import Cells
from kora_dsl.table.table import Table

_JUMP = 2.5  # of the usual longest step, so that one lost sample ends nothing
_SAMPLED_STEPS = 1_000_000


def with_recordings(builder: TableBuilder, table: Table, *, named: bool) -> Table:
    """A recording ends where its name, its file or its group changes, and where the time jumps.

    `named` adds each sample's name of its recording to `extra`.
    """
    spec = builder.spec
    assert spec.window is not None
    names: list[Cells] = [builder.cells(spec.recording)] if spec.recording in builder.positions else []
    names += [] if builder.grid.files is None else [builder.grid.files]
    keys = [group_codes(cells, builder.notation, gaps_allowed=True) for cells in names]
    starts = np.zeros(table.rows, np.bool_)
    for key in keys if table.groups is None else [*keys, table.groups]:
        starts[1:] |= key[1:] != key[:-1]
    if table.times is not None and (jumps := _jumps(table.times, starts, spec.window.length)).any():
        row = int(jumps.argmax())
        builder.notify(
            f'"{spec.time}" has {counted(int(jumps.sum()), "jump")}, where a new recording starts; '
            f"the first is in {builder.grid.name}, {builder.grid.place(row)}"
        )
        starts |= jumps
    extra = {spec.recording or "recording": row_names(names[0])} if named and names else {}
    return replace(table, recordings=np.cumsum(starts, dtype=np.int32), extra={**table.extra, **extra})


def _jumps(times: NDArray[np.float64], starts: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """A clock may be coarse, or stamp samples in bursts: a step that comes twice in a window is usual."""
    steps = np.zeros(len(times))
    np.subtract(times[1:], times[:-1], out=steps[1:])
    steps[starts] = 0
    forward = steps[:_SAMPLED_STEPS][steps[:_SAMPLED_STEPS] > 0]
    if not len(forward):
        return steps < 0
    usual = np.quantile(forward, max(0.5, 1 - 2 / min(length, len(forward))), method="lower")
    return np.asarray((steps > _JUMP * usual) | (steps < -usual))
