"""From a typed spec and its table to a finished model, with its evidence recorded."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir, limits, vote
from kora_dsl.diagnostics import KoraError, quoted_list, raise_all
from kora_dsl.language.checker import find_faults
from kora_dsl.language.hashes import stamped
from kora_dsl.language.printer import format_classifier
from kora_dsl.mining.calibration import calibrated, may_be_overconfident
from kora_dsl.mining.fitting import SomeRule, fit, make_task, with_features
from kora_dsl.mining.fold_models import fold_models
from kora_dsl.mining.operating_point import set_operating_point
from kora_dsl.mining.task import Task
from kora_dsl.mining.value_lists import without_unneeded_values
from kora_dsl.runner import Runner
from kora_dsl.table.fingerprint import Hashes, fingerprints, sums_for
from kora_dsl.table.observations import Observations
from kora_dsl.table.table import Table
from kora_dsl.version import __version__

_TELLING_RULES = 20


@np.errstate(under="ignore")  # a tiny probability is 0, whatever the host program has set
def train_table(spec: ir.Classifier, table: Table, runner: Runner) -> ir.Classifier:
    """The spec's features must be typed, and its classes and categories listed, as `read_training` does."""
    raise_all(find_faults(spec))
    given = spec
    if spec.signals:
        from kora_dsl.signals.training import training_windows

        spec, table = training_windows(spec, table, runner)
    task = make_task(spec, table, runner)
    if task.observations.has_too_few_clusters and not isinstance(spec.method, ir.NormalMethod):
        unit = spec.group or ("recording" if spec.signals else "stretch of time")
        runner.reporter.notice(
            f"each {unit} has one class, and they are too few to show that the rules mark the classes "
            "rather than these few; add more, and see what `kora evaluate` says"
        )
    return recorded(learn(task), given, task, table)


def recorded(model: ir.Classifier, given: ir.Classifier, task: Task, table: Table) -> ir.Classifier:
    """With its `covers` and its `trained` block. `task` was made of `table`; `given` is the user's spec."""
    runner = task.runner
    worth = _worth(model, task.observations.strict())
    source, (model, table) = table, without_unneeded_values(model, with_features(model, table))
    tally = task.observations.tally_of(table)
    outcome = vote.decide(model, table, runner, count_covered=True, tally=tally)
    _notice_ignored_classes(model, outcome.decisions, table, runner)
    assert outcome.covered is not None
    covers = iter(outcome.covered.tolist())
    answers = np.bincount(outcome.decisions + 1, tally, len(model.classes) + 1)[1:].astype(np.int64).tolist()
    del outcome  # it has a score for each row and class
    sums = _feature_sums(model, table, source, task)
    data_hash, sketch = fingerprints(model, table, sums, task.observations.draws_of(table))
    gaps = ((f.name, _count(np.isnan(vote.values_of(f, table)), tally)) for f in model.needed_features)
    record = ir.Trained(
        rows=task.observations.rows_in(table),
        version=__version__,
        data_hash=data_hash,
        observations=round(worth, 1),
        sketch=sketch,
        gaps=tuple((name, rows) for name, rows in gaps if rows),
        answers=tuple(zip(model.classes, answers, strict=True)),
    )
    model = replace(
        model,
        always=tuple(_with_covers(rule, model, next(covers)) for rule in model.always),
        rules=tuple(_with_covers(rule, model, next(covers)) for rule in model.rules),
        trained=_with_what_was_given(record, given, model),
    )
    _check_loadable(model)
    return stamped(model)


def learn(task: Task) -> ir.Classifier:
    """A model that decides as that of `train_table` does, without its `covers` and its `trained` block."""
    model = adjusted(fit(task), task)
    if task.spec.signals:
        from kora_dsl.signals.training import finished

        model = finished(model, task.spec, task.table)
    return model


def adjusted(model: ir.Classifier, task: Task) -> ir.Classifier:
    """With what only held-out rows can set: probabilities for new groups, and the vote's goals."""
    has_goals = bool(task.spec.vote.recall or task.spec.vote.cost)
    is_doubtful = may_be_overconfident(model, task)
    folds = fold_models(task, whole=has_goals) if has_goals or is_doubtful else []
    if is_doubtful:
        model, folds = calibrated(model, folds, task)
    return set_operating_point(model, folds, task) if has_goals else model


def _with_what_was_given(record: ir.Trained, spec: ir.Classifier, model: ir.Classifier) -> ir.Trained:
    """What `spec_of` needs to undo training."""
    written = {rule.name for rule in spec.always}
    opened = {feature.name for feature in spec.features if feature.open}
    return replace(
        record,
        given_grades=tuple((f.name, f.grades) for f in spec.features if f.grades),
        given_required=tuple(f.name for f in spec.features if f.required),
        given_rules=tuple(rule.name for rule in spec.rules if rule.has_points),
        given_conditions=tuple(rule.name for rule in spec.rules if not rule.has_points),
        given_cutoff=spec.vote.cutoff is not None,
        added_features=tuple(f.name for f in model.features if f.name not in spec.feature_named),
        added_rules=tuple(rule.name for rule in model.always if rule.name not in written),
        added_open=tuple(f.name for f in model.features if f.open and f.name not in opened),
    )


def _feature_sums(model: ir.Classifier, table: Table, source: Table, task: Task) -> Hashes:
    """Those of the source serve again if the model has its very columns."""
    columns, sums = source.columns, task.observations.source_sums
    is_same = columns.keys() == model.feature_named.keys() and all(
        table.columns[n] is columns[n] for n in columns
    )
    return sums if sums is not None and is_same else sums_for(model, table, task.runner)


def _worth(model: ir.Classifier, rows: Observations) -> float:
    """How many independent rows these are worth, going by their classes and by where the rules fire."""
    if rows.clusters is None or not model.rules:
        return rows.effective_size()
    table = with_features(model, rows.table)
    fired = (vote.fires(rule.conditions, model.feature_named, table) for rule in model.rules[:_TELLING_RULES])
    factors = [rows.variance_factor(one[rows.rows].astype(np.float64)) for one in fired]
    return min(rows.effective_size(), rows.apart().effective_size() / float(np.quantile(factors, 0.75)))


def _count(rows: vote.Mask, tally: NDArray[np.float64] | None) -> int:
    return int(np.count_nonzero(rows) if tally is None else tally @ rows)


def _with_covers(rule: SomeRule, model: ir.Classifier, counts: list[int]) -> SomeRule:
    named = {label for label, _ in rule.points} if isinstance(rule, ir.Rule) else {rule.label}
    if named.isdisjoint(model.classes):  # a rule that abstains must still say that it fired on no row
        named = {model.classes[0]}
    pairs = zip(model.classes, counts, strict=True)
    return replace(rule, covers=tuple((label, rows) for label, rows in pairs if rows or label in named))


def _check_loadable(model: ir.Classifier) -> None:
    rules, size = len(model.all_rules), len(format_classifier(model).encode())
    if rules > limits.RULES or size > limits.SOURCE_BYTES:
        raise KoraError(
            f"the model would have {rules:,} rules in {size:,} bytes, "
            f"and the limits are {limits.RULES:,} rules and {limits.SOURCE_BYTES:,} bytes",
            hint="ask for fewer rules: raise `support`, or lower `length` or `per_class`",
        )


def _notice_ignored_classes(
    model: ir.Classifier, decisions: NDArray[np.int32], table: Table, runner: Runner
) -> None:
    predicted = np.bincount(decisions + 1, table.weights, len(model.classes) + 1)[1:]  # less the abstentions
    ignored = np.flatnonzero((predicted == 0) & (table.class_totals(len(model.classes)) > 0))
    if len(ignored) and model.rules and not isinstance(model.method, ir.NormalMethod):
        runner.reporter.notice(
            f"the model never predicts {quoted_list(model.classes[code] for code in ignored)} on its "
            "training rows; if that class matters, set `recall` or `cost` in the vote, or `balance classes`"
        )
