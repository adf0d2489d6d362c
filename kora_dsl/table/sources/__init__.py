"""Opens any source of rows as a `Grid`. Each reader's library is imported only for its own kind of file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from kora_dsl.diagnostics import FilePath
from kora_dsl.ir import Classifier
from kora_dsl.table.sources.files import Format, file_format
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.layout import find_layout


def open_grid(source: Any, request: Request) -> Grid:
    if not isinstance(source, str | os.PathLike):
        from kora_dsl.table.sources.frames import frame_grid

        return frame_grid(source, few_columns=request.spec.is_model)
    if request.spec.window and Path(source).is_dir():
        from kora_dsl.table.sources.folder import folder_grid

        return folder_grid(source, request, open_grid)
    match file_format(source):
        case Format.DELIMITED:
            from kora_dsl.table.sources.delimited import delimited_grid as read
        case Format.PARQUET:
            from kora_dsl.table.sources.parquet import parquet_grid as read
        case Format.FEATHER:
            from kora_dsl.table.sources.parquet import feather_grid as read
        case Format.WORKBOOK:
            from kora_dsl.table.sources.workbook import workbook_grid as read
        case Format.JSON:
            from kora_dsl.table.sources.json_rows import json_grid as read
        case Format.ARFF:
            from kora_dsl.table.sources.arff import arff_grid as read
        case Format.WAV:
            from kora_dsl.table.sources.wav import wav_grid as read
    return read(source, request)


def check_columns(spec: Classifier, path: FilePath) -> None:
    """Raise for the spec's columns that the file lacks. Of a CSV file, only the top is read."""
    if spec.signals and Path(path).is_dir():
        return
    request = Request(spec, labelled=True)
    if file_format(path) is Format.DELIMITED:
        header = find_layout(path, request).header
    else:
        header = open_grid(path, request).header
    header.require(request.names, header.locate(request.names))
