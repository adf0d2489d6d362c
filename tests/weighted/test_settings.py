"""The options of `rules weighted`, the form of its rules, and what must not change them."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl import ir
from kora_dsl.audit.lint import lint
from tests.weighted.tables import (
    MIXED,
    essence,
    labelled,
    logistic,
    mixed,
    numbers,
    take,
    train,
    worst_recall,
)


@pytest.mark.parametrize("seed", range(24))
def test_rules_keep_to_length_budget_and_support(seed):
    random = np.random.default_rng(seed)
    shortest, longest = sorted(random.choice([1, 1, 1, 2, 3, 4, 6], 2))
    budget, support = random.choice([7, 30, 100]), random.choice([1, 25])
    options = f"length {shortest}..{longest}; budget {budget}; support {support}"
    model = train(mixed(seed, 600, 2 + seed % 3), f"{MIXED}rules weighted {{ {options} }}")
    assert 0 < model.ir.comparisons <= budget
    for rule in model.ir.rules:
        assert shortest <= len(rule.conditions) <= longest
        assert sum(rows for _, rows in rule.covers) >= support
        assert all(0 < abs(points) <= 15 for _, points in rule.points)
        assert seed % 3 or (len(rule.points) == 1 and rule.points[0][1] > 0)
        assert not any(each.negated for each in rule.conditions if each.feature == "two")
    assert [each for each in lint(model.ir) if "can never win" not in each.message] == []
    assert kora_dsl.parse(str(model)) == model


def test_two_bounds_read_as_an_interval_and_the_strongest_rule_comes_first():
    columns = {"x": np.arange(2000) % 100, "z": np.arange(2000) % 97}
    data = labelled(columns, ((columns["x"] >= 30) & (columns["x"] < 60)) | (columns["z"] > 94))
    rules = train(data, "features { x, z: integer }; rules weighted { budget 3 }").ir.rules
    assert [rule.conditions for rule in rules] == [
        (ir.Interval("x", "29", "59"),),
        (ir.Bound("z", ">", "94"),),
    ]


def test_a_cut_lies_in_the_middle_of_its_gap():
    values = np.r_[np.linspace(0, 10, 200), np.linspace(20, 30, 200)]
    model = train(labelled({"x": values}, values > 15))
    assert [each.cut for rule in model.ir.rules for each in rule.conditions] == ["15"]


@pytest.mark.parametrize("policy", ["cuts(-0.5, 0.25, 7, 8)", "quantiles(4)", "uniform(5)", "entropy"])
@pytest.mark.parametrize("statements", ["grades {}", "features {{ x0: float32 grades {}; x1: float32 }}"])
def test_a_named_policy_gives_the_only_cuts(policy, statements):
    data, statements = logistic(0, 1500), statements.format(policy)
    model = train(data, statements).ir
    graded = train(data, f"{statements}; rules kora {{ length 1 }}").ir.feature_named["x0"].grades
    conditions = [each for rule in model.rules for each in rule.conditions if each.feature == "x0"]
    used = {
        cut for each in conditions for cut in ([each.cut] if hasattr(each, "cut") else [each.low, each.high])
    }
    assert model.feature_named["x0"].grades == graded
    assert used and used <= set(graded.values)


@pytest.mark.parametrize("statements", ["", "group g", "balance classes", "grades quantiles(8)"])
@pytest.mark.parametrize("classes", [2, 4])
def test_neither_order_nor_repeating_in_place_of_weighting_matters(classes, statements):
    random = np.random.default_rng(classes)
    data, weights = mixed(5, 500, classes) | {"g": random.integers(60, size=500)}, random.integers(0, 4, 500)
    repeated = take(data, random.permutation(np.repeat(np.arange(500), weights)))
    weighted = train(data | {"w": weights}, f"{MIXED}weight w; {statements}")
    assert len(weighted.ir.rules) > 5
    assert essence(weighted) == essence(train(repeated, MIXED + statements))


@pytest.mark.parametrize("factor", [2.0**-40, 2.0**12, 2.0**300])
def test_the_unit_of_the_weights_does_not_matter(factor):
    data = logistic(0, 500)
    assert essence(train(data | {"w": np.full(500, factor)}, "weight w")) == essence(train(data))


def test_wildly_uneven_weights_give_a_sound_model():
    data = logistic(0, 2000) | {"w": np.r_[1e99, 1e-300, np.ones(1998)]}
    model = train(data, "weight w")
    assert model.predict(data)[0] == data["y"][0]
    assert np.isfinite(model.predict_proba(data)).all()


@pytest.mark.parametrize("copies", [1, 2, 5, 1000])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_few_distinct_rows_are_learned(classes, copies):
    data = {"x": np.tile([1.5, 2.5, 7][:classes], copies), "y": np.tile(list("abc")[:classes], copies)}
    assert worst_recall(train(data), data) == 1


def test_a_truth_table_is_learned():
    bits = {f"b{place}": (np.arange(8) >> place & 1).repeat(10) for place in range(3)}
    data = labelled(bits, bits["b0"] ^ bits["b1"] ^ bits["b2"])
    assert worst_recall(train(data), data) == 1


def test_a_class_without_rows_never_wins():
    data = mixed(0, 400, 3)
    model = train(data, f"target y {{none, a, b, other, c}}\n{MIXED}")
    assert {label for rule in model.ir.rules for label, _ in rule.points} == {"a", "b", "c"}
    assert model.predict_proba(mixed(1, 2000))[:, [0, 3]].max() < 0.01


def test_cuts_for_all_features_leave_an_ordinal_free():
    assert "o" in train(mixed(0, 2000), MIXED + "grades cuts(0.5)").ir.used_names


def test_infinities_are_values_and_one_twin_is_used():
    values = np.tile([-np.inf, 1, 2, np.inf, np.nan], 40)
    data = labelled({"x": values, "twin": values}, np.isinf(values))
    model = train(data)
    assert worst_recall(model, data) == 1
    assert model.ir.used_names == {"twin"}


@pytest.mark.parametrize(
    ("statements", "advice"),
    [
        ("rules weighted { support 600 }", "lower `support`"),
        ("rules weighted { length 3; budget 2 }", "raise `budget`"),
        ("rules weighted { length 6 }", "lower `length`"),
        ("features { still: float32 }", "add `features` that vary"),
        ("grades cuts(100)", "change `grades`"),
        ("always all: if x0 < 100 then a", "`always` rules decide every training row"),
        ("rules weighted { budget 1 }; rule mine: if x0 > 0 then b", "raise `budget`"),
        ("features { x0: float32 }; monotone x0 decreasing b", "`monotone`"),
    ],
)
def test_a_notice_says_why_no_rule_qualifies(statements, advice, caplog):
    data = logistic(0, 500) | ({"still": np.ones(500)} if "still" in statements else {})
    model = train(data, statements)
    assert len(model.ir.rules) == statements.count("rule mine")
    assert advice in caplog.text


def test_strided_columns_and_threads_give_the_same_bytes():
    columns = numbers(0, 30_000, 20)
    positive = columns["x0"] * columns["x1"] > columns["x2"]
    strided = dict(zip(columns, np.column_stack(list(columns.values())).T, strict=True))
    assert str(train(labelled(columns, positive))) == str(train(labelled(strided, positive), jobs=3))


def test_the_hash_seed_does_not_change_the_bytes():
    program = "from tests.weighted.tables import *; print(train(mixed(0, 500, 3), MIXED), end='')"
    environment = os.environ | {"PYTHONHASHSEED": "123", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed == str(train(mixed(0, 500, 3), MIXED))


@pytest.mark.parametrize("seed", range(12))
def test_rounding_keeps_the_fit_under_weights_of_very_different_sizes(seed):
    random = np.random.default_rng(seed)
    weights, labels = 10 ** random.uniform(0, 6, 60), random.integers(6, size=60)
    data = dict(zip("uv", random.integers(4, size=(2, 60)), strict=True)) | {"y": labels, "w": weights}
    chances = train(data, "weight w counts").predict_proba(data)[np.arange(60), labels]
    shares = np.bincount(labels, weights)[labels] / weights.sum()
    assert np.average(np.log(chances / shares), weights=weights) > 0.3


@pytest.mark.parametrize(
    "statements", ["", "rules scorecard { budget 5 }", "rules weighted { budget 200; features 4 }"]
)
def test_the_order_of_the_columns_does_not_matter(statements):
    data = mixed(3, 500)
    data["twin"] = data["z"]
    assert (
        essence(train(data, statements))[1:] == essence(train(dict(reversed(data.items())), statements))[1:]
    )


@pytest.mark.parametrize("method", ["weighted", "scorecard"])
def test_tallies_lone_groups_and_copies_give_the_model_of_the_plain_rows(method):
    def model(data, statements=""):
        return essence(train(data, f"rules {method}; {statements}"))

    coarse = {name: own if name == "y" else own > 0 for name, own in logistic(0, 3000).items()}
    tally = pd.DataFrame(coarse).value_counts().reset_index()
    assert model(tally, "weight count") == model(coarse)
    fine = logistic(0, 400)
    assert model(fine | {"g": np.arange(400)}, "group g") == model(fine)
    assert model(take(fine, np.tile(np.arange(400), 3))) == model(fine)
