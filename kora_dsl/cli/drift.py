"""`kora drift`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from kora_dsl.audit.drift import Drift, drift
from kora_dsl.audit.figure_text import percent
from kora_dsl.audit.numbering import case_word
from kora_dsl.cli import console
from kora_dsl.cli.progress import ConsoleReporter
from kora_dsl.diagnostics import KoraError, counted, name_list, printable
from kora_dsl.ir import Classifier
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows

_LEAST_SHOWN, _MOST_SHOWN = 5, 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="new rows; they need no labels")
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    try:
        table = read_rows(model, arguments.data, console.notice, every_feature=True)
    except KoraError:
        console.notice(
            "the model cannot read these rows; if their units or format changed, that is drift too"
        )
        raise
    found = drift(model, table, Runner(reporter=ConsoleReporter()))
    if arguments.json:
        head = {"classifier": model.name, "rows": found.rows, "drift": found.has_drifted}
        changes = [asdict(change) | {"is_drift": change.is_drift} for change in found.changes]
        console.print_json(head | {"features": found.features, "changes": changes})
    else:
        print(_text(model, found))
    return int(found.has_drifted)


def _text(model: Classifier, found: Drift) -> str:
    assert model.trained is not None
    rows, drifted = counted(found.rows, case_word(model)), sum(change.is_drift for change in found.changes)
    lines = [
        f"{model.name}: {'DRIFT' if drifted else 'no drift'} in {rows} (training had {model.trained.rows:,})"
    ]
    if found.features:
        lines.append(f"Moved most: {printable(name_list(found.features))}")
    table = [("share of rows", "training", "now", "change")]
    for change in found.changes[: min(max(drifted, _LEAST_SHOWN), _MOST_SHOWN)]:
        verdict = (
            "real and large" if change.is_drift else "real, but small" if change.is_real else "within chance"
        )
        table.append((change.words(model), percent(change.training), percent(change.now), verdict))
    more = [f"and {drifted - _MOST_SHOWN:,} more that are real and large"] if drifted > _MOST_SHOWN else []
    return "\n".join([*lines, "", console.format_table(table, "<>><"), *more])
