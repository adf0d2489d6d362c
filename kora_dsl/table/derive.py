"""Computes features from their formulas. Every generated target must agree with this to the bit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kora_dsl import ir, limits
from kora_dsl.ir.formulas import LEAST_NORMAL, may_overflow, nodes
from kora_dsl.ir.regions import special_positions
from kora_dsl.table.table import Column, Table

_OPERATIONS: dict[str, Callable[..., Column]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
}


@np.errstate(all="ignore")
def with_computed(
    classifier: ir.Classifier, table: Table, statistics: Mapping[ir.Statistic, Column] | None = None
) -> Table:
    """Add each computed feature whose operands are there. `statistics` has a float64 for each window."""
    columns, statistics = dict(table.columns), statistics or {}

    def is_there(node: ir.Formula) -> bool:
        if isinstance(node, ir.Name):
            return node.name in columns
        return not isinstance(node, ir.Statistic) or node in statistics

    def value_of(node: ir.Formula) -> Column:
        # A float64 holds every integer that is no gap, and keeps one that is too large too large.
        dtype = np.float32 if node.kind is ir.Kind.FLOAT32 else np.float64
        match node:
            case ir.Constant():
                values: Column = np.array([float(node.text)])
            case ir.Statistic():
                values = statistics[node]
            case ir.Name():
                values = on_scale(classifier.feature_named[node.name], columns[node.name])
            case ir.Operation():
                operands = [value_of(operand).astype(dtype, copy=False) for operand in node.operands]
                values = _OPERATIONS[node.operator](*operands)
        return _settled(node, values.astype(dtype, copy=False))

    for feature in classifier.features:
        if feature.formula and all(map(is_there, nodes(feature.formula))):
            columns[feature.name] = value_of(feature.formula)
    return replace(table, columns=columns)


def on_scale(feature: ir.Feature, column: Column) -> Column:
    """With a gap for each `special` value."""
    if not feature.special:
        return column
    return np.where(np.isin(column, special_positions(feature)), np.nan, column)


def _settled(node: ir.Formula, values: Column) -> Column:
    if node.kind is ir.Kind.INTEGER:
        values = values + 0.0  # an integer has no -0
        if not may_overflow(node):
            return values
        return np.where(np.abs(values) > limits.INTEGER_RANGE[1], np.nan, values)
    sizes = np.abs(values)
    return np.where(sizes <= LEAST_NORMAL[node.kind], 0, np.where(np.isinf(sizes), np.nan, values))
