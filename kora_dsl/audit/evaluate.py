"""Judges a spec on rows that its training does not see, and a model by its decisions on labelled rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from kora_dsl import ir, limits
from kora_dsl.audit.held_out import Cases, Split, Windows, labelled_cases
from kora_dsl.audit.metrics import Basis, Figures, basis_of_folds, measure
from kora_dsl.audit.origin import Origin, recognise
from kora_dsl.audit.predictions import pooled
from kora_dsl.audit.smoothing import Smoothing, smoothings
from kora_dsl.audit.subgroups import GroupFigures, Subgroup, group_figures, parts_by, subgroups
from kora_dsl.audit.trials import train_parts
from kora_dsl.diagnostics import KoraError, counted, quoted_list, raise_all
from kora_dsl.ir.figures import FIGURES, Verdict, check
from kora_dsl.language.checker import find_faults
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from kora_dsl.mining.fitting import with_smooth
from kora_dsl.mining.value_lists import retrainable
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Floats, Fold, Indices, Observations
from kora_dsl.table.table import Table

DEFAULT_FOLDS = 5
_ENOUGH_PREDICTIONS = 2000  # a smaller table is split again, to even out the luck of one split
_MOST_REPEATS = 5
_COMPARED_ROWS = 50_000


@dataclass(frozen=True)
class Evaluation:
    rows: int
    """Those read, a tally's total, or the windows with one label."""
    figures: Figures
    models: tuple[ir.Classifier, ...]
    """Those that were tested."""
    groups: tuple[GroupFigures, ...]
    subgroups: tuple[Subgroup, ...]
    smoothings: tuple[Smoothing, ...]
    cautions: tuple[str, ...]
    """What the headline figures hide."""
    origin: Origin | None = None
    may_be_old: bool = False
    """The rows pass for new only because the model cannot tell. The rest are for a spec."""
    folds: int = 1
    repeats: int = 1
    split: str = ""
    """How the rows were held out, as a sentence."""
    final: ir.Classifier | None = None
    """Trained on all rows, in cross-validation."""

    @property
    def rules(self) -> float:
        return fmean(len(model.all_rules) for model in self.models)

    @property
    def comparisons(self) -> float:
        return fmean(model.comparisons for model in self.models)


def evaluate_model(
    model: ir.Classifier, table: Table, runner: Runner, *, by: str | None = None
) -> Evaluation:
    """`table` is as `read_rows` gives it, and `by` names one of its `extra` columns."""
    _, cases = labelled_cases(model, table, runner)
    origin, every_row = recognise(model, cases.table), np.ones(len(cases.observations))
    basis = Basis(is_held_out=origin in (Origin.NEW, None))
    parts = parts_by(model, cases.table, by) if by else None
    result = _judge(model, cases, [[(model, Fold(0 * every_row, every_row))]], basis, parts, runner)
    return replace(result, origin=origin or Origin.NEW, may_be_old=origin is None)


def evaluate_spec(
    spec: ir.Classifier,
    table: Table,
    runner: Runner,
    *,
    folds: int | None = None,
    latest: float | None = None,
    by: str | None = None,
) -> Evaluation:
    """Cross-validate, or test on the `latest` share of the rows.

    The spec and the table are as `read_training` gives them. A model stands for the spec that it stores.
    """
    if spec.is_model:
        spec, table = retrainable(spec, table)
    raise_all(find_faults(spec))  # only now are its classes and categories known
    spec, cases = labelled_cases(spec, table, runner)
    observations, parts = cases.observations, parts_by(spec, cases.table, by) if by else None
    splits = [[_latest_fold(observations, latest)]] if latest else _splits(observations, folds)
    shares = [cases.training_shares(fold) for split in splits for fold in split]
    unlearned = sorted({code for part in shares for code in _unlearned(spec, observations, part)})
    trials = [(_without_goals(spec, _unlearned(spec, observations, part)), part) for part in shares]
    trials += [] if latest else [(spec, np.ones(len(observations)))]
    models = train_parts("Cross-validating", observations, trials, runner)
    in_turn = iter(models)
    trained = [[(next(in_turn), fold) for fold in split] for split in splits]
    basis = Basis(is_held_out=True) if latest else _basis(models, [part for _, part in trials], cases, runner)
    result = _judge(spec, cases, trained, basis, parts, runner)
    if unlearned:
        caution = (
            f"{_lies_together(spec, observations, unlearned)}, so the model that tests it never learns it"
        )
        result = replace(result, cautions=(caution, *result.cautions))
    repeats = 1 if observations.is_panel else len(splits)
    words, final = _split_words(spec, cases, latest), None if latest else models[-1]
    return replace(result, folds=len(splits[0]), repeats=repeats, split=words, final=final)


def verdicts(classifier: ir.Classifier, result: Evaluation) -> list[Verdict]:
    """For the requirements on figures of `evaluate`."""
    in_use = [vars(one) for one in result.smoothings if one.smooth == classifier.vote.smooth]
    known = {
        **(in_use[0] if in_use else {}),
        **vars(result.figures),
        "rules": result.rules,
        "comparisons": result.comparisons,
    }
    measured = {name: known.get(name) for name, figure in FIGURES.items() if figure.command == "evaluate"}
    for one in result.figures.classes:
        measured |= {f"{name} {one.label}": value for name, value in vars(one).items()}
    return check(classifier.requirements, measured)


def with_budget(spec: ir.Classifier, budget: int) -> ir.Classifier:
    method = spec.method or ir.WeightedMethod()
    if not isinstance(method, ir.WeightedMethod | ir.NormalMethod):
        raise KoraError(
            f"`rules {method.keyword}` has no budget",
            hint="leave out --budgets, or change the spec to `rules weighted`",
        )
    if not 1 <= budget <= limits.BUDGET:
        raise KoraError(f"a budget must be from 1 to {limits.BUDGET}, and {budget} is not")
    return replace(spec, method=replace(method, budget=budget))


def with_window(spec: ir.Classifier, length: int) -> ir.Classifier:
    """The windows overlap by the same share, as far as the length allows."""
    if spec.window is None:
        raise KoraError("this spec has no window", hint="--windows is for a spec with `signals`")
    overlap = math.gcd(length, spec.window.length // spec.window.hop)
    window = replace(spec.window, length=length, hop=length // overlap)
    try:  # reading it again checks the length, and works out the ranges that follow from it
        return replace(
            spec, window=window, features=parse(format_classifier(replace(spec, window=window))).features
        )
    except KoraError as error:
        raise KoraError(f"with a window of {length:,} samples, {error.diagnostics[0].message}") from None


def _judge(
    classifier: ir.Classifier,
    cases: Cases,
    splits: Sequence[Split],
    basis: Basis,
    parts: tuple[list[str], Indices] | None,
    runner: Runner,
) -> Evaluation:
    predictions = pooled([part for split in splits for part in cases.test(split, runner)])
    figures = measure(classifier, predictions, basis)
    return Evaluation(
        rows=cases.observations.rows_in(cases.table),
        figures=figures,
        models=tuple(model for split in splits for model, _ in split),
        groups=group_figures(classifier, cases.table, predictions),
        subgroups=tuple(subgroups(classifier, cases.table, parts, predictions, basis)) if parts else (),
        smoothings=smoothings(cases, splits, runner) if isinstance(cases, Windows) else (),
        cautions=tuple(_cautions(classifier, figures, cases.observations, len(splits[0]))),
    )


def _basis(models: Sequence[ir.Classifier], shares: Sequence[Floats], cases: Cases, runner: Runner) -> Basis:
    """The last model was trained on all rows."""
    is_compared = np.arange(len(cases.observations)) < _COMPARED_ROWS  # they are in a random order
    own_rows = [
        (with_smooth(m, 1), Fold(part, part * is_compared)) for m, part in zip(models, shares, strict=True)
    ]
    *folds, final = Cases(cases.table, cases.observations).test(own_rows, runner)
    return basis_of_folds(final, folds)


def _splits(observations: Observations, folds: int | None) -> list[list[Fold]]:
    """The folds of each repeat."""
    unit, units = _unit(observations), observations.most_folds()
    count = folds or max(2, min(DEFAULT_FOLDS, units))
    if count > units:
        hint = f"ask for at most {units} folds" if units > 1 else f"it takes at least two {unit}s"
        raise KoraError(f"cannot make {count} folds of {counted(units, unit)}", hint=hint)
    repeats = min(_MOST_REPEATS, math.ceil(_ENOUGH_PREDICTIONS / observations.counts.sum()))
    if observations.is_panel:
        repeats = count
    elif count == units or observations.stretches is not None:
        repeats = 1
    return [observations.folds(count, seed) for seed in range(repeats)]


def _latest_fold(observations: Observations, share: float) -> Fold:
    if observations.table.times is None:
        raise KoraError(
            "--latest needs rows in time", hint="name their date or time in the spec: `time COLUMN`"
        )
    fold = observations.latest(share)
    if not fold.train.any() or not fold.test.any():
        raise KoraError(f"the rows have too few different times to hold out the latest {share:.0%}")
    return fold


def _unit(observations: Observations) -> str:
    if observations.groups is not None:
        return "group"
    return "independent row" if observations.stretches is None else "period"


def _unlearned(spec: ir.Classifier, observations: Observations, shares: Floats) -> list[int]:
    """The classes that have rows, but none among these."""
    learned = np.bincount(observations.labels, shares) > 0
    lost: list[int] = np.flatnonzero(~learned & (np.bincount(observations.labels) > 0)).tolist()
    is_normal = isinstance(spec.method, ir.NormalMethod)
    if not learned[0] if is_normal else learned.sum() < 2:
        raise KoraError(
            f"{_lies_together(spec, observations, lost)}, so holding that out leaves nothing to learn from",
            hint=f"a class needs at least two {_unit(observations)}s",
        )
    return [] if is_normal else lost


def _lies_together(spec: ir.Classifier, observations: Observations, codes: list[int]) -> str:
    place, clusters = "fold", observations.clusters
    if clusters is not None and all(np.ptp(clusters[observations.labels == code]) == 0 for code in codes):
        place = _unit(observations)
    elif observations.stretches is not None:
        place = "stretch of time"
    return f"all of {quoted_list(spec.classes[code] for code in codes)} lies in one {place}"


def _without_goals(spec: ir.Classifier, codes: list[int]) -> ir.Classifier:
    """Less the `recall` and `cost` of classes that this fold cannot learn."""
    recall, cost = (
        tuple(goal for goal in goals if spec.class_codes[goal[0]] not in codes)
        for goals in (spec.vote.recall, spec.vote.cost)
    )
    return replace(spec, vote=replace(spec.vote, recall=recall, cost=cost))


def _split_words(spec: ir.Classifier, cases: Cases, latest: float | None) -> str:
    observations, table = cases.observations, cases.table
    if latest:
        return f"Trained on the earlier rows by {spec.time}, and tested on the latest {100 * latest:g}%."
    groups = 0 if observations.groups is None else len(np.unique(observations.groups))
    if isinstance(cases, Windows):
        assert table.recordings is not None
        is_cut = groups > len(np.unique(table.recordings))
        units = spec.group or ("stretches of the recordings" if is_cut else "recording")
        return f"Split by {units}; no window that trains a model overlaps one that tests it."
    if observations.is_panel:
        return f"Split by {spec.group} and by stretches of {spec.time}: a fold holds out both."
    if groups:
        return f"Split by {spec.group}: each of the {groups:,} groups stays in one fold."
    if observations.stretches is not None:
        return f"Split by stretches of {spec.time}" + (
            f", keeping each {spec.group} whole." if spec.group else "."
        )
    tally = observations.tally_of(table)
    copies = round(
        (table.without_weightless().rows if tally is None else tally.sum()) - observations.counts.sum()
    )
    if copies > 0 and (tally is not None or table.weights is None):
        return f"Split at random, with {copies:,} copies kept in the folds of the rows that they repeat."
    return "Split at random, with each class spread evenly." if spec.target else "Split at random."


def _cautions(classifier: ir.Classifier, figures: Figures, rows: Observations, folds: int) -> Iterator[str]:
    if isinstance(classifier.method, ir.NormalMethod):
        return
    total = sum(one.rows for one in figures.classes)
    with_goals = dict((*classifier.vote.recall, *classifier.vote.cost))
    missed = [one for one in figures.classes if one.rows and not one.predicted]
    if missed := [one for one in missed if one.label not in (figures.majority_class, *with_goals)]:
        yield (
            f"no row is ever predicted to be {quoted_list([one.label for one in missed])} "
            f"({sum(one.rows for one in missed) / total:.1%} of the rows); to catch a rare class, "
            "set `recall CLASS 90%` or `cost CLASS 10` in the spec's `vote` block"
        )
    if absent := [one.label for one in figures.classes if not one.rows]:
        yield f"the data has no row of {quoted_list(absent)}, so the means over classes leave that out"
    counts = np.bincount(rows.labels, rows.counts)
    if scarce := [classifier.classes[code] for code in np.flatnonzero((counts > 0) & (counts < folds))]:
        yield f"there are fewer rows of {quoted_list(scarce)} than folds, so those figures are rough"
