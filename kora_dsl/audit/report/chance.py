"""What the search finds when the labels are shuffled, and which of a model's rules do clearly better."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from statistics import median_high
from typing import NamedTuple

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.report.capacity import RISK, conjunctions
from kora_dsl.audit.report.evidence import favoured_classes
from kora_dsl.audit.trials import run_trials, train
from kora_dsl.ir import Amount, Classifier, CoralMethod, Cuts, KoraMethod, Vote
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Observations

_SAMPLE_ROWS = 4000
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 9, 39
_SEARCH_BUDGET = 1e11  # conjunctions times rows times classes, over all shuffles
_SAFETY = 1.25  # the best shuffle alone would be beaten, by luck, once in as many tries as there are shuffles


@dataclass(frozen=True)
class ClassChance:
    rows: int
    rule: str | None
    found: int
    """How many of them the model's best rule covers."""
    shuffled_rows: int
    typical: int
    most: int
    """How many of them the best rule covered: in the median shuffle, and in the luckiest."""
    needed: int | None
    """The rows that a faultless rule must cover to stand out; None if even all of the class would not."""


@dataclass(frozen=True)
class Chance:
    shuffles: int
    rows: int
    classes: tuple[ClassChance, ...]
    stands_out: dict[str, bool]
    """By name, for the rules that the search found."""

    @property
    def doubtful(self) -> list[str]:
        return [name for name, stands_out in self.stands_out.items() if not stands_out]


class _Searches(NamedTuple):
    """Entropy grading drops most features once labels are shuffled, yet sometimes finds a lucky cut."""

    graded_afresh: Classifier
    on_own_cuts: Classifier


class _Strength(NamedTuple):
    rule: str
    favoured: tuple[int, ...]
    own: int
    """The observations of those classes that it fires on."""
    surprise: float


class _Luck(NamedTuple):
    own: list[int]
    """For each class, the observations of it that its best rule covers."""
    surprise: float


def chance(
    model: Classifier, seen: Observations, spec: Classifier, searched: Observations, runner: Runner
) -> Chance:
    """`seen` are the rows as the model reads them, and `searched` as training on its `spec` would."""
    sample, classes = searched.sample(_SAMPLE_ROWS), len(model.classes)
    affordable = int(_SEARCH_BUDGET / (_candidates(model) * len(sample) * classes))
    searches = _searches(model, spec, sample.weights.sum() / searched.weights.sum())
    seeds = range(min(max(affordable, _FEWEST_SHUFFLES), _MOST_SHUFFLES))
    lucks = run_trials("Shuffling labels", _try_luck, (searches, sample), seeds, sample, runner)
    luckiest = max(luck.surprise for luck in lucks)
    if sample.clusters is not None:  # more rows bring no more luck, unless they only repeat their clusters
        luckiest *= searched.effective_size() / sample.effective_size()
    # A few shuffles may find no rule at all, so never ask less than a bound over all candidates does.
    bar = max(_SAFETY * luckiest, 2 * math.log(_candidates(model) * classes / RISK))
    given = {rule.name for rule in spec.rules}
    mined = [one for one in _strengths(model, seen) if one.rule not in given]
    totals, shuffled = (
        np.bincount(o.labels, o.counts, classes).round().astype(int).tolist() for o in (seen, sample)
    )
    worth = np.bincount(seen.labels, seen.evidence(), classes).tolist()

    def class_chance(code: int, best: tuple[str | None, int]) -> ClassChance:
        rows, lucky = totals[code], [luck.own[code] for luck in lucks]
        each = worth[code] / max(1, rows)
        needed = bisect_right(
            range(rows + 1), bar, key=lambda n: surprise(n * each, n * each, worth[code], sum(worth))
        )
        return ClassChance(
            rows, *best, shuffled[code], median_high(lucky), max(lucky), needed if needed <= rows else None
        )

    by_class = tuple(starmap(class_chance, enumerate(_best_rules(mined, classes))))
    return Chance(len(lucks), sum(shuffled), by_class, {one.rule: one.surprise > bar for one in mined})


def surprise(own: float, fired: float, own_total: float, total: float) -> float:
    """The G statistic of a rule that fires on `own` rows of its class; 0 if that is under its share."""
    if own * total <= fired * own_total:
        return 0.0
    cells = (own, fired - own, own_total - own, total - fired - own_total + own, total)
    margins = (fired, total - fired, own_total, total - own_total)
    return 2 * (sum(n * math.log(n) for n in cells if n > 0) - sum(n * math.log(n) for n in margins if n > 0))


def _strengths(model: Classifier, observations: Observations) -> Iterator[_Strength]:
    evidence, table = observations.evidence(), observations.table
    for rule in model.rules:
        favoured = favoured_classes(model, rule)
        fired = vote.fires(rule.conditions, model.feature_named, table)[observations.rows]
        is_own = np.isin(observations.labels, favoured)
        sums = (float(evidence[rows].sum()) for rows in (fired & is_own, fired, is_own, slice(None)))
        own = round(float(observations.counts[fired & is_own].sum()))
        yield _Strength(rule.name, favoured, own, surprise(*sums))


def _best_rules(strengths: Sequence[_Strength], class_count: int) -> list[tuple[str | None, int]]:
    """For each class, the rule that covers most of it, and how much."""
    return [
        max(
            ((one.rule, one.own) for one in strengths if one.favoured == (code,)),
            key=lambda pair: pair[1],
            default=(None, 0),
        )
        for code in range(class_count)
    ]


def _searches(model: Classifier, spec: Classifier, share: float) -> _Searches:
    """The model's search alone, for the best rule of each class, on this share of the rows."""

    def scaled(amount: Amount, least: int) -> Amount:
        return amount if amount.percent else Amount(max(least, math.ceil(amount.value * share)))

    method = spec.method
    if isinstance(method, KoraMethod):
        errors = method.errors or (Amount(0) if method.select == "all" else None)
        errors, support = errors and scaled(errors, 0), scaled(method.support, 1)
        method = replace(method, select="cover", per_class=1, support=support, errors=errors)
    elif isinstance(method, CoralMethod):
        method = replace(method, coverings=1)
    spec = replace(spec, method=method, always=(), rules=(), vote=Vote(), forbid=(), monotone=())
    own = model.feature_named
    graded = tuple(replace(f, grades=own[f.name].grades) for f in spec.features if f.name in own)
    return _Searches(spec, replace(spec, features=graded))


def _candidates(model: Classifier) -> float:
    """Roughly how many conjunctions the model's own grades allow."""
    assert model.method is not None
    tests = (
        len(feature.grades.values) if isinstance(feature.grades, Cuts) else max(1, len(feature.values))
        for feature in model.testable_features
    )
    return max(1.0, conjunctions(((2 * count, False) for count in tests), model.method.length))


def _try_luck(shared: tuple[_Searches, Observations], seed: int, runner: Runner) -> _Luck:
    from kora_dsl.mining.coral.miner import best_coverage  # numba loads slowly, and most reports need none
    from kora_dsl.mining.task import Task

    searches, sample = shared
    shuffled, spec = sample.shuffled(seed), searches.on_own_cuts
    models = [train(one, shuffled, runner) for one in dict.fromkeys(searches)]
    strengths = [one for model in models for one in _strengths(model, shuffled)]
    own = [count for _, count in _best_rules(strengths, len(spec.classes))]
    if isinstance(spec.method, CoralMethod):  # its own test rejects most lucky rules: show what that rejects
        untested = best_coverage(Task(replace(spec, features=spec.testable_features), shuffled, runner))
        each = shuffled.counts.sum() / shuffled.weights.sum()
        own = [max(count, round(weight * each)) for count, weight in zip(own, untested, strict=True)]
    return _Luck(own, max((one.surprise for one in strengths), default=0))
