"""Reads the cases that a model decides: a table's rows, or the windows of recordings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kora_dsl.diagnostics import KoraError, Notify
from kora_dsl.ir import Classifier
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table


def read_cases(
    model: Classifier,
    source: Any,
    notify: Notify,
    *,
    labelled: bool | None = False,
    every_feature: bool = False,
    jobs: int | None = None,
    extra: Sequence[str] = (),
) -> Table:
    """As `read_rows`, but with signals it gives windows."""
    table = read_rows(
        model, source, notify, labelled=labelled, every_feature=every_feature, jobs=jobs, extra=extra
    )
    return cases_of(model, table, Runner(jobs), notify)


def cases_of(model: Classifier, table: Table, runner: Runner, notify: Notify) -> Table:
    """A window has its last sample's label, and if labels were read it must have one."""
    if not model.signals:
        return table
    from kora_dsl.signals.windows import windows_of  # it loads numba

    windows = windows_of(model, table, runner, notify)
    if windows.labels is None or windows.labels.min() >= 0:
        return windows
    if windows.labels.max() < 0:
        raise KoraError(f'no window ends in a sample that has a value of "{model.target}"')
    return windows.take(np.flatnonzero(windows.labels >= 0))
