"""Recognises dates and times, and puts them in order."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, in_seconds, shown
from kora_dsl.table.numeric import Notation, read_numbers
from kora_dsl.table.table import Column
from kora_dsl.table.units import without_unit

Times = NDArray[np.float64]

_DAY_SECONDS = 86_400
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "day", "t", "ts", "epoch", "created", "updated"}
_DURATION_WORDS = {"duration", "length", "wait", "waiting", "delay", "runtime", "lap", "spent"}
_OVER_A_DAY = re.compile(r"^(-?\d+ day|(2[5-9]|[3-9]\d|[1-9]\d\d+):)", re.MULTILINE)
_SERIAL_WORD = re.compile(".*(date|datum)|datetime|timestamp|dt|dob|born|birth(day)?|day|fecha|at|on|when")
_EVENT_WORD = re.compile("start|started|end|ended|opened|closed|created|updated|joined|issued|admitted|hired")
_UNIX_TIMES = [(6e8 * scale, 4e9 * scale) for scale in (1, 1e3, 1e6, 1e9)]
_SERIAL_DAYS = (10_000, 73_000)  # a spreadsheet's days, from 1927 to 2099
_LIKELY_SERIAL_DAYS = (25_569, 54_789)  # from 1970 to 2050
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?:[12]\d{3}|0001|9999)"  # databases mark an open start or end with the last two
_DAY = rf"""
    (?:[a-z]{{3,9}},?\ )?
    (?P<day> {_YEAR}([-/.])\d\d?\2\d\d? | \d\d?([-/.])\d\d?\3(?:{_YEAR}|\d\d)
      | \d\d?(?:st|nd|rd|th|\.)?[-/\ ]?{_MONTH}[-/,\ ]*\d{{2,4}} | {_MONTH}\ \d\d?(?:st|nd|rd|th)?,?\ \d{{4}}
      | (?:19|20)\d\d(?:-(?:0\d|1[0-2]) | [-\ ]?(?:Q[1-4]|W[0-5]\d)) | {_MONTH}[-\ ](?:19|20)\d\d
      | \d{{4}}年\d\d?月\d\d?日 | (?:19|20)\d{{6}}(?=T) )
"""
_LAST_DAY = r"(?:/\d{4}-\d\d-\d\d)"  # of a stretch, such as a week
_CLOCK = r"""
    (?P<hour>\d\d?) (?: (?::|(?=\d)) (?P<minute>\d\d) (?: :? (?P<second>\d\d(?:[.,]\d+)?) )? )?
    (?:\ ?(?P<half>[ap])m)? \ ?(?: [a-z]{1,4} | (?P<zone>[-+]\d\d) (?::?(?P<zone_minute>\d\d))? )?
"""
_MOMENT = re.compile(
    rf"""(?: {_DAY} (?: T | ,?\ (?=\d\d?:|[0-2]\d$) | {_LAST_DAY}?$ )
           | (?= \d\d?:\d\d: | \d\d:\d\d | \d\d?:.*[ap]m$ ) ) (?:{_CLOCK})?""",
    re.VERBOSE | re.IGNORECASE,
)


def are_dates(values: Sequence[Value], words: Sequence[str] = ()) -> bool:
    """Are most of a column's first few values dates or times of day? `words` are those of its name."""
    filled = list(filterfalse(spelling.GAP_WORDS.__contains__, values[:50]))
    if not any(map(_is_moment, filled[:5])) or 2 * sum(map(_is_moment, filled)) <= len(filled):
        return False
    if spelling.read_duration(str(filled[0])) is None:
        return True
    # 2:00:00 is a duration under such a name, or beside 27:00:00 or "1 day, 3:00:00".
    return _DURATION_WORDS.isdisjoint(words) and not _OVER_A_DAY.search("\n".join(map(str, values)))


def _is_moment(value: Value) -> bool:
    return type(value) is str and len(value) >= len("1:00") and _MOMENT.fullmatch(value[:80]) is not None


def has_days(values: Sequence[Value]) -> bool:
    """As against times of day alone."""
    return not any((found := _MOMENT.fullmatch(str(value))) and not found["day"] for value in values[:5])


def are_numbered_dates(words: Sequence[str], column: Column) -> bool:
    """Are they all like 20240131? Or, under a name with these words, Unix times or a spreadsheet's days?"""
    if len(column) and column[0] < _SERIAL_DAYS[0]:  # the least of the spans below
        return False
    if _are_calendar_days(column):
        return True
    if _within(column, _UNIX_TIMES[1]) and not (column % 1000 > 0).any():  # as pandas writes JSON
        return True
    spans = [(19000101, 21001231), *_UNIX_TIMES] if _TIME_WORDS.intersection(words) else []
    if "date" in words or (any(map(_SERIAL_WORD.fullmatch, words[-1:])) and "per" not in words):
        spans.append(_SERIAL_DAYS)
    if any(map(_EVENT_WORD.fullmatch, words[-1:])):
        spans.append(_LIKELY_SERIAL_DAYS)
    return any(_within(column, span) for span in spans)


def may_be_serial_dates(column: Column) -> bool:
    """Nothing in the numbers tells a spreadsheet's days from, say, salaries. 0 or -1 may be no date."""
    return all(_within(part[part > 0], _LIKELY_SERIAL_DAYS) for part in (column[:50], column))


def _within(column: Column, span: tuple[float, float]) -> bool:
    low, high = span
    if not len(column) or column[0] < low or column[0] > high:
        return False
    return bool(low <= np.fmin.reduce(column) and np.fmax.reduce(column) <= high)


def _are_calendar_days(column: Column) -> bool:
    if not _within(column, (19000101, 21001231)):
        return False
    month, day = np.divmod(column[~np.isnan(column)].astype(np.float64) % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day % 1 == 0)).all())


def read_times(cells: Cells, notation: Notation) -> Times:
    """Dates as seconds since 1970, and numbers as they are. A gap is NaN."""
    if not (cells.are_dates if isinstance(cells, Numbers) else are_dates(cells.values)):
        cells = without_unit(cells, notation) if isinstance(cells, Coded) else cells
        times = read_numbers(cells, notation).astype(np.float64, copy=False)
        return np.where(np.isinf(times), np.nan, times) if np.isinf(times).any() else times
    if isinstance(cells, Numbers):
        times = in_seconds(cells.array.astype(np.result_type(cells.array, "M8[s]")) - np.datetime64(0, "s"))
    else:
        times = _written_times(cells, notation)
    for text in filter(spelling.moment_texts, notation.gap_texts):  # however the column spells that date
        with suppress(ValueError):
            times[times == _seconds(text, day_first=True)] = np.nan
    return times


def _written_times(cells: Coded, notation: Notation) -> Times:
    texts = ["" if v in spelling.GAP_WORDS or notation.is_gap(v) else str(v) for v in cells.values]
    starts_with_day = any(re.match(r"\D*\d\d?[-/.]\d", text) for text in texts[:50])
    readings, faults = [], []
    for day_first in (True, False) if starts_with_day else (True,):
        try:
            readings.append(_parsed(cells, texts, day_first))
        except CellError as fault:
            faults.append(fault)
    if not readings:
        raise max(faults, key=lambda fault: fault.row)
    # Where every date reads both ways, 1/2, 1/3 and 1/4 are three days in a row rather than three months.
    return cells.by_row(min(readings, key=lambda times: float(np.fmax.reduce(times) - np.fmin.reduce(times))))


def _parsed(cells: Coded, texts: list[str], day_first: bool) -> Times:
    times = np.full(len(texts), np.nan)
    for position, text in enumerate(texts):
        try:
            times[position] = _seconds(text, day_first) if text else np.nan
        except (ValueError, OverflowError):
            hint = "write every date in one way, such as 2024-01-31 14:30"
            raise CellError(
                cells.first_row([position]), f"{shown(text)} is not a date or time", hint
            ) from None
    return times


def _seconds(text: str, day_first: bool) -> float:
    if not (found := _MOMENT.fullmatch(text)):
        raise ValueError(text)
    hour, minute = int(found["hour"] or 0), int(found["minute"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] in "pP")
    if zone := found["zone"]:
        hour, minute = hour - int(zone), minute - int(zone[0] + (found["zone_minute"] or "0"))
    second, _, fraction = (found["second"] or "0").replace(",", ".").partition(".")
    days = _days(found["day"].lower(), day_first) if found["day"] else 0
    return days * _DAY_SECONDS + hour * 3600 + minute * 60 + int(second) + float(f"0.{fraction}0")


@lru_cache(maxsize=4096)  # many rows share a day
def _days(text: str, day_first: bool) -> int:
    parts = re.findall(r"\d+", text)
    if named := re.search("|".join(_MONTHS), text):
        day, month, year = parts[0] if parts[1:] else "1", str(_MONTHS.index(named[0]) + 1), parts[-1]
    elif "w" in text:
        year, month, day = str(datetime.date.fromisocalendar(int(parts[0]), int(parts[1]), 1)).split("-")
    elif "q" in text:
        year, month, day = parts[0], str(3 * int(parts[1]) - 2), "1"
    elif len(parts[0]) == 8:
        year, month, day = text[:4], text[4:6], text[6:]
    elif len(parts[0]) == 4:
        year, month, day, *_ = *parts, "1"
    else:
        day, month, year = parts if day_first or "." in text else (parts[1], parts[0], parts[2])
    century = 0 if len(year) > 2 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    return (datetime.date(century + int(year), int(month), int(day)) - datetime.date(1970, 1, 1)).days
