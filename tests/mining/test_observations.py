"""What Kora, CORAL and their grading take for evidence, and which features they may test."""

import numpy as np
import pytest

import kora_dsl
from benchmarks.patterns import KINDS, finds_pattern
from kora_dsl.ir import Bound, Interval, OneOf
from tests.coral.tables import take

SEEDS = range(3)


@pytest.fixture(params=["kora", "coral"])
def method(request):
    return request.param


@pytest.fixture
def train(method):
    def trained(data, statements="", options=""):
        rules = f"rules {method} {{ {'support 5; ' * (method == 'kora')}length 1..2; {options} }}"
        return kora_dsl.train(kora_dsl.parse(f"classifier t\ntarget y\n{statements}\n{rules}"), data)

    return trained


def learned(model):
    rules = [(rule.conditions, rule.points) for rule in model.ir.rules]
    return rules, {feature.name: feature.grades for feature in model.ir.features}


def measured(seed, rows=300, strength=3):
    """No two rows are equal."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)).round(4)
    is_bad = strength * (a - b) + rng.logistic(size=rows) > 0
    return {"a": a, "b": b, "c": c, "y": np.where(is_bad, "bad", "ok")}


def counted(seed, rows=1500):
    """Few rows are distinct."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers(4, size=(3, rows))
    return {"a": a, "b": b, "c": c, "y": (2 * (a - b) + rng.logistic(size=rows) > 1).astype(int)}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tally_gives_what_its_rows_give(train, seed):
    rows = counted(seed)
    cells, counts = np.unique([*rows.values()], axis=1, return_counts=True)
    model = train(rows)
    assert model.ir.rules
    assert learned(train(dict(zip(rows, cells, strict=True), n=counts), "weight n")) == learned(model)


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_of_one_row_copies_and_large_weights_change_nothing(train, seed):
    rows = measured(seed)
    expected = learned(train(rows))
    assert expected[0]
    assert learned(train(rows | {"g": np.arange(300)}, "group g")) == expected
    assert learned(train(take(rows, np.tile(np.arange(300), 3)))) == expected
    assert learned(train(rows | {"w": np.full(300, 2500.5)}, "weight w")) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_no_pattern_however_it_is_repeated_and_a_planted_one_is_found(method, kind):
    assert sum(finds_pattern(method, kind, seed, strength=0) for seed in range(12)) <= 1
    assert sum(finds_pattern(method, kind, seed, strength=1) for seed in range(4)) == 4


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_columns_changes_nothing(train, seed):
    rows = measured(seed)
    rows |= {"twin": rows["a"] * 2, "also": -rows["b"]}  # every rule has an equal
    assert str(train(dict(reversed(rows.items())))) == str(train(rows))


def test_rules_test_a_computed_feature_and_never_an_input(train):
    model = train(measured(0), "features {\n a, b: number input\n c: number\n gap = a - b\n}")
    assert model.ir.used_names == {"gap"}
    new = measured(1)
    answers = np.array(model.predict(new))
    assert np.sum(answers == new["y"]) > 0.85 * np.count_nonzero(answers) > 100


def test_a_forbidden_pair_does_not_meet_through_a_formula(train):
    model = train(measured(0), "features {\n a, b, c: number\n twice = 2 * b\n}\nforbid a with b")
    tested = [{condition.feature for condition in rule.conditions} for rule in model.ir.rules]
    assert tested
    assert not any("a" in names and len(names & {"b", "twice"}) for names in tested)


def test_the_limit_on_features_keeps_the_strongest(train):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(5, 1500))
    rows = dict(zip("abcde", columns, strict=True), y=[1, 1, 5, 1, 1] @ columns > 0)
    assert len(train(rows, "grades quantiles(6)").ir.used_names) > 2
    assert train(rows, "grades quantiles(6)", "features 1").ir.used_names == {"c"}


def test_the_limit_on_features_drops_flags_and_nominals_too(train):
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 600)) < 0.5
    rows = {"a": a, "b": b, "c": np.where(c, "up", "down"), "y": a | (b & c)}
    assert train(rows, options="features 1").ir.used_names == {"a"}


def test_a_special_value_lies_outside_the_scale(train):
    rng = np.random.default_rng(0)
    x = rng.choice([-7, -8, *range(10)], 1000)
    model = train(
        {"x": x, "y": np.where((x > 5) | (x == -7), "bad", "ok")}, "features { x: integer special {-7, -8} }"
    )
    assert model.predict({"x": [-7, -8, 0, 9]}) == ["bad", "ok", "ok", "bad"]
    conditions = model.ir.conditions_on["x"]
    assert OneOf("x", ("-7",)) in conditions
    assert {c.cut for c in conditions if isinstance(c, Bound | Interval)} == {"5"}
