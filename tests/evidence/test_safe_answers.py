"""A dead sensor gets no answer, no value leaks, and old rows are not called new."""

import pickle

import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl.audit.origin import Origin, recognise
from kora_dsl.table.reading import read_rows
from tests.evidence.tables import MINERS, evaluated, few_values, grouped, plain, spec, taken, train

every_miner = pytest.mark.parametrize("miner", MINERS[:-1])


def valves(rows=600):
    states = np.random.default_rng(0).choice(["open", "shut", "stuck"], rows)
    return {"valve": states, "y": np.where(states == "stuck", "fault", "ok")}


@every_miner
def test_a_few_gaps_leave_a_feature_required(miner):
    heat = np.random.default_rng(0).uniform(20, 100, 500).round(1)

    def answers(gaps):
        columns = {
            "heat": np.where(np.arange(500) < gaps, np.nan, heat),
            "y": np.where(heat > 85, "fault", "ok"),
        }
        model = train(f"rules {miner}", columns)
        return model.ir.features[0].required, model.predict({"heat": [np.nan, 95, 30]})

    assert answers(1) == answers(5) == (True, [None, "fault", "ok"])
    assert answers(60)[0] is None


@every_miner
def test_an_unlisted_value_is_a_gap(miner):
    answers = train(f"rules {miner}", valves()).predict({"valve": ["stuck", "NA", "#N/A", "Stuck", "open"]})
    assert answers == ["fault", None, None, None, "ok"]


def test_values_that_training_met_once_show_that_new_ones_will_come():
    columns = valves()
    columns["valve"] = np.array([f"odd{n}" if n < 12 else state for n, state in enumerate(columns["valve"])])
    columns["y"][:12] = "ok"
    model = train("features { valve: nominal }", columns)
    assert model.predict({"valve": ["stuck", "never seen", None]}) == ["fault", "ok", None]
    assert "odd" not in str(model)


def test_a_new_value_is_unusual_to_a_model_of_normal_rows():
    columns = plain(600, 0) | {"valve": valves()["valve"]}
    model = train("rules normal { normal b }", columns)
    assert model.predict(taken(columns, [0]) | {"valve": ["burst"]}) == ["unusual"]


@every_miner
def test_no_value_of_an_unused_column_reaches_the_model_or_its_code(miner, tmp_path):
    columns = valves() | {"town": [f"Secretville {n % 12}" for n in range(600)]}
    model = train(f"rules {miner}", columns)
    files = model.compile(tmp_path, "c python sql json")
    model.report(columns, tmp_path / "report.html")
    assert model.ir.used_names == {"valve"}
    for text in str(model), *(path.read_text() for path in [*files, tmp_path / "report.html"]):
        assert "Secretville" not in text


def test_an_unused_ordinal_that_is_monotone_keeps_its_order():
    sizes = pd.Categorical(["S", "M", "L"] * 200, ["S", "M", "L"], ordered=True)
    model = train("monotone size increasing fault", pd.DataFrame(valves() | {"size": sizes}))
    assert (model.ir.used_names, kora_dsl.parse(str(model))) == ({"valve"}, model)


def test_cost_means_the_same_with_balanced_classes():
    old, new = plain(3000, 0), plain(10_000, 1)
    old["y"][(old["y"] == "a") & (np.arange(3000) % 6 > 0)] = "b"
    alone, balanced = (
        np.array(train(f"{extra}; vote {{ cost a 5 }}", old).predict(new)) == "a"
        for extra in ("", "balance classes")
    )
    assert balanced.mean() == pytest.approx(alone.mean(), abs=0.1)
    assert balanced.mean() < 0.3


def test_recall_is_met_on_rows_that_share_few_values(caplog):
    old, new = few_values(2200, 0), few_values(20_000, 1)
    answers = np.array(train("vote { recall a 80% }", old).predict(new))
    caught = np.mean(answers[new["y"] == "a"] == "a")
    assert 0.78 < caught < 0.9
    assert np.mean(answers == new["y"]) > 0.68
    assert float(caplog.text.split("should catch ")[1].split("%")[0]) == pytest.approx(100 * caught, abs=3)


def test_recall_is_met_on_average_with_thirty_positives():
    def rows(positives, seed):
        columns = plain(10 * positives, seed) | {"y": np.repeat(["a", "b"], [positives, 9 * positives])}
        return columns | {"x0": columns["x0"] + 2 * (columns["y"] == "a")}

    new = rows(1000, 99)
    answers = [train("vote { recall a 95% }", rows(30, seed)).predict(new) for seed in range(10)]
    assert np.mean(np.array(answers)[:, :1000] == "a") >= 0.95
    assert np.mean(np.array(answers)[:, 1000:] == "a") < 0.8


def test_a_class_in_one_group_is_said_to_be_there(caplog):
    columns = grouped(6, 50, 0)
    columns["y"][columns["g"] == 2] = "c"
    train("group g; vote { recall c 90% }", columns)
    assert 'all of "c" lies in one group' in caplog.text
    assert 'all of "c" lies in one group' in evaluated("group g; vote { recall c 90% }", columns).cautions[0]


@pytest.mark.parametrize("statements", ["", "balance classes", "rules scorecard"])
def test_probabilities_hold_for_new_groups(statements):
    new, gaps = grouped(1000, 5, 99, own=0.3, luck=1.5, strength=2), []
    for seed in range(4):
        model = train(f"group g; {statements}", grouped(30, 50, seed, own=0.3, luck=1.5, strength=2))
        chances, answers = model.predict_proba(new), np.array(model.predict(new))
        likeliest = np.array(model.classes)[chances.argmax(axis=1)]
        gaps.append(chances.max(axis=1).mean() - np.mean(likeliest == new["y"]))
        if "balance" not in statements:
            assert ((answers == likeliest) | (chances.max(axis=1) < 0.5 + 1e-6)).all()
    assert abs(np.mean(gaps)) < 0.05


@pytest.mark.parametrize("rows", [30, 178, 3000])
def test_the_training_rows_are_known_in_part_and_among_others(rows):
    for seed in range(5):
        columns = plain(2 * rows, seed)
        model = train("rules weighted { budget 3 }", taken(columns, slice(rows))).ir
        table = read_rows(model, columns, print, labelled=True, every_feature=True)
        parts = [(0, rows), (3, rows), (rows // 5, rows), (0, 2 * rows), (rows, 2 * rows)]
        origins = [recognise(model, table.take(np.arange(*part))) for part in parts]
        assert origins == [Origin.TRAINING, *[Origin.LIKE_TRAINING] * 3, Origin.NEW]


def test_a_table_that_a_sketch_would_give_away_gets_none_and_no_rows_are_called_new(kora, tmp_path):
    columns = few_values(300, 0)
    model = train("", columns)
    assert not model.ir.trained.sketch
    table = read_rows(model.ir, taken(columns, slice(60, None)), print, labelled=True, every_feature=True)
    assert recognise(model.ir, table) is not Origin.NEW


def test_a_sketch_does_not_grow_with_the_rows():
    model = train("rules weighted { budget 3 }", plain(20_000, 0))
    assert len(kora_dsl.parse(str(model)).ir.trained.sketch) == len("20000:") + 96


@pytest.mark.parametrize("declared", ["", "{north, south}"])
def test_a_pickled_spec_still_tells_a_declared_list_from_an_inferred_one(declared):
    written = spec(f"features {{ x0: number; site: nominal {declared} }}; rules weighted {{ budget 1 }}")
    columns = plain(300, 0) | {"site": ["north", "south"] * 150}
    model = kora_dsl.train(pickle.loads(pickle.dumps(written)), columns, jobs=1)
    assert ("north" in str(model)) == bool(declared)
