"""Putting rows through generated Python."""

from __future__ import annotations

import math
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import INVALID, Answers, Rows
from kora_dsl.codegen.c.risk import CERTAIN, NO_RISK, risk_table
from kora_dsl.codegen.lowering import Program
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier, Feature, Kind

UNLISTED = "(a value that is not listed)"
_CELLS_PER_BLOCK = 500_000


def run_python(program: Program, source: bytes, rows: Rows) -> Answers:
    model = program.model
    try:
        module: dict[str, Any] = {}
        exec(compile(source, f"{model.name}.py", "exec"), module)
        return _answers(program, module, rows)
    except Exception as error:  # an edited file may fail in any way
        raise KoraError(f"{model.name}.py does not run: {type(error).__name__}: {error}") from None


def expressible(program: Program, rows: Rows) -> NDArray[np.bool_]:
    """All rows but those with a code outside a nominal's enum, which no text stands for."""
    result = np.ones(len(rows), np.bool_)
    for (feature, *_), column in zip(program.inputs, rows.T, strict=True):
        if feature.kind is Kind.NOMINAL:
            result &= ~((column < 0) | (column > len(feature.values)))
    return result


def _answers(program: Program, module: dict[str, Any], rows: Rows) -> Answers:
    step = 1 + _CELLS_PER_BLOCK // (rows.shape[1] + len(program.branches) + len(program.vote.base))
    blocks = [
        _block_answers(program, module, rows[start : start + step])
        for start in range(0, len(rows) or 1, step)
    ]
    return Answers(*map(np.concatenate, zip(*blocks, strict=True)))


def _block_answers(program: Program, module: dict[str, Any], rows: Rows) -> Answers:
    model, risk = program.model, risk_table(program)
    risks = np.full(len(rows), float(NO_RISK))
    predict, explain, scores_of = module["predict"], module["explain"], itemgetter(*model.classes)
    valid, scores, fired = [], [], []
    labels: list[str | None] = []
    for index, row in enumerate(_as_passed(program, rows)):
        try:
            prediction, explanation = predict(row), explain(row)
        except ValueError:
            continue
        valid.append(index)
        if risk and (shares := module["probabilities"](row)):
            risks[index] = CERTAIN * shares[model.classes[risk.event]]
        labels += prediction, explanation["prediction"]
        scores.append(scores_of(explanation["scores"]))
        fired.append(explanation["fired"])
    codes = {None: vote.ABSTAIN} | model.class_codes
    all_decisions = np.full((len(rows), 2), INVALID, np.int32)
    all_decisions[valid] = np.array([codes[label] for label in labels], np.int32).reshape(-1, 2)
    all_scores = np.zeros((len(rows), len(model.classes)), np.int32)
    all_scores[valid] = np.array(scores, np.int32).reshape(-1, len(model.classes))
    return Answers(all_decisions, all_scores, _packed(model, fired, valid, len(rows)), risks)


def _packed(model: Classifier, fired: list[list[str]], rows: list[int], row_count: int) -> NDArray[np.uint8]:
    """A bit for each rule that fired on these rows. The bit after them is for a name that no rule has."""
    positions = {rule.name: position for position, rule in enumerate(model.all_rules)}
    flags = np.zeros((row_count, len(positions) + 1), np.bool_)
    columns = np.fromiter(map(positions.get, chain.from_iterable(fired), repeat(-1)), np.intp)
    flags[np.array(rows, np.intp).repeat([len(names) for names in fired]), columns] = True
    return np.packbits(flags, axis=1)[:, : (len(positions) + 7) // 8]


def row_of(program: Program, values: NDArray[np.float64]) -> dict[str, object]:
    """A row as a user would pass it."""
    return _as_passed(program, values[None])[0]


def _as_passed(program: Program, rows: Rows) -> list[dict[str, object]]:
    passed: list[dict[str, object]] = [{} for _ in range(len(rows))]
    for (feature, *_), column in zip(program.inputs, rows.T, strict=True):
        name = feature.name
        for row, cell in zip(passed, _cells(feature, column), strict=True):
            row[name] = cell
    return passed


def _cells(feature: Feature, column: NDArray[np.float64]) -> list[object]:
    if feature.kind in (Kind.NUMBER, Kind.FLOAT32):
        return [None if math.isnan(value) else value for value in column.tolist()]
    values, places = np.unique(column, return_inverse=True)
    cells = [_cell(feature, value) for value in values.tolist()]
    return [cells[place] for place in places.tolist()]


def _cell(feature: Feature, value: float) -> object:
    if math.isnan(value):
        return None
    if feature.kind is Kind.FLAG and value in (0, 1):
        return bool(value)
    if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
        return feature.values[int(value)] if 0 <= value < len(feature.values) else UNLISTED
    return int(value)
