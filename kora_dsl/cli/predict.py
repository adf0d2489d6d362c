"""`kora predict`"""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.reasons import top_reasons
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, printable
from kora_dsl.ir import Classifier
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
    model = console.load_model(arguments.model)
    table = read_rows(model, arguments.data, console.notice)
    outcome = decide(model, table, Runner())
    if arguments.reasons > _MOST_REASONS:
        raise KoraError(f"--reasons can be at most {_MOST_REASONS}")
    reasons = top_reasons(model, table, outcome, arguments.reasons)[0] if arguments.reasons else None
    if arguments.json:
        console.print_json(_records(model, table, outcome, reasons))
    else:
        sys.stdout.writelines(_csv(model, table, outcome, reasons))
    return 0


def _csv(model: Classifier, table: Table, outcome: Outcome, reasons: Texts | None) -> Iterator[str]:
    before = {} if table.ids is None else {str(model.id): table.ids}
    after = {} if reasons is None else {f"reason_{rank}": words for rank, words in enumerate(reasons.T, 1)}
    results = ["prediction", "margin", *(f"score_{label}" for label in model.classes)]
    if model.vote.scale is not None:
        results += (f"probability_{label}" for label in model.classes)
    yield ",".join(map(_cell, [*before, *results, *after])) + "\n"
    for block in table.blocks():
        columns = [
            *(_cells(texts[block]) for texts in before.values()),
            _result_lines(model, outcome, block),
            *(_cells(texts[block]) for texts in after.values()),
        ]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _cells(texts: Texts) -> list[str]:
    cell_of = {text: _cell(text or "") for text in set(texts)}
    return [cell_of[text] for text in texts]


def _result_lines(model: Classifier, outcome: Outcome, block: slice) -> list[str]:
    """Scores are small integers, so many rows have the same result: format each result once."""
    results = np.ascontiguousarray(
        np.column_stack([outcome.decisions[block], outcome.margins[block], outcome.scores[block]])
    )
    keys = results.view(f"V{results[0].nbytes}").ravel().tolist()
    row_of = {key: row for row, key in enumerate(keys)}
    distinct = results[list(row_of.values())]
    shares = distinct[:, :0] if model.vote.scale is None else probabilities(model, distinct[:, 2:])
    layout = "%s" + ",%d" * (distinct.shape[1] - 1) + ",%.8g" * shares.shape[1]
    labels = [*map(_cell, model.classes), ""]
    line_of = {
        key: layout % (labels[decision], *points, *chances)
        for key, (decision, *points), chances in zip(row_of, distinct.tolist(), shares.tolist(), strict=True)
    }
    return [line_of[key] for key in keys]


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
    def by_class(rows: list[list[float]]) -> list[dict[str, float]]:
        return [dict(zip(model.classes, row, strict=True)) for row in rows]

    labels = [*model.classes, None]
    columns = {} if table.ids is None else {"id": table.ids.tolist()}
    columns["prediction"] = [labels[decision] for decision in outcome.decisions]
    columns |= {"margin": outcome.margins.tolist(), "scores": by_class(outcome.scores.tolist())}
    if model.vote.scale is not None:
        columns["probabilities"] = by_class(probabilities(model, outcome.scores).tolist())
    if reasons is not None:
        columns["reasons"] = [[words for words in row if words is not None] for row in reasons]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
