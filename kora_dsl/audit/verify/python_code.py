"""Putting rows through generated Python."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import INVALID, Answers, Rows
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier, Feature, Kind

UNLISTED = "(a value that is not listed)"


def run_python(model: Classifier, source: bytes, rows: Rows) -> Answers:
    try:
        module: dict[str, Any] = {}
        exec(compile(source, f"{model.name}.py", "exec"), module)
        return _answers(model, module, rows)
    except Exception as error:  # an edited file may fail in any way
        raise KoraError(f"{model.name}.py does not run: {type(error).__name__}: {error}") from None


def expressible(model: Classifier, rows: Rows) -> NDArray[np.bool_]:
    """All rows but those with a code outside a nominal's enum, which no text stands for."""
    result = np.ones(len(rows), np.bool_)
    for feature, column in zip(model.needed_features, rows.T, strict=True):
        if feature.kind is Kind.NOMINAL:
            result &= ~((column < 0) | (column > len(feature.values)))
    return result


def _answers(model: Classifier, module: dict[str, Any], rows: Rows) -> Answers:
    codes = {None: vote.ABSTAIN} | model.class_codes
    positions = {rule.name: position for position, rule in enumerate(model.all_rules)}
    decisions = np.full((len(rows), 2), INVALID, np.int32)
    scores = np.zeros((len(rows), len(model.classes)), np.int32)
    fired = np.zeros((len(rows), len(positions) // 8 + 1), np.uint8)
    for index, values in enumerate(rows):
        row = row_of(model, values)
        try:
            prediction, explanation = module["predict"](row), module["explain"](row)
        except ValueError:
            continue
        decisions[index] = codes[prediction], codes[explanation["prediction"]]
        scores[index] = [explanation["scores"][label] for label in model.classes]
        flags = np.zeros(len(positions) + 1, np.bool_)
        flags[[positions.get(name, -1) for name in explanation["fired"]]] = True
        fired[index] = np.packbits(flags)
    return Answers(decisions, scores, fired[:, : (len(positions) + 7) // 8])


def row_of(model: Classifier, values: NDArray[np.float64]) -> dict[str, object]:
    """A row as a user would pass it."""
    return {f.name: _cell(f, value) for f, value in zip(model.needed_features, values.tolist(), strict=True)}


def _cell(feature: Feature, value: float) -> object:
    if math.isnan(value):
        return None
    if feature.kind in (Kind.NUMBER, Kind.FLOAT32):
        return value
    if feature.kind is Kind.FLAG and value in (0, 1):
        return bool(value)
    if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
        return feature.values[int(value)] if 0 <= value < len(feature.values) else UNLISTED
    return int(value)
