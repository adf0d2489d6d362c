"""Reading flags and categories, from a column of any type.

PostgreSQL checks the types in every branch, even one that only SQLite takes. So such a column is only ever
cast to text, or set beside a quoted literal, which takes on the column's type.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kora_dsl.codegen.inputs import Input, spellings_of
from kora_dsl.codegen.literals import sql_double, sql_string, wrapped
from kora_dsl.codegen.names import identifier
from kora_dsl.codegen.sql.chain import Chain, named
from kora_dsl.codegen.sql.expressions import (
    INDENT,
    NEW_LINE,
    among,
    as_double,
    as_text,
    case,
    equals,
    infinities,
    is_decimal,
    lookup,
)
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.ir import Feature, Kind
from kora_dsl.table.spelling import GAP_WORDS, moment_texts, read_number

INVALID_CODE = "-1"
_BOOLEANS = ("false", "true")
_NANS = ("NaN", "nan", "-nan")


class _Cell(NamedTuple):
    """The columns through which a flag or a category is read. One that it does not need is empty."""

    untrimmed: str
    text: str
    raw: str
    is_stored: str
    """Whether it holds a number or a Boolean, and not the text of one."""
    number: str


class Categories:
    """Reads these inputs, given by the names of the columns for their values."""

    def __init__(self, chain: Chain, sources: Mapping[str, Input]) -> None:
        self._chain = chain
        self._cells = {_cell(chain, source, name): source for name, source in sources.items()}
        self.column_count = sum(bool(column) for cell in self._cells for column in cell)

    def add_cells(self, others: Sequence[str]) -> None:
        """Add the step that reads the table, with these other columns."""
        chain, texts, raw = self._chain, [], []
        for cell, source in self._cells.items():
            column = chain.cell(source.feature.column)
            texts.append(named(cell.untrimmed, f"COALESCE({as_text(column)}, '')"))
            raw += [named(cell.raw, column)] if cell.raw else []
        blanks = ["NULL"] * (bool(chain.row) + len(others) + len(raw)) + ["'' COLLATE \"C\""] * len(texts)
        query = (
            f"{chain.select([*others, *raw, *texts])}\n    UNION ALL SELECT {wrapped(blanks, 6)} WHERE 1 = 0"
        )
        comment = "The UNION adds no row, but makes texts compare exactly, whatever the column's collation."
        chain.define("cells", comment, query)

    def values(self) -> dict[str, str]:
        """Add the steps that look at the cells. Gives the expression for each value, by its column."""
        chain, cells = self._chain, self._cells
        if texts := [named(cell.text, _text(cell.untrimmed)) for cell in cells]:
            chain.add(
                "texts", "Trimming is slow, and most texts have a plain character at each end.", ["*", *texts]
            )
        if stored := [named(cell.is_stored, _is_stored(cell)) for cell in cells if cell.is_stored]:
            comment = (
                "Whether a cell is stored as a number or Boolean. SQLite sorts numbers before texts.\n"
                "  -- The others turn a quoted 1 beside the cell into its type, which respells it."
            )
            chain.add("types", comment, ["*", *stored])
        if numbers := [named(c.number, _spelt_number(source, c)) for c, source in cells.items() if c.number]:
            chain.add("numbers", "The number that a cell holds or spells.", ["*", *numbers])
        return {cell.untrimmed: _value(source, cell) for cell, source in cells.items()}


def _cell(chain: Chain, source: Input, name: str) -> _Cell:
    feature = source.feature
    type_matters = (
        _has_long_number(source)
        or any(code in _BOOLEANS for code in source.gap_texts)
        or any(text.lower() in (*_BOOLEANS, *_NANS) or _is_number(text) for text in feature.values)
    )
    has_numbers = feature.kind is Kind.FLAG or bool(source.gap_numbers or spellings_of(source).numbers)
    parts = {"text": True, "cell": type_matters, "stored": type_matters, "number": has_numbers}
    stem = identifier(feature.name)
    return _Cell(name, *(chain.column(f"{stem}_{part}") if needed else "" for part, needed in parts.items()))


def _is_number(text: str) -> bool:
    return text.isdecimal() or read_number(text, ".") is not None


def _has_long_number(source: Input) -> bool:
    """One that SQLite's text for a float, with its 15 digits, cannot tell from its neighbours."""
    numbers = (*spellings_of(source).numbers, *source.gap_numbers)
    return any(abs(n) >= 10**15 or n != int(n) for n in numbers if math.isfinite(n))


def _text(text: str) -> str:
    is_bare = f"{text} BETWEEN '!' AND '~' AND SUBSTR({text}, LENGTH({text})) BETWEEN '!' AND '~'"
    return case([(is_bare, text), ("", f"TRIM({text}, spaces)")])


def _is_stored(cell: _Cell) -> str:
    def respells(literal: str) -> str:
        return f"{as_text(f'CASE WHEN 1 = 0 THEN {cell.raw} ELSE {literal} END')} <> {literal}"

    in_sqlite = f"COALESCE({cell.raw}, NULL) < ' 1' AND {as_text(cell.raw)} > ' 1'"
    after_digits = f"LOWER(SUBSTR(LTRIM(LTRIM({cell.text}, '-'), digits || '.'), 1, 2))"
    like_a_number = f"{after_digits} IN ('', 'e+', 'e-', 'na', 'in')"  # DuckDB fails on any other type
    return case(
        [
            ("NOT has_types", in_sqlite),
            (among(cell.text, map(sql_string, _BOOLEANS)), respells("'1'")),
            (f"{cell.text} <> '' AND {like_a_number}", respells("' 1'")),
        ]
    )


def _spelt_number(source: Input, cell: _Cell) -> str:
    """PostgreSQL fails on a number that no double holds, which takes a long text or exponent."""
    exponent = f"LTRIM(LTRIM({cell.text}, digits || '+-.'), 'Ee+-0')"
    fits = f"LENGTH({cell.text}) < 200 AND LENGTH({exponent}) < 3"
    is_digits = f"LENGTH({cell.text}) BETWEEN 1 AND 15 AND LTRIM({cell.text}, digits) = ''"
    branches = [(is_digits, as_double(cell.text)), *infinities(cell.text)]
    if _has_long_number(source):
        branches.append((f"{cell.is_stored} AND NOT has_types", as_double(f"FORMAT('%!.20e', {cell.raw})")))
    if cell.is_stored:
        fits = f"({cell.is_stored} OR {fits})"
    return case([*branches, (f"{fits} AND{NEW_LINE}  {is_decimal(cell.text)}", as_double(cell.text))])


def _value(source: Input, cell: _Cell) -> str:
    feature, is_flag = source.feature, source.feature.kind is Kind.FLAG
    gaps = [among(cell.text, map(sql_string, ("", *source.gap_texts)))]
    if _has_long_number(source):  # SQLite's text for its neighbour may be the same
        gaps[0] += f" AND NOT COALESCE({cell.is_stored}, 1 = 0)"
    gaps += [equals(cell.number, Kind.NUMBER, code) for code in source.gap_numbers]
    branches = []
    if cell.is_stored:
        listed = {truth: _value_of(feature, to) for truth, to in spellings_of(source).booleans.items()}
        for truth, text in zip((False, True), _BOOLEANS, strict=True):
            other = str(int(truth)) if is_flag else _unlisted(feature)
            branches.append((f"{cell.is_stored} AND {cell.text} = '{text}'", listed.get(truth, other)))
        gaps.append(f"{cell.is_stored} AND {among(cell.text, map(sql_string, _NANS))}")
    branches.append((wrapped(gaps, INDENT + 2, " OR"), "NULL"))
    return case([*branches, *(_flag(cell) if is_flag else _category(source, cell))])


def _flag(cell: _Cell) -> list[tuple[str, str]]:
    return [
        (f"{cell.number} = 1 OR LOWER({cell.text}) IN ('true', 'yes')", "1"),
        (f"{cell.number} = 0 OR LOWER({cell.text}) IN ('false', 'no')", "0"),
        (f"NOT {among(cell.text, map(sql_string, sorted(GAP_WORDS)))}", INVALID_CODE),
    ]


def _category(source: Input, cell: _Cell) -> list[tuple[str, str]]:
    feature, (texts, numbers, _) = source.feature, spellings_of(source)
    _check_moments(feature)
    other = _unlisted(feature, cell.text)
    results = {sql_string(text): _value_of(feature, category) for text, category in texts.items()}
    by_text = lookup(cell.text, {t: to for t, to in results.items() if t != to or other != cell.text}, other)
    if not cell.is_stored:
        return [("", by_text)]
    # A double cannot tell great whole numbers apart, so those of an integer column go by their digits.
    great = {sql_string(t): _value_of(feature, t) for t in texts if re.fullmatch("-?[1-9][0-9]{15,}", t)}
    results = {_spelt(n): _value_of(feature, category) for n, category in numbers.items() if float(n) == n}
    other = _unlisted(feature)
    is_great = f"{cell.is_stored} AND LENGTH({cell.text}) > 15 AND LTRIM({cell.text}, digits || '-') = ''"
    branches = [(is_great, lookup(cell.text, great, other))] if great else []
    return [*branches, (cell.is_stored, lookup(cell.number, results, other)), ("", by_text)]


def _spelt(number: float) -> str:
    return sql_double(number) if math.isfinite(number) else "infinity" if number > 0 else "-infinity"


def _value_of(feature: Feature, category: str) -> str:
    return sql_string(category) if feature.kind is Kind.NOMINAL else str(feature.codes[category])


def _unlisted(feature: Feature, text: str = "''") -> str:
    """The value of a cell that is no category. None of those is empty."""
    return INVALID_CODE if feature.kind is Kind.ORDINAL else "NULL" if feature.is_closed else text


def _check_moments(feature: Feature) -> None:
    """An engine's text for a stored time must not be another category than the one that it is to Kora."""
    for category in feature.values:
        own, *stored = moment_texts(category) or [""]
        for other in stored:
            if own == category != other and other in feature.codes:
                raise KoraError(
                    f'SQL cannot tell "{own}" from "{other}" in "{feature.name}", since they are one time',
                    span_of(feature.name),
                    "spell them alike in the data, and train again",
                )
