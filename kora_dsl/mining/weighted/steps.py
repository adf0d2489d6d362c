"""The steps by which an ensemble grows: search, take the best few rules, and refit.

On a small table a step is shorter than Python would take to arrange it, so one kernel makes several.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel, kernel, word_count
from kora_dsl.mining.weighted.arrays import Bits, Floats, Indices, Mask
from kora_dsl.mining.weighted.candidates import Effort, find_candidates
from kora_dsl.mining.weighted.conjunctions import FEATURE_SHIFT, length_of
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import Firings, regroup
from kora_dsl.mining.weighted.menu import sign_of
from kora_dsl.mining.weighted.newton import ROUGH, Fit, fit_points
from kora_dsl.mining.weighted.roster import Roster, enrol
from kora_dsl.mining.weighted.space import Space

STRONG_SHARE = 0.1
"""Of the objective. Unless a rule that is worth this has exact cuts, later rules go on patching them."""
_BATCH_WORTH = 0.7  # what a further rule from one search must be worth, against the first
_FEW_RULES = 30
_ALIKE = 0.1  # a squared correlation


class Progress(NamedTuple):
    searches: int = 0
    is_dry: bool = False
    doubtful_rules: int = 0
    """Those that were worth less than chance."""
    price: float = np.inf
    """The worth of the latest rule: what one more comparison would buy."""


@kernel
def take_steps(
    space: Space,
    effort: Effort,
    evidence: Evidence,
    roster: Roster,
    firings: Firings,
    fit: Fit,
    progress: Progress,
    room: int,
    least_worth: float,
    steps: int,
    added: Indices,
) -> tuple[Firings, Fit, Progress, int]:
    """Add rules of at most `room` comparisons in all, and write each in its own line of `added`.

    Stop early after rules that may be widened or sharpened. The last figure is how many rules the last step
    added: 0 if growth is at an end.
    """
    searches, is_dry, doubtful, price = progress
    (labels, classes, weights, counts, _), grid = evidence, space.grid
    size = first = fit.slack.shape[1]
    for _step in range(steps):
        first, mined, longest = size, size - roster.first_mined, min(space.longest, room)
        if longest < space.shortest or is_exact(firings, fit.chances, mined, doubtful, classes):
            break
        searches += 1
        found, is_dry = find_candidates(
            space, effort, evidence, roster, firings, fit, longest, searches, is_dry
        )
        bar = least_worth
        while size <= first + mined // effort.rules_per_extra:
            place = _greatest(found.worths)
            line, covered, worth = found.lines[place], found.covers[place], found.worths[place]
            if worth == 0 or worth < bar:
                break
            found.worths[place], length, sign = 0, length_of(line), sign_of(grid.menu.trends, line)
            if length > room or _is_alike(covered, roster.covers[first:size], len(labels)):
                continue
            if enrol(roster, size, size, covered, sign, counts, space.support):
                firings = regroup(firings, size, covered, labels, weights)
                for depth in range(length):
                    added[size, depth] = line[depth]
                if size == first:
                    price, bar = worth, _BATCH_WORTH * worth
                size, room, doubtful = size + 1, room - length, doubtful + (worth < space.chance_gain)
        if size == first:
            break
        fit, latest = fit_points(firings, classes, roster, size, ROUGH), added[first:size]
        is_strong = price > STRONG_SHARE * fit.objective
        if _tests_any(latest, grid.wide) or (is_strong and _tests_any(latest, grid.fine)):
            break
    return firings, fit, Progress(searches, is_dry, doubtful, price), size - first


@bare_kernel
def is_exact(firings: Firings, chances: Floats, rules: int, doubtful_rules: int, classes: int) -> bool:
    """Whether a few rules get every row right, and owe little to chance. More would be clutter."""
    if rules > _FEW_RULES or doubtful_rules > classes:
        return False
    for group in range(len(chances)):
        if firings.masses[group, _greatest(chances[group])] < firings.sizes[group]:
            return False
    return True


@bare_kernel
def _greatest(values: Floats) -> int:
    best = 0
    for place in range(len(values)):
        if values[place] > values[best]:
            best = place
    return best


@bare_kernel
def _is_alike(covered: Bits, others: Bits, rows: int) -> bool:
    """Whether a rule is so like another, or so opposed, that one would take the other's gain."""
    for other in range(len(others)):
        ours = theirs = both = 0
        for word in range(len(covered)):
            ours, theirs = ours + word_count(covered[word]), theirs + word_count(others[other, word])
            both += word_count(covered[word] & others[other, word])
        if float(rows * both - ours * theirs) ** 2 >= _ALIKE * ours * (rows - ours) * theirs * (
            rows - theirs
        ):
            return True
    return False


@bare_kernel
def _tests_any(lines: Indices, features: Mask) -> bool:
    for line in range(len(lines)):
        for depth in range(length_of(lines[line])):
            if features[lines[line, depth] >> FEATURE_SHIFT]:
                return True
    return False
