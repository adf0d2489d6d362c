"""The risk of the event as a table of integers, by the event's lead over its rival."""

from __future__ import annotations

import math
from typing import NamedTuple

from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.risk import single_score

CERTAIN = 10_000
NO_RISK = -1

_MOST_ENTRIES = 1_000


class RiskTable(NamedTuple):
    event: int
    rival: int
    first: int
    last: int
    """Any lead beyond these two has the risk of the nearer one."""
    step: int
    """How many leads share an entry. It is 1 unless the points are very fine."""
    risks: list[int]
    error: float
    """How far an entry may lie from the risk of any lead that it stands for."""


def risk_table(program: Program) -> RiskTable | None:
    """None under `smooth` too, where the risk of one window could contradict the answer."""
    model, single, scale = program.model, single_score(program.model), program.model.scale
    if single is None or scale is None or model.vote.smooth > 1:
        return None
    event, rival = single.event, single.rival
    start = program.vote.base[event] - program.vote.base[rival]
    gains = [sum(points if code == event else -points for code, points in r.awards) for r in program.rules]
    least, greatest = (start + sum(end(gain, 0) for gain in gains) for end in (min, max))
    neutral = model.shifts[event] - model.shifts[rival]
    reach = math.log(2 * CERTAIN) / scale if scale else 0  # beyond this, the risk no longer changes
    first = math.floor(min(max(neutral - reach, least), greatest))
    last = math.ceil(min(max(neutral + reach, least), greatest))
    step = (last - first) // _MOST_ENTRIES + 1
    log_odds = (scale * (lead + (step - 1) / 2 - neutral) for lead in range(first, last + 1, step))
    risks = [round(CERTAIN * (1 + math.tanh(value / 2)) / 2) for value in log_odds]
    return RiskTable(event, rival, first, last, step, risks, 0.5 + CERTAIN * scale * (step - 1) / 8)
