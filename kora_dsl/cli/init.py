"""`kora init`"""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kora_dsl import limits
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, display_width, name_list, printable
from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_feature
from kora_dsl.language.words import quote, string_literal
from kora_dsl.table import identifiers
from kora_dsl.table.reading import survey
from kora_dsl.table.table import Column, Table

_DATA_OPTIONS = {
    "encoding": "of a text file that is not UTF-8, such as cp1252",
    "separator": "between cells, if it is not a comma, tab, semicolon, bar or space",
    "decimal": "the decimal mark, where 1,234 could mean either thing",
    "sheet": "of a workbook",
}
# The ranges of C's narrow types, less one value that marks a gap.
_NARROW_RANGES = ((0, 254), (-127, 127), (0, 65_534), (-32_767, 32_767))
_NAME_LENGTH = 25
_SHOWN_VALUES = 6
_COMMENT_COLUMN = 40

_CLOSING = """\
# Short rules with small whole points. The budget caps the comparisons in the whole model.
# `rules kora` and `rules coral` are the other methods.
rules weighted { budget 30 }

# The answer when no class leads: abstain, best, or class LABEL.
vote { otherwise abstain }

emit python, c  # also sql, json"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, Parquet or xlsx file")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    parser.add_argument("--name", help="of the classifier (default: the file's name)")
    for option, metavar, meaning in (
        ("ignore", "COLUMN", "a column to leave out"),
        ("missing", "TEXT", "marks a gap"),
    ):
        parser.add_argument(
            f"--{option}", action="append", default=[], metavar=metavar, help=f"{meaning}; repeatable"
        )
    for option, meaning in _DATA_OPTIONS.items():
        parser.add_argument(f"--{option}", help=meaning)


def run(arguments: Namespace) -> int:
    name = arguments.name or re.sub(r"\W+", "_", arguments.data.stem)[:_NAME_LENGTH].strip("_") or "model"
    heading = [
        f"classifier {quote(name)}",
        "",
        _data_statement(arguments),
        f"target {quote(arguments.target)}",
    ]
    ignore = [f"ignore {quote(column)}" for column in dict.fromkeys(arguments.ignore)]
    try:
        spec, table, left_out = survey(
            parse("\n".join(heading + ignore), "<options>"), arguments.data, console.notice
        )
    except KoraError as error:
        raise _with_options_named(error) from None
    lines = [
        f"# A starter spec, from {table.rows:,} rows. Save it, adjust it, and give it to `kora train`.",
        *heading[:2],
        _commented(heading[2], "a relative path starts at this file's folder"),
        _commented(heading[3], _class_counts(spec, table)),
        *_left_out_lines(left_out),
        *ignore,
        "",
        "features {",
        *(_feature_line(feature, table.columns[feature.name]) for feature in spec.features),
        "}",
        "",
        _CLOSING,
    ]
    print("\n".join(lines))
    return 0


def _data_statement(arguments: Namespace) -> str:
    options = [f"missing {', '.join(map(string_literal, arguments.missing))}"] if arguments.missing else []
    for option in _DATA_OPTIONS:
        if (value := getattr(arguments, option)) is not None:
            options.append(f"{option} " + string_literal("\t" if value == r"\t" else value))
    statement = f"data {string_literal(arguments.data.as_posix())}"
    return f"{statement} {{ {'; '.join(options)} }}" if options else statement


def _with_options_named(error: KoraError) -> KoraError:
    """There is no spec yet, so a hint that names a `data` option also says how to give it here."""
    faults = []
    for fault in error.diagnostics:
        if option := re.search(rf"`(missing|{'|'.join(_DATA_OPTIONS)})\b", fault.hint):
            fault = fault._replace(hint=f"{fault.hint} (here: --{option[1]})")
        faults.append(fault._replace(span=None))
    error.diagnostics = tuple(faults)
    return error


def _commented(statement: str, comment: str) -> str:
    return f"{statement}{' ' * max(2, _COMMENT_COLUMN - display_width(statement))}# {printable(comment)}"


def _some(items: Sequence[str]) -> str:
    return name_list([item if len(item) <= 30 else f"{item[:27]}..." for item in items], _SHOWN_VALUES)


def _class_counts(spec: Classifier, table: Table) -> str:
    assert table.labels is not None
    counts = np.bincount(table.labels)
    return _some([f"{label} ({count:,})" for label, count in zip(spec.classes, counts, strict=True)])


def _left_out_lines(left_out: Mapping[str, str]) -> Iterator[str]:
    naming = next((column for column, role in left_out.items() if role != identifiers.DATE), None)
    for column, role in left_out.items():
        if column == naming:
            yield _commented(f"id {quote(column)}", f"looks like {role}; it names the rows in all output")
        else:
            yield _commented(f"ignore {quote(column)}", f"looks like {role}")
    yield _commented("# group COLUMN", "keeps one patient's rows together in every split")


def _feature_line(feature: Feature, column: Column) -> str:
    present = column[~np.isnan(column)].astype(np.float64)
    remarks = [f"{len(column) - len(present):,} missing"] if len(present) < len(column) else []
    if feature.kind is Kind.NOMINAL and feature.values:
        remarks.insert(0, _some(feature.values))
    elif feature.kind.is_numeric and len(present):
        low, high = present.min(), present.max()
        remarks.insert(0, f"{low:.7g} to {high:.7g}")
        # Past 2**24, a float32 column no longer shows whether its values were whole.
        least, greatest = (-(2**23), 2**23) if feature.kind is Kind.FLOAT32 else limits.INTEGER_RANGE
        if least <= low and high <= greatest and (np.floor(present) == present).all():
            feature = replace(feature, kind=Kind.INTEGER)
            narrow = [f"{first}..{last}" for first, last in _NARROW_RANGES if first <= low and high <= last]
            remarks += [f"`integer {bounds}` is smaller in C" for bounds in narrow[:1]]
    statement = f"  {format_feature(replace(feature, values=()))}"
    return _commented(statement, "; ".join(remarks)) if remarks else statement
