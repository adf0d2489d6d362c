"""`kora evaluate`"""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from kora_dsl.audit.evaluate import (
    Evaluation,
    evaluate_model,
    evaluate_spec,
    verdicts,
    with_budget,
    with_window,
)
from kora_dsl.audit.figure_text import amount
from kora_dsl.audit.numbering import case_word
from kora_dsl.audit.origin import Origin
from kora_dsl.audit.stability import DEFAULT_RESAMPLES, resampled
from kora_dsl.cli import console, figure_tables
from kora_dsl.cli.requirements import verdict_records, verdict_table
from kora_dsl.diagnostics import KoraError, counted, printable
from kora_dsl.files import data_path
from kora_dsl.ir import Classifier, NormalMethod
from kora_dsl.language.hashes import is_edited
from kora_dsl.language.parser import load
from kora_dsl.table.reading import read_rows, read_training

_SPEC_OPTIONS = ("folds", "latest", "budgets", "windows", "stability")
_VARIANTS = {"budget": with_budget, "window": with_window}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="SPEC_OR_MODEL")
    parser.add_argument("--data", type=Path, metavar="FILE", help="labelled rows (default: the spec's own)")
    parser.add_argument("--by", metavar="COLUMN", help="also give figures for each of its values or periods")
    group = parser.add_argument_group("for a spec")
    split = group.add_mutually_exclusive_group()
    split.add_argument("--folds", type=_fold_count, metavar="N", help="default: 5")
    split.add_argument("--latest", type=_share, metavar="20%", help="test on the latest rows by `time`")
    group.add_argument(
        "--budgets", type=_numbers, default=[], metavar="10,30,90", help="also try these budgets"
    )
    group.add_argument(
        "--windows", type=_numbers, default=[], metavar="64,128,256", help="also try these lengths"
    )
    group.add_argument(
        "--stability",
        type=console.positive_integer,
        nargs="?",
        const=DEFAULT_RESAMPLES,
        metavar="N",
        help=f"count how often each feature and rule returns in N resamples (default: {DEFAULT_RESAMPLES})",
    )
    console.add_runner_arguments(parser)
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    classifier = load(arguments.file)
    return (_score if classifier.is_model else _test_spec)(classifier, arguments)


def _fold_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 2")
    return int(text)


def _share(text: str) -> float:
    number = text.removesuffix("%")
    if not number.isdecimal() or not 0 < int(number) < 100:
        raise ArgumentTypeError(f"{text!r} is not a percentage from 1% to 99%")
    return int(number) / 100


def _numbers(text: str) -> list[int]:
    return sorted({console.positive_integer(part.strip()) for part in text.split(",")})


def _test_spec(given: Classifier, arguments: Namespace) -> int:
    values = {"budget": arguments.budgets, "window": arguments.windows}
    for setting, vary in _VARIANTS.items():
        for value in values[setting]:
            vary(given, value)  # refuse before a long read
    source, extra = arguments.data or data_path(given, arguments.file), [arguments.by] if arguments.by else []
    spec, table = read_training(given, source, console.notice, arguments.jobs, extra=extra, names=True)
    with console.open_runner(arguments) as runner:
        own = evaluate_spec(
            spec, table, runner, folds=arguments.folds, latest=arguments.latest, by=arguments.by
        )

        def tested(other: Classifier) -> Evaluation:
            if other == spec:
                return own
            return evaluate_spec(other, table, runner, folds=arguments.folds, latest=arguments.latest)

        variants = {
            name: {n: tested(vary(spec, n)) for n in values[name]} for name, vary in _VARIANTS.items()
        }
        stability = arguments.stability and resampled(spec, table, runner, arguments.stability, own.final)
    record: dict[str, object] = {
        "evaluation": "latest rows" if arguments.latest else "cross-validation",
        "split": own.split,
    }
    record |= {
        f"{setting}s": [{setting: value} | _record(result) for value, result in results.items()]
        for setting, results in variants.items()
    }
    rows, sizes = _rows(spec, own), f"{amount(own.rules)} rules and {amount(own.comparisons)} comparisons"
    repeated = f", repeated {own.repeats} times" if own.repeats > 1 else ""
    title = (
        f"tested on the latest of {rows}"
        if arguments.latest
        else f"{own.folds}-fold cross-validation on {rows}{repeated}"
    )
    models = "The model has" if arguments.latest else "The folds' models average"
    tables = [
        figure_tables.variant_table(setting, results) for setting, results in variants.items() if results
    ]
    if stability:
        record["stability"] = figure_tables.stability_record(stability)
        tables.append(figure_tables.stability_table(stability))
    return _show(spec, own, arguments, f"{title}\n{printable(own.split)}\n{models} {sizes}.", record, tables)


def _score(model: Classifier, arguments: Namespace) -> int:
    for option in _SPEC_OPTIONS:
        if getattr(arguments, option):
            raise KoraError(
                f"{arguments.file} is a model, and --{option} needs a spec",
                hint="a model is scored as it stands; evaluate its spec to cross-validate",
            )
    if arguments.data is None and model.data.path is None:
        raise KoraError(
            f"{arguments.file} is a model, and needs rows to be scored on", hint="pass --data FILE"
        )
    console.notice_edits(model, arguments.file)
    source = arguments.data or data_path(model, arguments.file)
    labelled = None if isinstance(model.method, NormalMethod) and model.target else True
    extra = [arguments.by] if arguments.by else []
    table = read_rows(
        model,
        source,
        console.notice,
        labelled=labelled,
        every_feature=True,
        jobs=arguments.jobs,
        extra=extra,
        names=True,
    )
    if table.labels is None:
        table = replace(table, labels=np.zeros(table.rows, np.int32))
        console.notice("the rows have no labels, so all are taken to be normal")
    with console.open_runner(arguments) as runner:
        result = evaluate_model(model, table, runner, by=arguments.by)
    rows = {
        Origin.NEW: f"{_rows(model, result)}; it cannot tell whether it was trained on some of them"
        if result.may_be_old
        else _rows(model, result, "new "),
        Origin.TRAINING: f"the {_rows(model, result)} that it was trained on",
        Origin.LIKE_TRAINING: f"{_rows(model, result)}, many of which it appears to have been trained on",
    }[result.origin or Origin.NEW]
    record: dict[str, object] = {
        "evaluation": "model",
        "origin": result.origin,
        "may_be_old": result.may_be_old,
        "edited": is_edited(model),
    }
    status = _show(model, result, arguments, f"scored on {rows}", record, [])
    if result.origin is not Origin.NEW:
        verb = "are" if result.origin is Origin.TRAINING else "appear to include"
        console.notice(
            f"these {verb} the model's training rows, so the figures flatter it and have no interval; "
            "evaluate its spec, or give it new rows"
        )
    return status


def _rows(classifier: Classifier, result: Evaluation, adjective: str = "") -> str:
    return counted(result.rows, adjective + case_word(classifier))


def _show(
    classifier: Classifier,
    result: Evaluation,
    arguments: Namespace,
    heading: str,
    record: dict[str, object],
    tables: list[str],
) -> int:
    """Print the result with the caller's additions, and give the exit status."""
    checked = verdicts(classifier, result)
    if arguments.json:
        parts = {
            "groups": list(map(asdict, result.groups)),
            "by": [{"value": part.name} | asdict(part.figures) for part in result.subgroups],
            "requirements": verdict_records(checked),
        }
        console.print_json({"classifier": classifier.name} | record | _record(result) | parts)
    else:
        sections = [*figure_tables.sections(classifier, result, arguments.by), *tables]
        sections += [verdict_table(checked)] if checked else []
        print(f"{classifier.name}: {heading}", *sections, sep="\n\n", flush=True)
    for caution in result.cautions:
        console.notice(caution)
    return int(not all(verdict.is_met for verdict in checked))


def _record(result: Evaluation) -> dict[str, object]:
    names = ("rows", "rules", "comparisons", *(() if result.origin else ("folds", "repeats")))
    sizes = {name: getattr(result, name) for name in names}
    return sizes | asdict(result.figures) | {"smoothing": list(map(asdict, result.smoothings))}
