"""What each total of a card with one score means: its answer, and the risk of the event."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from kora_dsl.ir import Classifier
from kora_dsl.ir.card import Card, even_score

_MOST_LINES = 50
_NEGLIGIBLE = 0.0005  # a smaller risk prints as <0.1%


class Scores(NamedTuple):
    """A run of scores that share their answer. Both ends are included."""

    low: int
    high: int
    answer: str | None
    risks: tuple[float, float] | None
    """At the two ends, where the model gives probabilities."""


def risk_table(model: Classifier, card: Card) -> list[Scores]:
    """One line for each score. Scores whose risks print alike share one, as do neighbours in a long table."""
    if (event := card.event) is None:
        return []
    even, (least, greatest) = even_score(model, event), score_range(card)
    code, threshold = model.class_codes[event], model.vote.threshold
    neutral = even + model.shifts[code] - model.shifts[1 - code]

    def risk(score: int, scale: float) -> float:
        return (1 + math.tanh(scale * (score - neutral) / 2)) / 2  # the logistic function, without overflow

    low, high = least, greatest
    if scale := model.vote.scale:
        reach = math.log(1 / _NEGLIGIBLE - 1) / scale
        low, high = max(low, math.floor(neutral - reach)), min(high, math.ceil(neutral + reach))
    step = max(1, math.ceil((high - low) / _MOST_LINES))
    starts = {least, greatest + 1, *range(low + 1, high + 1, step)}
    starts |= {even + lead for lead in (-threshold, 0, 1, threshold + 1) if least < even + lead <= greatest}
    return [
        Scores(
            start,
            end - 1,
            _answer(model, code, start - even),
            None if scale is None else (risk(start, scale), risk(end - 1, scale)),
        )
        for start, end in pairwise(sorted(starts))
    ]


def score_range(card: Card) -> tuple[int, int]:
    """No row's score lies outside it."""
    choices = [[line.points[0] or 0 for line in bands] for bands in card.bands.values()]
    choices += ([0, line.points[0] or 0] for line in card.joint)
    return card.start[0] + sum(map(min, choices)), card.start[0] + sum(map(max, choices))


def _answer(model: Classifier, event: int, lead: int) -> str | None:
    if abs(lead) <= model.vote.threshold and model.vote.otherwise != "best":
        return model.vote.fallback
    return model.classes[event if lead > 0 else 1 - event if lead < 0 else model.tie_order[0]]
