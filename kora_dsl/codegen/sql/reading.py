"""From a table's cells to the features' values: NULL for a gap, else a double, a category or a code."""

from __future__ import annotations

import json
from collections.abc import Mapping

from kora_dsl.codegen.inputs import SPACES, Input
from kora_dsl.codegen.literals import sql_name, sql_string, wrapped
from kora_dsl.codegen.lowering import Program, declaration_of
from kora_dsl.codegen.names import identifier
from kora_dsl.codegen.sql.arithmetic import derive_features
from kora_dsl.codegen.sql.categories import INVALID_CODE, Categories
from kora_dsl.codegen.sql.chain import MOST_COLUMNS, Chain, named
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
)
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.regions import domain, special_positions, to_float32
from kora_dsl.table.spelling import GAP_WORDS


def read_features(chain: Chain, program: Program) -> dict[str, str]:
    """Add the steps that give each feature's value. Gives its column, by the feature's name."""
    claimed = chain.columns.claim_all([feature.name for feature in program.features])
    names = {name: sql_name(column) for name, column in claimed.items()}
    numeric = {names[s.feature.name]: s for s in program.inputs if s.feature.kind.is_numeric}
    worded = {names[s.feature.name]: s for s in program.inputs if not s.feature.kind.is_numeric}
    categories = Categories(chain, worded)
    cells = [named(name, chain.cell(source.feature.column)) for name, source in numeric.items()]
    if worded:
        categories.add_cells(cells)
        chain.add("constants", "", ["*", *_constants(has_texts=True)], is_stored=False)
    else:
        chain.add("cells", "", [*_constants(has_texts=False), *cells], is_stored=False)
    values = categories.values()
    texts = _texts_of_numbers(chain, numeric, MOST_COLUMNS - categories.column_count - len(numeric))
    values |= {name: _number(source, name, texts[name]) for name, source in numeric.items()}
    columns = [named(names[f.name], values[names[f.name]], declaration_of(f)) for f, *_ in program.inputs]
    comment = "Each feature's value, or NULL for a gap. A number takes the first WHEN, and a text the rest."
    chain.add("inputs", comment, columns or ["infinity"])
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
            return f"{name} = {INVALID_CODE}"
        case Kind.NOMINAL:
            return ""


def _constants(has_texts: bool) -> list[str]:
    spaces = "".join(map(chr, SPACES))
    if has_texts:
        how, spelt = "in JSON's escapes", f"(SELECT key FROM json_each('{json.dumps({spaces: 0})}'))"
    else:  # only SQLite trims, so the others need no JSON
        how, spelt = "in UTF-8", f"CAST(x'{spaces.encode().hex()}' AS TEXT)"
    comment = "Only in SQLite may a column mix numbers with words, and only there is '1' unequal to 1."
    return [
        named("has_types", "'1' = 1", comment),
        named("infinity", as_double("CASE WHEN '1' = 1 THEN 'inf' ELSE '9e999' END")),
        named("digits", "'0123456789'"),
        named("spaces", spelt, f"The characters that Python trims, {how}."),
    ]


def _texts_of_numbers(chain: Chain, sources: Mapping[str, Input], spare_columns: int) -> dict[str, str]:
    """Each column's trimmed text. Where there is room it gets a name, which is shorter to repeat."""
    texts = {name: f"CASE WHEN NOT has_types THEN TRIM({as_text(name)}, spaces) END" for name in sources}
    if not 0 < len(texts) <= spare_columns:
        return texts
    names = {name: chain.column(f"{identifier(s.feature.name)}_text") for name, s in sources.items()}
    columns = map(named, names.values(), texts.values())
    chain.add("words", "In SQLite, a number's cell may hold text.", ["*", *columns], is_stored=False)
    return names


def _number(source: Input, cell: str, text: str) -> str:
    """Only a number passes the first test: NaN is above infinity, and so in SQLite is a word.

    SQLite converts most texts that spell a number as it compares them with one. A word that is no gap stays
    as it is, since a cast would make it 0, and `fault_of` finds it.
    """
    kind, codes = source.feature.kind, source.gap_numbers

    def unless_gap(number: str) -> str:
        gaps = " OR ".join(equals(number, kind, code) for code in codes)
        return f"CASE WHEN NOT ({gaps}) THEN {number} END" if codes else number

    # A column of 32-bit floats holds these codes inexactly, but shows them exactly.
    inexact = [sql_string(repr(code)) for code in codes if to_float32(code) != code]
    branches = [(f"has_types AND {among(as_text(cell), inexact)}", "NULL")] if inexact else []
    branches.append((f"{cell} <= infinity", unless_gap(as_double(cell))))
    words = wrapped(map(sql_string, sorted({*GAP_WORDS, *source.gap_texts})), INDENT + 2)
    branches.append((f"has_types OR {text} IN ({NEW_LINE}  {words})", "NULL"))
    branches.append((is_decimal(text), unless_gap(as_double(text))))
    branches += [(test, "NULL" if float(end) in codes else end) for test, end in infinities(text)]
    return case([*branches, ("", cell)])
