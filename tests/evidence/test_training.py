"""What training does for every miner."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import kora_dsl
from kora_dsl import KoraError, limits
from kora_dsl.ir import spec_of
from tests.evidence.tables import essence, grouped, plain, train

METHODS = ["weighted", "kora", "coral"]


def sensor_rows(count, seed):
    """About one row in eight is a fault, and the classes overlap."""
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=count).round(2) for name in "abcd"}
    risk = 1.5 * columns["a"] + columns["b"] + 0.7 * columns["c"] + random.logistic(size=count) * 0.7
    return columns | {"y": np.where(risk > 2.7, "fault", "ok")}


OLD, NEW = sensor_rows(4000, 0), sensor_rows(20_000, 1)
FAULTS = NEW["y"] == "fault"


def flagged(model):
    return np.array(model.predict(NEW)) == "fault"


def test_recall_holds_on_new_rows_and_probabilities_stay_calibrated():
    model = train("vote { recall fault 95% }", OLD)
    assert 0.93 <= flagged(model)[FAULTS].mean() <= 0.975
    assert model.predict_proba(NEW)[:, 0].mean() == pytest.approx(FAULTS.mean(), abs=0.015)


@pytest.mark.parametrize("method", ["kora", "coral"])
def test_recall_holds_for_coarse_points_too(method):
    assert flagged(train(f"rules {method}; vote {{ recall fault 90% }}", OLD))[FAULTS].mean() >= 0.87


def test_recall_gives_up_no_catch_for_nothing():
    rows = {"x": np.arange(400) % 100 / 10, "y": np.arange(400) % 100 >= 70}
    assert train("vote { recall True 60% }", rows).predict(rows) == [str(label) for label in rows["y"]]


def test_a_recall_out_of_reach_is_an_error():
    with pytest.raises(KoraError, match=r"no base points can catch 95\.0%"):
        train("always calm: if a < 1 then ok; vote { recall fault 95% }", OLD)


@pytest.mark.parametrize("method", METHODS)
def test_cost_lowers_the_cost_on_new_rows(method):
    def cost(vote):
        alarms = flagged(train(f"rules {method}; vote {{ otherwise best; {vote} }}", OLD))
        return 20 * (FAULTS & ~alarms).sum() + (alarms & ~FAULTS).sum()

    assert cost("cost fault 20") <= cost("") * (0.7 if method == "weighted" else 1)


def test_a_class_that_costs_little_to_miss_can_be_given_up():
    rows = {"x": [0, 1] * 200, "y": (["usual"] * 6 + ["rare"] * 2) * 50}
    model = train("vote { otherwise best; cost usual 0.01 }", rows)
    assert set(model.predict(rows)) == {"rare"}


def test_cuts_for_all_features_must_differ_as_float32s():
    with pytest.raises(KoraError, match=r"the cut 0\.100000001 is not above 0\.1 as a float32"):
        train("grades cuts(0.1, 0.100000001)", OLD)


def test_a_class_that_is_never_predicted_is_named(caplog):
    labels = np.where(np.random.default_rng(5).random(4000) < 0.03 + 0.1 * (OLD["a"] > 0), "rare", "usual")
    train("", OLD | {"y": labels})
    assert 'never predicts "rare"' in caplog.text
    assert "`recall` or `cost`" in caplog.text


@pytest.mark.parametrize("method", ["kora", "coral"])
def test_shares_are_scaled_before_the_classes_are_balanced(method):
    rows, statements = sensor_rows(300, 5), f"rules {method}; balance classes"
    halved = train(f"{statements}; weight w", rows | {"w": np.full(300, 0.5)})
    assert essence(halved) == essence(train(statements, rows))


@pytest.mark.parametrize("method", METHODS)
def test_cuts_for_all_features_pass_an_ordinal_by(method):
    rows = {"x": [1, 2] * 40, "size": ["S", "S", "L", "L"] * 20, "y": ["A", "A", "B", "B"] * 20}
    model = train(
        f"rules {method}; grades cuts(1.5); features {{ x: float32; size: ordinal {{S < L}} }}", rows
    )
    assert model.predict(rows) == rows["y"]


@pytest.mark.parametrize("method", METHODS)
def test_a_model_holds_the_settings_that_train_it_again(method):
    model = train(
        f"rules {method}\n"
        "features { a: float32 grades quantiles(6); b: number optional; c: float32; d: float32 required }\n"
        "rule r1: if a > 2 then fault +3; rule low: if b < -1 then ok; always off: if c < -3 then ok\n"
        "forbid a with c; monotone b increasing fault",
        OLD,
    )
    assert kora_dsl.parse(str(model)) == model
    assert kora_dsl.train(kora_dsl.Spec(spec_of(model.ir)), OLD) == model
    assert [feature.required for feature in model.ir.features] == [True, False, True, True]
    assert model.ir.vote.ties == ("ok", "fault")
    given = model.ir.rules[0]
    assert given.points == (("fault", 3),)
    assert dict(given.covers) == dict(
        zip(*np.unique(OLD["y"][OLD["a"] > 2], return_counts=True), strict=True)
    )


def test_a_feature_with_many_training_gaps_is_not_required():
    model = train("", OLD | {"a": np.where(OLD["d"] > 2, np.nan, OLD["a"])}).ir
    assert {"a", "b"} <= model.used_names
    assert (model.feature_named["a"].required, model.feature_named["b"].required) == (None, True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("low", "high"), [(16777216, 16777217), (1e-7, 3e-7), (-np.inf, 0.0), (1e308, np.inf)]
)
def test_any_two_values_are_separated(method, low, high):
    rows = {"x": [low, high] * 30, "y": ["A", "B"] * 30}
    assert kora_dsl.parse(str(train(f"rules {method}", rows))).predict(rows) == rows["y"]


@pytest.mark.parametrize("method", METHODS)
def test_threads_and_twin_columns_do_not_change_the_bytes(method):
    rows = NEW | {"twin": NEW["a"]}
    assert str(train(f"rules {method}", rows, jobs=1)) == str(train(f"rules {method}", rows, jobs=3))


def test_any_executor_gives_the_same_model():
    statements = "rules kora; vote { cost fault 5 }"
    expected = train(statements, OLD)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert train(statements, OLD, executor=executor) == expected


def test_a_model_too_large_to_load_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "SOURCE_BYTES", 500)
    with pytest.raises(KoraError, match=r"the limits are .* 500 bytes"):
        train("", OLD)


def test_normal_rows_of_one_group_give_what_they_give_with_no_group():
    columns = plain(600, 0)
    columns["g"] = np.where(columns["y"] == "b", "sound", "broken")
    method = "features { x0, x1: number }; rules normal { normal b }"
    with_group, without = (train(f"{group}{method}", columns) for group in ("group g; ", ""))
    assert essence(with_group) == essence(without)


def test_two_groups_are_enough_for_unfamiliar():
    model = train("group g; vote { unfamiliar 2% }", grouped(2, 200, 0))
    assert model.predict(plain(1, 0) | {"x0": [1000.0]}) == [None]
