"""`kora report`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kora_dsl.audit.report import report_on
from kora_dsl.cli import console
from kora_dsl.output import check_destinations, write_files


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
    with console.open_runner(arguments) as runner:
        page = report_on(model, arguments.data, runner, include_rows=arguments.include_rows, by=arguments.by)
    write_files({arguments.out: page}, inputs, arguments.force)
    console.wrote([arguments.out])
    return 0
