"""Recognises the columns that name a row or its source, and so say nothing about a new one."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from kora_dsl.ir import Kind
from kora_dsl.table import timeline
from kora_dsl.table.cells import Cells, Coded, Value, as_coded, text_of
from kora_dsl.table.table import Column

ROW_NUMBER, ID, DATE = "a row number", "an ID", "a date or time"
RUN = "a run of whole numbers"
"""One that starts where no count of rows does, as ages from 20 to 44 would."""

_ENOUGH_ROWS = 10
_SAMPLED_VALUES = 1_000
_NO_ROW_NUMBERS_START = range(3, 100)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_WORD = re.compile(r"[^\W\d_]+|[#№]")
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "rowid", "mrn", "pid"}
_COUNTER_WORD = re.compile(r"row(names|num)?|index|idx|no|nr|num|number|serial|key|[#№]")
_COUNTED_ROW = re.compile(
    r"(sample|specimen|case|record|obs|observation|row|index|line)(id|no|nr|num|number)?"
)


class Source(IntEnum):
    """What a column's name says that rows come from. The first is the likeliest group."""

    PERSON = 0
    DEVICE = 1
    RECORDING = 2
    OTHER = 3
    """Anything else that has an ID."""
    PLACE = 4
    """As often a feature as a group."""


_SOURCES = {
    Source.PERSON: "patient|subject|subj|participant|person|individual|customer|client|user|account|member"
    "|volunteer|speaker|student|employee|driver|household|animal|email|respondent|player|athlete"
    "|writer|donor|borrower",
    Source.DEVICE: "device|machine|serial|asset|turbine",
    Source.RECORDING: "recording|rec|session|file",
    Source.PLACE: "site|hospital|clinic|centre|center|school|farm|station|batch|lot|run|trial|experiment"
    "|sensor|unit|engine|vehicle|operator",
}
_ALSO_KINDS = re.compile(
    "subject|animal|account|member|device|machine|asset|session|sensor|unit|engine|vehicle"
)
"""Such a column may hold kinds, as "tablet", rather than names."""
_CODE = re.compile(r"([^\W\d]+[- ]?)[0-9]+|()[0-9a-fA-F-]{16,}")
_MANY_CODES = 20
_NAMING = "id|no|nr|nbr|num|number|code|name|key|address|[#№]"
_SOURCE_NAME = re.compile(
    "|".join(
        f"(?P<{source.name}>{things}|(?:.* )?(?:{things}) ?(?:{_NAMING}))"
        for source, things in _SOURCES.items()
    )
)


def is_unnamed(name: str) -> bool:
    """Has the column no header, or the one that pandas or R makes up for none?"""
    return _UNNAMED.fullmatch(name) is not None


def words_of(name: str) -> list[str]:
    return _WORD.findall(_CAMEL_JOINT.sub(" ", name).lower())


def name_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts x2 before x10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _is_named_id(words: list[str]) -> bool:
    return bool(words) and not _ID_WORDS.isdisjoint((words[0], words[-1]))


def source_named(words: list[str]) -> Source | None:
    name = " ".join(words)
    if found := _SOURCE_NAME.fullmatch(name):
        source = Source[str(found.lastgroup)]
        return Source.OTHER if source is Source.PLACE and name.endswith("id") else source
    return Source.OTHER if _is_named_id(words) else None


def is_source(name: str) -> bool:
    return source_named(words_of(name)) is not None


def are_codes(values: Sequence[Value]) -> bool:
    """Are they all like P01 and P02, or like hashes? Many of those may be IDs, under any name."""
    found = [_CODE.fullmatch(value) if isinstance(value, str) else None for value in values if value != ""]
    return all(found) and len({code[1] for code in found if code}) == 1


def count_sources(words: list[str], cells: Cells) -> int:
    """How many people or things the column names; 0 if it holds measurements or kinds."""
    values = as_coded(cells).values
    names = set(map(text_of, values[:_SAMPLED_VALUES])) - {""}
    if any(re.fullmatch(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*", name) for name in names):
        return 0
    source = source_named(words)
    if source is None:
        least = _MANY_CODES if are_codes(list(names)) else math.inf
    elif all(len(name) == 1 or re.search("[0-9]", name) for name in names):
        least = 3 if source < Source.OTHER else 5
    else:
        least = math.inf if _ALSO_KINDS.fullmatch(" ".join(words)) else 5
    return len(names) + len(values[_SAMPLED_VALUES:-1]) if len(names) >= least else 0


def role_of(words: list[str], kind: Kind, cells: Cells) -> str | None:
    """What a column with these words in its name, and of this inferred kind, is, if it is no feature."""
    role = None
    if isinstance(cells, Coded):
        role = _text_role(words, cells) if kind is Kind.NOMINAL else None
    elif kind.is_numeric and not cells.unit:
        role = _number_role(words, cells.array)
    return ID if role in (None, RUN) and kind is not Kind.ORDINAL and names_sources(words, cells) else role


def names_sources(words: list[str], cells: Cells) -> bool:
    source = source_named(words)
    return source not in (None, Source.PLACE) and count_sources(words, cells) > 0


def _is_counter(words: list[str]) -> bool:
    """Is it named as row numbers and IDs are, but as some features are too?"""
    is_counted = _COUNTED_ROW.fullmatch("".join(words)) or source_named(words) is Source.PERSON
    return bool(words and (_COUNTER_WORD.fullmatch(words[-1]) or is_counted))


def _text_role(words: list[str], cells: Coded) -> str | None:
    is_named = _is_named_id(words) or _is_counter(words) or words[-1:] == ["name"]
    if len(cells.values) <= _ENOUGH_ROWS and not is_named:
        return None
    distinct = len(set(cells.values)) - 1
    share = 0.25 if _is_named_id(words) else 0.9
    return ID if distinct > max(2, share * cells.count_filled()) else None


def _number_role(words: list[str], column: Column) -> str | None:
    if timeline.are_numbered_dates(words, column):
        return DATE
    if len(column) < 3 or _has_fractions(column[:100]) or _has_fractions(column):
        return None
    low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    if _is_named_id(words):
        return ID if low <= high else None
    # A logger's counter may skip or repeat a few numbers, or start again.
    slack = len(column) // 20
    is_counter, is_long = _is_counter(words), len(column) >= _ENOUGH_ROWS
    if is_long and _COUNTED_ROW.fullmatch("".join(words)) and np.mean(np.diff(column) == 1) >= 0.8:
        return ROW_NUMBER
    is_run = abs(high - low + 1 - len(column)) <= slack
    if is_run + is_counter + is_long < 2:  # each of these alone is common in a real feature
        return None
    if len(np.unique(column)) < len(column) - slack:
        return None
    if not is_counter and low in _NO_ROW_NUMBERS_START:
        return RUN
    return ID if is_counter and not is_run else ROW_NUMBER


def _has_fractions(column: Column) -> bool:
    return bool((np.floor(column) < column).any())
