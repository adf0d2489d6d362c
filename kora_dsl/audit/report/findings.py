"""Works out everything that a report says. The templates only lay it out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.drift import Drift, drift
from kora_dsl.audit.evaluate import Evaluation, evaluate_model, verdicts
from kora_dsl.audit.held_out import Cases, Windows, labelled_cases
from kora_dsl.audit.origin import Origin, origin_of
from kora_dsl.audit.report.capacity import Capacity, capacity_of
from kora_dsl.audit.report.card_plot import CardPlot, card_plot
from kora_dsl.audit.report.cover_plot import CoverPlot, cover_plot
from kora_dsl.audit.report.evidence import Evidence, recount, untested_rules
from kora_dsl.audit.report.grade_plots import GradePlots, grade_plots
from kora_dsl.audit.report.recording_plots import RecordingPlot, recording_plots
from kora_dsl.audit.report.retraining import Retraining, retrained
from kora_dsl.audit.report.row_lists import RowLists, RowValues, row_lists, row_values
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.ir.figures import Verdict
from kora_dsl.language.hashes import is_edited
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table


@dataclass(frozen=True)
class Judgement:
    """What only labelled rows can show."""

    own: Evaluation
    """Of this very model on these rows."""
    headline: Evaluation
    verdicts: list[Verdict]
    grades: GradePlots
    capacity: Capacity | None


@dataclass(frozen=True)
class Findings:
    rows: int
    """A tally counts as its expanded rows."""
    origin: Origin
    edited: bool
    weighted: bool
    answers: list[int]
    """The rows given each class, and last those given none."""
    evidence: list[Evidence]
    untested: list[str]
    card: CardPlot
    cover: CoverPlot
    lists: RowLists
    values: RowValues | None
    recordings: list[RecordingPlot]
    judgement: Judgement | None
    retraining: Retraining
    drift: Drift | None
    """Unless these are the very training rows, or an edit has outdated the model's counts."""


def findings(
    model: Classifier, source: Table, runner: Runner, include_rows: bool, by: str | None
) -> Findings:
    if not source.rows:
        raise KoraError("the data has no rows to report on")
    taken_as_normal = source if source.labels is not None and not model.target else None
    if taken_as_normal:  # only of the training rows is that known
        source = replace(source, labels=None)
    cases = None if source.labels is None else labelled_cases(model, source, runner)[1]
    table, outcome, recordings = _decided(model, source, cases, runner)
    own = cases and evaluate_model(model, source, runner, by=by)
    origin = (own and own.origin) or origin_of(model, table)
    tally = cases.observations.tally_of(table) if cases else None
    counts = np.ones(table.rows) if tally is None else tally
    fresh = cases.observations if cases and origin is Origin.NEW else None
    evidence, covered = recount(model, table, counts, fresh)
    judgement, retraining = None, Retraining()
    if cases and own:
        if origin is not Origin.NEW:
            retraining = retrained(model, source, cases, runner, by)
        headline = retraining.validation or own
        bound = capacity_of(model, cases, own)
        judgement = Judgement(
            own, headline, verdicts(model, headline), grade_plots(model, table, counts), bound
        )
    elif taken_as_normal and origin is not Origin.NEW:
        retraining = retrained(model, taken_as_normal, None, runner, None)
    edited = is_edited(model)
    may_differ = origin is not Origin.TRAINING and model.trained and model.trained.rows and not edited
    width = len(model.classes) + 1
    return Findings(
        rows=int(counts.sum()),
        origin=origin,
        edited=edited,
        weighted=table.weights is not None and tally is None,
        answers=np.bincount(outcome.decisions % width, counts, width).astype(np.int64).tolist(),
        evidence=evidence,
        untested=untested_rules(model, table, outcome.decisions),
        card=card_plot(model, table, counts, outcome),
        cover=cover_plot(model, table, evidence, covered, int(counts @ ~covered)),
        lists=row_lists(table, outcome.decisions, covered, len(evidence)),
        values=row_values(model, table, outcome.decisions, covered) if include_rows else None,
        recordings=recordings,
        judgement=judgement,
        retraining=retraining,
        drift=drift(model, source, runner) if may_differ else None,
    )


def _decided(
    model: Classifier, source: Table, cases: Cases | None, runner: Runner
) -> tuple[Table, vote.Outcome, list[RecordingPlot]]:
    """The rows, or the windows that the figures count, and the answers to them."""
    if not model.signals:
        return source, vote.decide(model, source, runner), []
    from kora_dsl.signals.windows import windows_of  # it loads numba

    windows = cases.every_window if isinstance(cases, Windows) else windows_of(model, source, runner)
    outcome = vote.decide(model, windows, runner)
    plots = recording_plots(model, source, windows, outcome.decisions)
    if isinstance(cases, Windows):
        return cases.table, outcome.take(cases.pure), plots
    return windows, outcome, plots
