"""The features of a spec that declares none: every other column that could be one."""

from __future__ import annotations

from dataclasses import dataclass, field

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Feature, IsSet, Kind
from kora_dsl.table import identifiers, timeline
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, is_empty
from kora_dsl.table.inference import infer_kind
from kora_dsl.table.sources.grid import named_features, role_columns


@dataclass
class Inference:
    builder: TableBuilder
    left_out: dict[str, str] = field(default_factory=dict)
    """What each column that is no feature was taken for."""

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

    def consider(self, name: str, position: int, is_only: bool) -> None:
        builder = self.builder
        cells = builder.cells_at(position, builder.notation)
        if timeline.are_dates(cells.values) if isinstance(cells, Coded) else cells.are_dates:
            self.leave_out(name, identifiers.DATE)
            return
        words = identifiers.words_of(name)
        try:
            kind, cells, remark = infer_kind(cells, builder.notation)
        except CellError:  # an ID may well mix numbers and words
            if not identifiers.names_sources(words, cells):
                raise
            kind, remark = Kind.NOMINAL, ""
        role = identifiers.role_of(words, kind, cells)
        if role in (identifiers.ROW_NUMBER, identifiers.RUN) and is_only:
            remark = "looks like a row number, but is used because there is no other feature"
        elif role == identifiers.RUN:
            remark = "counts up like a row number, but is used as it starts elsewhere; `ignore` leaves it out"
        elif role:
            self.leave_out(name, role)
            return
        elif isinstance(cells, Numbers) and not cells.unit and timeline.may_be_serial_dates(cells.array):
            remark = (
                "is used as numbers, but may hold a spreadsheet's dates; `time` or `ignore` leaves it out"
            )
        self.add(name, kind, cells, remark)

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
