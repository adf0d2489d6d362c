"""`kora refit`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kora_dsl.cli import console
from kora_dsl.cli.compile import announce_files
from kora_dsl.diagnostics import printable
from kora_dsl.files import code_files, model_path
from kora_dsl.ir import Classifier
from kora_dsl.language.printer import format_classifier, format_vote
from kora_dsl.output import check_destinations, write_files

_Points = tuple[tuple[str, int | None], ...]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="labelled rows")
    parser.add_argument(
        "--calibration",
        action="store_true",
        help="keep the points and answers, and fit only the probabilities",
    )
    console.add_output_arguments(parser)
    console.add_runner_arguments(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    inputs = [arguments.data] if arguments.force else [arguments.data, arguments.model]
    destination = model_path(model, arguments.out)
    check_destinations([destination], inputs, arguments.force)  # before the long part

    from kora_dsl.audit.origin import Origin, origin_of
    from kora_dsl.mining.weighted.refit import refit
    from kora_dsl.table.reading import read_rows

    table = read_rows(
        model, arguments.data, console.notice, labelled=True, every_feature=True, jobs=arguments.jobs
    )
    with console.open_runner(arguments) as runner:
        if model.signals:
            from kora_dsl.signals.training import training_windows

            _, table = training_windows(model, table, runner)
        is_seen = origin_of(model, table) is not Origin.NEW
        new = refit(model, table, runner, only_calibration=arguments.calibration, is_seen=is_seen)
    files = {destination: format_classifier(new), **code_files(new, arguments.out)}
    write_files(files, inputs, arguments.force)
    print(_changes(model, new), flush=True)
    announce_files(new, list(files))
    return 0


def _changes(old: Classifier, new: Classifier) -> str:
    def text(points: _Points) -> str:
        return ", ".join(f"{label} {own:+d}" for label, own in points) or "none"

    pairs: list[tuple[str, _Points, _Points]] = [("base", old.base, new.base)]
    pairs += ((was.name, was.points, now.points) for was, now in zip(old.rules, new.rules, strict=True))
    moved = [(name, text(was), text(now)) for name, was, now in pairs if dict(was) != dict(now)]
    table = (
        console.format_table([("points", "before", "now"), *moved], "<<<") if moved else "No points changed."
    )
    return f"{table}\n\nbefore: {printable(format_vote(old))}\nnow:    {printable(format_vote(new))}"
