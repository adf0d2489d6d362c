"""The features of a spec that declares none: every other column that could be one."""

from __future__ import annotations

from kora_dsl.ir import Feature, IsSet, Kind
from kora_dsl.table import identifiers
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.cells import Cells, Coded, is_empty
from kora_dsl.table.header import named_features, refuse_too_many, role_columns
from kora_dsl.table.inference import infer_kind


def add_inferred_features(builder: TableBuilder) -> None:
    spec, grid = builder.spec, builder.grid
    named = {builder.positions[name]: name for name in named_features(spec) if name not in spec.ignore}
    taken = set(builder.positions.values()) - named.keys()
    taken.update(builder.positions[name] for name in role_columns(spec))
    free = [position for position in range(len(grid.header)) if position not in taken]
    refuse_too_many(len(free), grid.name)
    flags = {c.feature for rule in spec.all_rules for c in rule.conditions if isinstance(c, IsSet)}
    for position in free:
        name = named.get(position, grid.header[position])
        with builder.checking(name):
            cells = builder.cells_at(position)
            if name in flags:
                builder.add(Feature(name, Kind.FLAG), cells)
            elif position in named or not identifiers.is_unnamed(name):
                _add_inferred(builder, name, cells, keep=position in named, is_only=len(free) == 1)
            elif not is_empty(cells):
                called = f' ("{name}")' if name else ""
                builder.notify(
                    f"left out column {position + 1}{called}: it is unnamed, like a row number or row name"
                )


def _add_inferred(builder: TableBuilder, name: str, cells: Cells, *, keep: bool, is_only: bool) -> None:
    if not keep and identifiers.holds_dates(cells):
        builder.leave_out(name, identifiers.DATE)
        return
    kind, cells, remark = infer_kind(cells, builder.notation)
    words = identifiers.words_of(name)
    role = None if keep else identifiers.role_of(words, kind, cells)
    if role in (identifiers.ROW_NUMBER, identifiers.RUN) and is_only:
        remark = "looks like a row number, but is used because there is no other feature"
    elif role == identifiers.RUN:
        remark = "counts up like a row number, but is used as it starts elsewhere; `ignore` leaves it out"
    elif role:
        builder.leave_out(name, role)
        return
    elif kind is Kind.NOMINAL and not keep and identifiers.is_named_id(words):
        remark = (
            "is named like an ID, but is used because its values repeat; `group` or `ignore` leaves it out"
        )
    if remark:
        builder.notify(f'"{name}" {remark}')
    levels = (
        [level for level in cells.levels if not builder.notation.is_gap(level)]
        if isinstance(cells, Coded)
        else []
    )
    kind = Kind.NOMINAL if kind is Kind.ORDINAL and not levels else kind
    builder.add_for_training(Feature(name, kind, tuple(levels)), cells)
