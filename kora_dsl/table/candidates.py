"""The features of a spec that declares none: every other column that could be one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError, Notify
from kora_dsl.ir import Classifier, Feature, IsSet, Kind
from kora_dsl.table import identifiers
from kora_dsl.table.cells import Cells, Coded, Grid, Numbers
from kora_dsl.table.header import named_features
from kora_dsl.table.inference import infer_kind
from kora_dsl.table.numeric import Notation, numeric_column


def infer_features(
    spec: Classifier,
    grid: Grid,
    positions: Mapping[str, int],
    notation: Notation,
    checking: Callable[[str], AbstractContextManager[None]],
    notify: Notify,
) -> Iterator[tuple[Feature, Cells]]:
    named = {positions[name]: name for name in named_features(spec)}
    taken = set(positions.values()) - named.keys()
    free = [position for position in range(len(grid.header)) if position not in taken]
    if len(free) > limits.FEATURES:
        problem = f"{grid.name} has {len(free):,} columns, and the limit is {limits.FEATURES:,} features"
        raise KoraError(problem, hint="list the ones to use in a `features` block")
    flags = {c.feature for rule in spec.all_rules for c in rule.conditions if isinstance(c, IsSet)}
    for position in free:
        name = named.get(position, grid.header[position])
        with checking(name):
            cells = grid.cells(position)
            if name in flags:
                yield (
                    Feature(name, Kind.FLAG),
                    Numbers(numeric_column(Feature(name, Kind.FLAG), cells, notation)),
                )
            elif position not in named and identifiers.is_unnamed(name):
                if not isinstance(cells, Coded) or any(value != "" for value in cells.values):
                    notify(
                        f"left out column {position + 1}: it has no name, so it may number or name the rows"
                    )
            elif found := _infer(
                name, cells, notation, notify, keep=position in named, is_only=len(free) == 1
            ):
                yield found


def _infer(
    name: str, cells: Cells, notation: Notation, notify: Notify, *, keep: bool, is_only: bool
) -> tuple[Feature, Cells] | None:
    if not keep and identifiers.holds_dates(cells):
        notify(_left_out(name, identifiers.DATE))
        return None
    kind, cells, remark = infer_kind(cells, notation)
    role = None
    if isinstance(cells, Coded) and kind is Kind.NOMINAL:
        role = identifiers.text_role(name, cells)
    elif isinstance(cells, Numbers) and kind.is_numeric:
        role = identifiers.number_role(name, cells.array)
    if role == identifiers.ROW_NUMBER and is_only:
        remark = "counts up like a row number, but is used because there is no other feature"
    elif role and not keep:
        notify(_left_out(name, role))
        return None
    elif kind is Kind.NOMINAL and not keep and identifiers.is_named_id(name):
        remark = (
            "is named like an ID, but is used because its values repeat; `group` or `ignore` leaves it out"
        )
    if remark:
        notify(f'"{name}" {remark}')
    levels = cells.levels if isinstance(cells, Coded) else ()
    return Feature(name, kind, tuple(level for level in levels if not notation.is_gap(level))), cells


def _left_out(name: str, role: str) -> str:
    return f'left out "{name}": it looks like {role}; to use it, declare it in a `features` block'
