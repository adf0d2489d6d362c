"""Inputs that put a computed feature on each side of a cut, and as near to it as can be found.

Random rows give pairs that straddle the cut. Each pair is narrowed to one input, which is then bisected. Many
pairs are tried, since only some lines through the inputs meet the very value at the cut.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import Rows, table_of
from kora_dsl.codegen.lowering import Program
from kora_dsl.ir import AnyRule, Condition, Feature, IsMissing, Kind
from kora_dsl.ir.regions import (
    Box,
    Region,
    box_of,
    domain,
    next_above,
    next_below,
    region_of,
    special_positions,
    valid_region,
)
from kora_dsl.table.table import Column

_POOL_ROWS = 2_000
_PAIRS = 100
_KEPT = 2
"""Of the rows on each side of a cut."""
_ARITHMETIC_ROWS = 200


def computed_probes(program: Program) -> Rows:
    """Rows around each computed cut while the rest of its rule holds, and some that strain the arithmetic."""
    if not program.derived:
        return np.empty((0, len(program.inputs)))
    rng = random.Random(0)  # not numpy's generator, whose stream may change from one release to the next
    columns = [[_drawn(source.feature, rng) for _ in range(_POOL_ROWS)] for source in program.inputs]
    pool = np.array(columns, np.float64).reshape(-1, _POOL_ROWS).T
    solved = [rows for rule in program.model.all_rules for rows in _around_cuts(program, rule, pool, rng)]
    return np.concatenate([pool[:_ARITHMETIC_ROWS], *solved])


def one_sided(program: Program, rows: Rows) -> list[Condition]:
    """The conditions on computed features that these rows do not both meet and miss."""
    table, invalid = table_of(program, rows)
    found = []
    for feature, _, _ in program.derived:
        values = table.columns[feature.name][~invalid]
        for condition in dict.fromkeys(program.model.conditions_on.get(feature.name, ())):
            sides = np.unique(vote.holds(region_of(condition, feature), values[~np.isnan(values)]))
            found += [condition] * (len(sides) < 2 and not isinstance(condition, IsMissing))
    return found


def value_in(region: Region) -> float:
    """A finite one where there is any, and a gap if it holds no value."""
    return min(region.ranges[0], key=abs) if region.ranges else math.nan


def _drawn(feature: Feature, rng: random.Random) -> float:
    """Of any size and sign, but mostly of the sizes that measurements have."""
    low, high = domain(feature)
    if feature.special and rng.random() < 0.02:
        return rng.choice(special_positions(feature))
    if not feature.kind.is_numeric or (feature.kind is Kind.INTEGER and rng.random() < 0.3):
        return rng.randint(int(low), int(high))
    widest = {Kind.INTEGER: 31, Kind.FLOAT32: 127, Kind.NUMBER: 1023}[feature.kind]
    reach = rng.choice([4, 4, 12, 12, widest])
    value = rng.choice([-1, 1, 1]) * 2 ** rng.uniform(-reach, reach) if rng.random() < 0.97 else 0.0
    if feature.kind is Kind.INTEGER:
        return min(max(round(value), low), high)
    return float(np.float32(value)) if feature.kind is Kind.FLOAT32 else value


def _around_cuts(program: Program, rule: AnyRule, pool: Rows, rng: random.Random) -> Iterator[Rows]:
    box = box_of(rule.conditions, program.model.feature_named)
    tested = [derived.feature for derived in program.derived if derived.feature.name in box]
    if not tested:
        return
    pool = pool.copy()
    for column, source in zip(pool.T, program.inputs, strict=True):
        if region := box.get(source.feature.name):
            column[~vote.holds(region, column)] = value_in(region)
    yield from _around_inputs(program, box, pool, tested[0])
    for feature in tested:
        rest = {name: region for name, region in box.items() if name != feature.name}
        values, misses = _judged(program, pool, feature, rest)
        yield _best(pool, np.isnan(values), misses)
        regions = (region_of(c, feature) for c in rule.conditions if c.feature == feature.name)
        ranges = (ends for region in regions for ends in region.ranges)
        for edge in sorted({edge for low, high in ranges for edge in (next_below(feature.kind, low), high)}):
            sides = [_best(pool, side, misses, count=_PAIRS) for side in (values <= edge, values > edge)]
            if all(map(len, sides)):
                below, above = (side[rng.choices(range(len(side)), k=_PAIRS)] for side in sides)
                rows = _narrowed(program, feature, edge, below, above)
                found, missed = _judged(program, rows, feature, rest)
                yield _best(rows, found <= edge, missed, -found)
                yield _best(rows, found > edge, missed, found)


def _around_inputs(program: Program, box: Box, pool: Rows, computed: Feature) -> Iterator[Rows]:
    """The rule's cuts on inputs, in rows on which its computed features let it fire."""
    for column, (feature, *_) in enumerate(program.inputs):
        rest = {name: region for name, region in box.items() if name != feature.name}
        for low, high in box[feature.name].ranges if feature.name in box else ():
            for value in (next_below(feature.kind, low), low, high, next_above(feature.kind, high)):
                if valid_region(feature).holds(value):
                    rows = pool.copy()
                    rows[:, column] = value
                    yield rows[[np.argmin(_judged(program, rows, computed, rest)[1])]]


def _judged(program: Program, rows: Rows, feature: Feature, rest: Box) -> tuple[Column, NDArray[np.int64]]:
    """The feature's values, and on how many other features each row fails the rule."""
    table, invalid = table_of(program, rows)
    misses = invalid * np.int64(len(rest) + 1)
    for name, region in rest.items():
        misses += ~vote.holds(region, vote.values_of(program.model.feature_named[name], table))
    return table.columns[feature.name], misses


def _best(
    rows: Rows, among: NDArray[np.bool_], misses: NDArray[np.int64], *keys: Column, count: int = _KEPT
) -> Rows:
    """Those with the fewest misses, and then the least keys."""
    order = np.lexsort([*keys, misses])
    chosen = order[among[order]][:count]
    best: Rows = rows[chosen[misses[chosen] == misses[chosen].min(initial=misses.max())]]
    return best


def _narrowed(program: Program, feature: Feature, edge: float, below: Rows, above: Rows) -> Rows:
    """Move each pair together, until its rows differ by one step of one input."""

    def move_to(middle: Rows) -> None:
        is_below = (table_of(program, middle)[0].columns[feature.name] <= edge)[:, None]
        np.copyto(below, middle, where=is_below)
        np.copyto(above, middle, where=~is_below)

    names = program.model.sources[feature.name]
    read = [f.name in names or f.formula is not None for f, *_ in program.inputs]
    np.copyto(above, below, where=np.logical_not(read))
    for column in np.flatnonzero(read):
        middle = below.copy()
        middle[:, column] = above[:, column]
        move_to(middle)
    for _ in range(64):
        middle = below.copy()
        for column in np.flatnonzero(read):
            middle[:, column] = _halfway(
                program.inputs[column].feature.kind, below[:, column], above[:, column]
            )
        if np.all((middle == below).all(axis=1) | (middle == above).all(axis=1)):
            break
        move_to(middle)
    return np.concatenate([below, above])


def _halfway(kind: Kind, first: Column, second: Column) -> Column:
    """With as many of the kind's values on either side."""
    if kind not in (Kind.FLOAT32, Kind.NUMBER):
        return np.floor((first + second) / 2)
    floats, integers = (np.float32, np.int32) if kind is Kind.FLOAT32 else (np.float64, np.int64)
    a, b = (np.abs(x).astype(floats).view(integers) * np.where(x < 0, -1, 1) for x in (first, second))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    halfway: Column = np.copysign(np.abs(middle).astype(integers).view(floats), middle)
    return halfway
