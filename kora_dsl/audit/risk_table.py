"""What each total of a card with one score means: its answer, and the risk of the event."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from kora_dsl.ir import Classifier
from kora_dsl.ir.card import Card, choices, even_score, neutral_score, risk_of, scaling_of

_MOST_LINES = 50
_WIDEST_LISTED = 1000
_NEGLIGIBLE = 0.0005  # a smaller risk prints as <0.1%


class Scores(NamedTuple):
    """A run of scores that share their answer. Both ends are included."""

    low: int
    high: int
    answer: str | None
    risks: tuple[float, float] | None
    """At the two ends, where the model gives probabilities."""
    scaled: tuple[int, int] | None


def risk_table(model: Classifier, card: Card) -> list[Scores]:
    """One line for each score that the card's lines can add up to.

    Scores whose risks print alike share one, as do neighbours in a long table.
    """
    if (event := card.event) is None:
        return []
    even = even_score(model, event)
    least, greatest = (card.start[0] + sum(map(end, choices(card))) for end in (min, max))
    code, threshold = model.class_codes[event], model.threshold
    neutral, scaling = neutral_score(model, event), scaling_of(model)

    low, high = least, greatest
    if scale := model.scale:
        reach = math.log(1 / _NEGLIGIBLE - 1) / scale
        low, high = math.floor(max(low, neutral - reach)), math.ceil(min(high, neutral + reach))
    step = max(1, math.ceil((high - low) / _MOST_LINES))
    starts = {least, greatest + 1, *range(low + 1, high + 1, step)}
    starts |= {even + lead for lead in (-threshold, 0, 1, threshold + 1) if least < even + lead <= greatest}

    def line(start: int, end: int) -> Scores:
        answer, ends = _answer(model, code, start - even), (start, end)
        if scale is None or (abs(start - even) <= threshold and model.vote.fallback is not None):
            return Scores(*ends, answer, None, None)
        first, last = (round(scaling[0] - scaling[1] * score) if scaling else 0 for score in ends)
        risks = risk_of(model, event, start), risk_of(model, event, end)
        return Scores(*ends, answer, risks, scaling and (first, last))

    runs = [(start, end - 1) for start, end in pairwise(sorted(starts))]
    if step == 1 and model.vote.smooth == 1 and greatest - least <= _WIDEST_LISTED:
        sums = {card.start[0]}
        for points in choices(card):
            sums = {total + more for total in sums for more in points}
        runs = [(start, end) for start, end in runs if not sums.isdisjoint(range(start, end + 1))]
    return [line(*run) for run in runs]


def _answer(model: Classifier, event: int, lead: int) -> str | None:
    if abs(lead) <= model.threshold and model.vote.otherwise != "best":
        return model.vote.fallback
    return model.classes[event if lead > 0 else 1 - event if lead < 0 else model.tie_order[0]]
