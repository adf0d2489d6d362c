"""Recognises the columns that name a row or its source, and so say nothing about a new one."""

from __future__ import annotations

import math
import re
import string
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Kind
from kora_dsl.table import spelling, timeline
from kora_dsl.table.cells import Cells, Coded, Value, as_coded, text_of
from kora_dsl.table.table import Column

ROW_NUMBER, ID, DATE = "a row number", "an ID", "a date or time"
RUN = "a run of whole numbers"
"""One that starts where no count of rows does, as ages from 20 to 44 would."""

MANY_IDS = 20
"""With fewer values, only its name can show that a column is an ID."""

_ENOUGH_ROWS = 10
_BEYOND_CHANCE = 10
_REPEATED_SHARE = 0.02  # fewer might not show in a sample of the rows
_SAMPLED_VALUES = 1_000
_NO_ROW_NUMBERS_START = range(3, 100)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_WORD = re.compile(r"[^\W\d_]+|[#№]")
_DIGITS = re.compile(r"([0-9]{1,18})")
_NO_DIGITS = str.maketrans("", "", string.digits)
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
_HASH = re.compile(r"[0-9a-fA-F-]{16,}")
_KIND_WORD = re.compile(
    "diagnosis|diag|dx|icd|procedure|category|cat|type|kind|class|grade|level|code|reason|purpose|status"
    "|error|fault|product|model|version|region|zone|country|state|occupation|industry|age|week|day|hour"
)
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")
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
    return _WORD.findall(name if name.islower() else _CAMEL_JOINT.sub(" ", name).lower())


def name_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts x2 before x10."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def _is_named_id(words: list[str]) -> bool:
    return bool(words) and not _ID_WORDS.isdisjoint((words[0], words[-1]))


def source_named(words: list[str]) -> Source | None:
    name = " ".join(words)
    if found := _SOURCE_NAME.fullmatch(name):
        source = Source[str(found.lastgroup)]
        return Source.OTHER if source is Source.PLACE and name.endswith("id") else source
    return Source.OTHER if _is_named_id(words) else None


def names_kinds(words: list[str]) -> bool:
    """Is it named as a column of categories is? Those may well be coded as IDs are."""
    return any(map(_KIND_WORD.fullmatch, words[-1:]))


def are_codes(values: Sequence[Value]) -> bool:
    """Are they all hashes, or all alike but for their digits, as P01 and P02 are?"""
    distinct = dict.fromkeys(values[:_SAMPLED_VALUES])
    texts = [value for value in distinct if type(value) is str and value not in spelling.GAP_WORDS]
    if not texts:
        return False
    shapes = "\0".join(texts).translate(_NO_DIGITS).split("\0")
    are_alike = len(set(shapes)) == 1 and not texts[0][0].isdigit()
    if not are_alike and not all(map(_HASH.fullmatch, texts)):
        return False
    return spelling.read_amount(texts[0]) is None and not timeline.are_dates(texts)


def look_issued(values: Sequence[Value]) -> bool:
    """Are they hashes, or codes of one width such as P001 and P002, as a register gives them out?"""
    texts = set(map(str, values)) - spelling.GAP_WORDS
    if len(set(map(len, texts))) != 1:
        return False
    return re.search("(?<![0-9])0[0-9]|[0-9]{4}", " ".join(texts)) is not None and are_codes(values)


def may_be_ids(values: Sequence[Value]) -> bool:
    """Are they text or whole numbers, as against flags or measurements?"""
    if not values or isinstance(values[0], bool):
        return False
    return not any(_FRACTION.match(value) if isinstance(value, str) else value % 1 for value in set(values))


def has_one_label_each(codes: NDArray[Any], labels: NDArray[np.int32]) -> bool:
    """Do all rows with one code have one label?"""
    label_of = np.empty(codes.max(initial=0) + 1, np.int32)
    label_of[codes] = labels
    return bool((label_of[codes] == labels).all())


def gives_labels_away(cells: Coded, labels: NDArray[np.int32]) -> bool:
    """Has each value one label, as a patient has? Rules could learn those by heart.

    A number can also decide the label as a measurement does, but then neighbouring numbers mostly agree.
    """
    filled = np.array([value not in spelling.GAP_WORDS for value in cells.values])[cells.codes]
    codes, labels = cells.codes[filled], labels[filled]
    if not has_one_label_each(codes, labels):
        return False
    used, rows = np.unique(codes, return_index=True)
    counts = np.bincount(labels[rows])
    chance = 1 - float(np.sum((counts / len(used)) ** 2))  # that two values differ in label
    repeats = len(codes) - len(used)
    if repeats * chance < _BEYOND_CHANCE or repeats < _REPEATED_SHARE * len(codes) or 1 in counts:
        return False
    numbers = [spelling.read_amount(text_of(cells.values[code])) for code in used]
    if None in numbers:
        return True
    changes = np.count_nonzero(np.diff(labels[rows][np.argsort(np.array(numbers))]))
    return bool(changes >= max(_BEYOND_CHANCE, 2 / 3 * chance * len(used)))


def count_sources(words: list[str], source: Source, cells: Cells) -> int:
    """How many people or things the column names; 0 if it holds measurements or kinds."""
    values = as_coded(cells).values
    names = set(map(text_of, values[:_SAMPLED_VALUES])) - {""}
    if any(map(_FRACTION.fullmatch, names)):
        return 0
    if all(len(name) == 1 or re.search("[0-9]", name) for name in names):
        least: float = 3 if source < Source.OTHER else 5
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
    return source is not None and source < Source.PLACE and count_sources(words, source, cells) > 0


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
    if len(column) < 3 or _has_fractions(column[:_ENOUGH_ROWS]):
        return None
    low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
    if _is_named_id(words):
        return ID if low <= high and not _has_fractions(column) else None
    # A logger's counter may skip or repeat a few numbers, or start again.
    slack = len(column) // 20
    is_counter, is_long = _is_counter(words), len(column) >= _ENOUGH_ROWS
    is_run = abs(high - low + 1 - len(column)) <= slack
    if is_run + is_counter + is_long < 2 or _has_fractions(column):  # each alone is common in a real feature
        return None
    if is_long and _COUNTED_ROW.fullmatch("".join(words)) and np.mean(np.diff(column) == 1) >= 0.8:
        return ROW_NUMBER
    if len(np.unique(column)) < len(column) - slack:
        return None
    if not is_counter and low in _NO_ROW_NUMBERS_START:
        return RUN
    return ID if is_counter and not is_run else ROW_NUMBER


def _has_fractions(column: Column) -> bool:
    return bool(np.count_nonzero(np.floor(column) < column))
