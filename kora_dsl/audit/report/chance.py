"""What the search finds when the labels are shuffled, and which of a model's rules do clearly better."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_high
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.report.capacity import RISK, conjunctions
from kora_dsl.audit.report.evidence import Evidence, recount
from kora_dsl.audit.trials import Job, run_trials
from kora_dsl.ir import Amount, Classifier, CoralMethod, Cuts, Feature, KoraMethod, Vote, spec_of
from kora_dsl.runner import Runner
from kora_dsl.table.fingerprint import row_hashes
from kora_dsl.table.table import Table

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


class _Luck(NamedTuple):
    own_rows: list[int]
    """For each class, those of its best rule."""
    surprise: float


def chance(model: Classifier, table: Table, runner: Runner) -> Chance | None:
    """None where there are no labels to shuffle. The table has no rows of weight 0."""
    if table.labels is None or table.labels.min() == table.labels.max() or not table.columns:
        return None
    sample = _sample(table.take(np.argsort(row_hashes(table), kind="stable")))  # whatever the rows' order
    lucks = _shuffle(model, sample, sample.rows / table.rows, runner)
    luckiest = max(luck.surprise for luck in lucks)
    if table.groups is not None:  # luck does not grow with more rows, unless they only repeat their groups
        luckiest *= table.rows / sample.rows
    # A few shuffles may find no rule at all, so never ask less than a bound over all candidates does.
    bar = max(_SAFETY * luckiest, 2 * math.log(_candidates(model) * len(model.classes) / RISK))
    totals, given = table.class_totals(len(model.classes)), {rule.name for rule in spec_of(model).all_rules}
    mined = [one for one in recount(model, table, intervals=False)[0] if one.rule.name not in given]
    stands_out = {one.rule.name: _surprise_of(one, totals, table.rows) > bar for one in mined}
    by_class = zip(_best_rules(mined, len(totals)), *(luck.own_rows for luck in lucks), strict=True)
    classes = tuple(
        _class_chance(code, found, lucky, table, sample, bar) for code, (found, *lucky) in enumerate(by_class)
    )
    return Chance(len(lucks), sample.rows, classes, stands_out)


def surprise(own: float, fired: float, own_total: float, total: float) -> float:
    """The G statistic of a rule that fires on `own` rows of its class; 0 if that is under its share."""
    if own * total <= fired * own_total:
        return 0.0
    cells = (own, fired - own, own_total - own, total - fired - own_total + own, total)
    margins = (fired, total - fired, own_total, total - own_total)
    return 2 * (sum(n * math.log(n) for n in cells if n > 0) - sum(n * math.log(n) for n in margins if n > 0))


def _surprise_of(evidence: Evidence, totals: NDArray[np.float64], rows: int) -> float:
    total, own_total = float(totals.sum()), float(totals[list(evidence.favoured)].sum())
    return surprise(evidence.own_weight, evidence.weight, own_total, total) * rows / total


def _best_rules(evidence: Sequence[Evidence], class_count: int) -> list[tuple[str | None, int]]:
    """For each class, the rule that covers most rows of it, and how many."""
    return [
        max(
            ((one.rule.name, one.own_rows) for one in evidence if one.favoured == (code,)),
            key=lambda pair: pair[1],
            default=(None, 0),
        )
        for code in range(class_count)
    ]


def _class_chance(
    code: int, found: tuple[str | None, int], lucky: Sequence[int], table: Table, sample: Table, bar: float
) -> ClassChance:
    rows, shuffled_rows = (int(np.count_nonzero(part.labels == code)) for part in (table, sample))
    needed = bisect_right(range(rows + 1), bar, key=lambda own: surprise(own, own, rows, table.rows))
    return ClassChance(
        rows, *found, shuffled_rows, median_high(lucky), max(lucky), needed if needed <= rows else None
    )


def _sample(table: Table) -> Table:
    """Each class in its share, and at least a row of it."""
    assert table.labels is not None
    if table.rows <= _SAMPLE_ROWS:
        return table
    random = np.random.default_rng(0)
    members = (np.flatnonzero(table.labels == code) for code in np.unique(table.labels))
    drawn = [
        random.permutation(rows)[: max(1, round(len(rows) * _SAMPLE_ROWS / table.rows))] for rows in members
    ]
    return table.take(np.sort(np.concatenate(drawn)))


def _shuffle(model: Classifier, sample: Table, share: float, runner: Runner) -> list[_Luck]:
    affordable = int(_SEARCH_BUDGET / (_candidates(model) * sample.rows * len(model.classes)))
    seeds = range(min(max(affordable, _FEWEST_SHUFFLES), _MOST_SHUFFLES))
    searches = _searches(model, sample, share)
    return run_trials("Shuffling labels", _try_luck, sample, [(searches, seed) for seed in seeds], runner)


def _searches(model: Classifier, sample: Table, share: float) -> _Searches:
    """The model's search alone, for the best rule of each class, on this share of the rows."""

    def scaled(amount: Amount, least: int) -> Amount:
        return amount if amount.percent else Amount(max(least, math.ceil(amount.value * share)))

    spec, method = spec_of(model), model.method
    if isinstance(method, KoraMethod):
        errors = method.errors or (Amount(0) if method.select == "all" else None)
        errors, support = errors and scaled(errors, 0), scaled(method.support, 1)
        method = replace(method, select="cover", per_class=1, support=support, errors=errors)
    elif isinstance(method, CoralMethod):
        method = replace(method, coverings=1)
    spec = replace(spec, method=method, always=(), rules=(), vote=Vote(), forbid=(), monotone=())

    def over(features: Sequence[Feature]) -> Classifier:
        given = tuple(feature for feature in features if feature.name in sample.columns)
        return replace(spec, features=given)

    return _Searches(over(spec.features), over(model.features))


def _candidates(model: Classifier) -> float:
    """Roughly how many conjunctions the model's own grades allow."""
    assert model.method is not None
    tests = (
        len(feature.grades.values) if isinstance(feature.grades, Cuts) else max(1, len(feature.values))
        for feature in model.testable_features
    )
    return max(1.0, conjunctions(((2 * count, False) for count in tests), model.method.length))


def _try_luck(job: Job, trial: tuple[_Searches, int]) -> _Luck:
    searches, seed = trial
    shuffled = replace(job.table, labels=_shuffled_labels(job.table, seed))
    models = [job.train(spec, shuffled) for spec in dict.fromkeys(searches)]
    evidence = [one for model in models for one in recount(model, shuffled, intervals=False)[0]]
    totals = shuffled.class_totals(len(searches.on_own_cuts.classes))
    own_rows = [rows for _, rows in _best_rules(evidence, len(totals))]
    if isinstance(searches.on_own_cuts.method, CoralMethod):
        own_rows = list(map(max, own_rows, _untested_coverage(searches.on_own_cuts, shuffled, job.runner)))
    return _Luck(own_rows, max((_surprise_of(one, totals, shuffled.rows) for one in evidence), default=0))


def _untested_coverage(spec: Classifier, shuffled: Table, runner: Runner) -> list[int]:
    """CORAL's own test against chance rejects most lucky rules, and this shows what it rejects."""
    from kora_dsl.mining.coral.miner import best_coverage
    from kora_dsl.mining.fitting import make_task

    return list(map(round, best_coverage(make_task(spec, replace(shuffled, weights=None), runner))))


def _shuffled_labels(table: Table, seed: int) -> NDArray[np.int32]:
    """A group's labels move as a block: one lucky patient with many rows is luck all the same."""
    assert table.labels is not None
    groups = np.arange(table.rows) if table.groups is None else table.groups
    places = np.random.default_rng(seed + 1).permutation(int(groups.max()) + 1)
    labels = np.empty_like(table.labels)
    labels[np.argsort(groups, kind="stable")] = table.labels[np.argsort(places[groups], kind="stable")]
    return labels
