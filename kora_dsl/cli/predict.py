"""`kora predict`"""

from __future__ import annotations

import json
import math
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.numbering import case_names, row_numbers
from kora_dsl.audit.reasons import card_scores, top_reasons
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, printable
from kora_dsl.ir import Classifier
from kora_dsl.ir.card import scaling_of
from kora_dsl.language.words import is_number
from kora_dsl.runner import Runner
from kora_dsl.signals.reading import read_cases
from kora_dsl.table.table import Table
from kora_dsl.vote import Outcome, decide, probabilities

Texts = NDArray[np.object_]

_MOST_REASONS = 100
_BLOCK_SCORES = 100_000  # formatted at a time, which bounds the memory
_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # a spreadsheet may split at any of these


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--reasons",
        type=console.positive_integer,
        default=0,
        metavar="N",
        help="add the N features that cost each row the most points",
    )
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    if arguments.reasons > _MOST_REASONS:
        raise KoraError(f"--reasons can be at most {_MOST_REASONS}")
    model = console.load_model(arguments.model)
    console.notice_stale_scale(model)
    table = read_cases(model, arguments.data, console.notice)
    outcome = decide(model, table, Runner())
    reasons = top_reasons(model, table, outcome, arguments.reasons)[0] if arguments.reasons else None
    sys.stdout.writelines((_json if arguments.json else _csv)(model, table, outcome, reasons))
    return 0


def _csv(model: Classifier, table: Table, outcome: Outcome, reasons: Texts | None) -> Iterator[str]:
    before = case_names(model, table)
    if model.signals:
        before["row"] = row_numbers(table).astype(str).astype(object)
    after = {} if reasons is None else {f"reason_{rank}": words for rank, words in enumerate(reasons.T, 1)}
    header = [*before, "prediction", "margin", *(f"score_{label}" for label in model.classes)]
    header += [f"probability_{label}" for label in model.classes] * (model.scale is not None)
    header += ["scaled_score"] * bool(scaling_of(model)) + list(after)
    yield ",".join(map(_cell, header)) + "\n"
    for block in _blocks(model, table):
        columns = [
            *(_each(texts[block], _cell) for texts in before.values()),
            _results(model, outcome.take(block), _csv_results),
            *(_each(texts[block], _cell) for texts in after.values()),
        ]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _json(model: Classifier, table: Table, outcome: Outcome, reasons: Texts | None) -> Iterator[str]:
    """A list with one object to a line."""
    before = dict(
        zip(["recording" if model.signals else "id"], case_names(model, table).values(), strict=False)
    )
    if model.signals:
        before["row"] = row_numbers(table).astype(object)
    yield "["
    for block in _blocks(model, table):
        columns = [
            *(_each(values[block], partial(_member, name)) for name, values in before.items()),
            _results(model, outcome.take(block), _json_results),
        ]
        if reasons is not None:
            given = [tuple(filter(None, words)) for words in reasons[block].tolist()]
            columns.append(_each(given, partial(_member, "reasons")))
        records = map(", ".join, zip(*columns, strict=True))
        yield "," * bool(block.start) + "\n  {" + "},\n  {".join(records) + "}"
    yield "\n]\n"


def _blocks(model: Classifier, table: Table) -> list[slice]:
    return table.blocks(max(1, _BLOCK_SCORES // len(model.classes)))


def _each(values: Sequence[Any] | Texts, text_of: Callable[[Any], str]) -> list[str]:
    texts = {value: text_of(value) for value in set(values)}
    return [texts[value] for value in values]


def _results(
    model: Classifier, outcome: Outcome, texts_of: Callable[[Classifier, Outcome], Iterator[str]]
) -> list[str]:
    """Scores are small integers, so many rows have the same result: format each result once."""
    arrays = [array for array in vars(outcome).values() if array is not None]
    results = np.ascontiguousarray(np.column_stack(arrays))
    keys = results.view(f"V{results[0].nbytes}").ravel().tolist()
    row_of = {key: row for row, key in enumerate(keys)}
    text_of = dict(zip(row_of, texts_of(model, outcome.take(np.array(list(row_of.values())))), strict=True))
    return [text_of[key] for key in keys]


def _csv_results(model: Classifier, outcome: Outcome) -> Iterator[str]:
    labels = np.array([*map(_cell, model.classes), ""], object)[outcome.decisions]
    points = _number_texts(np.column_stack([outcome.margins, outcome.scores]), "%d")
    risks = _number_texts(_risks(model, outcome), "%.8g")
    return map(",".join, np.column_stack([labels, points, risks]).tolist())


def _json_results(model: Classifier, outcome: Outcome) -> Iterator[str]:
    labels, risks = [*map(json.dumps, model.classes), "null"], _risks(model, outcome)
    by_class = "{" + ", ".join(label.replace("%", "%%") + ": %s" for label in labels[:-1]) + "}"
    columns = {
        "prediction": [labels[code] for code in outcome.decisions],
        "margin": outcome.margins.tolist(),
        "scores": [by_class % tuple(row) for row in _number_texts(outcome.scores, "%d").tolist()],
    }
    if model.scale is not None:
        chances = _number_texts(risks[:, : len(model.classes)], "%r").tolist()
        columns["probabilities"] = [by_class % tuple(row) if row[0] else "null" for row in chances]
    if scaling_of(model):
        columns["scaled_score"] = [text or "null" for text in _number_texts(risks[:, -1], "%d")]
    record = ", ".join(f'"{name}": %s' for name in columns)
    return (record % row for row in zip(*columns.values(), strict=True))


def _number_texts(numbers: NDArray[Any], style: str) -> Texts:
    """NaN is empty."""
    distinct, places = np.unique(numbers, return_inverse=True)
    texts = ["" if math.isnan(number) else style % number for number in distinct.tolist()]
    return np.array(texts, object)[places].reshape(numbers.shape)


def _member(name: str, value: object) -> str:
    return f'"{name}": {json.dumps(value)}'


def _risks(model: Classifier, outcome: Outcome) -> NDArray[np.float64]:
    """Each class's probability, then the scaled score, if the model has them. NaN where a row has none."""
    if model.scale is None:
        return np.empty((len(outcome.decisions), 0))
    shares = probabilities(model, outcome)
    if (scaling := scaling_of(model)) is None:
        return shares
    scaled = np.round(scaling[0] - scaling[1] * card_scores(model, outcome))
    return np.column_stack([shares, np.where(np.isnan(shares[:, 0]), np.nan, scaled)])


def _cell(text: str | None) -> str:
    """Text that neither a spreadsheet nor a terminal will run."""
    if text is None or text.isalnum():
        return text or ""
    if _FORMULA.match(text) and not is_number(text):
        text = "'" + text
    if sys.stdout.isatty():
        text = printable(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
