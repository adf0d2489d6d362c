"""The `group` and the `time` of a spec that names none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table import identifiers, spelling, timeline
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.categories import group_codes
from kora_dsl.table.cells import CellError, Coded, Numbers, Value, text_of
from kora_dsl.table.convert import cells_of
from kora_dsl.table.identifiers import Source, name_order, words_of
from kora_dsl.table.numeric import read_numbers
from kora_dsl.table.table import Column

_FEW_ROWS = 3
_ALIKE_SHARE, _COPIES_SHARE = 0.5, 1e-12
_COMPARED_ROWS = 50_000
_FILLED_SHARE = 0.9  # a date that many rows lack, such as that of a death, tells the class
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
_CLOCK_WORDS = {"t", "time", "timestamp", "ts", "millis", "micros", "seconds", "elapsed", "uptime", "epoch"}
_OPT_OUT = "`independent rows` turns this off"


class _Free(NamedTuple):
    """A column with no other job. One under `id` or `ignore` still says which rows belong together."""

    name: str
    position: int
    words: list[str]
    first: list[Value]

    @property
    def lead(self) -> Value:
        """The first value that is no gap."""
        return next((value for value in self.first if value not in spelling.GAP_WORDS), "")


_Ranked = tuple[tuple[int, ...], _Free]
"""The least is the best."""


def add_group_and_time(builder: TableBuilder, loosest: Source = Source.OTHER) -> None:
    """`loosest` is the last kind of source whose name alone makes a column the group."""
    given = builder.spec
    seeks_group = not given.group and not given.independent
    seeks_time = not given.time and (given.window or not given.independent)
    free = list(_free_columns(builder)) if seeks_group or seeks_time else []
    if seeks_group and (group := _find_group(builder, free, loosest)):
        builder.spec = replace(builder.spec, group=group)
        builder.notify(f'"{group}" is the `group`, since it is an ID whose values repeat; {_OPT_OUT}')
        if not (given.features or given.window or group in (*given.ignore, given.id)):
            builder.notify(
                f'so "{group}" is no feature; if new rows will have the same values, declare it as one'
            )
    if seeks_time and (time := _find_time(builder, [c for c in free if c.name != builder.spec.group])):
        builder.spec = replace(builder.spec, time=time)
        if not given.window:
            builder.notify(f'"{time}" is a date or time, so it is the `time` that splits go by; {_OPT_OUT}')
    builder.add_groups(gaps_allowed=not given.group)
    builder.add_times()


def _free_columns(builder: TableBuilder) -> Iterator[_Free]:
    spec = builder.spec
    kept = {builder.positions[name]: name for name in (*spec.ignore, spec.id) if name in builder.positions}
    taken = {position for name, position in builder.positions.items() if kept.get(position) != name}
    for position, name in enumerate(builder.grid.header.names):
        if position not in taken and not builder.is_duplicate(position) and not identifiers.is_unnamed(name):
            yield _Free(kept.get(position, name), position, words_of(name), builder.first_values(position))


def _best(builder: TableBuilder, found: Sequence[_Ranked]) -> str | None:
    if not found:
        return None
    _, column = min(found, key=lambda candidate: (candidate[0], name_order(candidate[1].name)))
    builder.positions[column.name] = column.position
    return column.name


def _find_group(builder: TableBuilder, free: list[_Free], loosest: Source) -> str | None:
    """By its name, or else by its values."""
    found: list[_Ranked] = []
    others = []
    for column in free:
        words, source = column.words, identifiers.source_named(column.words)
        if column.name == builder.spec.id and source in (None, Source.PLACE):
            words, source = ["id"], Source.OTHER
        if source is None or source > loosest:
            others.append(column)
        elif cells := _repeating(builder, column):
            count = identifiers.count_sources(words, source, cells)
            found += [((source, count), column)] if count else []
    has_other_features = len(free) > 1 or builder.spec.features or builder.spec.signals
    return _best(builder, found or (_ids_by_values(builder, others) if has_other_features else []))


def _ids_by_values(builder: TableBuilder, free: list[_Free]) -> list[_Ranked]:
    """Many codes, or many values that give the label away, may as well be the categories of a real feature.

    So they must also look issued, or have rows that are alike in the other columns.
    """
    labels = builder.roles.get("labels") if builder.spec.target and not builder.spec.window else None
    alike: list[_Ranked] = []
    issued: list[_Ranked] = []
    doubtful = []
    numeric = cache(lambda: _numeric_columns(builder, free))
    for column in free:
        if not identifiers.may_be_ids(column.first) or identifiers.names_kinds(column.words):
            continue
        may_tell = labels is not None and _may_give_labels_away(builder, column, labels)
        cells = _repeating(builder, column) if may_tell or identifiers.are_codes(column.first) else None
        if not cells or (count := len(set(cells.values) - spelling.GAP_WORDS)) < identifiers.MANY_IDS:
            continue
        tells = may_tell and identifiers.gives_labels_away(cells, builder.roles["labels"])
        if not tells and not (2 * count <= cells.count_filled() and identifiers.are_codes(cells.values)):
            continue
        is_number = spelling.read_amount(text_of(column.lead)) is not None
        shares = _shares_within(cells, [other for at, other in numeric().items() if at != column.position])
        if is_number and max(shares, default=1) < _COPIES_SHARE:
            continue  # copies make any feature's values repeat with their labels
        rank = (not tells, is_number, count)
        if 2 * sum(share < _ALIKE_SHARE for share in shares) > len(shares):
            alike.append((rank, column))
        elif identifiers.look_issued(cells.values):
            issued.append((rank, column))
        else:
            doubtful.append(column)
    found = alike or (issued if len(issued) == 1 else [])  # several columns of codes are categories
    if not found and (doubtful := [*(column for _, column in issued), *doubtful]):
        builder.notify(
            f'"{doubtful[0].name}" may be an ID whose values repeat; '
            "if new rows will have other values, make it the `group`"
        )
    return found


def _may_give_labels_away(builder: TableBuilder, column: _Free, labels: NDArray[np.int32]) -> bool:
    """A few rows are enough to rule out most columns. A date is the time instead."""
    pairs = set(zip(column.first, labels[: len(column.first)].tolist(), strict=False))
    seen = [value for value, _ in pairs if value not in spelling.GAP_WORDS]
    if len(set(seen)) < len(seen) or _starts_like_dates(column):
        return False
    if isinstance(column.first[0], str) and column.first[0]:
        return True
    with suppress(CellError):
        cells = cells_of(builder.grid.values(column.position))
        if isinstance(cells, Numbers) and cells.gaps is None:
            rows = _random_rows(len(labels))
            rows = rows[~np.isnan(cells.array[rows])]
            values, codes = np.unique(cells.array[rows], return_inverse=True)
            return len(values) < len(rows) and identifiers.has_one_label_each(codes, labels[rows])
    return True


@lru_cache(maxsize=1)
def _random_rows(count: int) -> NDArray[np.int64]:
    """If one row in 50 repeats a value, 20 sqrt(n) random rows hold some 8 such pairs."""
    return np.random.default_rng(0).choice(count, min(count, 20 * math.isqrt(count)), replace=False)


def _numeric_columns(builder: TableBuilder, free: list[_Free]) -> dict[int, Column]:
    """Those of the free and the declared columns that hold numbers, by position."""
    declared = [builder.positions[f.column] for f in builder.spec.features if f.formula is None]
    notation, found = builder.notation, {}
    for position in (*(column.position for column in free), *declared):
        first = set(builder.first_values(position)[:_FEW_ROWS]) - notation.numeric_gaps
        if all(not isinstance(value, str) or spelling.is_number(value) for value in first):
            with suppress(CellError):
                found[position] = read_numbers(cells_of(builder.grid.values(position), notation), notation)
    return found


def _shares_within(cells: Coded, others: list[Column]) -> list[float]:
    """For each other column but a row number: its variance within these groups, over its whole."""
    if not others:
        return []
    # Of a long table, some whole groups are enough.
    stride = min(len(cells.codes) // _COMPARED_ROWS, len(cells.values) // identifiers.MANY_IDS) or 1
    compared, shares = np.flatnonzero(cells.codes % stride == 0), []
    for numbers in others:
        rows = compared[np.isfinite(numbers[compared])]
        values = numbers[rows].astype(np.float64)
        groups = cells.codes[rows] + np.intp(1)  # a gap may be -1
        sizes = np.bincount(groups)
        spare = len(values) - np.count_nonzero(sizes)
        is_row_number = (np.floor(values) == values).all() and len(np.unique(values)) == len(values)
        if spare and values.min() < values.max() and not is_row_number:
            within = np.sum((values - np.bincount(groups, values)[groups] / sizes[groups]) ** 2)
            shares.append(float(within / spare / values.var(ddof=1)))
    return shares


def _repeating(builder: TableBuilder, column: _Free) -> Coded | None:
    """The column's cells, if most rows have a value, and some share one."""
    if builder.has_unique_texts(column.position):
        return None
    try:
        cells = builder.coded_at(column.position)
    except CellError:
        return None
    filled = cells.count_filled()
    repeats = len(set(cells.values)) - 1 < filled and 2 * filled > builder.grid.rows
    return cells if repeats and not _is_label(builder, cells) else None


def _is_label(builder: TableBuilder, cells: Coded) -> bool:
    """With one group for each class, the column is the label by another name."""
    labels = builder.roles.get("labels")
    some_names = set(cells.values[: identifiers.MANY_IDS]) - builder.notation.gap_texts - {""}
    if labels is None or len(some_names) > labels.max() + 2:
        return False
    groups = group_codes(cells, builder.notation, gaps_allowed=True)
    return identifiers.has_one_label_each(labels + 1, groups)  # a sample may have no label


def is_clock(words: list[str]) -> bool:
    """Is it named as a logger's clock is? Among cases, such a column is more often a duration."""
    return bool(_CLOCK_WORDS.intersection(words[:1]))


def _find_time(builder: TableBuilder, free: list[_Free]) -> str | None:
    """Days come before times of day, and then the column with the fewest gaps and the most values."""
    found, faults = [], []
    for column in free:
        name, position, words, first = column
        is_named = builder.spec.window and is_clock(words)
        if _BIRTH_WORDS.intersection(words) or not (is_named or _starts_like_dates(column)):
            continue
        try:
            values = first if timeline.has_days(first) else builder.coded_at(position).values
            is_sure = is_named or timeline.are_dates(values, words)
            times = builder.times_at(position)
        except CellError as fault:
            faults += [f'"{name}" is not the `time`: {builder.grid.place(fault.row)}: {fault.problem}']
            continue
        filled = times[~gaps] if (gaps := np.isnan(times)).any() else times
        is_filled = len(filled) >= _FILLED_SHARE * len(times) and filled.min() < filled.max()
        if is_filled and (is_sure or timeline.are_numbered_dates(words, filled)):
            distinct = 0 if builder.spec.window else np.count_nonzero(np.diff(np.sort(filled)))
            found.append(((not timeline.has_days(first), -len(filled), -int(distinct)), column))
    if faults and not found:
        builder.notify(f"{faults[0]}; correct it, or list it under `missing`")
    return _best(builder, found)


def _starts_like_dates(column: _Free) -> bool:
    value = column.lead
    number = spelling.read_amount(value) if isinstance(value, str) and value[:1].isdigit() else value
    if not isinstance(number, int | float):
        return timeline.are_dates(column.first)
    return 1e4 <= number < 1e20 and timeline.are_numbered_dates(column.words, np.array([float(number)]))
