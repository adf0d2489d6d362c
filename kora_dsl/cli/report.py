"""`kora report`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from kora_dsl.audit.report import render_report
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError
from kora_dsl.output import check_destinations, write_files
from kora_dsl.table.reading import read_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="the training rows, or new ones")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the HTML file to write")
    parser.add_argument(
        "--include-rows",
        action="store_true",
        help="also show the ids and values of misjudged, uncovered and unanswered rows",
    )
    parser.add_argument("--by", metavar="COLUMN", help="also give figures for each value or period of it")
    parser.add_argument("--force", action="store_true", help="replace an edited file or one of other origin")
    console.add_runner_arguments(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    inputs = [arguments.model, arguments.data]
    check_destinations([arguments.out], inputs, arguments.force)  # before the long part
    extra = [arguments.by] if arguments.by else []
    read = partial(read_rows, model, arguments.data, labelled=None, every_feature=True, jobs=arguments.jobs)
    table = read(console.notice, extra=extra)
    if arguments.include_rows and model.group and table.groups is not None:
        table = read(lambda _: None, extra=[*extra, model.group])  # for the groups' names
    if table.labels is None and arguments.by:
        raise KoraError(f"--by needs the true classes, and {arguments.data} has none")
    if table.labels is None and model.target:
        console.notice(
            f'{arguments.data} has no labels in a column "{model.target}", so the report gives no accuracy'
        )
    with console.open_runner(arguments) as runner:
        page = render_report(model, table, runner, include_rows=arguments.include_rows, by=arguments.by)
    write_files({arguments.out: page}, inputs, arguments.force)
    console.wrote([arguments.out])
    return 0
