"""What a model with a single score gives beside its answer: that score, the risk, and the reasons."""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.codegen.checks import Clause, clauses_of
from kora_dsl.ir import Classifier, Condition
from kora_dsl.ir.card import even_score, event_of, scaling_of
from kora_dsl.ir.reasons import Terms, reason_codes

RULES_WITH_REASONS = 200
"""The code for reasons can grow with the square of the number of rules."""


class SingleScore(NamedTuple):
    """score = the event's lead over its rival + `even`"""

    event: int
    rival: int
    even: int
    scaling: tuple[float, float] | None
    """(a, b) in: scaled score = a - b * score"""


class Total(NamedTuple):
    constant: int
    terms: list[tuple[int, int]]
    """(points, the position of the test that earns them)"""


class Cost(NamedTuple):
    """max(0, own - the least alternative) where the test at `when` holds, else 0"""

    when: int
    own: Total
    alternatives: list[Total]
    """Empty where the least is a constant, which `own` is then already less."""


class Reasons(NamedTuple):
    tests: list[list[Clause]]
    costs: dict[str, list[Cost]]
    """By their words, the winner of a tie first. Those with the same words add up."""


def single_score(model: Classifier) -> SingleScore | None:
    if (event := event_of(model)) is None:
        return None
    code = model.class_codes[event]
    return SingleScore(code, 1 - code, even_score(model, event), scaling_of(model))


def reasons_of(model: Classifier) -> Reasons | None:
    """The codes of `ir.reasons`, with each test that they share made once."""
    codes = reason_codes(model) if len(model.rules) <= RULES_WITH_REASONS else None
    if codes is None:
        return None
    positions: dict[tuple[Condition, ...], int] = {}

    def test(conditions: tuple[Condition, ...]) -> int:
        return positions.setdefault(conditions, len(positions))

    def total(terms: Terms) -> Total:
        constant = sum(term.points for term in terms if not term.conditions)
        return Total(constant, [(term.points, test(term.conditions)) for term in terms if term.conditions])

    costs: dict[str, list[Cost]] = {}
    for code in codes:
        cost = Cost(test(code.when), total(code.own), list(map(total, code.alternatives)))
        if cost.alternatives == [Total(least := cost.alternatives[0].constant, [])]:
            cost = Cost(cost.when, cost.own._replace(constant=cost.own.constant - least), [])
        costs.setdefault(code.words, []).append(cost)
    return Reasons([clauses_of(conditions, model.feature_named) for conditions in positions], costs)
