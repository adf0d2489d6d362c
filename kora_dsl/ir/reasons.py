"""Reason codes: how many points each feature costs a row, against that feature's best band.

    cost = (points of its rules that fire) - least

Points count towards the event, so the best band is the one with the fewest. A row's reasons are those whose
cost is above 0, the greatest first, and of equals the earlier. A row that an `always` rule or a gap in a
required feature settled has none.
"""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.ir.card import card_of, net_points
from kora_dsl.ir.classifier import Classifier


class ReasonCode(NamedTuple):
    words: str
    points: tuple[tuple[int, int], ...]
    """(position in `model.rules`, points towards the event)"""
    least: int


def reason_codes(model: Classifier) -> list[ReasonCode] | None:
    """None for a model with no single score. Features with the same words share one code."""
    card = card_of(model)
    if card.event is None:
        return None
    words = {feature.name: feature.reason or feature.name for feature in model.features}
    points: dict[str, list[tuple[int, int]]] = {text: [] for text in words.values()}
    least = dict.fromkeys(points, 0)
    for name, (*bands, _gap) in card.bands.items():
        least[words[name]] += min(band.points[0] or 0 for band in bands)
    for number, rule in enumerate(model.rules):
        names, net = {condition.feature for condition in rule.conditions}, net_points(rule.points, card.event)
        for text in {words[name] for name in names} if net else ():
            points[text].append((number, net))
            if len(names) > 1:  # a joint rule counts in full for each of its features
                least[text] += min(net, 0)
    return [ReasonCode(text, tuple(given), least[text]) for text, given in points.items() if given]
