import json
from dataclasses import replace

import numpy as np
import pytest

import kora_dsl
from kora_dsl.audit.drift import drift
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows
from tests.audit.labelled_files import write_csv, write_model
from tests.evidence.tables import MINERS, few_values, grouped, plain, tally, train
from tests.evidence.test_windows import SPEC, recordings


def found(model, columns):
    unlabelled = {name: column for name, column in columns.items() if name != "y"}
    return drift(model, read_rows(model, unlabelled, lambda _: None, every_feature=True), Runner(1))


@pytest.mark.parametrize("miner", MINERS)
def test_fresh_rows_pass_and_a_change_of_units_is_named(miner):
    model = train(f"rules {miner}", plain(1000, 0)).ir
    assert not any(
        found(model, plain(rows, seed)).has_drifted for rows in (100, 1000, 50_000) for seed in (1, 2, 3)
    )
    new = plain(200, 4)
    assert found(model, new | {"x0": 2.2 * new["x0"] + 5}).features[0] == "x0"


def test_the_shares_are_those_of_the_rows():
    old, new = plain(1000, 0), plain(500, 1)
    new["x0"][:100] = np.nan
    model = train("rule high: if x1 > 1 then a", old)
    changes = {(one.kind, one.name): (one.training, one.now) for one in found(model.ir, new).changes}
    assert changes["rule", "high"] == pytest.approx((np.mean(old["x1"] > 1), np.mean(new["x1"] > 1)))
    assert changes["gap", "x0"] == pytest.approx((0, 0.2))
    for key, answer in (("answer", "a"), "a"), (("no answer", ""), None):
        assert changes[key] == pytest.approx(
            [model.predict(rows).count(answer) / len(rows["y"]) for rows in (old, new)]
        )


def test_a_real_change_that_is_small_is_no_drift():
    model, new = train("rules weighted { budget 6 }", plain(20_000, 0)).ir, plain(100_000, 1)
    result = found(model, new | {"x0": new["x0"] + 0.1})
    assert (result.changes[0].is_real, result.has_drifted) == (True, False)


def test_the_luck_of_a_few_groups_is_no_drift():
    for seed in range(4):
        model, new = train("group g", grouped(15, 80, seed, luck=0)).ir, grouped(6, 80, seed + 9, luck=0)
        assert not found(model, new).has_drifted
        assert not found(model, {name: column for name, column in new.items() if name != "g"}).has_drifted
    careless = replace(model, group=None, trained=replace(model.trained, observations=None))
    assert found(careless, new).has_drifted


def test_a_tally_is_compared_by_its_counts():
    model, new = train("weight w", tally(few_values(3000, 0))).ir, tally(few_values(2000, 1))
    assert (found(model, new).rows, found(model, new).has_drifted) == (2000, False)
    assert found(model, new | {"w": new["w"] * np.where(new["x0"] > 0, 5, 1)}).features[0] == "x0"


def test_a_sensor_with_another_gain_has_drifted():
    model, new = train(f"recording take\n{SPEC}", recordings(6, 0)).ir, recordings(3, 1)
    assert not found(model, new).has_drifted
    assert found(model, new | {"v": 3 * new["v"]}).features == ("shake",)


def test_the_command_fails_on_drift_and_says_what_moved(tmp_path, kora):
    model, _ = write_model(tmp_path, "", plain(1000, 0))
    new = plain(400, 1)
    status, text, _ = kora("drift", model, write_csv(tmp_path / "new.csv", new))
    assert (status, text.startswith("m: no drift in 400 rows")) == (0, True)
    path = write_csv(tmp_path / "new.csv", new | {"x1": new["x1"] - 4})
    status, text, _ = kora("drift", model, path)
    assert (status, text.splitlines()[1], "real and large" in text) == (1, "Moved most: x1", True)
    status, text, _ = kora("drift", model, path, "--json")
    assert (status, json.loads(text)["drift"], json.loads(text)["features"]) == (1, True, ["x1"])


def test_a_model_that_was_written_by_hand_has_nothing_to_compare_with():
    text = "format 2; classifier m; target y {a, b}; features { x0: number }; rule r: if x0 > 0 then a +1"
    with pytest.raises(kora_dsl.KoraError, match="records no training"):
        found(kora_dsl.parse(text).ir, plain(100, 0))


def test_a_model_with_an_edited_cut_is_refused_rather_than_called_drifted():
    columns = plain(500, 0)
    text = str(train("rule high: if x1 > 1 then a", columns)).replace("x1 > 1 then", "x1 > -1 then")
    with pytest.raises(kora_dsl.KoraError, match="edited by hand"):
        found(kora_dsl.parse(text).ir, columns)


def test_a_misspelt_class_in_the_recorded_answers_is_no_crash():
    columns = plain(500, 0)
    text = str(train("", columns)).replace("answers a ", "answers z ")
    assert {c.name for c in found(kora_dsl.parse(text).ir, columns).changes if c.kind == "answer"} == {
        "a",
        "b",
    }


def test_survey_weights_with_zeros_are_not_counted_as_rows():
    columns = plain(300, 0) | {"w": np.arange(300) % 3 * 40.5}
    model = train("weight w", columns).ir
    assert found(model, columns).rows == model.trained.rows == 300
