"""The mined rules against the definitions, recounted from their printed conditions."""

from dataclasses import replace
from itertools import combinations, product
from math import ceil, comb

import numpy as np
import pytest

from kora_dsl import ir, vote
from kora_dsl.audit.lint import lint
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from kora_dsl.mining.coral.significance import Goal, evidence
from kora_dsl.mining.training import train_table
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table
from tests.coral.tables import MIXED, labelled, mixed_table, read, take, train


def replay(model, table):
    """Check each rule on the rows that the earlier ones leave."""
    method = model.method
    weights = np.ones(table.rows) if table.weights is None else table.weights
    if model.balance:
        weights = weights / np.bincount(table.labels, weights)[table.labels]
    covered = np.zeros(table.rows, bool)
    for rule in model.rules:
        ((label, points),) = rule.points
        own = table.labels == model.class_codes[label]
        inside = vote.fires(rule.conditions, model.feature_named, table)
        own_share, new_share, foreign_share = (
            weights[rows & inside].sum() / weights[rows].sum() for rows in (own, own & ~covered, ~own)
        )
        assert (
            method.length[0]
            <= len({c.feature for c in rule.conditions})
            == len(rule.conditions)
            <= method.length[1]
        )
        assert new_share >= method.own[1] / 100 - 1e-9
        assert foreign_share <= method.foreign[1] / 100 + 1e-9
        assert min(own_share, new_share) > foreign_share
        assert points == pytest.approx(max(1, 1000 * own_share), abs=0.5001)
        covered |= own & inside


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "rules coral { length 1; foreign 0%..35% }",
        "rules coral { length 2; own 80%..20%; foreign 1%..6% }\ngrades quantiles(5)",
        "rules coral { length 3..6; foreign 0%..0%; seed 3 }\ngrades uniform(6)",
        "weight w",
        "weight w\nbalance classes",
    ],
)
def test_every_rule_meets_its_thresholds_when_replayed(settings):
    rule_count = 0
    for seed in range(6):
        data = mixed_table(seed, classes=2 + seed % 3)
        model = train(data, f"{MIXED}\n{settings}")
        replay(model, read(data, f"{MIXED}\n{settings}")[1])
        assert parse(format_classifier(model)) == model
        assert [
            w.message for w in lint(model) if "never win" not in w.message and "every value" not in w.message
        ] == []
        rule_count += len(model.rules)
    assert rule_count > 15


def test_a_tall_table_is_searched_on_a_sample_but_judged_on_every_row():
    data = mixed_table(1, rows=60_000, classes=3)
    data["w"] = data["w"] * 0.7
    body = f"{MIXED}\nweight w\nvote {{ otherwise best }}"
    model, table = train(data, body), read(data, body)[1]
    replay(model, table)
    assert train(take(data, np.random.default_rng(0).permutation(60_000)), body, jobs=3) == model


def test_sampling_costs_little_accuracy(monkeypatch):
    """Any change moves a single table's accuracy by several points, so this takes a mean."""
    tables = [
        read(mixed_table(seed, rows=20_000), f"{MIXED}\nvote {{ otherwise best }}") for seed in range(8)
    ]

    def accuracy(sample_rows):
        monkeypatch.setattr("kora_dsl.mining.coral.covering.SAMPLE_ROWS", sample_rows)
        outcomes = ((vote.decide(train_table(*both, Runner(1)), both[1]), both[1]) for both in tables)
        return np.mean([outcome.decisions == table.labels for outcome, table in outcomes])

    assert 0 < abs(accuracy(20_000) - accuracy(1000)) < 0.02


def single_statements(model):
    for feature in model.features:
        cuts = feature.grades.values if feature.grades else ()
        yield from (ir.Bound(feature.name, operator, cut) for operator in ("<=", ">") for cut in cuts)
        yield from (ir.Interval(feature.name, low, high) for low, high in combinations(cuts, 2))


def test_the_first_rule_covers_most_at_the_strictest_foreign_share_that_allows_one():
    body = "features { x, z: float32 }\ngrades quantiles(9)\nrules coral { length 1; own 100%..30% }"
    levels = set()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, 2000))
        data = labelled({"x": x, "z": z}, np.abs(x) + z / 3 + rng.normal(size=2000) * seed / 15 > 0.8)
        model, table = train(data, body), read(data, body)[1]
        for code, label in enumerate(model.classes):

            def rank(conditions, own=table.labels == code, model=model, table=table):
                inside = vote.fires(conditions, model.feature_named, table)
                return max(0, ceil(inside[~own].mean() * 50 - 1 - 1e-9)), -inside[own].mean()

            best = min(found for c in single_statements(model) if (found := rank([c]))[1] <= -0.3)
            assert rank(next(r for r in model.rules if r.points[0][0] == label).conditions) == best
            levels.add(best[0])
    assert len(levels) > 3


def test_the_bound_on_fishers_test_is_close_and_never_too_sure():
    goal = Goal(*[0] * 10)._replace(own_count=30, foreign_count=50)
    for own, foreign in product(range(10, 31, 4), range(0, 9, 2)):
        drawn = own + foreign
        tail = sum(comb(30, at) * comb(50, drawn - at) for at in range(own, drawn + 1)) / comb(80, drawn)
        assert -1e-9 <= -np.log(tail) - evidence(own / 30, foreign / 50, 1.0, 1.0, goal) < 0.1


@pytest.mark.parametrize("settings", ["", "balance classes"])
def test_a_weight_is_a_repeated_row_in_any_order(settings):
    for seed in range(5):
        data = mixed_table(seed, classes=3)
        rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(300), data["w"]))
        weighted, repeated = (
            train(data, f"{MIXED}\n{settings}\nweight w"),
            train(take(data, rows), f"{MIXED}\n{settings}"),
        )
        assert (
            [replace(r, covers=()) for r in weighted.rules]
            == [replace(r, covers=()) for r in repeated.rules]
            != []
        )


def test_weights_that_sum_to_one_change_nothing():
    data = mixed_table(2) | {"w": np.full(300, 1 / 300)}
    assert train(data, f"{MIXED}\nweight w").rules == train(data, MIXED).rules != ()


def test_forbidden_pairs_never_share_a_rule():
    for seed in range(6):
        data = mixed_table(seed)
        pair = next(
            [c.feature for c in r.conditions[:2]] for r in train(data, MIXED).rules if r.conditions[1:]
        )
        rules = train(data, "{}\nforbid {} with {}".format(MIXED, *pair)).rules
        assert rules and not any(set(pair) <= {c.feature for c in rule.conditions} for rule in rules)


@pytest.mark.parametrize("by", ["strongest", "sum"])
@pytest.mark.parametrize(
    ("name", "values"), [("x", np.arange(-3, 3, 0.05)), ("o", range(5)), ("g", range(2))]
)
def test_a_monotone_feature_never_counts_against_its_class(name, values, by):
    def falls(model, table, sign):
        leads = []
        for value in values:
            columns = {**table.columns, name: np.full(table.rows, value, np.float32)}
            leads.append(np.diff(vote.decide(model, Table(table.rows, columns)).scores)[:, 0])
        return (sign * np.diff(leads, axis=0) < 0).any()

    falls_when_free = 0
    for seed in range(6):
        data, body = mixed_table(seed), f"{MIXED}\nvote {{ by {by} }}"
        table = read(data, body)[1]
        direction, label = ("increasing", "decreasing")[seed % 2], "aab"[seed % 3]
        sign = 1 if (direction == "increasing") == (label == "b") else -1
        assert not falls(train(data, f"{body}\nmonotone {name} {direction} {label}"), table, sign)
        falls_when_free += falls(train(data, body), table, sign)
    assert falls_when_free
