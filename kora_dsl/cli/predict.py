"""`kora predict`"""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kora_dsl.cli import console
from kora_dsl.diagnostics import printable
from kora_dsl.ir import Classifier
from kora_dsl.language.words import is_number
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table
from kora_dsl.vote import Outcome, decide, probabilities

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # a spreadsheet may split at any of these


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    table = read_rows(model, arguments.data, console.notice)
    outcome = decide(model, table, Runner())
    if arguments.json:
        console.print_json(_records(model, table, outcome))
    else:
        sys.stdout.writelines(_csv(model, table, outcome))
    return 0


def _csv(model: Classifier, table: Table, outcome: Outcome) -> Iterator[str]:
    header = [] if table.ids is None else [str(model.id)]
    header += ["prediction", "margin", *(f"score_{label}" for label in model.classes)]
    if model.vote.scale is not None:
        header += (f"probability_{label}" for label in model.classes)
    yield ",".join(map(_cell, header)) + "\n"
    for block in table.blocks():
        lines = _result_lines(model, outcome, block)
        if table.ids is not None:
            lines = [
                f"{_cell(name or '')},{line}" for name, line in zip(table.ids[block], lines, strict=True)
            ]
        yield "".join(lines)


def _result_lines(model: Classifier, outcome: Outcome, block: slice) -> list[str]:
    """Scores are small integers, so many rows have the same result: format each result once."""
    results = np.ascontiguousarray(
        np.column_stack([outcome.decisions[block], outcome.margins[block], outcome.scores[block]])
    )
    keys = results.view(f"V{results[0].nbytes}").ravel().tolist()
    row_of = {key: row for row, key in enumerate(keys)}
    distinct = results[list(row_of.values())]
    shares = distinct[:, :0] if model.vote.scale is None else probabilities(model, distinct[:, 2:])
    layout = "%s" + ",%d" * (distinct.shape[1] - 1) + ",%.8g" * shares.shape[1] + "\n"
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


def _records(model: Classifier, table: Table, outcome: Outcome) -> list[dict[str, object]]:
    def by_class(rows: list[list[float]]) -> list[dict[str, float]]:
        return [dict(zip(model.classes, row, strict=True)) for row in rows]

    labels = [*model.classes, None]
    columns = {} if table.ids is None else {"id": table.ids.tolist()}
    columns["prediction"] = [labels[decision] for decision in outcome.decisions]
    columns |= {"margin": outcome.margins.tolist(), "scores": by_class(outcome.scores.tolist())}
    if model.vote.scale is not None:
        columns["probabilities"] = by_class(probabilities(model, outcome.scores).tolist())
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
