"""The card, with what the report's rows show for each run of scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.reasons import card_scores
from kora_dsl.audit.risk_table import Scores, risk_table
from kora_dsl.ir import Classifier
from kora_dsl.ir.card import Card, card_of
from kora_dsl.table.observations import Floats
from kora_dsl.table.table import Table


class Observed(NamedTuple):
    scores: Scores
    rows: int
    rate: float | None
    """The share of those rows that belong to the event."""


@dataclass(frozen=True)
class CardPlot:
    card: Card
    reach: int
    """The length of the longest bar, in points."""
    scores: list[Observed]


def card_plot(model: Classifier, table: Table, counts: Floats, outcome: vote.Outcome) -> CardPlot:
    card = card_of(model)
    lines = [*(line for bands in card.bands.values() for line in bands), *card.joint]
    reach = max((abs(points) for line in lines for points in line.points if points), default=1)
    return CardPlot(card, reach, _observed(model, card, table, counts, outcome))


def _observed(
    model: Classifier, card: Card, table: Table, counts: Floats, outcome: vote.Outcome
) -> list[Observed]:
    if card.event is None:
        return []
    runs, event = risk_table(model, card), model.class_codes[card.event]
    scored = np.isin(outcome.reasons, (vote.Reason.VOTE, vote.Reason.CLOSE))
    places = np.searchsorted([run.high for run in runs], np.round(card_scores(model, outcome)[scored]))
    rows = np.bincount(places, counts[scored], len(runs)).astype(np.int64).tolist()
    rates: list[float | None] = [None] * len(runs)
    if table.labels is not None:
        weights = np.ones(len(places)) if table.weights is None else table.weights[scored]
        totals = np.bincount(places, weights, len(runs))
        events = np.bincount(places, weights * (table.labels[scored] == event), len(runs))
        rates = [float(own / total) if total else None for own, total in zip(events, totals, strict=True)]
    return list(map(Observed, runs, rows, rates))
