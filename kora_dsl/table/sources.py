"""Opens any source of rows as a `Grid`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kora_dsl.diagnostics import Notify
from kora_dsl.ir import Classifier, Feature
from kora_dsl.table.cells import Grid
from kora_dsl.table.frames import frame_grid
from kora_dsl.table.header import training_columns
from kora_dsl.table.layout import find_layout
from kora_dsl.table.text_file import text_grid


@contextmanager
def open_grid(
    source: Any,
    spec: Classifier,
    features: Sequence[Feature] | None,
    notify: Notify,
    *,
    labelled: bool = True,
) -> Iterator[Grid]:
    if not isinstance(source, str | os.PathLike):
        yield frame_grid(source)
    else:
        yield text_grid(source, find_layout(source, spec.data, training_columns(spec)), not labelled)
