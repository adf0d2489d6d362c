"""Each row's single score and its reasons, as `ir.card` and `ir.reasons` define them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.ir.card import even_score, event_of
from kora_dsl.ir.reasons import reason_codes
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
    costs = np.zeros((table.rows, count + len(codes)), np.int64)
    for place, code in enumerate(codes, count):
        costs[:, place] -= code.least
        for number, points in code.points:
            costs[:, place] += points * vote.fires(model.rules[number].conditions, model.feature_named, table)
    costs[np.isin(outcome.reasons, (vote.Reason.ALWAYS, vote.Reason.GAP))] = 0
    order = np.argsort(-costs, axis=1, kind="stable")[:, :count]
    words = np.array([*[None] * count, *(code.words for code in codes)], object)
    return words[order], np.take_along_axis(costs, order, axis=1)
