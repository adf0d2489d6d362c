"""Training keeps to what the expert knows."""

import numpy as np
import pytest

from kora_dsl import KoraError
from tests.weighted.tables import MIXED, essence, labelled, logistic, mixed, numbers, take, train

OLD, NEW = logistic(0, 3000), logistic(1, 20_000)
SCALES = {
    "x": np.arange(-400, 401, 5) / 100,
    "n": np.arange(50),
    "f": np.array([0.0, 1.0]),
    "o": np.array(["l0", "l1", "l2", "l3"]),
}


def accuracy(model):
    return np.mean(model.predict_proba(NEW).argmax(axis=1) == (NEW["y"] == "b"))


def is_monotone(model, feature, rising):
    """By brute force: move the feature through its whole scale in each of many rows."""
    scale = SCALES[feature]
    rows = take(mixed(99, 60), np.repeat(np.arange(60), len(scale))) | {feature: np.tile(scale, 60)}
    leads = np.diff(model.scores(rows)).reshape(60, len(scale))
    return (np.diff(leads) * rising >= 0).all()


@pytest.mark.parametrize("seed", range(16))
def test_monotone_holds_in_the_final_points(seed):
    random = np.random.default_rng(seed)
    trends = {feature: random.choice([-1, 1]) for feature in random.choice(list(SCALES), 2, replace=False)}
    statements = [f"rules weighted {{ budget {random.choice([30, 90])} }}"]
    for feature, rising in trends.items():
        label = random.choice(["a", "b"])
        way = "increasing" if (rising > 0) == (label == "b") else "decreasing"
        statements.append(f"monotone {feature} {way} {label}")
    statements += ["rule mine: if z > 1 then a +2"] * (seed % 2)
    model = train(mixed(seed, 1000), MIXED + "\n".join(statements))
    assert len(model.ir.rules) > 2
    assert all(is_monotone(model, feature, rising) for feature, rising in trends.items())


def test_the_same_tables_are_not_monotone_by_themselves():
    model = train(mixed(0, 1000), MIXED + "rules weighted { budget 90 }")
    assert not any(is_monotone(model, feature, rising) for feature in "xo" for rising in (1, -1))


def test_a_true_trend_costs_no_accuracy():
    model = train(OLD, "monotone x0 increasing b; monotone x1 increasing a")
    assert accuracy(model) > accuracy(train(OLD)) - 0.01


@pytest.mark.parametrize("seed", range(4))
def test_forbidden_features_never_meet(seed):
    def meetings(statements):
        rules = train(mixed(seed, 3000, 2 + seed), MIXED + statements).ir.rules
        return sum({"f", "two"} <= {each.feature for each in rule.conditions} for rule in rules)

    assert meetings("") > 0
    assert meetings("forbid two with f") == 0


@pytest.mark.parametrize(
    ("rule", "loss"),
    [
        ("x0 > 0 then b +5", 0.01),
        ("x0 > 0 then b +1", 0.015),
        ("x0 > 0 then a -4, b +4", 0.01),
        ("x0 > 0 then a +5", 0.015),
        ("x3 > 0 then b +10", 0.015),
        ("x0 > 2 then b +1000", 0.01),
    ],
)
def test_written_points_are_kept_and_the_rest_fits_around_them(rule, loss):
    model = train(OLD, f"rule mine: if {rule}")
    assert f"rule mine: if {rule} covers" in str(model)
    assert model.ir.comparisons <= 30
    assert accuracy(model) > accuracy(train(OLD)) - loss
    assert model.predict_proba(NEW)[:, 1].mean() == pytest.approx(np.mean(NEW["y"] == "b"), abs=0.02)


def test_training_gives_a_written_rule_the_points_that_it_earns():
    written = "rule good: if x0 > 0 then b; rule bad: if x1 > 0 then b; rule idle: if x2 > 9 then a"
    good, bad, idle, *_ = train(OLD, f"{written}; rules weighted {{ budget 4 }}").ir.rules
    assert (good.points[0][0], bad.points, idle.points) == ("b", (("b", 1),), (("a", 1),))
    assert good.points[0][1] >= 10


def test_among_many_classes_a_written_rule_scores_only_its_own():
    model = train(mixed(0, 800, 4), MIXED + "rule set: if z > 1 then c; rule kept: if n > 40 then d +3, a -1")
    ((label, points),) = model.ir.rules[0].points
    assert (label, points > 0, model.ir.rules[1].points) == ("c", True, (("d", 3), ("a", -1)))


def test_a_written_rule_is_not_mined_again(caplog):
    columns = {name: column.round(1) for name, column in numbers(0, 500, 3).items()}
    model = train(labelled(columns, columns["x0"] > 0.55), "rule mine: if x0 > 0.55 then b")
    assert [rule.name for rule in model.ir.rules] == ["mine"]
    assert "beyond the written rules" in caplog.text


def test_rows_that_always_decides_are_not_fitted():
    flipped = OLD | {"y": np.where(OLD["x4"] > 1, "b", OLD["y"])}
    statements = "always high: if x4 > 1 then b; vote { ties a, b }"
    assert essence(train(flipped, statements)) == essence(train(OLD, statements))


def test_written_rules_count_against_the_budget():
    written = "always high: if x4 in (1, 2] then b; rule mine: if x0 > 0 and x1 < 0 then b +3"
    assert train(OLD, f"{written}; rules weighted {{ budget 6 }}").ir.comparisons == 6
    with pytest.raises(KoraError, match="alone make 4 comparisons, and the budget is 3"):
        train(OLD, f"{written}; rules weighted {{ budget 3 }}")
