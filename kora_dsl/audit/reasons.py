"""Each row's single score and its reasons, as `ir.card` and `ir.reasons` define them."""

from __future__ import annotations

from functools import cache, reduce

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier, Condition
from kora_dsl.ir.card import even_score, event_of
from kora_dsl.ir.reasons import ReasonCode, Terms, reason_codes
from kora_dsl.table.table import Table


def card_scores(model: Classifier, outcome: vote.Outcome) -> NDArray[np.float64]:
    """For a model with a single score. Under `smooth` it is the mean over the summed windows."""
    event = event_of(model)
    assert event is not None
    code = model.class_codes[event]
    leads = np.subtract(outcome.scores[:, code], outcome.scores[:, 1 - code], dtype=np.float64)
    return leads / (1 if outcome.summed is None else outcome.summed) + even_score(model, event)


def top_reasons(
    model: Classifier, table: Table, outcome: vote.Outcome, count: int
) -> tuple[NDArray[np.object_], NDArray[np.int64]]:
    """The words and the costs, each of shape (rows, count). They end in None and 0 where a row has fewer."""
    codes = reason_codes(model)
    if codes is None:
        raise KoraError(
            "reasons need a single score, and this model has one for each class",
            hint="a model of two classes that sums its points has one; `kora explain` works on any model",
        )
    # Columns of cost 0 come first, so that they win the ties with reasons that cost nothing.
    words = [*[None] * count, *dict.fromkeys(code.words for code in codes)]
    costs = np.zeros((len(words), table.rows), np.int64)
    for code in codes:
        costs[words.index(code.words)] += cost_of(code, model, table)
    costs *= (outcome.reasons != vote.Reason.ALWAYS) & (outcome.reasons != vote.Reason.GAP)
    order = np.argsort(-costs.T, axis=1, kind="stable")[:, :count]
    return np.array(words, object)[order], np.take_along_axis(costs.T, order, axis=1)


def cost_of(code: ReasonCode, model: Classifier, table: Table) -> NDArray[np.int64]:
    @cache
    def holds(conditions: tuple[Condition, ...]) -> vote.Mask | bool:
        return vote.fires(conditions, model.feature_named, table) if conditions else True

    def total(terms: Terms) -> NDArray[np.int64]:
        points = np.zeros(table.rows, np.int64)
        for term in terms:
            points += term.points * holds(term.conditions)
        return points

    best = reduce(np.minimum, map(total, code.alternatives))
    return np.where(holds(code.when), np.maximum(total(code.own) - best, 0), 0)
