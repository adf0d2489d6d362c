"""Weka's ARFF files, dense or sparse, and KEEL's form of them."""

from __future__ import annotations

import os
import re
from typing import Any

from kora_dsl.diagnostics import FilePath, KoraError, counted
from kora_dsl.ir import Kind
from kora_dsl.table.cells import code_items
from kora_dsl.table.sources.files import read_text
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.header import Header

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%]|(?<=\S)%)*+""")
_CELL = re.compile(rf"(?:^|[,\t])\s*+((?:\d+\s+)?(?:{_QUOTED})|[^,\t]*+) *")
_WEKA_CELL = re.compile(rf"{_QUOTED}|[^\s,]+")  # to Weka, any run of commas and spaces is one separator
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_FLAGS = ({"0", "1"}, {"false", "true"})


def arff_grid(path: FilePath, request: Request) -> Grid:
    name, text = os.fspath(path), read_text(path, request.spec.data.encoding)
    lines = (
        (number, content)
        for number, line in enumerate(text.split("\n"), 1)
        if (content := (_BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip())
    )
    names, categories = [], []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if found := _ATTRIBUTE.match(line):
            names.append(_value(found[1]).strip())
            is_listed = found[2].startswith("{")
            categories.append(list(map(_value, _cells(found[2].strip("{} ")))) if is_listed else [])
    rows = {}
    for number, line in lines:
        row = _sparse_row(line, categories) if line.startswith("{") else _dense_row(line, len(names))
        if row is None or len(row) != len(names):
            problem = "it names no attribute" if row is None else f"it has {counted(len(row), 'value')}"
            if re.search(r",\s*\{[^{]*\}$", line):
                problem = "it ends in a weight, which Kora does not read"
            raise KoraError(
                f"{name}, line {number}: the row does not fit the file's {len(names)} attributes: {problem}",
                hint="write ? for a gap, and put quotes around a value that holds a comma",
            )
        rows[f"line {number}"] = row

    def column(position: int) -> Any:
        values, listed = [row[position] for row in rows.values()], categories[position]
        is_nominal = listed and set(map(str.lower, listed)) not in _FLAGS
        return code_items(values)._replace(kind=Kind.NOMINAL) if is_nominal else values

    return Grid(Header(names, name), len(rows), column, list(rows).__getitem__, decimal=".")


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _CELL.findall(line)]


def _value(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
    return "" if cell in ("?", "<null>") else cell


def _dense_row(line: str, width: int) -> list[str]:
    cells = _cells(line)
    if len(cells) > width or len(cells) == 1:
        cells = _WEKA_CELL.findall(line)
    return list(map(_value, cells))


def _sparse_row(line: str, categories: list[list[str]]) -> list[str] | None:
    """`{0 1.5, 3 red}` leaves out each 0, which in a nominal is its first category."""
    row = [listed[0] if listed else "0" for listed in categories]
    for cell in filter(None, _cells(line.strip("{}"))):
        found = re.fullmatch(r"([0-9]{1,9})\s+(.*)", cell)
        if not found or int(found[1]) >= len(row):
            return None
        row[int(found[1])] = _value(found[2])
    return row
