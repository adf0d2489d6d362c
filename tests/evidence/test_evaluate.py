import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kora_dsl
from kora_dsl.audit.evaluate import evaluate_spec
from kora_dsl.language.parser import load
from kora_dsl.runner import Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.reading import read_training
from tests.audit.labelled_files import coin_flips, noisy_steps, write_csv, write_model, write_spec
from tests.evidence.tables import grouped, plain, taken

KORA = "rules kora { per_class 3 }"


def typed(spec_path):
    return read_training(load(spec_path), spec_path.parent / "rows.csv", print)


@pytest.mark.parametrize(
    "method", [KORA, "rules coral", "rules weighted { budget 6 }\nvote { recall high 95% }"]
)
def test_it_equals_training_and_predicting_each_fold_by_hand(tmp_path, evaluate, method):
    columns = noisy_steps(2000)
    path = write_spec(tmp_path, method, columns)
    rows, said = observe(typed(path)[1]), np.empty(2000, object)
    folds = np.argmax([fold.test for fold in rows.folds(3)], axis=0)[rows.of_source]
    for fold in range(3):
        model = kora_dsl.train(kora_dsl.load(path), {name: x[folds != fold] for name, x in columns.items()})
        said[folds == fold] = model.predict({name: x[folds == fold] for name, x in columns.items()})
    result = evaluate(path, "--folds", 3)
    assert (result["folds"], result["repeats"]) == (3, 1)
    assert result["confusion"] == [
        [np.sum((columns["y"] == truth) & (said == answer)) for answer in ("high", "low", None)]
        for truth in ("high", "low")
    ]


def test_nothing_is_learned_from_the_rows_held_out(tmp_path, evaluate):
    path = write_spec(tmp_path, "rules kora\nvote { otherwise best }", coin_flips(120, 30))
    assert evaluate(path)["accuracy"] < 0.65
    kora_dsl.train(kora_dsl.load(path)).save(tmp_path / "m.kora")
    assert evaluate(tmp_path / "m.kora", "--data", tmp_path / "rows.csv")["accuracy"] > 0.85


def test_a_small_table_is_split_several_times_but_counted_once(tmp_path, evaluate):
    result = evaluate(write_spec(tmp_path, KORA, noisy_steps(100)))
    low, high = result["accuracy_interval"]
    share = result["accuracy"]
    assert result["repeats"] == 5
    assert np.sum(result["confusion"]) == pytest.approx(100)
    assert 1 < (high - low) / (2 * 1.96 * (share * (1 - share) / 100) ** 0.5) < 2.5


def test_groups_stay_whole_and_count_once(tmp_path, evaluate):
    patient = np.repeat(np.arange(20), 25)
    columns = {"patient": patient, "mark": [f"m{n}" for n in patient], "y": np.where(patient % 2, "a", "b")}
    statements = "features { mark: nominal }\nrules kora { length 1 }\nvote { otherwise best }"
    assert evaluate(write_spec(tmp_path, f"{statements}\nindependent rows", columns))["accuracy"] == 1
    grouped = evaluate(write_spec(tmp_path, f"{statements}\ngroup patient", columns))
    assert grouped["accuracy"] <= 0.5
    assert np.diff(grouped["accuracy_interval"]) > 0.15


def test_weights_count_and_rows_of_weight_zero_do_not(tmp_path, evaluate):
    columns = {
        "x": [0] * 30 + [1] * 30,
        "y": ["a"] * 30 + ["b"] * 20 + ["a"] * 10,
        "w": [3] * 30 + [1] * 20 + [0] * 10,
    }
    result = evaluate(write_spec(tmp_path, f"weight w\n{KORA}", columns))
    assert result["confusion"] == [[90, 0, 0], [0, 20, 0]]


def test_the_figures_do_not_depend_on_jobs_or_on_the_order_of_rows(tmp_path, evaluate):
    columns = noisy_steps(700)
    path = write_spec(tmp_path, "rules weighted { budget 6 }", columns)
    backwards = write_csv(tmp_path / "backwards.csv", {name: x[::-1] for name, x in columns.items()})
    serial = evaluate(path, "--jobs", 1)
    assert evaluate(path, "--jobs", 3) == serial
    assert evaluate(path, "--data", backwards)["confusion"] == serial["confusion"]


def test_folds_survive_being_pickled_for_a_cluster(tmp_path):
    class Pickling(ThreadPoolExecutor):
        def submit(self, *call):
            function, fold = pickle.loads(pickle.dumps(call))
            return super().submit(lambda: pickle.loads(pickle.dumps(function(fold))))

    spec, table = typed(write_spec(tmp_path, KORA, noisy_steps(1000)))
    with Pickling(1) as executor:
        assert evaluate_spec(spec, table, Runner(1, executor)) == evaluate_spec(spec, table, Runner(1))


def test_each_budget_is_tried_on_the_same_folds(tmp_path, evaluate, kora):
    path = write_spec(tmp_path, "rules weighted { budget 4 }\nvote { otherwise best }", noisy_steps(2000))
    result = evaluate(path, "--budgets", "4,1")
    small, same = result["budgets"]
    assert (small["budget"], small["comparisons"], same["budget"]) == (1, 1, 4)
    assert small["accuracy"] < same["accuracy"] == result["accuracy"]
    assert f"{small['accuracy']:.1%}" in kora("evaluate", path, "--budgets", "1")[1].splitlines()[-1]


def test_the_text_has_every_figure(tmp_path, evaluate, kora):
    path = write_spec(tmp_path, "rules weighted { budget 6 }", noisy_steps(2000))
    result, lines = evaluate(path), kora("evaluate", path)[1].splitlines()
    for name, figure in {
        "Brier score": f"{result['brier_score']:.3f}",
        "calibration slope": f"{result['calibration_slope']:.3f}",
        "mean confidence": f"{result['mean_confidence']:.1%}",
        "50.0%": f"{result['cutoffs'][8]['sensitivity']:.1%}",
        "Split at random": "",
        "accuracy": f"{result['accuracy_interval'][0]:.1%}",
        "balanced accuracy": f"{result['balanced_accuracy']:.1%}",
        "abstained": f"{result['abstained']:.1%}",
        "majority baseline": f"{result['majority_baseline']:.1%}",
        "ROC AUC": f"{result['roc_auc']:.3f}",
        "average precision": f"{result['average_precision']:.3f}",
        "log loss": f"{result['log_loss']:.3f}",
        "high": f"{result['classes'][0]['recall']:.1%}",
        "low": f"{result['confusion'][1][1]:,.0f}",
        "0 (in use)": f"{result['thresholds'][0]['coverage']:.1%}",
    }.items():
        assert any(line.startswith(name) and figure in line for line in lines), name


def test_a_rare_class_that_is_never_predicted_gets_a_notice(tmp_path, evaluate):
    columns = noisy_steps(2000) | {"y": ["ok"] * 1900 + ["fault"] * 100}
    result = evaluate(write_spec(tmp_path, "", columns))
    assert (result["accuracy"], result["balanced_accuracy"]) == (0.95, 0.5)
    assert all(word in result["stderr"] for word in ('"fault"', "recall", "cost"))


def test_scarce_and_absent_classes_are_named(tmp_path, evaluate):
    columns = noisy_steps(200)
    columns["y"][0] = "odd"
    path = write_spec(tmp_path, KORA, columns)
    path.write_text(path.read_text().replace("target y", "target y {high, low, odd, none}"))
    result = evaluate(path)
    assert [one["recall"] for one in result["classes"][2:]] == [0, None]
    assert 'fewer rows of "odd" than folds' in result["stderr"]
    assert 'no row of "none"' in result["stderr"]


@pytest.mark.parametrize(
    ("statements", "labels", "options", "status", "message"),
    [
        (KORA, "aabb", ["--budgets", "10"], 1, "`rules kora` has no budget"),
        ("", "aabb", ["--budgets", "99999"], 1, "from 1 to 3000"),
        ("", "aabb", ["--budgets", "10,x"], 2, "not a whole number"),
        ("", "aabb", ["--folds", "1"], 2, "at least 2"),
        ("", "aabb", ["--folds", "5"], 1, "cannot make 5 folds of 4 independent rows"),
        ("", "aaab", [], 1, 'all of "b" lies in one fold'),
        ("", "aabb", ["--latest", "20%"], 1, "--latest needs rows in time"),
        ("", "aabb", ["--latest", "0.2"], 2, "not a percentage"),
        ("", "aabb", ["--windows", "64"], 1, "has no window"),
        ("", "aabb", ["--by", "sex"], 1, '"sex"'),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, kora, statements, labels, options, status, message):
    columns = {"x": [0.5, 1.5, 2.5, 3.5], "g": ["one"] * 4, "y": labels}
    result = kora(
        "evaluate", write_spec(tmp_path, f"features {{ x: number }}\n{statements}", columns), *options
    )
    assert result[:2] == (status, "")
    assert message in result[2]


def test_a_model_knows_its_training_rows(tmp_path, evaluate):
    columns = noisy_steps(300)
    model, _ = write_model(tmp_path, "rules kora { per_class 1 }", columns)

    def scored(columns):
        result = evaluate(model, "--data", write_csv(tmp_path / "other.csv", columns))
        assert (result["accuracy_interval"] is None) == ("training rows" in result["stderr"])
        return result["origin"], result["accuracy_interval"] is not None

    assert scored({name: x[::-1] for name, x in reversed(columns.items())}) == ("training", False)
    assert scored({name: x for name, x in columns.items() if name != "c"}) == ("like training", False)
    assert scored(noisy_steps(300, seed=1)) == ("new", True)
    assert scored({name: x for name, x in noisy_steps(300, seed=1).items() if name != "c"}) == ("new", True)


def test_training_rows_with_a_changed_cell_do_not_pass_for_new(tmp_path, evaluate):
    columns = coin_flips(100, 10)
    model, data = write_model(tmp_path, "rules kora", columns)
    columns["f0"][0] ^= 1
    assert evaluate(model, "--data", write_csv(data, columns))["origin"] == "like training"
    assert evaluate(model, "--data", write_csv(data, coin_flips(100, 10, seed=1)))["origin"] == "new"


def test_a_model_says_that_it_was_edited(tmp_path, evaluate):
    model, data = write_model(tmp_path, KORA, noisy_steps(300))
    model.write_text(model.read_text().replace("\nvote", "\nalways all: if a is present then low\nvote"))
    result = evaluate(model, "--data", data)
    assert (result["edited"], result["origin"], result["classes"][0]["recall"]) == (True, "training", 0)
    assert "edited by hand" in result["stderr"]


def test_a_model_needs_rows_and_takes_no_folds(tmp_path, kora):
    model, data = write_model(tmp_path, KORA, noisy_steps(100))
    for options, message in [([], "--data"), (["--data", data, "--folds", "3"], "--folds needs a spec")]:
        status, _, err = kora("evaluate", model, *options)
        assert status == 1
        assert message in err


def test_scoring_a_model_loads_neither_numba_nor_scikit_learn(tmp_path):
    model, data = write_model(tmp_path, KORA, noisy_steps(100))
    script = (
        "import sys; from kora_dsl.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'numba', 'sklearn', 'scipy'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, "evaluate", model, "--data", data], check=True, capture_output=True
    )


@pytest.mark.parametrize(
    ("rows", "seed", "origin"), [(998, 0, "like training"), (1002, 0, "like training"), (998, 1, "new")]
)
def test_training_rows_are_known_with_a_few_more_or_fewer(kora, tmp_path, rows, seed, origin):
    def first(count, seed):
        return {name: column[:count] for name, column in noisy_steps(1010, seed=seed).items()}

    spec = "classifier m; target y; grades quantiles(4); rules kora { errors 20% }"
    kora_dsl.train(kora_dsl.parse(spec), first(1000, 0)).save(tmp_path / "m.kora")
    data = write_csv(tmp_path / "rows.csv", first(rows, seed))
    assert json.loads(kora("evaluate", tmp_path / "m.kora", "--data", data, "--json")[1])["origin"] == origin


def test_each_group_has_its_figure_under_its_name(tmp_path, evaluate, kora):
    columns = grouped(8, 60, 0, own=5, luck=0, strength=3)
    is_odd = columns["g"] == 5
    columns["y"][is_odd] = np.where(columns["y"][is_odd] == "a", "b", "a")
    columns["patient_id"] = [f"P{100 + n}" for n in columns.pop("g")]
    path = write_spec(tmp_path, "", columns)
    result, text = evaluate(path, "--folds", 8), kora("evaluate", path, "--folds", 8)[1]
    assert (result["groups"][0]["name"], result["groups"][0]["accuracy"] < 0.4) == ("P105", True)
    assert np.mean([one["accuracy"] for one in result["groups"]]) == pytest.approx(result["accuracy"])
    assert "Split by patient_id: each of the 8 groups" in text
    assert all(f"P{100 + n}" in text for n in range(8))


def test_each_subgroup_gets_what_its_rows_get_alone(tmp_path, evaluate, kora):
    model, _ = write_model(tmp_path, "", plain(600, 0))
    columns = plain(900, 1) | {"site": np.array(["north", "south", ""] * 300)}
    path = write_csv(tmp_path / "new.csv", columns)
    parts = evaluate(model, "--data", path, "--by", "site")["by"]
    assert "north" in kora("evaluate", model, "--data", path, "--by", "site")[1]
    assert [part["value"] for part in parts] == ["(empty)", "north", "south"]
    alone = evaluate(model, "--data", write_csv(path, taken(columns, columns["site"] == "south")))
    for name in "accuracy", "accuracy_interval", "roc_auc", "brier_score", "calibration_slope":
        assert parts[2][name] == pytest.approx(alone[name])


def test_dates_make_periods_and_numbers_make_bands(tmp_path, evaluate, kora):
    days = np.datetime64("2023-11-01") + np.arange(2000) % 120
    columns = plain(2000, 0) | {"opened": [f"{day:%d/%m/%Y}" for day in days.tolist()]}
    columns |= {"note": [f"text {n}" for n in range(2000)]}
    path = write_spec(tmp_path, "ignore note; rules weighted { budget 4 }", columns)
    assert [part["value"] for part in evaluate(path, "--by", "opened")["by"]] == [
        "2023-11",
        "2023-12",
        "2024-01",
        "2024-02",
    ]
    bands = evaluate(path, "--by", "x0")["by"]
    assert [np.sum(band["confusion"]) for band in bands] == pytest.approx([400] * 5, abs=3)
    assert bands[0]["value"].startswith(f"{columns['x0'].min()} to ")
    assert "2,000 different values" in kora("evaluate", path, "--by", "note")[2]


def test_the_latest_rows_are_judged_by_a_model_of_the_earlier_ones(tmp_path, evaluate):
    columns = plain(1000, 0) | {"day": np.random.default_rng(0).permutation(1000)}
    path = write_spec(tmp_path, "time day", columns)
    early, late = (taken(columns, side) for side in (columns["day"] < 750, columns["day"] >= 750))
    said = np.array(kora_dsl.train(kora_dsl.load(path), early).predict(late))
    result = evaluate(path, "--latest", "25%")
    assert (result["evaluation"], np.sum(result["confusion"])) == ("latest rows", 250)
    assert result["accuracy"] == pytest.approx(np.mean(said == late["y"]), abs=0.02)


@pytest.mark.parametrize(("recall", "status"), [("50%", 0), ("99.9%", 1)])
def test_a_missed_requirement_fails_the_command(tmp_path, kora, recall, status):
    statements = f"require {{ accuracy >= 70%; recall high >= {recall}; comparisons <= 30; flash <= 1 }}"
    model, _ = write_model(tmp_path, statements, noisy_steps(2000))
    new = write_csv(tmp_path / "new.csv", noisy_steps(500, seed=1))
    for arguments in [tmp_path / "spec.kora"], [model, "--data", new]:
        code, text, _ = kora("evaluate", *arguments)
        assert (code, text.count("MISSED"), text.count(" met"), "flash" in text) == (
            status,
            status,
            3 - status,
            False,
        )
        code, text, _ = kora("evaluate", *arguments, "--json")
        assert (code, [one["met"] for one in json.loads(text)["requirements"]]) == (
            status,
            [True, not status, True],
        )


def test_a_figure_that_is_undefined_meets_no_requirement(tmp_path, kora):
    status, text, _ = kora(
        "evaluate", write_spec(tmp_path, f"{KORA}; require {{ log_loss < 9 }}", noisy_steps(200))
    )
    assert (status, "undefined" in text) == (1, True)


def test_true_rules_return_in_resamples_and_lucky_ones_do_not(tmp_path, evaluate, kora):
    path = write_spec(tmp_path, "rules kora { per_class 4; errors 15% }", noisy_steps(300, noise=0.12))
    found = evaluate(path, "--stability", 12)["stability"]
    features, rules = ({one[key]: one["returns"] for one in found[f"{key}s"]} for key in ("feature", "rule"))
    assert found["resamples"] == 12 >= features["a"] >= 10
    assert max(rules.values()) > 4 > min(rules.values())
    assert max(rules, key=rules.get) in kora("evaluate", path, "--stability", 12)[1]


def test_a_model_without_rules_has_nothing_to_return(tmp_path, evaluate):
    assert (
        evaluate(write_spec(tmp_path, "", plain(2000, 0, strength=0)), "--stability", 3)["stability"]["rules"]
        == []
    )


def test_normal_rows_alone_give_the_false_alarms(tmp_path, evaluate, kora):
    columns = plain(3000, 0)
    del columns["y"]
    write_csv(tmp_path / "rows.csv", columns)
    path = tmp_path / "normal.kora"
    path.write_text(
        'classifier m; data "rows.csv"; rules normal { false_alarms 2% }; require { false_alarms <= 4% }'
    )
    result, text = evaluate(path), kora("evaluate", path)[1]
    low, high = result["false_alarms_interval"]
    assert 0 < low < result["false_alarms"] < high < 0.04
    assert ("false alarms" in text, "accuracy" in text, result["roc_auc"]) == (True, False, None)


def test_labels_judge_a_model_of_normal_rows(tmp_path, evaluate):
    def rows(seed):
        columns = plain(2000, seed) | {"y": np.repeat(["ok", "worn"], [1900, 100])}
        return columns | {"x2": columns["x2"] + 6 * (columns["y"] == "worn")}

    model, _ = write_model(tmp_path, "rules normal { normal ok }", rows(0))
    new = rows(1)
    said = np.array(kora_dsl.load(model).predict(new)) == "unusual"
    scored = evaluate(model, "--data", write_csv(tmp_path / "new.csv", new))
    assert (scored["false_alarms"], scored["classes"][1]["recall"]) == pytest.approx(
        (said[:1900].mean(), said[1900:].mean())
    )
    assert evaluate(tmp_path / "spec.kora")["roc_auc"] > 0.9
    del new["y"]
    unlabelled = evaluate(model, "--data", write_csv(tmp_path / "new.csv", new))
    assert (unlabelled["false_alarms"], "no labels" in unlabelled["stderr"]) == (
        pytest.approx(said.mean()),
        True,
    )


def test_the_size_of_the_weights_changes_no_figure(tmp_path, evaluate):
    columns, weights = plain(2000, 0), np.random.default_rng(0).uniform(1, 2, 2000)
    usual, tiny = (
        evaluate(write_spec(tmp_path, f"weight w; {KORA}", columns | {"w": weights * 2.0**power}))
        for power in (0, -700)
    )
    assert tiny["roc_auc_interval"] == pytest.approx(usual["roc_auc_interval"])


def test_a_models_positive_class_does_not_depend_on_the_rows_that_test_it(tmp_path, evaluate):
    model, _ = write_model(tmp_path, "", plain(600, 0))
    new = plain(600, 1)
    mostly_a = taken(new, (new["y"] == "a") | (np.arange(600) < 50))
    assert evaluate(model, "--data", write_csv(tmp_path / "new.csv", mostly_a))["positive_class"] == "a"
