"""The features of a spec that declares none: every other column that could be one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Feature, IsSet, Kind
from kora_dsl.table import identifiers, timeline
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, is_empty
from kora_dsl.table.convert import cells_of
from kora_dsl.table.inference import Inferred, infer_kind
from kora_dsl.table.numeric import Notation, to_float32
from kora_dsl.table.sources.grid import named_features, role_columns

_TELLING_ROWS = 200
_SERIAL_DATES = "is used as numbers, but may hold a spreadsheet's dates; `time` or `ignore` leaves it out"


class _Judged(NamedTuple):
    inferred: Inferred
    role: str | None
    """What the column is, if it may be no feature."""


@dataclass
class Inference:
    builder: TableBuilder
    left_out: dict[str, str] = field(default_factory=dict)
    """What each column that is no feature was taken for."""
    _judged: dict[int, _Judged] = field(default_factory=dict)

    def add_features(self) -> None:
        """They come in the order of their names, so that the order of the columns changes nothing."""
        builder, spec, names = self.builder, self.builder.spec, self.builder.grid.header.names
        named = {builder.positions[name]: name for name in named_features(spec) if name not in spec.ignore}
        taken = {names[builder.positions[name]] for name in (*role_columns(spec), *spec.ignore)}
        free = {at: named.get(at, name) for at, name in enumerate(names) if name not in taken}
        if len(free) > limits.FEATURES:
            limit = f"the limit is {limits.FEATURES:,} features"
            hint = "list the ones to use in a `features` block"
            raise KoraError(f"{builder.grid.name} has {len(free):,} columns to use, and {limit}", hint=hint)
        self._judge_numbers(free)
        flags = {c.feature for rule in spec.all_rules for c in rule.conditions if isinstance(c, IsSet)}
        for position in sorted(free, key=lambda position: identifiers.name_order(free[position])):
            with builder.checking(name := free[position]):
                if name in flags:
                    builder.add(Feature(name, Kind.FLAG), builder.cells_at(position))
                elif position in named:
                    self.add(name, *infer_kind(builder.cells_at(position), builder.notation))
                elif not identifiers.is_unnamed(name):
                    self.consider(name, position, is_only=len(free) == 1)
                elif not is_empty(builder.cells_at(position)):
                    called = f' ("{name}")' if name else ""
                    why = "it is unnamed, like a row number or row name"
                    builder.notify(f"left out column {position + 1}{called}: {why}")

    def _judge_numbers(self, names: dict[int, str]) -> None:
        """Ahead of their turn, so that threads can share the work."""
        builder, parsed = self.builder, self.builder.grid.parsed
        positions = [position for position in names if position in parsed]
        judged = builder.runner.map_here(
            lambda at: _judge(names[at], parsed[at], builder.notation), positions
        )
        self._judged = dict(zip(positions, judged, strict=True))

    def consider(self, name: str, position: int, is_only: bool) -> None:
        builder = self.builder
        if self._is_long_id(position):
            self.leave_out(name, identifiers.ID)
            return
        cells = builder.cells_at(position, builder.notation)
        judged = self._judged.pop(position, None) or _judge(name, cells, builder.notation)
        (kind, cells, remark), role = judged
        if role in (identifiers.ROW_NUMBER, identifiers.RUN) and is_only:
            remark = "looks like a row number, but is used because there is no other feature"
        elif role == identifiers.RUN:
            remark = "counts up like a row number, but is used as it starts elsewhere; `ignore` leaves it out"
        elif role:
            self.leave_out(name, role)
            return
        self.add(name, kind, cells, remark)

    def _is_long_id(self, position: int) -> bool:
        """Where every row has a text of its own, the first ones show whether those are names or amounts."""
        builder = self.builder
        if builder.has_unique_texts(position) and not builder.is_duplicate(position):
            with suppress(CellError):
                first = cells_of(builder.grid.values(position)[:_TELLING_ROWS])
                return _judge("", first, builder.notation).role == identifiers.ID
        return False

    def leave_out(self, column: str, role: str) -> None:
        self.left_out[column] = role
        self.builder.notify(
            f'left out "{column}": it looks like {role}; to use it, declare it in a `features` block'
        )

    def add(self, name: str, kind: Kind, cells: Cells, remark: str) -> None:
        if remark:
            self.builder.notify(f'"{name}" {remark}')
        levels = cells.levels if isinstance(cells, Coded) else ()
        levels = tuple(level for level in levels if not self.builder.notation.is_gap(level))
        kind = Kind.NOMINAL if kind is Kind.ORDINAL and not levels else kind
        self.builder.add_for_training(Feature(name, kind, levels), cells)


def _judge(name: str, cells: Cells, notation: Notation) -> _Judged:
    """It changes nothing, so it may run on any thread."""
    words = identifiers.words_of(name)
    if timeline.are_dates(cells.values, words) if isinstance(cells, Coded) else cells.are_dates:
        return _Judged(Inferred(Kind.NOMINAL, cells), identifiers.DATE)
    try:
        kind, cells, remark = infer_kind(cells, notation)
    except CellError:  # an ID may well mix numbers and words
        if not identifiers.names_sources(words, cells):
            raise
        kind, remark = Kind.NOMINAL, ""
    role = identifiers.role_of(words, kind, cells)
    if isinstance(cells, Numbers):
        if not cells.unit and timeline.may_be_serial_dates(cells.array):
            remark = _SERIAL_DATES
        if kind is Kind.FLOAT32:
            cells = cells._replace(array=to_float32(cells.array))
    return _Judged(Inferred(kind, cells, remark), role)
