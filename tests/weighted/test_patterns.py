"""Planted patterns are found, noise is called noise, and probabilities mean what they say."""

import numpy as np
import pytest

from kora_dsl import ir
from kora_dsl.mining.weighted import problem
from tests.weighted.tables import flags, labelled, logistic, mixed, numbers, train, worst_recall

PLANTED = {
    "xor": (numbers, 12, lambda t: (t["x3"] > 0) ^ (t["x8"] > 0)),
    "xor of flags": (flags, 103, lambda t: t["x40"] ^ t["x77"]),
    "triple": (flags, 100, lambda t: t["x5"] & ~t["x50"] & t["x95"]),
    "numeric triple": (numbers, 100, lambda t: (t["x5"] > 0.3) & (t["x50"] < -0.2) & (t["x95"] > 0.5)),
    "rare cut": (numbers, 10, lambda t: t["x4"] > 2.576),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_pattern_is_found(name, seed, caplog):
    make, width, truth = PLANTED[name]
    old, new = make(seed, 20_000, width), make(seed + 100, 20_000, width)
    assert worst_recall(train(labelled(old, truth(old))), labelled(new, truth(new))) >= 0.97
    assert "no pattern" not in caplog.text


def test_an_interaction_is_found_beside_a_strong_feature():
    columns = numbers(0, 20_000, 30)
    noise = np.random.default_rng(1).normal(size=20_000)
    model = train(labelled(columns, columns["x0"] + columns["x1"] * columns["x2"] + noise > 0))
    assert any({"x1", "x2"} <= {each.feature for each in rule.conditions} for rule in model.ir.rules)


@pytest.mark.parametrize(
    ("make", "rows", "width", "shares", "statements"),
    [
        (flags, 120, 60, (0.5, 0.5), ""),
        (flags, 5000, 3, (0.5, 0.5), ""),
        (numbers, 200, 500, (0.5, 0.5), "rules weighted { length 5 }"),
        (numbers, 3000, 10, (0.97, 0.03), "balance classes"),
        (numbers, 1000, 10, (0.2,) * 5, "rules weighted { budget 90 }"),
        (numbers, 20_000, 12, (0.5, 0.5), ""),
    ],
)
def test_noise_is_called_noise(make, rows, width, shares, statements, caplog):
    labels = np.random.default_rng(7).choice(list("abcde")[: len(shares)], rows, p=shares)
    model = train(make(0, rows, width) | {"y": labels}, statements)
    assert len(model.ir.rules) <= (2 if rows < 150 else 0)
    assert "found no pattern" in caplog.text


def test_groups_are_not_learned_by_heart(caplog):
    """Each patient's rows are nearly alike, and the class belongs to the patient but not to the features."""
    patients = np.repeat(np.arange(90), 20)
    columns = {
        name: own[patients] + numbers(1, 1800, 6)[name] / 50 for name, own in numbers(0, 90, 6).items()
    }
    data = labelled(columns, np.random.default_rng(2).random(90)[patients] < 0.5) | {"patient": patients}
    assert len(train(data, "ignore patient; independent rows").ir.rules) > 8
    assert not train(data, "group patient").ir.rules
    assert "found no pattern" in caplog.text


def test_values_that_act_alike_share_a_rule():
    shops, columns = np.random.default_rng(0).integers(300, size=30_000), numbers(1, 30_000, 2)
    risky = np.random.default_rng(2).random(30_000) < np.where((shops < 8) & (columns["x0"] > 0), 0.9, 0.2)
    data = labelled(columns | {"shop": np.char.add("s", shops.astype(str))}, risky)
    statements = "features { shop: nominal; x0, x1: float32 }; rules weighted { budget 10 }"
    value_set, cut = train(data, statements).ir.rules[0].conditions
    assert cut.feature == "x0"
    assert len(value_set.values) >= 6
    assert set(value_set.values) <= {f"s{shop}" for shop in range(8)}


def test_one_true_rule_under_noise_stands_nearly_alone():
    sizes = []
    for seed in range(10):
        columns = numbers(seed, 3000, 8)
        flipped = np.random.default_rng(seed).random(3000) < 0.1
        model = train(labelled(columns, (columns["x1"] > 0.5) ^ flipped))
        assert model.ir.rules[0].conditions[0].feature == "x1"
        sizes.append(model.ir.comparisons)
    assert np.median(sizes) == 1
    assert sorted(sizes)[-2] <= 5


def test_a_nominal_that_alone_decides_is_learned_from_its_repeats():
    codes = np.random.default_rng(0).integers(150, size=6000)
    data = labelled({"code": np.char.add("v", codes.astype(str))}, codes % 10 == 0)
    assert worst_recall(train(data), data) == 1


def test_a_gap_can_be_the_pattern():
    columns = numbers(0, 300, 3)
    columns["x1"][::4] = np.nan
    model = train(labelled(columns, np.isnan(columns["x1"])))
    assert [rule.conditions for rule in model.ir.rules] == [(ir.IsMissing("x1"),)]


def test_a_long_table_is_searched_on_a_sample_and_loses_nothing_rare(monkeypatch):
    monkeypatch.setattr(problem, "SEARCHED_ROWS", (2000, 2000))
    columns = numbers(0, 40_000, 4)
    data = labelled(columns, (columns["x0"] > 2.8) | (columns["x1"] < -2.8))
    assert worst_recall(train(data), data) > 0.97
    noisy = logistic(1, 40_000, base=-3)
    model = train(noisy, "rules weighted { support 10% }")
    assert min(sum(dict(rule.covers).values()) for rule in model.ir.rules) >= 4000
    assert model.predict_proba(noisy)[:, 1].mean() == pytest.approx(np.mean(noisy["y"] == "b"), abs=0.005)


@pytest.mark.parametrize("statements", ["", "balance classes", "rules weighted { budget 300 }"])
def test_probabilities_are_calibrated_on_new_rows(statements):
    model, new = train(logistic(0, 4000, base=-2.5), statements), logistic(1, 40_000, base=-2.5)
    chances, truth = model.predict_proba(new)[:, 1], new["y"] == "b"
    for tenth in np.array_split(chances.argsort(), 10):
        assert chances[tenth].mean() == pytest.approx(truth[tenth].mean(), abs=0.05)
    assert bool(model.ir.vote.shift) == ("balance" in statements)


def test_balancing_catches_the_rare_class():
    old, new = logistic(0, 4000, base=-4), logistic(1, 20_000, base=-4)
    assert worst_recall(train(old), new) < 0.4
    assert worst_recall(train(old, "balance classes"), new) > 0.7


def test_balanced_probabilities_average_to_the_shares_of_many_classes():
    data = mixed(0, 2000, 5)
    shares = np.unique(data["y"], return_counts=True)[1] / 2000
    assert train(data, "balance classes").predict_proba(data).mean(axis=0) == pytest.approx(shares, abs=0.003)
