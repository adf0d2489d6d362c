"""Recognises the columns that name or date a row, and so say nothing about a new one."""

from __future__ import annotations

import re

import numpy as np

from kora_dsl.ir import Kind
from kora_dsl.table import spelling
from kora_dsl.table.cells import Cells, Coded
from kora_dsl.table.table import Column

ROW_NUMBER, ID, DATE = "a row number", "an ID", "a date or time"
RUN = "a run of whole numbers"
"""One that starts where no count of rows does, as ages from 20 to 44 would."""

_ENOUGH_ROWS = 10
_NO_ROW_NUMBERS_START = range(3, 100)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_WORD = re.compile(r"[^\W\d_]+|[#№]")
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "rowid", "mrn"}
_COUNTER_WORD = re.compile(r"row(names|num)?|index|idx|no|nr|num|number|serial|key|[#№]")
_COUNTED_THING = re.compile(
    r"(patient|subject|participant|person|customer|client|user|account|sample|specimen|case|record"
    r"|obs|observation)(id|no|nr)?"
)
_DATE_WORDS = {"date", "time", "timestamp", "datetime", "day", "t", "ts", "epoch", "created", "updated"}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"""
    (?:[a-z]{{3,9}},?\ )?
    (?: [12]\d{{3}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2(?:[12]\d)?\d\d | (?:19|20)\d\d-(?:0\d|1[0-2])
      | \d\d?(?:st|nd|rd|th|\.)?[-/\ ]?{_MONTH}[-/,\ ]*\d{{2,4}} | {_MONTH}\ \d\d?(?:st|nd|rd|th)?,?\ \d{{4}}
      | \d{{4}}年\d\d?月\d\d?日 | (?:19|20)\d{{6}}(?=T) )
"""
_ZONE = r"\ ?(?:[a-z]{1,4}|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"(?:\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|(?<=T)\d{{2,6}})(?:\ ?[ap]m)?(?:{_ZONE})?"
_DATE = re.compile(
    rf"{_DAY}(?:(?:T|,?\ ){_CLOCK})? | (?=\d\d?:\d\d:|\d\d:\d\d|.*[ap]m$){_CLOCK}", re.VERBOSE | re.IGNORECASE
)


def is_unnamed(name: str) -> bool:
    """Has the column no header, or the one that pandas or R makes up for none?"""
    return _UNNAMED.fullmatch(name) is not None


def words_of(name: str) -> list[str]:
    return _WORD.findall(_CAMEL_JOINT.sub(" ", name).lower())


def is_named_id(words: list[str]) -> bool:
    return bool(words) and not _ID_WORDS.isdisjoint((words[0], words[-1]))


def _is_counter(words: list[str]) -> bool:
    """Is it named as row numbers and IDs are, but as some features are too?"""
    return bool(words and (_COUNTER_WORD.fullmatch(words[-1]) or _COUNTED_THING.fullmatch("".join(words))))


def holds_dates(cells: Cells) -> bool:
    if not isinstance(cells, Coded):
        return False
    sample = [str(value)[:80] for value in cells.values[:50] if value not in spelling.GAP_WORDS]
    if not any(map(_DATE.fullmatch, sample[:5])):
        return False
    return 2 * sum(_DATE.fullmatch(text) is not None for text in sample) > len(sample)


def role_of(words: list[str], kind: Kind, cells: Cells) -> str | None:
    """What a column with these words in its name, and of this inferred kind, is, if it is no feature."""
    if isinstance(cells, Coded):
        return _text_role(words, cells) if kind is Kind.NOMINAL else None
    return _number_role(words, cells.array) if kind.is_numeric else None


def _text_role(words: list[str], cells: Coded) -> str | None:
    is_named = is_named_id(words) or _is_counter(words) or words[-1:] == ["name"]
    if len(cells.values) <= _ENOUGH_ROWS and not is_named:
        return None
    distinct = len(set(cells.values)) - 1
    share = 0.25 if is_named_id(words) else 0.9
    return ID if distinct > max(2, share * _count_filled(cells)) else None


def _count_filled(cells: Coded) -> int:
    if cells.values.count("") == 1:
        return int(np.count_nonzero((cells.codes >= 0) & (cells.codes < len(cells.values) - 1)))
    return int(cells.totals()[[value != "" for value in cells.values]].sum())


def _number_role(words: list[str], column: Column) -> str | None:
    if not _DATE_WORDS.isdisjoint(words) and _are_dates(column, "date" in words):
        return DATE
    if len(column) < 3 or _has_fractions(column[:100]):
        return None
    if _are_calendar_days(column[:100]) and _are_calendar_days(column):
        return DATE
    if is_named_id(words):
        return None if _has_fractions(column) or np.isnan(column).all() else ID
    is_counter = _is_counter(words)
    is_run = float(column.max()) - float(column.min()) == len(column) - 1
    is_long = len(column) >= _ENOUGH_ROWS
    if is_run + is_counter + is_long < 2:  # each of these alone is common in a real feature
        return None
    if _has_fractions(column) or len(np.unique(column)) < len(column):
        return None
    if not is_counter and int(column.min()) in _NO_ROW_NUMBERS_START:
        return RUN
    return ID if is_counter and not is_run else ROW_NUMBER


def _has_fractions(column: Column) -> bool:
    return bool((np.floor(column) < column).any())


def _are_calendar_days(column: Column) -> bool:
    """Are they all like 20240131, with a month and a day that exist?"""
    days = column[~np.isnan(column)]
    if not len(days) or days.min() < 19000101 or days.max() > 21001231:
        return False
    month, day = np.divmod(days.astype(np.int64) % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _are_dates(column: Column, may_be_serial: bool) -> bool:
    """Are they all like 20240131, all Unix times in seconds or milliseconds, or all a spreadsheet's days?"""
    low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    spans = [(19000101, 21001231), (6e8, 4e9), (6e11, 4e12)] + [(10_000, 73_000)] * may_be_serial
    return any(first <= low and high <= last for first, last in spans)
