"""What a regularity must achieve, and its test against chance.

Evidence is minus the log of a p-value. `log_tests` is the log of the number of boxes that chance might have
favoured instead, by which a Bonferroni correction raises the evidence needed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from kora_dsl.mining.jit import helper

SHARPENING = 2 / 3
"""A side must cut the ratio of foreign to own rows to this part, or any coin flip would pass for one."""
_LOG_ROOT_TAU = math.log(math.tau) / 2
_FEW_TESTS = 12.0  # the log of about 160,000; for one side, only a long list of names has more


class Goal(NamedTuple):
    remaining: float
    covered: float
    foreign: float
    """These three are the total weights of the rows in each role."""
    least_own: float
    strict_foreign: float
    relaxed_foreign: float
    """These three are the spec's thresholds, as shares."""
    own_count: float
    foreign_count: float
    """How many independent rows the remaining and the foreign ones are worth."""
    least_evidence: float
    correction: float
    """The part of `log_tests` that is added to that."""


@helper
def beats_chance(own: float, foreign: float, of_all_own: float, log_tests: float, goal: Goal) -> bool:
    """For a box with these shares of the remaining rows, of the foreign rows and of all own rows."""
    needed, whole = goal.least_evidence, 1 + goal.covered / goal.remaining
    # Only a box that also stands out among all own rows gets less than the full correction.
    stands_out = evidence(of_all_own * whole, foreign, whole, 1.0, goal) > needed
    correction = goal.correction if stands_out and foreign < SHARPENING * of_all_own else 1.0
    if of_all_own >= 1 and foreign == 0 and log_tests < _FEW_TESTS and needed > 0:
        needed = 0.0  # a very small table can offer no better proof
    return evidence(own, foreign, 1.0, 1.0, goal) > needed + correction * log_tests


@helper
def luck_deficit(
    own: float, foreign: float, parent_own: float, parent_foreign: float, log_tests: float, goal: Goal
) -> float:
    """The evidence that a long list lacks inside its parent. Enough names can be picked to fit any rows."""
    excess = log_tests - _FEW_TESTS
    return excess - evidence(own, foreign, parent_own, parent_foreign, goal) if excess > 0 else 0.0


@helper
def evidence(own: float, foreign: float, among_own: float, among_foreign: float, goal: Goal) -> float:
    """By Fisher's one-sided test on shares of the rows. A geometric series bounds its tail from above."""
    if own * among_foreign <= foreign * among_own:
        return 0.0
    own, among_own = own * goal.own_count, among_own * goal.own_count
    foreign, among_foreign = foreign * goal.foreign_count, among_foreign * goal.foreign_count
    ways = log_choose(among_own, own) + log_choose(among_foreign, foreign)
    ratio = (among_own - own) * foreign / ((own + 1) * (among_foreign - foreign + 1))
    return log_choose(among_own + among_foreign, own + foreign) - ways + math.log1p(-ratio)


@helper
def log_choose(total: float, part: float) -> float:
    return _log_factorial(total) - _log_factorial(part) - _log_factorial(total - part)


@helper
def _log_factorial(n: float) -> float:
    """From 10 on, Stirling's series is within 1e-8, and much quicker."""
    if n < 10:
        return math.lgamma(n + 1)
    inverse = 1 / n
    return (n + 0.5) * math.log(n) - n + _LOG_ROOT_TAU + inverse * (1 / 12 - inverse * inverse * (1 / 360))
