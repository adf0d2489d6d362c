"""`kora evaluate`"""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from kora_dsl.audit.evaluate import CrossValidation, cautions, cross_validate, score_model, with_budget
from kora_dsl.audit.figure_text import amount, decimal, percent, percent_range
from kora_dsl.audit.metrics import Figures
from kora_dsl.audit.origin import Origin, origin_of
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, counted, printable
from kora_dsl.files import data_path
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import EDITED_NOTICE, is_edited
from kora_dsl.language.parser import load
from kora_dsl.table.reading import read_rows, read_training
from kora_dsl.vote import decide

_MOST_NAMED_COLUMNS = 8
_ROWS_OF = {
    Origin.TRAINING: "that it was trained on",
    Origin.LIKE_TRAINING: "that appear to be those that it was trained on",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="SPEC_OR_MODEL")
    parser.add_argument("--data", type=Path, metavar="FILE", help="labelled rows (default: the spec's own)")
    parser.add_argument("--folds", type=_fold_count, metavar="N", help="for a spec (default: 5)")
    parser.add_argument(
        "--budgets", type=_budgets, default=[], metavar="10,30,90", help="also try `rules weighted` at these"
    )
    console.add_runner_arguments(parser)
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    classifier = load(arguments.file)
    (_score if classifier.is_model else _cross_validate)(classifier, arguments)
    return 0


def _fold_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 2")
    return int(text)


def _budgets(text: str) -> list[int]:
    return sorted({console.positive_integer(part.strip()) for part in text.split(",")})


def _cross_validate(spec: Classifier, arguments: Namespace) -> None:
    for budget in arguments.budgets:
        with_budget(spec, budget)  # refuse before a long read
    source = arguments.data or data_path(spec, arguments.file)
    spec, table = read_training(spec, source, console.notice, arguments.jobs)
    specs = [spec, *(with_budget(spec, budget) for budget in arguments.budgets)]
    with console.open_runner(arguments) as runner:
        own, *others = cross_validate(specs, table, runner, arguments.folds)
    by_budget = dict(zip(arguments.budgets, others, strict=True))
    if arguments.json:
        head = {"classifier": spec.name, "evaluation": "cross-validation", "rows": table.rows}
        budgets = [{"budget": budget} | _record(result) for budget, result in by_budget.items()]
        console.print_json(head | _record(own) | {"budgets": budgets})
    else:
        repeated = f", repeated {own.repeats} times" if own.repeats > 1 else ""
        grouped = "" if spec.group is None else f", keeping each {printable(spec.group)} together"
        heading = (
            f"{spec.name}: {own.folds}-fold cross-validation on {table.rows:,} rows{repeated}{grouped}\n"
            f"The folds' models average {amount(own.rules)} rules and {amount(own.comparisons)} comparisons."
        )
        sections = [
            heading,
            *_sections(spec, own.figures),
            *([_budget_table(by_budget)] if by_budget else []),
        ]
        print(*sections, sep="\n\n", flush=True)
    for caution in cautions(own.figures, own.folds, table):
        console.notice(caution)


def _score(model: Classifier, arguments: Namespace) -> None:
    if arguments.folds or arguments.budgets:
        raise KoraError(
            f"{arguments.file} is a model, and {'--folds' if arguments.folds else '--budgets'} needs a spec",
            hint="a model is scored as it stands; evaluate its spec to cross-validate",
        )
    if arguments.data is None and model.data.path is None:
        raise KoraError(
            f"{arguments.file} is a model, and needs rows to be scored on", hint="pass --data FILE"
        )
    if edited := is_edited(model):
        console.notice(f"{arguments.file}: {EDITED_NOTICE}")
    source = arguments.data or data_path(model, arguments.file)
    table = read_rows(
        model,
        source,
        console.notice,
        labelled=True,
        every_feature=model.trained is not None,
        jobs=arguments.jobs,
    )
    origin = origin_of(model, table)
    with console.open_runner(arguments) as runner:
        figures = score_model(model, table, decide(model, table, runner), origin)
    if arguments.json:
        head = {"classifier": model.name, "evaluation": "model", "rows": table.rows}
        console.print_json(head | {"origin": origin.value, "edited": edited} | asdict(figures))
    else:
        rows = (
            counted(table.rows, "new row")
            if origin is Origin.NEW
            else f"{table.rows:,} rows {_ROWS_OF[origin]}"
        )
        heading = f"{model.name}: scored on {rows}"
        print(heading, *_sections(model, figures), sep="\n\n", flush=True)
    if origin is not Origin.NEW:
        verb = "are" if origin is Origin.TRAINING else "appear to be"
        console.notice(
            f"these {verb} the model's training rows, so the figures flatter it and have no interval; "
            "evaluate its spec, or give it new rows"
        )
    for caution in cautions(figures, None, table):
        console.notice(caution)


def _record(result: CrossValidation) -> dict[str, object]:
    record = asdict(result)
    figures = record.pop("figures")
    return {**record, **figures}


def _sections(classifier: Classifier, figures: Figures) -> Iterator[str]:
    yield console.format_table(list(_headlines(figures)), "<><")
    yield _class_table(figures)
    yield _confusion_table(classifier.classes, figures)
    yield _threshold_table(figures, classifier.vote.threshold)


def _headlines(figures: Figures) -> Iterator[tuple[str, str, str]]:
    interval, positive = figures.accuracy_interval, figures.positive_class
    ranked = "mean over the classes" if positive is None else f"of {positive}"
    yield "accuracy", percent(figures.accuracy), f"95% interval {percent_range(interval)}" if interval else ""
    yield "balanced accuracy", percent(figures.balanced_accuracy), ""
    yield "abstained", percent(figures.abstained), "counted as errors" if figures.abstained else ""
    yield "majority baseline", percent(figures.majority_baseline), f"always {figures.majority_class}"
    yield "ROC AUC", decimal(figures.roc_auc), ranked
    yield "average precision", decimal(figures.average_precision), ranked
    if figures.log_loss is not None:
        yield "log loss", decimal(figures.log_loss), ""


def _class_table(figures: Figures) -> str:
    rows = [("class", "rows", "precision", "recall", "ROC AUC", "average precision")]
    for one in figures.classes:
        ranking = decimal(one.roc_auc), decimal(one.average_precision)
        rows.append((one.label, amount(one.rows), percent(one.precision), percent(one.recall), *ranking))
    return console.format_table(rows)


def _confusion_table(classes: Sequence[str], figures: Figures) -> str:
    lines, columns = list(classes), list(classes)
    if len(classes) > _MOST_NAMED_COLUMNS:
        columns = [f"[{number}]" for number in range(1, len(classes) + 1)]
        lines = [f"{number} {label}" for number, label in zip(columns, classes, strict=True)]
    counts = [(line, *map(amount, row)) for line, row in zip(lines, figures.confusion, strict=True)]
    table = console.format_table([("", *columns, "(abstained)"), *counts])
    return f"Confusion matrix: a line for each true class, a column for each prediction\n{table}"


def _threshold_table(figures: Figures, in_use: int) -> str:
    rows = [("threshold", "coverage", "accuracy on those")]
    for one in figures.thresholds:
        mark = " (in use)" if one.threshold == in_use else ""
        rows.append((f"{one.threshold}{mark}", percent(one.coverage), percent(one.accuracy)))
    return "What each vote threshold trades\n" + console.format_table(rows)


def _budget_table(by_budget: dict[int, CrossValidation]) -> str:
    rows = [("budget", "comparisons", "rules", "accuracy", "95% interval", "balanced", "ROC AUC", "log loss")]
    for budget, result in by_budget.items():
        figures = result.figures
        assert figures.accuracy_interval is not None
        sizes = str(budget), amount(result.comparisons), amount(result.rules)
        accuracy = percent(figures.accuracy), percent_range(figures.accuracy_interval)
        others = percent(figures.balanced_accuracy), decimal(figures.roc_auc), decimal(figures.log_loss)
        rows.append((*sizes, *accuracy, *others))
    return "What each budget buys, on the same folds\n" + console.format_table(rows)
