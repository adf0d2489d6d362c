"""`kora refit` keeps the rules, and fits the points or only the probabilities."""

import re

import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl.language.hashes import is_edited
from tests.weighted.tables import MIXED, logistic, mixed, train

OLD, NEW = logistic(0, 2000), logistic(1, 20_000)
METHODS = pytest.mark.parametrize("method", ["rules weighted", "rules scorecard { event b }"])


@pytest.fixture
def refit(kora, tmp_path):
    def run(text, data, *options, status=0):
        (tmp_path / "old.kora").write_text(str(text))
        pd.DataFrame(data).to_csv(tmp_path / "rows.csv", index=False)
        result = kora(
            "refit", tmp_path / "old.kora", tmp_path / "rows.csv", "--out", tmp_path / "out", *options
        )
        assert result[0] == status, result
        return result[2] if status else kora_dsl.parse((tmp_path / "out" / "t.model.kora").read_text())

    return run


def loss(model, data):
    truth = np.searchsorted(model.ir.classes, data["y"])
    return -np.log(model.predict_proba(data)[np.arange(len(truth)), truth]).mean()


def conditions(model):
    return [(rule.name, rule.conditions) for rule in model.ir.rules]


def edited(model, change):
    return re.sub(
        r"(?m)^(rule r1:.* then \w+ )([+-]\d+)", lambda m: f"{m[1]}{change(int(m[2])):+d}", str(model)
    )


@METHODS
@pytest.mark.parametrize("data", [OLD, logistic(2, 2000)], ids=["training rows", "new rows"])
def test_spoilt_points_are_fitted_again(refit, method, data):
    model = train(OLD, method)
    new = refit(edited(model, lambda points: -points), data)
    assert conditions(new) == conditions(model) and not is_edited(new.ir)
    assert loss(new, NEW) < loss(model, NEW) + 0.01


def test_among_many_classes_a_rule_names_no_new_class(refit):
    model = train(mixed(0, 1500, 4), MIXED)
    new = refit(model, mixed(1, 3000, 4))
    assert all(
        dict(now.points).keys() <= dict(was.points).keys()
        for was, now in zip(model.ir.rules, new.ir.rules, strict=True)
    )
    assert loss(new, mixed(2, 5000, 4)) < loss(model, mixed(2, 5000, 4)) + 0.01


@pytest.mark.parametrize("method", ["rules weighted", "rules scorecard", "balance classes", "rules coral"])
def test_calibration_follows_a_new_share_and_keeps_every_answer(refit, method):
    model, later = train(OLD, method), logistic(3, 20_000, base=-2)
    new = refit(model, logistic(2, 5000, base=-2), "--calibration")
    assert [rule.points for rule in new.ir.rules] == [rule.points for rule in model.ir.rules]
    assert list(new.predict(later)) == list(model.predict(later))
    assert new.predict_proba(later)[:, 1].mean() == pytest.approx(np.mean(later["y"] == "b"), abs=0.015)


@METHODS
def test_edited_points_get_probabilities_back(refit, method):
    model = train(OLD, method)
    text = edited(model, lambda points: points + 1)
    assert kora_dsl.parse(text).ir.scale is None
    assert refit(text, OLD, "--calibration").ir.scale == pytest.approx(model.ir.scale, rel=0.15)


def test_the_experts_points_and_trends_stay(refit):
    model = train(OLD, "rule mine: if x2 > 0 then b +2; monotone x0 increasing b")
    new = refit(model, NEW | {"x0": -NEW["x0"]})
    assert new.ir.rules[0].points == (("b", 2),) and new.ir.trained.given_rules == ("mine",)
    sweep = {f"x{n}": np.zeros(99) for n in range(5)} | {"x0": np.linspace(-4, 4, 99)}
    assert (np.diff(new.predict_proba(sweep)[:, 1]) >= 0).all()


@pytest.mark.parametrize("vote", ["", "vote { cutoff b 1 }"])
def test_a_model_written_by_hand_gets_its_points(refit, vote):
    head = "format 2; classifier t; target y {a, b}; features { x0, x1: float32 }"
    new = refit(f"{head}; rule up: if x0 > 0 then b +1; rule down: if x1 > 0 then b +1; {vote}", OLD)
    assert loss(new, NEW) < 0.57 and new.ir.trained.given_conditions == ("up", "down")


@pytest.mark.parametrize("options", [(), ("--calibration",)])
def test_later_rows_need_only_the_features_that_rules_test(refit, options):
    model = train(OLD, "rules weighted { features 2 }")
    new = refit(model, {name: NEW[name] for name in ("x0", "x1", "y")}, *options)
    assert loss(new, NEW) <= loss(model, NEW)


def test_what_cannot_be_fitted_is_refused(refit):
    assert "--calibration" in refit(train(OLD, "rules coral"), OLD, status=1)
    flipped = NEW | {"y": np.where(NEW["y"] == "a", "b", "a")}
    assert "do not make a class more likely" in refit(train(OLD), flipped, "--calibration", status=1)
    assert "fewer than two classes" in refit(train(OLD), OLD | {"y": np.full(2000, "a")}, status=1)
    assert "is a spec" in refit("classifier t; target y", OLD, status=1)


@pytest.mark.parametrize("others", range(1, 7))
def test_points_that_tell_nothing_get_no_scale(refit, others):
    text = "format 2; classifier t; target y {a, b}; features { x: flag }; rule r: if x then b +3"
    rows = {"x": [0, 1] * (1 + others), "y": ["a", "a", *["b"] * 2 * others]}
    assert "do not make a class more likely" in refit(text, rows, "--calibration", status=1)


def test_the_edited_model_is_not_replaced_unasked(kora, tmp_path):
    (path := tmp_path / "t.model.kora").write_text(text := edited(train(OLD), lambda points: 1))
    pd.DataFrame(OLD).to_csv(tmp_path / "rows.csv", index=False)
    command = "refit", path, tmp_path / "rows.csv", "--out", tmp_path
    assert (kora(*command)[0], path.read_text()) == (1, text)
    assert kora(*command, "--force")[0] == 0 and path.read_text() != text


def test_a_model_of_signals_with_no_rule_gets_a_new_base(refit):
    text = "format 2; classifier t; target y {a, b}; signals { x: integer 0..9 }; window { length 4; hop 4 }"
    rows = {"x": np.arange(400) % 7, "y": ["a"] * 80 + ["b"] * 320}
    assert refit(text + "; features { m = mean(x) }; base a +1", rows).predict(rows) == ["b"] * 100
