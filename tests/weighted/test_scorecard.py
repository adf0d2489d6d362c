"""`rules scorecard`, `special` values, the cap on features, and rules that join features."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kora_dsl
from kora_dsl import ir
from kora_dsl.ir.card import card_of
from tests.weighted.tables import MIXED, labelled, logistic, mixed, numbers, train

OLD, NEW = logistic(0, 2000, base=-1), logistic(1, 20_000, base=-1)


def risks(model, data):
    return model.predict_proba(data)[:, 1]


def drawn(columns, logits, seed=0):
    return labelled(columns, np.random.default_rng([seed, 1]).random(len(logits)) < expit(logits))


@pytest.mark.parametrize("seed", range(16))
def test_a_card_keeps_to_its_form(seed):
    random = np.random.default_rng(seed)
    event, budget, most, length = (
        "ab"[seed % 2],
        random.choice([3, 6, 25]),
        random.choice([1, 3, 5, 20]),
        1 + seed // 12,
    )
    options = f"event {event}; budget {budget}; points {most}; length 1..{length}; support 20"
    model = train(data := mixed(seed, 900), f"{MIXED}rules scorecard {{ {options} }}")
    own = model.ir
    assert 0 < own.comparisons <= budget and own.base == () and kora_dsl.parse(str(model)) == model
    for rule in own.rules:
        ((label, points),) = rule.points
        assert label == event and 0 < abs(points) <= most and len(rule.conditions) <= length
        assert not any(getattr(each, "negated", False) for each in rule.conditions)
        assert sum(rows for _, rows in rule.covers) >= 20
    assert all(abs(band.points[0] or 0) <= most for bands in card_of(own).bands.values() for band in bands)
    is_event, code = np.array(model.predict(data)) == event, own.class_codes[event]
    assert np.array_equal(is_event, model.scores(data)[:, code] >= own.vote.cutoff[1])
    assert np.array_equal(is_event, model.predict_proba(data)[:, code] >= 0.5)


def test_the_event_is_the_rarer_class_and_a_given_cutoff_stays():
    assert train(OLD, "rules scorecard").ir.vote.cutoff[0] == "b"
    model = train(OLD, "rules scorecard; vote { cutoff a -3 }")
    assert model.ir.vote.cutoff == ("a", -3)
    assert risks(model, NEW).mean() == pytest.approx(np.mean(NEW["y"] == "b"), abs=0.02)


@pytest.mark.parametrize("statements", ["", "balance classes"])
def test_risks_hold_on_new_rows_among_many_idle_features(statements):
    def rows(seed, count):
        columns = numbers(seed, count, 20)
        return drawn(columns, sum(columns[f"x{n}"] for n in range(8)) * 0.35 - 1, seed)

    new, slopes = rows(99, 10_000), []
    for seed in range(6):
        predicted = risks(train(rows(seed, 1000), f"rules scorecard {{ budget 5 }}; {statements}"), new)
        slopes.append(LogisticRegression(C=1e9).fit(logit(predicted)[:, None], new["y"]).coef_.item())
        assert predicted.mean() == pytest.approx(np.mean(new["y"] == "b"), abs=0.04)
    assert 0.85 < np.mean(slopes) < 1.15


def test_a_cut_is_round_unless_the_rows_show_where_it_lies():
    income = np.random.default_rng(0).uniform(10_000, 90_000, 3000).round(2)
    smooth = train(drawn({"income": income}, (50_000 - income) / 20_000), "rules scorecard { budget 4 }")
    assert [float(rule.conditions[0].cut) % 500 for rule in smooth.ir.rules] == [0] * 4
    sharp = train(drawn({"income": income}, np.where(income > 41_730, 3, -3)), "rules scorecard { budget 1 }")
    assert float(sharp.ir.rules[0].conditions[0].cut) == pytest.approx(41_730, abs=100)


def test_a_short_card_takes_the_rule_that_ranks_best():
    """The rare flag is nearly sure, and lowers the loss more. The common one parts more rows."""
    random = np.random.default_rng(0)
    columns = {"rare": random.random(20_000) < 0.04, "common": random.random(20_000) < 0.5}
    data = drawn(columns, 5 * columns["rare"] + 1.0 * columns["common"] - 2)
    assert train(data, "rules weighted { budget 1 }").ir.used_names == {"rare"}
    assert train(data, "rules scorecard { budget 1 }").ir.used_names == {"common"}


@pytest.mark.parametrize("budget", [6, 15])
def test_a_card_keeps_the_experts_statements(budget):
    written = "rule kept: if x0 > 1 then a -2; rule fitted: if x1 > 0 then a; always high: if x4 > 2 then b"
    model = train(OLD, f"{written}; monotone x0 increasing b; rules scorecard {{ event b; budget {budget} }}")
    kept, fitted, *_ = model.ir.rules
    assert (kept.points, fitted.points[0][0], fitted.points[0][1] < 0) == ((("b", 2),), "b", True)
    sweep = {name: np.zeros(200) for name in OLD if name != "y"} | {"x0": np.linspace(-4, 4, 200)}
    assert (np.diff(risks(model, sweep)) >= 0).all()
    assert model.ir.comparisons <= budget
    usual = {name: column[NEW["x4"] <= 2] for name, column in NEW.items()}
    assert roc_auc_score(usual["y"], risks(model, usual)) > 0.8


@pytest.mark.parametrize("method", ["scorecard { budget 6 }", "scorecard", "weighted"])
@pytest.mark.parametrize("kind", ["integer", "float32"])
def test_special_values_get_their_own_risk_outside_the_trend(method, kind):
    months = np.random.default_rng(0).choice([*range(60), *[-7, -8, np.nan] * 8], 12_000)
    logits = np.select([months == -7, months == -8, np.isnan(months)], [-1.66, 2, -3], 1.5 - months / 15)
    statements = (
        f"features {{ months: {kind} special {{-7, -8}} }}; monotone months decreasing b; rules {method}"
    )
    model = train(drawn({"months": months}, logits), statements)
    assert risks(model, {"months": [-7, -8, np.nan]}) == pytest.approx(expit([-1.66, 2, -3]), abs=0.07)
    assert (np.diff(risks(model, {"months": np.arange(-6, 70)})) <= 0).all()


@pytest.mark.parametrize("method", ["weighted", "scorecard"])
def test_the_cap_keeps_the_features_that_serve_best_together(method):
    columns = numbers(0, 4000, 12)
    columns["twin"] = columns["x0"] + columns["x11"] / 10
    data = drawn(columns, 2 * columns["x0"] + columns["x1"] - columns["x2"] + 0.4 * columns["x3"])
    assert len(train(data, f"rules {method} {{ budget 30 }}").ir.used_names) > 3
    assert train(data, f"rules {method} {{ features 3 }}").ir.used_names - {"x0", "twin"} == {"x1", "x2"}
    with_written = train(data, f"rule mine: if x5 > 0 then b; rules {method} {{ features 2 }}").ir.used_names
    assert with_written in ({"x5", "x0"}, {"x5", "twin"})


def test_the_cap_keeps_features_that_matter_only_together():
    columns = numbers(0, 4000, 8)
    data = drawn(columns, 3 * np.sign(columns["x1"] * columns["x2"]) + columns["x0"])
    assert train(data, "rules weighted { features 2 }").ir.used_names == {"x1", "x2"}


def test_the_cap_may_leave_no_feature():
    still = {name: np.ones(20) for name in "uvw"}
    assert not train(
        labelled(still, np.arange(20) < 9), "features { u, v, w: float32 }; rules weighted { features 2 }"
    ).ir.rules


def test_rules_test_a_computed_feature_and_never_an_input():
    columns = numbers(0, 2000, 3)
    data = drawn(columns, 3 * (columns["x0"] - columns["x1"]) * np.sign(columns["x2"]))
    features = "features { x0: float32 input; x1, x2: float32; gap = x0 - x1 }"
    assert {"gap", "x2"} <= train(data, features).ir.used_names <= {"gap", "x1", "x2"}
    for rule in train(data, f"{features}; forbid x0 with x2").ir.rules:
        assert not {"gap", "x2"} <= {each.feature for each in rule.conditions}


def joins(model: ir.Classifier):
    return sum(len({each.feature for each in rule.conditions}) > 1 for rule in model.rules)


@pytest.mark.parametrize("method", ["weighted", "scorecard { length 1..2; budget 30 }"])
def test_rules_join_features_only_where_they_act_together(method):
    apart, together = [], []
    for seed in range(6):
        columns = numbers(seed, 1500, 10)
        logits = sum(columns[f"x{n}"] for n in range(6)) * 0.4
        apart.append(joins(train(drawn(columns, logits, seed), f"rules {method}").ir))
        logits += 2.5 * ((columns["x6"] > 0) & (columns["x7"] > 0))
        together.append(joins(train(drawn(columns, logits, seed), f"rules {method}").ir))
    assert apart.count(0) >= 3 and min(together) > 0
