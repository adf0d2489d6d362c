"""Whether rows differ from a model's training rows, going by the counts that the model records."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np

from kora_dsl import ir, vote
from kora_dsl.audit.held_out import grouped_windows
from kora_dsl.diagnostics import KoraError
from kora_dsl.language.hashes import is_edited
from kora_dsl.language.printer import format_conditions
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Observations, observe
from kora_dsl.table.table import Table

Kind = Literal["rule", "gap", "answer", "no answer"]

_FALSE_ALARMS = 0.01
_LARGE = 0.2  # Cohen's h: 50% against 60%, 10% against 17%, or none against 1%


@dataclass(frozen=True)
class Change:
    """In the share of rows on which a rule fires, a feature has a gap, or an answer is given."""

    kind: Kind
    name: str
    """Of the rule, the feature or the class."""
    training: float
    now: float
    size: float
    """Cohen's h."""
    is_real: bool
    """More than chance would give, among so many shares."""

    @property
    def is_drift(self) -> bool:
        return self.is_real and self.size >= _LARGE

    def words(self, model: ir.Classifier) -> str:
        if self.kind == "rule":
            rule = next(rule for rule in model.all_rules if rule.name == self.name)
            return f"{self.name}: {format_conditions(rule.conditions)}"
        return {"gap": f"a gap in {self.name}", "answer": f"the answer {self.name}"}.get(self.kind, self.kind)


@dataclass(frozen=True)
class Drift:
    rows: int
    changes: tuple[Change, ...]
    """Those that are drift come first, and the largest first."""
    features: tuple[str, ...]
    """Those behind the drift, the most moved first."""

    @property
    def has_drifted(self) -> bool:
        return any(change.is_drift for change in self.changes)


def drift(model: ir.Classifier, table: Table, runner: Runner) -> Drift:
    """`table` is as `read_rows` gives it. Its labels play no part."""
    trained = model.trained
    if trained is None or not trained.rows:
        raise KoraError("this model records no training to compare with", hint="it has no `trained` block")
    if is_edited(model):
        problem = "this model was edited by hand, so its recorded counts may be of other rules"
        raise KoraError(problem, hint="`kora refit` counts them again")
    if model.window:
        table = grouped_windows(model, table, runner)
    if not table.without_weightless().rows:
        raise KoraError("the data has no rows to compare")
    table, rows = _as_counted(model, replace(table, labels=np.zeros(table.rows, np.int32)), runner)
    assert rows.of_source is not None
    shares = list(_shares(model, trained, table, runner))
    bar = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * max(1, len(shares))))
    rows_per_observation = max(1.0, trained.rows / (trained.observations or trained.rows))
    changes, is_clustered = [], bool(model.group or model.time or model.window)
    for kind, name, count, holds in shares:
        then, hits = min(1.0, count / trained.rows), np.zeros(len(rows) + 1)
        hits[rows.of_source] = holds  # the last place takes the rows of weight 0
        now = float(np.average(hits[:-1], weights=rows.weights))
        factor = rows.variance_factor(hits[:-1])
        # Rows that depend on each other on one side are taken to do so on the other.
        worth = rows.effective_size() / max(factor, rows_per_observation if is_clustered else 1)
        sizes = trained.rows / max(factor, rows_per_observation), max(1.0, worth)
        size = abs(2 * math.asin(math.sqrt(now)) - 2 * math.asin(math.sqrt(then)))
        changes.append(Change(kind, name, then, now, size, _g_statistic((then, now), sizes) > bar**2))
    changes.sort(key=lambda change: (not change.is_drift, -change.size))
    return Drift(rows.rows_in(table), tuple(changes), _moved_features(model, changes))


def _as_counted(model: ir.Classifier, table: Table, runner: Runner) -> tuple[Table, Observations]:
    """A model's counts are of rows, or of a tally's weights. Other weights do not enter them."""
    if table.weights is not None:
        weighted = observe(table, model.weight_kind, model.independent, runner)
        if weighted.tally_of(table) is not None:
            return table, weighted
    table = replace(table, weights=None)
    return table, observe(table, None, model.independent, runner)


def _shares(
    model: ir.Classifier, trained: ir.Trained, table: Table, runner: Runner
) -> Iterator[tuple[Kind, str, int, vote.Mask]]:
    """Each thing that the model has counted: on how many training rows it held, and on which of these."""
    for rule, fired in zip(model.all_rules, vote.firings(model, table), strict=True):
        if rule.covers:
            yield "rule", rule.name, sum(count for _, count in rule.covers), fired
    gaps = dict(trained.gaps)
    for feature in model.needed_features:
        if trained.answers or (feature.required and feature.name not in trained.given_required):
            yield "gap", feature.name, gaps.get(feature.name, 0), np.isnan(vote.values_of(feature, table))
    if answers := dict(trained.answers):
        decisions = vote.decide(model, table, runner).decisions
        for code, label in enumerate(model.classes):
            yield "answer", label, answers.get(label, 0), decisions == code
        unanswered = max(0, trained.rows - sum(answers.values()))
        yield "no answer", "", unanswered, decisions == vote.ABSTAIN


def _g_statistic(shares: tuple[float, float], sizes: tuple[float, float]) -> float:
    """Of two shares, each of so many independent rows, with Yates's correction."""
    pooled = (shares[0] * sizes[0] + shares[1] * sizes[1]) / sum(sizes)
    excess = max(0.0, abs(shares[0] - pooled) * sizes[0] - 0.5) * math.copysign(1, shares[0] - pooled)
    expected = [size * share for size in sizes for share in (pooled, 1 - pooled)]
    cells = zip(expected, (excess, -excess, -excess, excess), strict=True)
    return 2 * sum(
        (mean + more) * math.log1p(more / mean) for mean, more in cells if mean + more > 0 and mean > 0
    )


def _moved_features(model: ir.Classifier, changes: list[Change]) -> tuple[str, ...]:
    """A rule that joins features blames those that also moved alone, or else all of them in equal parts."""
    tested = {rule.name: {condition.feature for condition in rule.conditions} for rule in model.all_rules}
    about = [
        (c, tested[c.name] if c.kind == "rule" else {c.name}) for c in changes if c.kind in ("rule", "gap")
    ]
    proven = {name for change, names in about if change.is_drift and len(names) == 1 for name in names}
    blame: dict[str, float] = defaultdict(float)
    for change, names in about:
        suspects = (names & proven or names) if change.is_drift else set()
        for name in suspects:
            blame[name] += change.size**2 / len(suspects)
    return tuple(sorted(blame, key=lambda name: (-blame[name], name)))
