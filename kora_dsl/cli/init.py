"""`kora init`"""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kora_dsl import limits
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, counted, display_width, name_list, printable
from kora_dsl.ir import Classifier, DataSource, Feature, Kind
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_data, format_feature, format_window
from kora_dsl.language.words import quote
from kora_dsl.table import identifiers
from kora_dsl.table.draft import Draft, are_samples, draft, folder_target, likely_gap_code
from kora_dsl.table.draft_signals import DRAFT_WINDOW
from kora_dsl.table.sources.files import Format, file_format
from kora_dsl.table.table import Column

_DATA_OPTIONS = {
    "encoding": "of a text file that is not UTF-8, such as cp1252",
    "separator": "between cells, if it is not a comma, tab, semicolon, bar or space",
    "decimal": "the decimal mark, where 1,234 could mean either thing",
    "sheet": "of a workbook",
}
_HINTS_HERE = {
    r"[;,] or (declare the feature|if these are classes).*": "",
    r"if it is a class, list the classes.*; else ": "",
    r"(declare|list) the (columns|ones) to use.*": "correct the table, or write a spec by hand",
    r"`rules normal`": "`--normal`",
    r"(`columns\b.*)": r"\1 (here: --columns A,B,C)",
    rf"(`(missing|{'|'.join(_DATA_OPTIONS)})\b.*)": r"\1 (here: --\2)",
}
_TALLY_NAMES = {"freq", "frequency", "count", "n"}
# The ranges of C's narrow types, less one value that marks a gap.
_NARROW_RANGES = ((0, 254), (-127, 127), (0, 65_534), (-32_767, 32_767))
_NAME_LENGTH = 25
_SHOWN_VALUES = 6
_COMMENT_COLUMN = 40

_WEIGHTED = """\
# Short rules with small whole points. The budget caps the comparisons in the whole model.
# `rules scorecard`, `rules kora` and `rules coral` are the other methods.
rules weighted { budget 30 }"""
_ON_SIGNALS = """\
# Kora chooses up to 16 statistics of a window, and rules with up to 90 comparisons of them.
rules weighted { budget 90; features 16 }"""
_NORMAL = """\
# With no target, all rows are taken for normal, and the rules say what is unusual.
rules normal { budget 90; false_alarms 1% }"""
_VOTE = """\
# The answer when no class leads: abstain, best, or class LABEL.
vote { otherwise abstain }"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, or a folder of recordings")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument("--target", metavar="COLUMN", help="the column to predict; a folder needs none")
    aim.add_argument("--normal", action="store_true", help="all rows are normal: learn what is unusual")
    parser.add_argument("--name", help="of the classifier (default: the file's name)")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--signals", action="store_true", help="the table's rows are a sensor's samples")
    form.add_argument("--rows", action="store_true", help="each row is a case, though it looks like a sample")
    parser.add_argument("--labels", choices=("folder", "name"), help="what tells the class of each file")
    parser.add_argument("--columns", metavar="A,B,C", help="the names, for a file with no header")
    for option, metavar, meaning in (
        ("ignore", "COLUMN", "a column to leave out"),
        ("missing", "TEXT", "marks a gap"),
    ):
        parser.add_argument(
            f"--{option}", action="append", default=[], metavar=metavar, help=f"{meaning}; repeatable"
        )
    for option, meaning in _DATA_OPTIONS.items():
        parser.add_argument(f"--{option}", help=meaning)
    parser.set_defaults(refuse=parser.error)


def run(arguments: Namespace) -> int:
    is_folder = arguments.data.is_dir()
    if not (arguments.target or arguments.normal or is_folder):
        arguments.refuse("the following arguments are required: --target, or else --normal")
    stem = arguments.data.resolve().name.partition(".")[0]
    name = arguments.name or re.sub(r"\W+", "_", stem)[:_NAME_LENGTH].strip("_") or "model"
    heading = [f"classifier {quote(name)}", _data_statement(arguments)]
    aim = "rules normal" if arguments.normal else f"target {quote(arguments.target or 'class')}"
    ignore = [f"ignore {quote(column)}" for column in dict.fromkeys(arguments.ignore)]
    try:
        spec = parse("\n".join([*heading, aim, *ignore]), "<options>")
        if is_folder and not (arguments.target or arguments.normal):
            spec = replace(spec, target=folder_target(spec, arguments.data))
        found = _draft(spec, arguments)
    except KoraError as error:
        raise _with_options_named(error) from None
    spec = found.spec
    rows = counted(found.table.rows, "sample" if spec.signals else "row")
    lines = [
        f"# A starter spec, from {rows}. Save it, adjust it, and give it to `kora train`.",
        heading[0],
        "",
        _commented(heading[1], "a relative path starts at this file's folder"),
        *([_commented(f"target {quote(spec.target)}", _class_counts(found))] if spec.target else []),
        *_role_lines(found),
        *ignore,
        "",
        *(_signal_lines(found) if spec.signals else _feature_lines(found)),
        "",
        _NORMAL if arguments.normal else f"{_ON_SIGNALS if spec.signals else _WEIGHTED}\n\n{_VOTE}",
        "",
        f"emit python, c  # also c-compact, {'json' if spec.signals else 'sql, json'}",
    ]
    print("\n".join(lines))
    return 0


def _draft(spec: Classifier, arguments: Namespace) -> Draft:
    """A table is drafted again as samples if its rows turn out to follow each other as samples do."""
    data = arguments.data
    if not (arguments.signals or data.is_dir() or file_format(data) is Format.WAV):
        notices: list[str] = []
        try:
            found = draft(spec, data, notices.append)
            if arguments.rows or not are_samples(found):
                return found
            notices.clear()
        finally:
            for notice in notices:
                console.notice(notice)
        console.notice(
            "the rows look like a sensor's samples; `--rows` drafts a spec that takes each as a case"
        )
    return draft(replace(spec, window=DRAFT_WINDOW), data, console.notice)


def _data_statement(arguments: Namespace) -> str:
    options = {name: getattr(arguments, name) for name in (*_DATA_OPTIONS, "labels")}
    options["separator"] = "\t" if arguments.separator == r"\t" else arguments.separator
    options["columns"] = tuple(map(str.strip, arguments.columns.split(","))) if arguments.columns else ()
    return format_data(DataSource(arguments.data.as_posix(), tuple(arguments.missing), **options))


def _with_options_named(error: KoraError) -> KoraError:
    """There is no spec yet, so a hint keeps only the fixes that can be made here, and says how."""
    faults = []
    for fault in error.diagnostics:
        hint = fault.hint
        for pattern, replacement in _HINTS_HERE.items():
            hint = re.sub(pattern, replacement, hint)
        faults.append(fault._replace(span=None, hint=hint))
    error.diagnostics = tuple(faults)
    return error


def _commented(statement: str, comment: str) -> str:
    return f"{statement}{' ' * max(2, _COMMENT_COLUMN - display_width(statement))}# {printable(comment)}"


def _some(items: Sequence[str]) -> str:
    return name_list([item if len(item) <= 30 else f"{item[:27]}..." for item in items], _SHOWN_VALUES)


def _class_counts(found: Draft) -> str:
    assert found.table.labels is not None
    counts = np.bincount(found.table.labels + 1)[1:]
    return _some([f"{label} ({count:,})" for label, count in zip(found.spec.classes, counts, strict=True)])


def _role_lines(found: Draft) -> Iterator[str]:
    spec, groups = found.spec, found.table.groups
    if spec.recording:
        yield _commented(f"recording {quote(spec.recording)}", "names an unbroken run of samples")
    if spec.group and groups is not None:
        # A spec that names its group must name one for each row, and one that names none finds it again.
        statement = f"{'# ' * found.has_ungrouped_rows}group {quote(spec.group)}"
        yield _commented(statement, f"{groups.max() + 1:,} of them; each stays together in every split")
    else:
        yield _commented("# group COLUMN", "keeps one patient's or device's rows together in every split")
    if spec.time:
        effect = "a jump in it ends a recording" if spec.signals else "splits go by stretches of it"
        yield _commented(f"time {quote(spec.time)}", effect)
    is_naming = (identifiers.ID, identifiers.ROW_NUMBER)
    naming = next(
        (name for name, why in found.left_out.items() if why in is_naming and not spec.signals), None
    )
    for column, why in found.left_out.items():
        why = f"looks like {why}" if why in (*is_naming, identifiers.DATE) else why
        if column == naming:
            yield _commented(f"id {quote(column)}", f"{why}; it names the rows in predictions")
        else:
            yield _commented(f"ignore {quote(column)}", why)


def _signal_lines(found: Draft) -> Iterator[str]:
    window = found.spec.window
    assert window is not None
    yield "# Set each range to the sensor's full scale. A sample is round(reading / step)."
    yield "signals {"
    for signal in found.spec.signals:
        remark = found.remarks.get(signal.column)
        yield _commented(f"  {format_feature(signal)}", remark) if remark else f"  {format_feature(signal)}"
    yield "}"
    span = f"{window.length / window.rate:.3g} s" if window.rate else "add `rate` in hertz if you know it"
    yield _commented(format_window(window), f"in samples; {span}")


def _feature_lines(found: Draft) -> Iterator[str]:
    yield "features {"
    for feature in found.spec.features:
        yield _feature_line(feature, found.table.columns[feature.name], found.remarks.get(feature.name))
    yield "}"


def _feature_line(feature: Feature, column: Column, remark: str | None) -> str:
    present = column[~np.isnan(column)].astype(np.float64)
    remarks = [f"{len(column) - len(present):,} missing"] if len(present) < len(column) else []
    if feature.kind is Kind.NOMINAL and feature.values:
        # A long list may be of people or addresses, and a spec gets shared.
        is_short = len(feature.values) <= 2 * _SHOWN_VALUES
        remarks.insert(0, _some(feature.values) if is_short else counted(len(feature.values), "value"))
        feature = replace(feature, values=())
    elif feature.kind.is_numeric and len(present):
        low, high = present.min(), present.max()
        remarks.insert(0, f"{low:.7g} to {high:.7g}")
        # Past 2**24, a float32 column no longer shows whether its values were whole.
        least, greatest = (-(2**23), 2**23) if feature.kind is Kind.FLOAT32 else limits.INTEGER_RANGE
        if least <= low and high <= greatest and (np.floor(present) == present).all():
            feature = replace(feature, kind=Kind.INTEGER)
            narrow = [f"{first}..{last}" for first, last in _NARROW_RANGES if first <= low and high <= last]
            if feature.name.lower() in _TALLY_NAMES and low >= 0:
                remarks.append("if it counts rows, make it the `weight` instead")
            remarks += [f"`integer {bounds}` is smaller in C" for bounds in narrow[:1]]
        if code := likely_gap_code(present):
            remarks.append(advice := f"if {code} marks a gap, add `missing {{{code}}}`")
            console.notice(f'"{feature.name}" has {code} far from its other values; {advice} to that feature')
    remarks += [remark] if remark else []
    statement = f"  {format_feature(feature)}"
    return _commented(statement, "; ".join(remarks)) if remarks else statement
