"""`kora predict`"""

from __future__ import annotations

import math
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.reasons import card_scores, top_reasons
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, printable
from kora_dsl.ir import Classifier
from kora_dsl.ir.card import scaling_of
from kora_dsl.language.hashes import STALE_SCALE
from kora_dsl.language.words import is_number
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table
from kora_dsl.vote import Outcome, decide, probabilities

Texts = NDArray[np.object_]

_MOST_REASONS = 100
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
    if model.scale != model.vote.scale:
        console.notice(f"this model gives no probabilities: {STALE_SCALE}")
    table = read_rows(model, arguments.data, console.notice)
    outcome = decide(model, table, Runner())
    reasons = top_reasons(model, table, outcome, arguments.reasons)[0] if arguments.reasons else None
    if arguments.json:
        console.print_json(_records(model, table, outcome, reasons))
    else:
        sys.stdout.writelines(_csv(model, table, outcome, reasons))
    return 0


def _csv(model: Classifier, table: Table, outcome: Outcome, reasons: Texts | None) -> Iterator[str]:
    before = [] if table.ids is None else [(str(model.id), table.ids)]
    after = [] if reasons is None else [(f"reason_{rank}", words) for rank, words in enumerate(reasons.T, 1)]
    header = [*(name for name, _ in before), "prediction", "margin", *(f"score_{c}" for c in model.classes)]
    header += [f"probability_{label}" for label in model.classes] * (model.scale is not None)
    header += ["scaled_score"] * bool(scaling_of(model)) + [name for name, _ in after]
    yield ",".join(map(_cell, header)) + "\n"
    for block in table.blocks():
        columns = [
            *(_cells(texts[block]) for _, texts in before),
            _result_lines(model, _part(outcome, block)),
            *(_cells(texts[block]) for _, texts in after),
        ]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _cells(texts: Texts) -> list[str]:
    cell_of = {text: _cell(text or "") for text in set(texts)}
    return [cell_of[text] for text in texts]


def _part(outcome: Outcome, rows: slice | list[int]) -> Outcome:
    arrays = {name: array[rows] for name, array in vars(outcome).items() if array is not None}
    return Outcome(**arrays)


def _result_lines(model: Classifier, outcome: Outcome) -> list[str]:
    """Scores are small integers, so many rows have the same result: format each result once."""
    arrays = [array for array in vars(outcome).values() if array is not None]
    results = np.ascontiguousarray(np.column_stack(arrays))
    keys = results.view(f"V{results[0].nbytes}").ravel().tolist()
    row_of = {key: row for row, key in enumerate(keys)}
    distinct = _part(outcome, list(row_of.values()))
    points, risks = np.column_stack([distinct.margins, distinct.scores]), _risks(model, distinct)
    numbers, labels = ",%d" * points.shape[1] + ",%.8g" * risks.shape[1], [*map(_cell, model.classes), ""]
    rows = zip(row_of, distinct.decisions.tolist(), points.tolist(), risks.tolist(), strict=True)
    line_of = {key: labels[code] + (numbers % (*a, *b)).replace("nan", "") for key, code, a, b in rows}
    return [line_of[key] for key in keys]


def _risks(model: Classifier, outcome: Outcome) -> NDArray[np.float64]:
    """Each class's probability, then the scaled score, if the model has them. NaN where a row has none."""
    if model.scale is None:
        return np.empty((len(outcome.decisions), 0))
    shares = probabilities(model, outcome)
    if (scaling := scaling_of(model)) is None:
        return shares
    scaled = np.round(scaling[0] - scaling[1] * card_scores(model, outcome))
    return np.column_stack([shares, np.where(np.isnan(shares[:, 0]), np.nan, scaled)])


def _cell(text: str) -> str:
    """Text that neither a spreadsheet nor a terminal will run."""
    if text.isalnum():
        return text
    if _FORMULA.match(text) and not is_number(text):
        text = "'" + text
    if sys.stdout.isatty():
        text = printable(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _records(
    model: Classifier, table: Table, outcome: Outcome, reasons: Texts | None
) -> list[dict[str, object]]:
    labels = [*model.classes, None]
    columns = {} if table.ids is None else {"id": table.ids.tolist()}
    columns["prediction"] = [labels[decision] for decision in outcome.decisions]
    columns["margin"] = outcome.margins.tolist()
    columns["scores"] = [dict(zip(model.classes, row, strict=True)) for row in outcome.scores.tolist()]
    risks = [None if row and math.isnan(row[0]) else row for row in _risks(model, outcome).tolist()]
    if model.scale is not None:
        columns["probabilities"] = [row and dict(zip(model.classes, row, strict=False)) for row in risks]
    if scaling_of(model):
        columns["scaled_score"] = [row and int(row[-1]) for row in risks]
    if reasons is not None:
        columns["reasons"] = [[words for words in row if words is not None] for row in reasons]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
