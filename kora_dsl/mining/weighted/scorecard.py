"""What `rules scorecard` does beyond `rules weighted`: one signed score, and a cut-off."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Classifier, ScorecardMethod
from kora_dsl.ir.card import net_points
from kora_dsl.mining.task import Mined, Task


def event_of(task: Task) -> str:
    """The class that the spec names, or else the rarer."""
    spec: Classifier = task.spec
    assert isinstance(spec.method, ScorecardMethod)
    totals = np.bincount(task.observations.labels, task.observations.weights, 2)
    named = spec.vote.cutoff[0] if spec.vote.cutoff else spec.method.event
    return named or spec.classes[int(totals[1] <= totals[0])]


def as_scorecard(task: Task, mined: Mined) -> Mined:
    """The score starts at 0, and what the base did is done by the cut-off and the shift."""
    event = event_of(task)
    (rival,) = set(task.spec.classes) - {event}
    rules = tuple(replace(rule, points=((event, net_points(rule.points, event)),)) for rule in mined.rules)
    even = -net_points(mined.base, event)
    shift = dict(mined.shift)
    neutral = round(even + shift.get(event, 0) - shift.get(rival, 0), 2)
    shifts = ((event if neutral > 0 else rival, abs(neutral)),) if neutral else ()
    return replace(mined, rules=rules, base=(), shift=shifts, cutoff=(event, math.ceil(even)))
