"""The `group` and the `time` of a spec that names none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kora_dsl.table import identifiers, spelling, timeline
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.categories import group_codes
from kora_dsl.table.cells import CellError, Coded, Value, as_coded
from kora_dsl.table.convert import cells_of, some_values
from kora_dsl.table.identifiers import Source, name_order, words_of

_FIRST_ROWS = 50
_FILLED_SHARE = 0.9  # a date that many rows lack, such as that of a death, tells the class
_BIRTH_WORDS = {"birth", "birthday", "birthdate", "born", "dob"}
_CLOCK_WORDS = {"t", "time", "timestamp", "ts", "millis", "micros", "seconds", "elapsed", "uptime", "epoch"}
_OPT_OUT = "`independent rows` turns this off"


def add_group_and_time(builder: TableBuilder, loosest: Source = Source.OTHER) -> None:
    """`loosest` is the last kind of source that may be taken for the group."""
    given = builder.spec
    if not given.group and not given.independent and (group := _find_group(builder, loosest)):
        builder.spec = replace(builder.spec, group=group)
        builder.notify(f'"{group}" is the `group`, since it is an ID whose values repeat; {_OPT_OUT}')
    if not given.time and (given.window or not given.independent) and (time := _find_time(builder)):
        builder.spec = replace(builder.spec, time=time)
        if not given.window:
            builder.notify(f'"{time}" is a date or time, so it is the `time` that splits go by; {_OPT_OUT}')
    builder.add_groups(gaps_allowed=not given.group)
    builder.add_times()


def _free_columns(builder: TableBuilder) -> Iterator[tuple[str, int]]:
    """Those with no other job. A column under `id` or `ignore` still says which rows belong together."""
    spec = builder.spec
    kept = {builder.positions[name]: name for name in (*spec.ignore, spec.id) if name in builder.positions}
    taken = {position for name, position in builder.positions.items() if kept.get(position) != name}
    for position, name in enumerate(builder.grid.header.names):
        if position not in taken and builder.name_counts[name] == 1 and not identifiers.is_unnamed(name):
            yield kept.get(position, name), position


def _best(builder: TableBuilder, found: Sequence[tuple[tuple[int, ...], str, int]]) -> str | None:
    if not found:
        return None
    _, name, position = min(found, key=lambda candidate: (candidate[0], name_order(candidate[1])))
    builder.positions[name] = position
    return name


def _find_group(builder: TableBuilder, loosest: Source) -> str | None:
    found = []
    for name, position in _free_columns(builder):
        words = words_of(name)
        source = identifiers.source_named(words)
        if name == builder.spec.id and source in (None, Source.PLACE):
            words, source = ["id"], Source.OTHER
        if source is None and loosest is Source.PLACE and _starts_with_codes(builder, position):
            source = Source.PLACE
        if source is None or source > loosest:
            continue
        with suppress(CellError):
            cells = as_coded(cells_of(builder.grid.column(position)))
            count, filled = identifiers.count_sources(words, cells), cells.count_filled()
            if 0 < count < filled and 2 * filled > builder.grid.rows and not _is_label(builder, cells):
                found.append(((source, count), name, position))
    if sum(not identifiers.is_source(name) for _, name, _ in found) > 1:  # several such are categories
        found = [one for one in found if identifiers.is_source(one[1]) or one[1] == builder.spec.id]
    return _best(builder, found)


def _starts_with_codes(builder: TableBuilder, position: int) -> bool:
    return identifiers.are_codes(some_values(builder.grid.values(position), slice(_FIRST_ROWS)))


def _is_label(builder: TableBuilder, cells: Coded) -> bool:
    """With one group for each class, the column is the label by another name."""
    if (labels := builder.roles.get("labels")) is None:
        return False
    changes = np.flatnonzero(np.diff(cells.codes, prepend=-2) | np.diff(labels, prepend=-2))
    groups = group_codes(cells._replace(codes=cells.codes[changes]), builder.notation, gaps_allowed=True)
    pairs = set(zip(groups.tolist(), labels[changes].tolist(), strict=True))
    return len(pairs) == len({label for _, label in pairs})


def is_clock(words: list[str]) -> bool:
    """Is it named as a logger's clock is? Among cases, such a column is more often a duration."""
    return bool(_CLOCK_WORDS.intersection(words[:1]))


def _find_time(builder: TableBuilder) -> str | None:
    """Days come before times of day, and then the column with the fewest gaps and the most values."""
    found = []
    for name, position in _free_columns(builder):
        words, column = words_of(name), builder.grid.values(position)
        first = some_values(column, slice(_FIRST_ROWS))
        is_sure = (builder.spec.window and is_clock(words)) or timeline.are_dates(first)
        if _BIRTH_WORDS.intersection(words) or not (is_sure or _starts_like_dates(words, first)):
            continue
        with suppress(CellError):
            times = timeline.read_times(cells_of(column, builder.notation), builder.notation)
            filled = times[~gaps] if (gaps := np.isnan(times)).any() else times
            is_filled = len(filled) >= _FILLED_SHARE * len(times) and filled.min() < filled.max()
            if is_filled and (is_sure or timeline.are_numbered_dates(words, filled)):
                distinct = 0 if builder.spec.window else len(np.unique(filled))
                found.append(((not timeline.has_days(first), -len(filled), -distinct), name, position))
    return _best(builder, found)


def _starts_like_dates(words: list[str], first: list[Value]) -> bool:
    value = next((value for value in first if value not in spelling.GAP_WORDS), "")
    number = spelling.read_amount(value) if isinstance(value, str) and value[:1].isdigit() else value
    return (
        isinstance(number, int | float)
        and 1e4 <= number < 1e20
        and timeline.are_numbered_dates(words, np.array([float(number)]))
    )
