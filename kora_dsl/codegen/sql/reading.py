"""From a table's cells to the features' values: NULL for a gap, else a double, a category or a code."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from kora_dsl.codegen.inputs import SPACES, Input, spellings_of
from kora_dsl.codegen.literals import sql_double, sql_name, sql_string, wrapped
from kora_dsl.codegen.lowering import Program, declaration_of
from kora_dsl.codegen.names import identifier
from kora_dsl.codegen.sql.arithmetic import derive_features
from kora_dsl.codegen.sql.chain import Chain, named
from kora_dsl.codegen.sql.expressions import (
    INDENT,
    NEW_LINE,
    among,
    as_double,
    by_engine,
    case,
    equals,
    lookup,
)
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.regions import domain, special_positions
from kora_dsl.table.spelling import GAP_WORDS

_INVALID_CODE = "-1"
_DECIMAL = "'^[-+]?([0-9]{1,99}([.][0-9]{0,99})?|[.][0-9]{1,99})([eE][-+]?[0-9]{1,2})?$'"
_NUMBER_TYPES = """
    boolean smallint integer bigint real double_precision numeric
    tinyint hugeint utinyint usmallint uinteger ubigint uhugeint float double decimal
"""
"""As PostgreSQL names them, and then DuckDB."""
_STORED_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "infinity": math.inf}
_STORED_WORDS |= {"-inf": -math.inf, "-infinity": -math.inf}


class _Cell(NamedTuple):
    """The columns through which a flag or a category is read."""

    raw: str
    text: str
    is_stored: str
    """Whether it holds a number or a Boolean, which has no spelling of its own."""
    number: str


def read_features(chain: Chain, program: Program) -> dict[str, str]:
    """Add the steps that give each feature's value. Gives its column, by the feature's name."""
    claimed = chain.columns.claim_all([feature.name for feature in program.features])
    names = {name: sql_name(column) for name, column in claimed.items()}
    worded = [source for source in program.inputs if not source.feature.kind.is_numeric]
    cells = {s.feature.name: _cell(chain, s.feature, names[s.feature.name]) for s in worded}
    source = chain.last or "source"
    raw = [named(names[s.feature.name], f"{source}.{sql_name(s.feature.column)}") for s in program.inputs]
    chain.add("cells", "", [*_constants(has_texts=bool(worded)), *raw], is_stored=False)
    if worded:
        columns = [column for cell in cells.values() for column in _text_columns(cell)]
        chain.add("texts", "A category is compared as bare text, whatever its collation.", ["*", *columns])
    if numbered := [cells[source.feature.name] for source in worded if _has_numbers(source)]:
        chain.add("numbers", "The number that a cell holds or spells.", ["*", *map(_number_column, numbered)])
    values = [
        named(names[s.feature.name], _value(s, names[s.feature.name], cells), declaration_of(s.feature))
        for s in program.inputs
    ]
    comment = (
        "Each feature's value, or NULL for a gap. A number takes the first WHEN, and NaN or a word the rest."
    )
    chain.add("inputs", comment, values or ["infinity"])
    derive_features(chain, program, names)
    return names


def fault_of(feature: Feature, name: str) -> str:
    """Holds if the value in this column is invalid. Empty if it cannot be."""
    match feature.kind:
        case Kind.INTEGER:
            outside = "{} NOT BETWEEN {} AND {}".format(name, *domain(feature))
            special = "".join(f" AND {name} <> {int(value)}" for value in special_positions(feature))
            return f"{outside}{special} OR {name} <> ROUND({name})"
        case Kind.NUMBER | Kind.FLOAT32:
            return f"{name} <> {name} + 0"
        case Kind.FLAG | Kind.ORDINAL:
            return f"{name} = {_INVALID_CODE}"
        case Kind.NOMINAL:
            return ""


def _constants(has_texts: bool) -> list[str]:
    """Only SQLite looks for words among numbers, so without texts the others never use `spaces`."""
    spaces = f"CAST(x'{''.join(map(chr, SPACES)).encode().hex()}' AS TEXT)"
    if has_texts:
        spaces = by_engine(
            f"CHAR({wrapped(map(str, SPACES), INDENT)})", "||".join(f"CHR({code})" for code in SPACES)
        )
    comment = "Only in SQLite may a column mix numbers with words, and only there is '1' unequal to 1."
    return [
        named("has_types", "'1' = 1", comment),
        named("infinity", as_double("CASE WHEN '1' = 1 THEN 'inf' ELSE '9e999' END")),
        named("spaces", spaces, "The characters that Python trims."),
    ]


def _cell(chain: Chain, feature: Feature, raw: str) -> _Cell:
    stem = identifier(feature.name)
    return _Cell(raw, *(chain.column(f"{stem}_{part}") for part in ("text", "stored", "number")))


def _text_columns(cell: _Cell) -> list[str]:
    text = f"CAST({cell.raw} AS TEXT)"
    types = ", ".join(sql_string(name.replace("_", " ")) for name in _NUMBER_TYPES.split())
    is_stored = by_engine(
        f"typeof({cell.raw}) IN ('integer', 'real')",
        f"SPLIT_PART(CAST(pg_typeof({cell.raw}) AS TEXT), '(', 1) IN ({types})",
    )
    trimmed = by_engine(
        f"COALESCE(TRIM({text}, spaces), '')", f"COALESCE(TRIM({text}, spaces), '') COLLATE \"C\""
    )
    return [named(cell.text, trimmed), named(cell.is_stored, is_stored)]


def _number_column(cell: _Cell) -> str:
    """SQLite converts a text that spells a number as it compares it with one."""
    number = as_double(cell.text)
    sqlite = f"CASE WHEN {cell.is_stored} THEN {cell.raw} WHEN {cell.text} <= infinity THEN {number} END"
    return named(cell.number, by_engine(sqlite, f"CASE WHEN {cell.text} ~ {_DECIMAL} THEN {number} END"))


def _has_numbers(source: Input) -> bool:
    is_text = (isinstance(value, str) for value in spellings_of(source))
    return source.feature.kind is Kind.FLAG or bool(source.gap_numbers) or not all(is_text)


def _value(source: Input, name: str, cells: Mapping[str, _Cell]) -> str:
    if source.feature.kind.is_numeric:
        return _number(source, name)
    cell = cells[source.feature.name]
    gaps = [among(cell.text, map(sql_string, ("", *source.gap_texts)))]
    gaps.append(f"{cell.is_stored} AND {cell.text} IN ('NaN', 'nan', '-nan')")
    gaps += [equals(cell.number, Kind.NUMBER, code) for code in source.gap_numbers]
    branches = _flag(cell) if source.feature.kind is Kind.FLAG else _category(source, cell)
    return case([(" OR ".join(gaps), "NULL"), *branches])


def _number(source: Input, cell: str) -> str:
    """Only a number passes the first test: NaN is above infinity, and so in SQLite is a word.

    SQLite converts text that spells a number as it compares it with a CAST. A word that is no gap stays
    as it is, since a cast would make it 0, and `fault_of` finds it.
    """
    kind, codes = source.feature.kind, source.gap_numbers
    number, text = as_double(cell), f"TRIM(CAST({cell} AS TEXT), spaces)"
    if codes:
        number = (
            f"CASE WHEN NOT ({' OR '.join(equals(number, kind, code) for code in codes)}) THEN {number} END"
        )
    words = wrapped(map(sql_string, sorted({*GAP_WORDS, *source.gap_texts})), INDENT + 2)
    other = cell
    if kind is not Kind.INTEGER:
        up, down = ("NULL" if float(end) in codes else end for end in ("infinity", "-infinity"))
        other = (
            f"CASE REPLACE(LOWER({text}), 'infinity', 'inf'){NEW_LINE}"
            f"  WHEN 'inf' THEN {up} WHEN '+inf' THEN {up} WHEN '-inf' THEN {down} ELSE {cell} END"
        )
    is_gap = f"has_types OR {text} IN ({NEW_LINE}  {words})"
    return case([(f"{cell} <= infinity", number), (is_gap, "NULL"), ("", other)])


def _flag(cell: _Cell) -> list[tuple[str, str]]:
    return [
        (f"{cell.number} = 1 OR LOWER({cell.text}) IN ('true', 'yes')", "1"),
        (f"{cell.number} = 0 OR LOWER({cell.text}) IN ('false', 'no')", "0"),
        (f"NOT {among(cell.text, map(sql_string, sorted(GAP_WORDS)))}", _INVALID_CODE),
    ]


def _category(source: Input, cell: _Cell) -> list[tuple[str, str]]:
    feature = source.feature
    is_nominal = feature.kind is Kind.NOMINAL
    results = {
        value: sql_string(category) if is_nominal else str(feature.codes[category])
        for value, category in spellings_of(source).items()
    }
    other = _INVALID_CODE if not is_nominal else "NULL" if feature.is_closed else cell.text
    texts = {sql_string(value): result for value, result in results.items() if isinstance(value, str)}
    as_text = lookup(cell.text, {t: to for t, to in texts.items() if t != to or other != cell.text}, other)
    # Doubles cannot tell greater whole numbers apart, so those go by their digits.
    numbers = {sql_double(n): to for n, to in results.items() if not isinstance(n, str) and abs(n) < 2**53}
    words = {sql_string(word): results[number] for word, number in _STORED_WORDS.items() if number in results}
    if not numbers and not words:
        return [("", as_text)]
    as_number = lookup(cell.number, numbers, lookup(f"LOWER({cell.text})", words, as_text))
    return [(cell.is_stored, as_number), ("", as_text)]
