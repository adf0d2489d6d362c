"""From a typed spec and its table to a finished model, with its evidence recorded."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir, limits
from kora_dsl.diagnostics import KoraError, quoted_list, raise_all
from kora_dsl.language.checker import find_faults
from kora_dsl.language.hashes import rules_hash, spec_hash
from kora_dsl.language.printer import format_body, format_classifier
from kora_dsl.mining.fitting import fit, make_task
from kora_dsl.mining.operating_point import set_operating_point
from kora_dsl.runner import Runner
from kora_dsl.table.fingerprint import data_hash
from kora_dsl.table.table import Table
from kora_dsl.version import __version__
from kora_dsl.vote import decide

SomeRule = TypeVar("SomeRule", ir.Rule, ir.Always)


def train_table(spec: ir.Classifier, table: Table, runner: Runner) -> ir.Classifier:
    """The spec's features must be typed, and its classes and categories listed, as `read_training` does."""
    model = learn(spec, table, runner)
    outcome = decide(model, table, runner, count_covered=True)
    _notice_ignored_classes(model, outcome.decisions, table, runner)
    assert outcome.covered is not None
    counts = iter(outcome.covered.tolist())
    del outcome  # it has a score for each row and class
    model = replace(
        model,
        always=tuple(_with_covers(rule, model, next(counts)) for rule in model.always),
        rules=tuple(_with_covers(rule, model, next(counts)) for rule in model.rules),
    )
    body = format_body(model)
    record = ir.Trained(
        rows=table.rows,
        version=__version__,
        data_hash=data_hash(model, table, runner),
        rules_hash=rules_hash(model, body),
        given_grades=tuple((f.name, f.grades) for f in spec.features if f.grades),
        given_required=tuple(f.name for f in spec.features if f.required),
        given_rules=tuple(rule.name for rule in spec.rules if rule.has_points),
        given_conditions=tuple(rule.name for rule in spec.rules if not rule.has_points),
    )
    model = replace(model, trained=replace(record, spec_hash=spec_hash(replace(model, trained=record))))
    _check_loadable(model, body)
    return model


def learn(spec: ir.Classifier, table: Table, runner: Runner) -> ir.Classifier:
    """A model that decides as that of `train_table` does, without its `covers` and its `trained` block."""
    raise_all(find_faults(spec))
    task = make_task(spec, table, runner)
    model = fit(task)
    return set_operating_point(model, task) if spec.vote.recall or spec.vote.cost else model


def _check_loadable(model: ir.Classifier, body: str) -> None:
    rules, size = len(model.all_rules), len(format_classifier(model, body).encode())
    if rules > limits.RULES or size > limits.SOURCE_BYTES:
        raise KoraError(
            f"the model would have {rules:,} rules in {size:,} bytes, "
            f"and the limits are {limits.RULES:,} rules and {limits.SOURCE_BYTES:,} bytes",
            hint="ask for fewer rules: raise `support`, or lower `length` or `per_class`",
        )


def _with_covers(rule: SomeRule, model: ir.Classifier, counts: list[int]) -> SomeRule:
    named = {label for label, _ in rule.points} if isinstance(rule, ir.Rule) else {rule.label}
    pairs = zip(model.classes, counts, strict=True)
    return replace(rule, covers=tuple((label, rows) for label, rows in pairs if rows or label in named))


def _notice_ignored_classes(
    model: ir.Classifier, decisions: NDArray[np.int32], table: Table, runner: Runner
) -> None:
    predicted = np.bincount(decisions + 1, table.weights, len(model.classes) + 1)[1:]  # less the abstentions
    ignored = np.flatnonzero((predicted == 0) & (table.class_totals(len(model.classes)) > 0))
    if len(ignored):
        runner.reporter.notice(
            f"the model never predicts {quoted_list(model.classes[code] for code in ignored)} on its "
            "training rows; if that class matters, set `recall` or `cost` in the vote, or `balance classes`"
        )
