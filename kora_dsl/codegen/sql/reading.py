"""From a table's cells to the features' values: NULL for a gap, else a double, a category or a code."""

from __future__ import annotations

import math
from collections.abc import Iterable

from kora_dsl.codegen.inputs import Gaps, Input, meaning_of, spellings_of
from kora_dsl.codegen.literals import sql_name, sql_string, wrapped
from kora_dsl.codegen.sql.expressions import INDENT, NEW_LINE, among, case, equals
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.regions import domain
from kora_dsl.table.spelling import GAP_WORDS

_INVALID_CODE = -1


def text_of(feature: Feature) -> str:
    """For a feature that is not numeric: its cell as trimmed text, empty for NULL."""
    text = f"COALESCE({_trimmed(feature)}, '')"
    return f"LOWER({text})" if feature.kind is Kind.FLAG else text


def value_of(feature: Feature, name: str, gaps: Gaps) -> str:
    """`name` is the column that holds `text_of(feature)`."""
    if feature.kind.is_numeric:
        return _number(feature, gaps)
    return _flag(name, gaps) if feature.kind is Kind.FLAG else _category(feature, name, gaps)


def fault_of(feature: Feature, name: str) -> str:
    """Holds if the value in this column is invalid. Empty if it cannot be."""
    match feature.kind:
        case Kind.INTEGER:
            return "{0} NOT BETWEEN {1} AND {2} OR {0} <> ROUND({0})".format(name, *domain(feature))
        case Kind.NUMBER | Kind.FLOAT32:
            return f"{name} <> {name} + 0"
        case Kind.FLAG | Kind.ORDINAL:
            return f"{name} = {_INVALID_CODE}"
        case Kind.NOMINAL:
            return ""


def _cell(feature: Feature) -> str:
    return f"source.{sql_name(feature.column)}"


def _trimmed(feature: Feature) -> str:
    return f"TRIM(CAST({_cell(feature)} AS TEXT))"


def _number(feature: Feature, gaps: Gaps) -> str:
    """Only a number passes the first test: NaN is above infinity, and so in SQLite is a word.

    SQLite converts text that spells a number as it compares it with a CAST. A word that is no gap stays
    as it is, since a cast would make it 0, and `fault_of` finds it.
    """
    cell, text = _cell(feature), _trimmed(feature)
    number = f"CAST({cell} AS DOUBLE PRECISION)"
    markers = gaps.numbers_as(feature.kind)
    if markers:
        listed = " OR ".join(equals(number, feature.kind, marker) for marker in markers)
        number = f"CASE WHEN NOT ({listed}) THEN {number} END"
    words = wrapped(map(sql_string, sorted({*GAP_WORDS, *gaps.texts})), INDENT + 2)
    other = cell
    if feature.kind is not Kind.INTEGER:
        up, down = ("NULL" if float(end) in markers else end for end in ("infinity", "-infinity"))
        other = (
            f"CASE REPLACE(LOWER({text}), 'infinity', 'inf'){NEW_LINE}"
            f"  WHEN 'inf' THEN {up} WHEN '+inf' THEN {up} WHEN '-inf' THEN {down} ELSE {cell} END"
        )
    return case(
        [
            f"WHEN {cell} <= infinity THEN {number}",
            f"WHEN has_types OR {text} IN ({NEW_LINE}  {words}) THEN NULL",
            f"ELSE {other}",
        ]
    )


def _flag(name: str, gaps: Gaps) -> str:
    gap_texts = sorted({text.lower() for text in (*GAP_WORDS, *gaps.texts, *_number_texts(gaps.numbers))})
    codes = FLAG_WORDS | {"0.0": 0, "1.0": 1}
    branches = []
    for code in (0, 1):
        texts = sorted(text for text, meaning in codes.items() if meaning == code and text not in gap_texts)
        branches += [f"WHEN {among(name, map(sql_string, texts))} THEN {code}"] if texts else []
    return case([*branches, f"WHEN NOT {among(name, map(sql_string, gap_texts))} THEN {_INVALID_CODE}"])


def _category(feature: Feature, name: str, gaps: Gaps) -> str:
    is_nominal = feature.kind is Kind.NOMINAL
    results = {
        text: "NULL" if to is None else sql_string(to) if is_nominal else str(feature.codes[to])
        for text, to in _categories_by_text(feature, gaps).items()
        if not (is_nominal and text == to)
    }
    branches = [f"WHEN {sql_string(text)} THEN {result}" for text, result in results.items()]
    return f"CASE {name} {wrapped(branches, INDENT, '')} ELSE {name if is_nominal else _INVALID_CODE} END"


def _categories_by_text(feature: Feature, gaps: Gaps) -> dict[str, str | None]:
    """None for a gap."""
    spellings = spellings_of(Input(feature, *gaps))
    meanings: dict[str, str | None] = {text: to for text, to in spellings.items() if isinstance(text, str)}
    meanings |= dict.fromkeys(("", *gaps.texts, *_number_texts(gaps.numbers)))
    if any(isinstance(meaning_of(category), str) for category in feature.values):
        return meanings
    # The column may hold numbers or Booleans, which each engine spells in its own way.
    for number, category in spellings.items():
        if not isinstance(number, str):
            words = [str(bool(number)).lower()] if number in (0, 1) else []
            meanings |= {text: category for text in _number_texts([number]) + words if text not in meanings}
    return meanings | {text: None for text in ("nan", "-nan", "NaN") if text not in meanings}


def _number_texts(numbers: Iterable[float]) -> list[str]:
    texts = []
    for number in numbers:
        is_whole = math.isfinite(number) and number % 1 == 0
        texts += [f"{int(number)}", f"{int(number)}.0"] if is_whole else [repr(number)]
    return texts
