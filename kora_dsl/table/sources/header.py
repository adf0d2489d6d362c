"""Finds a table's header among its first rows, and the spec's columns in the header."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import takewhile
from typing import NamedTuple

from kora_dsl.diagnostics import Diagnostic, KoraError, counted, raise_all, span_of, suggest
from kora_dsl.ir import Classifier
from kora_dsl.table import spelling

SEARCHED_ROWS = 200
"""The header is among this many first rows."""

SEPARATORS = ",\t;|"

Rows = Sequence[Sequence[str]]

_SUGGESTED = 20
_DIGITS = re.compile(r"\d+")
_COMMENT_MARK = re.compile(r"^\s*#\s*(?=\S)")  # numpy and data loggers put one before the header


class Header(NamedTuple):
    names: Sequence[str]
    source: str
    place: str = ""
    """Where it is in the source, as in `, line 2`."""

    def locate(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each name that the header has: as written, or else in another case or spacing."""
        exact = {name: position for position, name in reversed(list(enumerate(self.names)))}
        found = {name: exact[name] for name in names if name in exact}
        if len(found) == len(names):
            return found
        loose: dict[str, list[int]] = {}
        for name, position in exact.items():
            if name not in found:
                loose.setdefault(folded(name), []).append(position)
        sought = Counter(folded(name) for name in names if name not in found)
        for name in names:
            if name not in found and sought[folded(name)] == 1 and len(loose.get(folded(name), ())) == 1:
                found[name] = loose[folded(name)][0]
        return found

    def require(self, names: Iterable[str], found: Mapping[str, int]) -> None:
        """Raise one error for all the names that were not found."""
        absent = [name for name in names if name not in found]
        if not absent:
            return
        taken = set(found.values())
        free = [name[:200] for position, name in enumerate(self.names) if name and position not in taken]
        hints = {name: self._separator_hint(name) or suggest(name, free) for name in absent[:_SUGGESTED]}
        raise_all(
            Diagnostic(f'no column "{name}" in {self.source}', span_of(name), hints.get(name, ""))
            for name in absent
        )

    def duplicate_error(self, name: str) -> KoraError:
        first, second, *_ = (number for number, other in enumerate(self.names, 1) if other == name)
        problem = f'duplicate header: columns {first} and {second} are both "{name}"'
        return KoraError(f"{self.source}{self.place}: {problem}", hint="rename or delete one")

    def _separator_hint(self, name: str) -> str:
        """A header of one cell that has the name inside it was not split where it should be."""
        pattern = r"(\W){0}(?=\1|$)|^{0}(\W)".format(re.escape(name))
        if len(self.names) != 1 or not (found := re.search(pattern, self.names[0][:10_000], re.IGNORECASE)):
            return ""
        separator = found[1] or found[2]
        if separator in SEPARATORS:
            return "each line is one quoted cell: split it into columns in the spreadsheet, and save it again"
        return f'the header is one cell; to split it, set `separator "{separator}"` in the `data` block'


class Top(NamedTuple):
    """Where a table starts. Of two readings of a file, the greater is the better."""

    named: int
    """How many of the spec's columns the header has."""
    is_full: bool
    """Whether the row has too many cells to be a title."""
    is_header: bool
    """If not, the row is the first of the data."""
    row: int


class _Fit(Enum):
    """How a cell of the first row compares with those below it."""

    NAME = "a word above numbers"
    RARE = "a word that is not among the column's few values"
    UNKNOWN = "a word above many different ones"
    ODD_NUMBER = "a number far from those below"
    VALUE = "a number, date or gap that might well stand below"
    RECURS = "a word that does stand below"


def folded(name: str) -> str:
    """A name without what people vary when they type it: case, spacing, underscores, Unicode form."""
    name = unicodedata.normalize("NFC", _COMMENT_MARK.sub("", name))
    return " ".join(name.casefold().replace("_", " ").split())


def find_top(rows: Rows, names: Iterable[str], given: Sequence[str]) -> Top:
    """The first row with the most of these names, unless it is data. `given` is the spec's `columns`."""
    wanted = set(map(folded, [*names, *given]))
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    tops = []
    for index, row in enumerate(rows):
        is_full = len(row) >= width - 1 and sum(map(bool, row)) >= max(width / 2, min(2, width))
        tops.append(top := Top(len(wanted.intersection(map(folded, row))), is_full, True, index))
        # The rows below a full header are data, even if some of them hold a column's name.
        if is_full and 2 * top.named >= len(wanted):
            break
    best = max(tops, key=lambda top: top[:2])
    full = [top for top in tops if top.is_full] or tops
    first = next((top for top in full if len(rows[top.row]) == width), full[0])
    for top in (best, first):
        has_given_names = 2 * top.named > sum(map(bool, rows[top.row]))
        if (has_given_names or not given) and not _is_data(rows[top.row :], wanted):
            return top
    return first._replace(named=0, is_header=False)


def _is_data(rows: Rows, wanted: set[str]) -> bool:
    """Is the first row like those below it? A header may hold numbers, and a column its own name."""
    top = rows[0]
    again = (list(top), [f"\ufeff{top[0]}", *top[1:]])  # joining files repeats the header
    below = [row for row in rows[1:] if len(row) == len(top) and row not in again]
    names = list(filter(None, top))
    is_counting = names == list(map(str, range(len(names))))  # as pandas names columns that have no names
    if not below or is_counting or len(wanted.intersection(map(folded, top))) > 1:
        return False
    fits = list(takewhile(lambda fit: fit is not _Fit.NAME, map(_fit, top, zip(*below, strict=True))))
    if len(fits) < len(top):
        return False
    numbers = [number for number in map(spelling.read_amount, top) if number is not None]
    are_ordered = numbers in (sorted(set(numbers)), sorted(set(numbers), reverse=True))  # as years are
    if len(numbers) > 3 and not are_ordered:
        return True
    are_readings = numbers and _Fit.ODD_NUMBER not in fits and not (are_ordered and len(numbers) > 2)
    if are_readings and _Fit.RECURS in fits:
        return True
    alike = [fit not in (_Fit.RARE, _Fit.UNKNOWN) for fit in fits]
    named = [is_alike for cell, is_alike in zip(top, alike, strict=True) if folded(cell) in wanted]
    is_alike = named[0] if named else 2 * sum(alike) > len(alike)
    return is_alike and (bool(are_readings) or _Fit.RARE not in fits)


def _fit(cell: str, column: Sequence[str]) -> _Fit:
    filled = [text for text in column if text not in spelling.GAP_WORDS][:20]
    numbers = [number for number in map(spelling.read_amount, filled) if number is not None]
    if (number := spelling.read_amount(cell)) is not None:
        is_near = numbers and 2 * min(numbers) - max(numbers) <= number <= 2 * max(numbers) - min(numbers)
        return _Fit.VALUE if is_near else _Fit.ODD_NUMBER
    if cell in spelling.GAP_WORDS:
        return _Fit.VALUE if cell or cell in column else _Fit.UNKNOWN
    if cell in column:
        return _Fit.RECURS
    if cell[0].isdigit() and _DIGITS.sub("0", cell) in (_DIGITS.sub("0", text) for text in filled):
        return _Fit.VALUE
    if 0 < len(numbers) == len(filled):
        return _Fit.NAME
    return _Fit.RARE if 4 * len(set(column)) <= len(column) else _Fit.UNKNOWN


def given_header(spec: Classifier, width: int, labelled: bool, source: str, place: str) -> Header:
    """The names for a table that has no header. New cases may lack the target's column."""
    names = spec.data.columns
    if not names:
        example = ", ".join([*"abcd"[:width], *["..."] * (width > 4)])
        raise KoraError(
            f"{source} seems to have no header:{place.removeprefix(',')} looks like a row of data",
            hint=f"name its {width:,} columns with `columns {example}` in the `data` block",
        )
    if not labelled and width == len(names) - 1:
        names = tuple(name for name in names if name != spec.target)
    if width != len(names):
        problem = f"the row has {counted(width, 'cell')}, and `columns` names {len(names):,}"
        raise KoraError(f"{source}{place}: {problem}", span_of(names[0]), "name every column, in order")
    return Header(names, source)
