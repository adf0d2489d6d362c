"""`rules normal` and `vote { unfamiliar }`, judged on new rows from the source of the training rows."""

import logging

import numpy as np
import pytest

import kora_dsl
from kora_dsl import ir, vote
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir.formulas import nodes
from kora_dsl.mining.normal.usual import usual_values
from kora_dsl.table.table import Table


def machine(rows, seed=0):
    """A pump: its current follows its load, and nothing else is related."""
    rng = np.random.default_rng(seed)
    load = rng.normal(50, 10, rows)
    return {
        "load": load.round(2),
        "current": (0.3 * load + rng.normal(0, 0.3, rows)).round(3),
        "temp": rng.normal(60, 4, rows).round(2),
        "noise": rng.lognormal(0, 1, rows).round(3),
        "starts": rng.poisson(20, rows),
        "leak": np.zeros(rows, bool),
        "mode": rng.choice(["run", "idle", "flush"], rows, p=[0.7, 0.27, 0.03]),
    }


def train(data, options="", statements=""):
    return kora_dsl.train(kora_dsl.parse(f"classifier t\n{statements}\nrules normal {{ {options} }}"), data)


def alarm_rate(model, data):
    return np.mean(np.array(model.predict(data)) == "unusual")


def rules_of(model):
    return [(rule.conditions, rule.points) for rule in model.ir.rules], model.ir.vote


def take(data, rows):
    return {name: column[rows] for name, column in data.items()}


@pytest.fixture(scope="module")
def model():
    return train(machine(3000))


@pytest.mark.parametrize(("rows", "percent"), [(3000, 1), (3000, 10), (30_000, 0.1)])
def test_new_rows_alarm_at_about_the_stated_rate(rows, percent):
    rate = 100 * alarm_rate(train(machine(rows), f"false_alarms {percent}%"), machine(60_000, 1))
    assert 0.4 * percent < rate < 1.3 * percent


def test_short_tables_keep_to_the_rate_on_average_and_say_that_they_are_short(caplog):
    new = machine(3000, 99)
    with caplog.at_level(logging.WARNING):
        assert np.mean([alarm_rate(train(machine(60, seed)), new) for seed in range(12)]) < 0.02
    assert "takes 100 independent normal rows to confirm, and these are worth 60" in caplog.text


def test_the_rate_holds_for_new_groups():
    def fleet(machines, seed):
        unit = np.arange(6000) % machines
        offsets = np.random.default_rng(seed).normal(0, 4, (8, machines))
        noise = np.random.default_rng(seed + 1).normal(size=(8, 6000))
        return {f"x{i}": column for i, column in enumerate(offsets[:, unit] + noise)} | {"unit": unit}

    data, new = fleet(12, 0), fleet(3000, 2)
    assert alarm_rate(train(data, statements="group unit"), new) < 0.04
    assert alarm_rate(train(data, statements="ignore unit\nindependent rows"), new) > 0.1


@pytest.mark.parametrize(
    "fault",
    [{"temp": 120.0}, {"temp": 0.0}, {"leak": True}, {"mode": "jam"}, {"load": 35.0, "current": 19.0}],
    ids=str,
)
def test_one_fault_is_enough(model, fault):
    row = {
        "load": 50.0,
        "current": 15.0,
        "temp": 60.0,
        "noise": 1.0,
        "starts": 20,
        "leak": False,
        "mode": "run",
    }
    assert model.predict({name: [value, fault.get(name, value)] for name, value in row.items()}) == [
        "normal",
        "unusual",
    ]


def test_one_erratic_feature_leaves_the_other_limits_near():
    unit = np.arange(3000) % 10
    data = machine(3000) | {
        "unit": unit,
        "offset": np.random.default_rng(5).normal(size=3000) + 500 * (unit == 3),
    }
    model = train(data, statements="group unit")
    assert alarm_rate(model, data | {"temp": np.full(3000, 130)}) == 1


def test_a_dead_sensor_is_not_normal(model):
    assert set(model.predict(machine(50, 1) | {"temp": np.full(50, np.nan)})) == {None}


def test_features_that_move_together_cannot_stray_together():
    rng = np.random.default_rng(0)
    common = rng.normal(100, 5, 2000)
    data = {f"x{i}": common + rng.normal(0, 0.01, 2000) for i in range(4)}
    assert train(data, "budget 12").predict({name: [0.0] for name in data}) == ["unusual"]


def test_relations_are_recorded_and_the_model_reads_back(model):
    assert model.ir.trained.added_features == ("current_vs_load",)
    assert kora_dsl.parse(str(model)).ir == model.ir
    assert str(kora_dsl.train(kora_dsl.Spec(ir.spec_of(model.ir)), machine(3000))) == str(model)


def test_a_relation_of_integers_needs_no_floats():
    data = machine(2000)
    counts = {"a": (10 * data["load"]).astype(int), "b": (100 * data["current"]).astype(int)}
    model = train(counts, statements="features { a, b: integer }")
    assert {node.kind for node in nodes(model.ir.feature_named["a_vs_b"].formula)} == {ir.Kind.INTEGER}


@pytest.mark.parametrize("budget", [2, 5, 17, 30])
def test_the_budget_holds(budget):
    assert 0 < train(machine(500), f"budget {budget}").ir.comparisons <= budget


def test_the_limit_on_features_holds():
    assert len(train(machine(500), "features 3").ir.needed_inputs) == 3


def test_the_order_of_rows_and_columns_and_the_unusual_rows_change_nothing(model):
    data = machine(3000)
    shuffled = take(dict(reversed(data.items())), np.random.default_rng(0).permutation(3000))
    assert rules_of(train(shuffled)) == rules_of(model)
    faulty = machine(500, 1) | {"temp": np.full(500, 90.5), "y": np.full(500, "hot")}
    both = {name: np.append(column, faulty[name]) for name, column in (data | {"y": ["ok"] * 3000}).items()}
    assert rules_of(train(both, "normal ok", "target y")) == rules_of(model)


def test_a_tally_gives_what_its_rows_give_and_copies_add_nothing():
    rng = np.random.default_rng(0)
    rows = {"a": rng.poisson(4, 2000), "b": rng.poisson(2, 2000)}
    cells, counts = np.unique([*rows.values()], axis=1, return_counts=True)
    tally = {"a": cells[0], "b": cells[1], "n": counts}
    assert rules_of(train(tally, statements="weight n")) == rules_of(train(rows))
    data = machine(300)
    assert rules_of(train(take(data, np.tile(np.arange(300), 3)))) == rules_of(train(data))


def test_the_experts_statements_hold():
    statements = (
        "forbid load with current\nmonotone temp increasing unusual\nrule hot: if temp > 75 then unusual"
    )
    model = train(machine(2000), statements=statements).ir
    assert not model.trained.added_features
    assert {condition.operator for condition in model.conditions_on["temp"]} == {">"}
    assert model.rules[0].points == (model.vote.cutoff,)


def test_written_points_count_toward_the_rate():
    model = train(machine(3000), statements="rule warm: if temp > 60 then unusual +20")
    assert alarm_rate(model, machine(20_000, 1)) < 0.015


def test_one_row_and_a_model_without_rules_are_refused():
    with pytest.raises(KoraError, match="every row would be normal"):
        train({"x": [1.5, 2.5, 3.5]}, "budget 1")
    with pytest.raises(KoraError, match="one observation"):
        train({"x": [1.5]})


@pytest.mark.parametrize("kind", [ir.Kind.NUMBER, ir.Kind.FLOAT32, ir.Kind.INTEGER])
def test_a_printed_limit_leaves_inside_all_that_it_must_and_little_more(kind):
    rng, feature = np.random.default_rng(0), ir.Feature("x", kind)
    sizes = [3, 1e3, 1e7] if kind is ir.Kind.INTEGER else [1e-30, 1e-3, 1, 1e30]
    for size in sizes * 10:
        column = (rng.standard_t(2, 400) + rng.choice([0, -30, 30])) * size
        column = column.round() if kind is ir.Kind.INTEGER else column
        column = column.astype(np.float32) if kind is ir.Kind.FLOAT32 else column
        usual = usual_values(feature, column[:100], np.ones(100), 0.01)
        for excess in 0, 0.3, 1:
            fires = vote.fires([usual.condition(excess)], {"x": feature}, Table(400, {"x": column}))
            assert (usual.excess(column)[fires] > excess).all()
            assert fires[usual.excess(column) > excess + 0.06].all()


def test_a_vibration_that_changes_is_unusual():
    def recording(seed, pitch):
        time = np.arange(40_000)
        return {
            "x": (300 * np.sin(pitch * time) + np.random.default_rng(seed).normal(0, 60, len(time))).astype(
                int
            )
        }

    model = train(
        recording(0, 0.3), statements="signals { x: integer -2000..2000 }\nwindow { length 64; hop 64 }"
    )
    assert alarm_rate(model, recording(1, 0.3)) < 0.02
    assert alarm_rate(model, recording(1, 0.6)) > 0.95


def labelled(rows, seed=0):
    data = machine(rows, seed)
    return data | {"y": np.where(data["temp"] + data["load"] / 5 > 71, "hot", "ok")}


def classifier(method, setting, data):
    spec = kora_dsl.parse(f"classifier t\ntarget y\nrules {method}\nvote {{ otherwise best; {setting} }}")
    return kora_dsl.train(spec, data)


@pytest.mark.parametrize("method", ["coral", "kora { length 1..2 }"])
def test_unfamiliar_rows_get_no_answer_and_the_others_the_same_one(method):
    plain, wary = (classifier(method, setting, labelled(3000)) for setting in ("", "unfamiliar 2%"))
    new = machine(30_000, 1)
    answers = np.array(wary.predict(new))
    answered = np.not_equal(answers, None)
    assert 0.01 < 1 - answered.mean() < 0.025
    assert (answers == plain.predict(new))[answered].all()
    assert wary.ir.trained.added_rules == tuple(rule.name for rule in wary.ir.always)
    assert kora_dsl.parse(str(wary)).ir == wary.ir
    for change in {"temp": new["temp"] * 1.8 + 32}, {"current": new["current"] + 3}, {"leak": ~new["leak"]}:
        assert wary.predict(new | change).count(None) > 0.99 * 30_000


def test_unfamiliar_keeps_to_the_limit_on_features():
    assert len(classifier("coral { features 2 }", "unfamiliar 1%", labelled(1000)).ir.needed_inputs) == 2
