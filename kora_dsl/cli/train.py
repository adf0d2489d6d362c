"""`kora train`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from kora_dsl.audit.numbering import case_word
from kora_dsl.audit.wording import definition
from kora_dsl.cli import console
from kora_dsl.cli.card import card_text
from kora_dsl.cli.compile import announce_files
from kora_dsl.diagnostics import KoraError, counted, printable
from kora_dsl.files import code_files, data_path, model_path
from kora_dsl.ir import Classifier, ScorecardMethod, Statistic
from kora_dsl.language.parser import load
from kora_dsl.language.printer import format_classifier, format_formula, format_rules, format_vote
from kora_dsl.language.words import quote
from kora_dsl.output import check_destinations, write_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("spec", type=Path, metavar="SPEC")
    parser.add_argument("--data", type=Path, metavar="FILE", help="train on this file instead of the spec's")
    console.add_output_arguments(parser)
    console.add_runner_arguments(parser)
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    spec = load(arguments.spec)
    if spec.is_model:
        hint = f"to generate its code: kora compile {arguments.spec}"
        raise KoraError(f"{arguments.spec} is a model, and training needs a spec", hint=hint)
    data = arguments.data or data_path(spec, arguments.spec)
    inputs, destination = [arguments.spec, data], model_path(spec, arguments.out)
    check_destinations([destination], inputs, arguments.force)  # before the long part

    from kora_dsl.mining.training import train_table
    from kora_dsl.table.reading import read_training

    with console.open_runner(arguments) as runner:
        model = train_table(*read_training(spec, data, console.notice, arguments.jobs), runner)
    files = {destination: format_classifier(model), **code_files(model, arguments.out)}
    write_files(files, inputs, arguments.force)
    _print_rules(model, list(files), arguments.json)
    announce_files(model, list(files))
    return 0


def _print_rules(model: Classifier, files: list[Path], as_json: bool) -> None:
    assert model.trained is not None
    if as_json:
        summary = {"classifier": model.name, "rows": model.trained.rows, "comparisons": model.comparisons}
        console.print_json(summary | {"rules": list(format_rules(model)), "files": list(map(str, files))})
        return
    is_card = isinstance(model.method, ScorecardMethod)
    print(
        f"# {model.name}: {counted(len(model.all_rules), 'rule')} "
        f"with {counted(model.comparisons, 'comparison')}, "
        f"from {counted(model.trained.rows, case_word(model))}",
        *([card_text(model)] if is_card else [*_formulas(model), *format_rules(model), format_vote(model)]),
        sep="\n",
        flush=True,
    )


def _formulas(model: Classifier) -> Iterator[str]:
    for feature in model.needed_computed:
        assert feature.formula is not None
        words = f"  # {printable(definition(model, feature))}" * isinstance(feature.formula, Statistic)
        yield f"{quote(feature.name)} = {format_formula(feature.formula)}{words}"
