"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from kora_dsl.diagnostics import FilePath, KoraError, span_of, suggest
from kora_dsl.table import spelling
from kora_dsl.table.cells import text_of, value_of
from kora_dsl.table.sources.files import read_bytes
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.header import SEARCHED_ROWS, Header, Top, find_top, folded, given_header

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_Range = tuple[tuple[int, int], tuple[int, int]]


class _Sheet(NamedTuple):
    sheet: CalamineSheet
    top: Top
    """Its `row` counts the sheet's empty rows too."""
    texts: list[str]
    """That row's cells."""


def workbook_grid(path: FilePath, request: Request) -> Grid:
    name = os.fspath(path)
    try:
        file = io.BytesIO(read_bytes(path))
        is_ods = zipfile.is_zipfile(file) and "content.xml" in zipfile.ZipFile(file).namelist()
        file.seek(0)
        sheet, top, texts = _choose_sheet(CalamineWorkbook.from_filelike(file), request, name, is_ods)
        merged = _merged_in_ods(file, sheet.name) if is_ods else sheet.merged_cell_ranges
        all_rows = _rows(sheet)
        _fill_merged(all_rows, merged, first := top.row + top.is_header)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise KoraError(
            f"cannot read {name} as a workbook: {error}", hint="save it again as xlsx or CSV"
        ) from None
    name, place = f'{name}, sheet "{sheet.name}"', f", row {top.row + 1}"
    header = Header(texts, name, place)
    if not top.is_header:
        left = sheet.start[1] if sheet.start else 0
        given = given_header(request.spec, len(texts) - left, request.labelled, name, place)
        header = given._replace(names=[*[""] * left, *given.names])
    keep_empty = request.keeps_empty_rows(header.names)
    kept = [index for index in range(first, len(all_rows)) if keep_empty or _is_filled(all_rows[index])]
    rows = [all_rows[index] for index in kept]
    typed = (cell for row in rows[:SEARCHED_ROWS] for cell in row if isinstance(cell, str))
    return Grid(
        header,
        len(rows),
        lambda position: [_item(row[position]) for row in rows],
        lambda row: f"row {kept[row] + 1}",
        spelling.common_mark(typed, otherwise=spelling.EITHER_MARK),
        is_sheet=True,
        is_workbook=True,
    )


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    return sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True)


def _item(cell: Any) -> Any:
    if isinstance(cell, str):
        return spelling.with_newlines(cell)
    return cell.value if isinstance(cell, CellError) else cell


def _is_filled(row: list[Any]) -> bool:
    return any(cell is not None and value_of(cell) != "" for cell in row)


def _choose_sheet(book: CalamineWorkbook, request: Request, name: str, is_ods: bool) -> _Sheet:
    """The one that the spec names, or else the only one that has its columns."""
    listed = [meta for meta in book.sheets_metadata if meta.typ == SheetTypeEnum.WorkSheet]
    names = [meta.name for meta in listed if meta.visible == SheetVisibleEnum.Visible]
    if (declared := request.spec.data.sheet) is not None:
        matching = [meta.name for meta in listed if folded(meta.name) == folded(declared)]
        if not matching and not request.spec.is_model:
            raise KoraError(f'no sheet "{declared}" in {name}', span_of(declared), suggest(declared, names))
        names = matching or names
    sheets = [
        found
        for title in names
        if (found := _with_top(book.get_sheet_by_name(title, load_merged_cells=not is_ods), request))
    ]
    if not sheets:
        raise KoraError(f"{name} is empty: it has no header and no rows")
    most = max(sheet.top.named for sheet in sheets)
    best = [sheet for sheet in sheets if sheet.top.named == most]
    if len(best) > 1 and (most or request.spec.data.columns):
        titles = ", ".join(f'"{found.sheet.name}"' for found in best)
        raise KoraError(
            f"{name} has more than one sheet with these columns: {titles}",
            hint=f'choose one with `sheet "{best[0].sheet.name}"` in the `data` block',
        )
    return best[0]


def _with_top(sheet: CalamineSheet, request: Request) -> _Sheet | None:
    if sheet.start is None:
        return None
    above, left = sheet.start
    texts = {
        index: [text_of(value_of(_item(cell))) for cell in row]
        for index, row in enumerate(_rows(sheet, above + SEARCHED_ROWS))
        if _is_filled(row)
    }
    if not texts:
        return None
    top = find_top([row[left:] for row in texts.values()], request.names, request.spec.data.columns)
    index = list(texts)[top.row]
    return _Sheet(sheet, top._replace(row=index), texts[index])


def _merged_in_ods(file: io.BytesIO, title: str) -> Iterator[_Range]:
    """calamine gives merged cells only for Excel's formats."""
    content = zipfile.ZipFile(file).read("content.xml")
    if b"number-rows-spanned" not in content:
        return

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS}number-{what}", "1"))

    for sheet in ElementTree.fromstring(content).iter(f"{_ODS}table"):
        top = 0
        for row in sheet.iter(f"{_ODS}table-row") if sheet.get(f"{_ODS}name") == title else ():
            left = 0
            for cell in row:
                if (height := count(cell, "rows-spanned")) > 1:
                    yield (top, left), (top + height - 1, left)
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")


def _fill_merged(rows: list[list[Any]], merged: Iterable[_Range], first_row: int) -> None:
    """A cell that is merged down a column shows one value for all its rows, but stores it in the first."""
    for (top, left), (bottom, _) in merged:
        if first_row <= top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
