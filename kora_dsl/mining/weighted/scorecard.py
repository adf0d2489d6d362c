"""What `rules scorecard` adds: round cuts, bands on both sides of 0, and one signed score."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np

from kora_dsl.ir import Feature, Kind, ScorecardMethod
from kora_dsl.ir.card import net_points
from kora_dsl.ir.regions import position
from kora_dsl.mining.task import Mined, Task
from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.binning import axis_values
from kora_dsl.mining.weighted.conjunctions import ABOVE, AT_MOST, Comparison, joined, without
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.problem import Problem, SearchSpace
from kora_dsl.mining.weighted.revise import costs_by_rank, firing_costs

_HARMLESS_LOSS, _HARMLESS_SHARE = 1.0, 0.002  # a log-likelihood that is noise, and a share of the rules' gain
_DIGITS = 6


def round_cuts(problem: Problem, ensemble: Ensemble) -> dict[tuple[int, int], str]:
    """Move each cut to the roundest number that loses nothing measurable. Give those by feature and rank."""
    grid, texts = problem.space.grid, dict[tuple[int, int], str]()
    gain = (ensemble.bare_objective - ensemble.fit.objective) / max(1, len(ensemble.mined))
    harmless = _HARMLESS_LOSS + _HARMLESS_SHARE * gain
    for number, comparison in [(number, each) for number, rule in ensemble.mined.items() for each in rule]:
        axis, operator, rank = comparison
        feature = grid.features[axis]
        if not feature.kind.is_numeric or operator > AT_MOST or feature.name in problem.given_cuts:
            continue
        values = np.unique(axis_values(problem.task, feature, problem.rows.rows)).astype(np.float64)
        values = values[~np.isnan(values)]  # now by rank
        stem = without(ensemble.mined[number], (comparison,))
        _, costs = costs_by_rank(grid, stem, axis, firing_costs(ensemble, number))
        running = np.append(costs, np.zeros(len(values))).cumsum()
        for text in _round_numbers(feature, values, rank):
            moved = int(values.searchsorted(position(feature, text), "right")) - 1
            if 0 <= moved < len(values) - 1 and abs(running[moved] - running[rank]) <= harmless:
                rule = joined(stem, Comparison(axis, operator, moved))
                if moved == rank or ensemble.replace(number, rule, problem.space):
                    texts.setdefault((axis, moved), text)
                    break
    return texts


def _round_numbers(feature: Feature, values: Floats, rank: int) -> Iterator[str]:
    """On either side of the cut above this rank: the nearest multiples of ..., 100, 50, 10, 5, 1, 0.5, ..."""
    middle = values[rank] / 2 + values[rank + 1] / 2
    size = max(abs(values[rank]), abs(values[rank + 1]))
    if not 1e-5 < size < 1e15:
        return
    for halves in range(2 * _DIGITS):
        step = Decimal(5 if halves % 2 else 10).scaleb(math.floor(math.log10(size)) - halves // 2)
        if feature.kind is Kind.INTEGER and step < 1:
            return
        below = math.floor(middle / float(step)) * step
        for number in sorted((below, below + step), key=lambda number: abs(float(number) - middle)):
            yield f"{number.normalize():f}"


def centre_bands(ensemble: Ensemble, space: SearchSpace) -> None:
    """Turn a feature's cuts to face away from its middle band, so that its points lie on both sides of 0.

    That changes no row's risk, unless the feature has values off its scale.
    """
    cuts: dict[int, list[tuple[int, int, float]]] = defaultdict(list)
    for number, ((axis, operator, rank), *more) in ensemble.mined.items():
        if not more and operator in (ABOVE, AT_MOST) and not space.grid.has_gaps[axis]:
            cuts[axis].append((rank, number, ensemble.points[0, number] * (1 if operator == ABOVE else -1)))
    for axis, steps in cuts.items():
        levels = np.cumsum([0, *(rise for _, _, rise in sorted(steps))])
        middle = np.abs(levels[:, None] - levels).max(axis=1).argmin()
        for place, (rank, number, _) in enumerate(sorted(steps) if len(steps) > 1 else ()):
            rule = (Comparison(axis, AT_MOST if place < middle else ABOVE, rank),)
            if ensemble.replace(number, rule, space):
                ensemble.points[:, number] = 0
                ensemble.refit()


def _event_of(task: Task) -> str:
    """The class that the spec names, or else the rarer."""
    spec = task.spec
    totals = task.observations.class_totals(2)
    named = spec.method.event if isinstance(spec.method, ScorecardMethod) else None
    return spec.vote.cutoff[0] if spec.vote.cutoff else named or spec.classes[int(totals[1] <= totals[0])]


def as_scorecard(task: Task, mined: Mined, deciding_base: Floats, true_base: Floats) -> Mined:
    """The score starts at 0. The bases, by class and not yet whole, become a cut-off and a shift."""
    event = _event_of(task)
    code = task.spec.class_codes[event]
    even, neutral = (round(float(base[1 - code] - base[code]), 2) for base in (deciding_base, true_base))
    rules = tuple(replace(rule, points=((event, net_points(rule.points, event)),)) for rule in mined.rules)
    shift = ((event, neutral),) if neutral else ()
    return replace(mined, rules=rules, shift=shift, cutoff=(event, math.ceil(even)))
