"""A folder with a file for each recording, as one table."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from kora_dsl.diagnostics import FilePath, KoraError, span_of
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, as_coded
from kora_dsl.table.convert import cells_of
from kora_dsl.table.identifiers import name_order
from kora_dsl.table.numeric import notation_of, to_float32
from kora_dsl.table.sources import file_names
from kora_dsl.table.sources.grid import Grid, Request, role_columns
from kora_dsl.table.sources.header import Header

SUBFOLDER, SUBJECT = "folder", "subject"
"""Columns made from the files' paths, unless the files have columns of these names."""

_DATA_FILE = re.compile(
    r"(?!readme|licen[cs]e|notes\.|~\$).*\."
    r"(csv|tsv|tab|txt|dat|data|log|parquet|feather|xlsx?|ods|jsonl?|ndjson|arff|wav)(\.gz|\.bz2|\.xz|\.zip)?",
    re.IGNORECASE,
)


def recording_files(folder: FilePath) -> list[Path]:
    """The data files in a folder and its subfolders, relative to it. Beside WAV files, only those."""
    paths = [path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()]
    files = [
        path
        for path in paths
        if _DATA_FILE.fullmatch(path.name) and not any(part.startswith(".") for part in path.parts)
    ]
    if not files:
        hint = "give each recording a file, such as walking1.csv or walking/1.wav"
        raise KoraError(f"the folder {os.fspath(folder)} has no data file", hint=hint)
    sounds = [path for path in files if path.suffix.lower() == ".wav"]
    return sorted(sounds or files, key=lambda path: name_order(path.as_posix()))


def folder_grid(folder: FilePath, request: Request, open_file: Callable[[Path, Request], Grid]) -> Grid:
    """It has the columns that every file has, and a target made of the files' names or subfolders."""
    spec, files = request.spec, recording_files(folder)
    columns: dict[str, list[Cells]] = {}
    grids, sizes = [], []
    for path in files:
        grid = open_file(Path(folder, path), request)
        for name, cells in _file_columns(grid, request).items():
            columns.setdefault(name, []).append(cells)
        grids.append(grid._replace(column=[].__getitem__, parsed={}))  # without its cells, to free them
        sizes.append(grid.rows)
        if grid.rate != grids[0].rate:
            problem = f"{grid.name} has another sample rate or format than {grids[0].name}"
            raise KoraError(problem, hint="save all recordings at one rate")
    _require_in_every_file(request, grids, {name: len(parts) for name, parts in columns.items()})
    joined = {name: _joined(columns.pop(name)) for name in list(columns) if len(columns[name]) == len(files)}
    ends = np.cumsum(sizes)

    def for_each_file(texts: Sequence[str]) -> Coded:
        filled = np.flatnonzero(sizes)
        codes = np.repeat(np.arange(len(filled), dtype=np.int32), np.take(sizes, filled))
        return Coded([*(texts[index] for index in filled.tolist()), ""], codes)

    def place(row: int) -> str:
        index = int(np.searchsorted(ends, row, "right"))
        return f"{files[index].as_posix()}, {grids[index].place(int(row - ends[index] + sizes[index]))}"

    if any(path.parent.name for path in files):
        joined.setdefault(SUBFOLDER, for_each_file([path.parent.as_posix() for path in files]))
    if subjects := file_names.subjects_of(files):
        joined.setdefault(SUBJECT, for_each_file(subjects))
    if spec.target and (spec.data.labels or spec.target not in joined):
        labels = file_names.labels_of(files, spec, Path(folder).resolve().name)
        if request.labelled or set(labels) <= set(spec.classes):
            joined[spec.target] = for_each_file(labels)
    names = for_each_file([path.as_posix() for path in files])
    header = Header(list(joined), os.fspath(folder))
    return Grid(header, sum(sizes), list(joined.values()).__getitem__, place, rate=grids[0].rate, files=names)


def _require_in_every_file(request: Request, grids: Sequence[Grid], counts: Mapping[str, int]) -> None:
    """Name a file that lacks a column that others have, and that is needed."""
    spec = request.spec
    needed = [signal.column for signal in (spec.needed_signals if spec.is_model else spec.signals)]
    needed += role_columns(spec) if request.labelled else []
    if not spec.signals and counts:  # a draft needs at least one
        needed.append(max(counts, key=counts.__getitem__))
    for name in needed:
        for grid in grids if 0 < counts.get(name, 0) < len(grids) else ():
            grid.header.require([name], grid.header.locate(list(dict.fromkeys([*request.names, name]))))


def _file_columns(grid: Grid, request: Request) -> dict[str, Cells]:
    """By the spec's name for each, if it has one."""
    spec = request.spec
    names = dict(enumerate(grid.header.names))
    names |= {at: name for name, at in grid.header.locate(request.names).items()}
    texts = set(role_columns(spec)) - {spec.time}
    notation = notation_of(spec.data.missing, spec.data.decimal, grid.decimal)
    columns = {}
    for position, name in names.items():
        if grid.header.names.count(written := grid.header.names[position]) > 1 and name in request.names:
            raise grid.header.duplicate_error(written)
        try:
            column = grid.column(position) if name in texts else grid.values(position)
            columns[name] = _narrowed(cells_of(column, None if name in texts else notation))
        except CellError as fault:
            if name in request.names:
                problem = f"{grid.cell(fault.row, name)}: {fault.problem}"
                raise KoraError(problem, span_of(name), fault.hint) from None
    return columns


def _narrowed(cells: Cells) -> Cells:
    """Most samples fit 32 bits exactly, which halves the memory that a folder takes."""
    if isinstance(cells, Numbers) and cells.array.dtype == np.float64:
        narrow = to_float32(cells.array)
        return cells._replace(array=narrow) if np.array_equal(narrow, cells.array, equal_nan=True) else cells
    return cells


def _joined(parts: list[Cells]) -> Cells:
    numbers = [part for part in parts if isinstance(part, Numbers)]
    if len(numbers) == len(parts) and len({(part.are_dates, part.unit) for part in numbers}) == 1:
        array = np.concatenate([part.array for part in numbers])
        if all(part.gaps is None for part in numbers):
            return Numbers(array, unit=numbers[0].unit)
        gaps = [np.zeros(len(part.array), np.bool_) if part.gaps is None else part.gaps for part in numbers]
        return Numbers(array, np.concatenate(gaps), numbers[0].unit)
    values: list[Value] = []
    codes = []
    for cells in map(as_coded, parts):
        is_gap = (cells.codes < 0) | (cells.codes == len(cells.values) - 1)
        codes.append(np.where(is_gap, -1, cells.codes.astype(np.int32) + len(values)))
        values += cells.values[:-1]
    return Coded([*values, ""], np.concatenate(codes))
