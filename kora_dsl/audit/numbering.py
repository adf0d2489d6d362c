"""How a person finds a case in the data. A case is a row, or for a model with signals a window."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier
from kora_dsl.table.table import Table


def case_word(model: Classifier) -> str:
    return "window" if model.signals else "row"


def row_numbers(cases: Table) -> NDArray[np.int64]:
    """Counted from 1. A window has the number of its last sample."""
    return (np.arange(cases.rows) if cases.positions is None else cases.positions) + 1


def case_names(model: Classifier, cases: Table) -> dict[str, NDArray[np.object_]]:
    """By column: the name of each case's recording, or else its id, if the data has one."""
    if (column := model.recording or "recording") in cases.extra and model.signals:
        return {column: cases.extra[column]}
    return {} if cases.ids is None else {str(model.id): cases.ids}
