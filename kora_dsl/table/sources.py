"""Opens any source of rows as a `Grid`. Each reader's library is imported only for its own kind of file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kora_dsl.diagnostics import FilePath
from kora_dsl.ir import Classifier
from kora_dsl.table.header import Request, locate, require, training_request
from kora_dsl.table.layout import Format, file_format, find_layout

if TYPE_CHECKING:
    from kora_dsl.table.cells import Grid

LARGE_TEXT_BYTES = 2_000_000
"""Python splits a smaller file in less time than duckdb takes to start."""


def open_grid(source: Any, request: Request) -> AbstractContextManager[Grid]:
    if not isinstance(source, str | os.PathLike):
        from kora_dsl.table.frames import frame_grid

        return nullcontext(frame_grid(source))
    match file_format(source):
        case Format.TEXT:
            return _open_text(source, request)
        case Format.PARQUET:
            from kora_dsl.table.parquet import parquet_grid

            return parquet_grid(source, request)
        case Format.WORKBOOK:
            from kora_dsl.table.workbook import workbook_grid

            return nullcontext(workbook_grid(source, request))


def check_columns(spec: Classifier, path: FilePath) -> None:
    """Raise for the spec's columns that the file lacks. Of a text file, only the top is read."""
    request, name = training_request(spec), os.fspath(path)
    header: Sequence[str]
    if file_format(path) is Format.TEXT:
        header = find_layout(path, request).header
    else:
        with open_grid(path, request) as grid:
            header, name = grid.header, grid.name
    require(request.names, locate(header, request.names, name), header, name)


@contextmanager
def _open_text(path: FilePath, request: Request) -> Iterator[Grid]:
    from kora_dsl.table.text_file import text_grid

    layout = find_layout(path, request)
    if Path(path).stat().st_size > LARGE_TEXT_BYTES:
        from kora_dsl.table.large_text import large_text_grid

        with large_text_grid(path, layout, request) as grid:
            if grid is not None:
                yield grid
                return
    yield text_grid(path, layout, request)
