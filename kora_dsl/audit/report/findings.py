"""Works out everything that a report says. The templates only lay it out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.evaluate import CrossValidation, cautions, cross_validate, score_model
from kora_dsl.audit.metrics import Figures, independent_rows
from kora_dsl.audit.origin import Origin, origin_of
from kora_dsl.audit.report.capacity import Capacity, capacity
from kora_dsl.audit.report.card_plot import CardPlot, card_plot
from kora_dsl.audit.report.chance import Chance, chance
from kora_dsl.audit.report.cover_plot import CoverPlot, cover_plot
from kora_dsl.audit.report.evidence import Evidence, recount, untested_rules
from kora_dsl.audit.report.grade_plots import GradePlots, grade_plots
from kora_dsl.audit.report.row_lists import RowLists, RowValues, row_lists, row_values
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier, CoralMethod, KoraMethod, spec_of
from kora_dsl.language.hashes import is_edited
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table


@dataclass(frozen=True)
class Judgement:
    """What only labelled rows can show."""

    figures: Figures
    """Of this very model on these rows."""
    validation: CrossValidation | None
    obstacle: str
    """Why the training rows could not be cross-validated."""
    headline: Figures
    cautions: list[str]
    grades: GradePlots


@dataclass(frozen=True)
class Findings:
    rows: int
    origin: Origin
    edited: bool
    weighted: bool
    grouped: bool
    evidence: list[Evidence]
    untested: list[str]
    """The `always` rules that decide none of the rows."""
    card: CardPlot
    cover: CoverPlot
    lists: RowLists
    values: RowValues | None
    judgement: Judgement | None
    chance: Chance | None
    capacity: Capacity | None


def findings(model: Classifier, table: Table, runner: Runner, include_rows: bool) -> Findings:
    if not table.rows:
        raise KoraError("the data has no rows to report on")
    origin, edited = origin_of(model, table), is_edited(model)
    outcome = vote.decide(model, table, runner)
    evidence, covered = recount(model, table, intervals=origin is Origin.NEW)
    judgement = None if table.labels is None else _judge(model, table, outcome, origin, runner)
    was_searched = model.trained is not None and isinstance(model.method, KoraMethod | CoralMethod)
    return Findings(
        rows=table.rows,
        origin=origin,
        edited=edited,
        weighted=table.weights is not None,
        grouped=table.groups is not None,
        evidence=evidence,
        untested=untested_rules(model, table),
        card=card_plot(model, table, outcome),
        cover=cover_plot(model, table, evidence, covered),
        lists=row_lists(table, outcome.decisions, covered, len(evidence)),
        values=row_values(model, table, outcome.decisions, covered) if include_rows else None,
        judgement=judgement,
        chance=chance(model, table.without_weightless(), runner) if was_searched else None,
        capacity=None if edited else _capacity(model, table, judgement, origin),
    )


def _judge(
    model: Classifier, table: Table, outcome: vote.Outcome, origin: Origin, runner: Runner
) -> Judgement:
    figures = score_model(model, table, outcome, origin)
    validation, obstacle = None, ""
    if origin is not Origin.NEW and any(feature.name not in table.columns for feature in model.features):
        obstacle = "the data lacks some of the features that training looked at"
    elif origin is not Origin.NEW:
        try:
            (validation,) = cross_validate([spec_of(model)], table, runner)
        except KoraError as error:
            obstacle = error.diagnostics[0].message
    headline = validation.figures if validation else figures
    notices = cautions(headline, validation.folds if validation else None, table)
    return Judgement(figures, validation, obstacle, headline, notices, grade_plots(model, table))


def _capacity(
    model: Classifier, table: Table, judgement: Judgement | None, origin: Origin
) -> Capacity | None:
    if model.trained is None or not isinstance(model.method, KoraMethod):
        return None
    if judgement and origin is Origin.TRAINING:
        confusion = np.array(judgement.figures.confusion)
        errors = confusion[~np.eye(*confusion.shape, dtype=np.bool_)].sum()
        return capacity(model, table, independent_rows(table), float(errors / confusion.sum()))
    if model.group is not None or model.weight is not None:
        return None  # what the training rows were worth is not recorded
    return capacity(model, table, max(1, model.trained.rows), None)
