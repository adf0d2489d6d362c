import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kora_dsl
from kora_dsl import KoraError
from kora_dsl.estimator import KoraClassifier, KoraDetector
from kora_dsl.ir import Kind


@pytest.mark.filterwarnings("ignore:row .* has a gap")
@parametrize_with_checks(
    [
        KoraDetector(false_alarms=0.1),
        *(KoraClassifier(method=m) for m in ("weighted", "scorecard", "kora", "coral")),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": random.normal(size=400).astype(np.float32),
            "count": pd.array([None, *random.integers(0, 9, 399)], "Int64"),
            "on": random.random(400) < 0.5,
            "colour <b>": random.choice(["red", "blue", None], 400),
            "level": pd.Categorical(random.choice(["lo", "hi"], 400), ["lo", "hi"], ordered=True),
        }
    )


@pytest.fixture(scope="module")
def labels(frame):
    return np.where((frame["size"] > 0) & (frame["colour <b>"] == "red") | frame["on"], 7, -1)


def test_types_come_from_the_dtypes_and_labels_come_back_as_given(frame, labels):
    fitted = KoraClassifier(spec="always low: if level < hi and size > 9 then 7").fit(frame, labels)
    kinds = [fitted.model_.ir.feature_named[name].kind for name in frame]
    assert kinds == [Kind.FLOAT32, Kind.NUMBER, Kind.FLAG, Kind.NOMINAL, Kind.ORDINAL]
    assert fitted.predict(frame).dtype == labels.dtype
    assert fitted.score(frame, labels) > 0.99


def test_every_kind_of_table_gives_the_same_model(frame, labels):
    plain = frame.drop(columns="level")
    tables = (plain, pl.from_pandas(plain), pa.Table.from_pandas(plain))
    assert len({str(KoraClassifier().fit(table, labels).model_) for table in tables}) == 1


def test_columns_are_matched_by_name(frame, labels):
    fitted = pickle.loads(pickle.dumps(KoraClassifier().fit(frame, labels)))
    used_only = frame[sorted(fitted.model_.ir.used_names)]
    assert (fitted.predict(used_only) == fitted.predict(frame)).all()
    with pytest.raises(KoraError, match='"on"'):
        fitted.predict(frame.drop(columns="on"))


def test_grid_search_over_a_pipeline(frame, labels):
    X = np.column_stack([frame["size"], frame["on"], frame["colour <b>"] == "red"])
    pipeline = make_pipeline(StandardScaler(), KoraClassifier())
    search = GridSearchCV(pipeline, {"koraclassifier__budget": [1, 10]}, cv=2, scoring="neg_log_loss")
    assert search.fit(X, labels).best_params_ == {"koraclassifier__budget": 10}


def test_the_spec_adds_statements_and_may_reorder_the_classes(frame, labels):
    spec = "classifier mine; target y {7, -1}; ignore size; rules weighted { length 1 }"
    fitted = KoraClassifier(budget=2, spec=spec).fit(frame, labels)
    model = fitted.model_.ir
    assert (model.name, model.method.length, model.method.budget) == ("mine", (1, 1), 2)
    assert "size" not in model.feature_named
    assert (fitted.classes_[fitted.predict_proba(frame).argmax(axis=1)] == fitted.predict(frame)).all()
    assert ((fitted.decision_function(frame) > 0) == (fitted.predict(frame) == 7)).all()


def test_abstention_is_none_when_asked_for(frame, labels):
    fitted = KoraClassifier(spec="rules kora; vote { threshold 99; otherwise abstain }").fit(frame, labels)
    assert set(fitted.predict(frame)) == {None}
    assert not hasattr(fitted, "predict_proba")


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"method": "forest"},
        {"budget": 5, "spec": "rules weighted { budget 6 }"},
        {"n_jobs": 0},
        {"spec": None},
    ],
)
def test_bad_options_are_refused(frame, labels, options):
    with pytest.raises(KoraError):
        KoraClassifier(**options).fit(frame, labels)


def test_one_call_each_for_a_table_a_file_code_and_a_report(frame, labels, tmp_path):
    fitted = KoraClassifier().fit(frame, labels)
    assert "colour &lt;b&gt;" in fitted._repr_mimebundle_()["text/html"]
    fitted.save(tmp_path / "m.kora")
    assert kora_dsl.load(tmp_path / "m.kora").predict(frame) == list(map(str, fitted.predict(frame)))
    assert sorted(path.name for path in fitted.compile(tmp_path, "c")) == ["model.c", "model.h"]
    fitted.report(frame, labels, tmp_path / "report.html")
    assert "cross-validat" in (tmp_path / "report.html").read_text().lower()


@pytest.mark.parametrize("method", ["kora", "coral"])
def test_a_row_that_no_rule_covers_gets_the_most_frequent_class(method):
    X, y = np.repeat([[0.0], [1.0]], [20, 40], axis=0), np.repeat(["a", "b"], [20, 40])
    fitted = KoraClassifier(method=method, spec="vote { otherwise best }").fit(X, y)
    assert fitted.predict([[np.nan]]) == ["b"]
    assert fitted.decision_function([[np.nan]]) == [0.5]


def test_columns_with_numbers_for_names_are_matched_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["400", "410", "420"])
    y = X["400"] > 0
    for table in (X, X.rename(columns=int)):
        assert KoraClassifier().fit(table, y).score(table.iloc[:, ::-1], y) > 0.98


@pytest.mark.parametrize("method", ["weighted", "scorecard", "kora", "coral"])
def test_a_gap_that_training_never_met_is_an_error_and_exported_code_abstains(tmp_path, method):
    X = pd.DataFrame({"temp": np.arange(100.0)})
    y, dead = np.where(X.temp > 69, "fault", "ok"), pd.DataFrame({"temp": [5, np.nan]})
    fitted = KoraClassifier(method=method).fit(X, y)
    with pytest.raises(KoraError, match=r'row 2 has a gap in "temp"(.|\n)*otherwise best'):
        fitted.predict(dead)
    exported = runpy.run_path(fitted.compile(tmp_path, "python")[0])["predict"]
    assert [exported(row) for row in dead.to_dict("records")] == ["ok", None]
    assert set(fitted.set_params(spec="vote { otherwise best }").fit(X, y).predict(dead)) <= {"fault", "ok"}
    assert fitted.set_params(spec="vote { otherwise abstain }").fit(X, y).predict(dead).tolist() == [
        "ok",
        None,
    ]


def test_an_unseen_category_is_refused_like_a_gap():
    X = pd.DataFrame({"valve": ["open", "shut"] * 50})
    with pytest.raises(KoraError, match='the unseen value "stuck" in "valve"'):
        KoraClassifier().fit(X, X.valve == "open").predict(pd.DataFrame({"valve": ["stuck"]}))


def test_a_gap_that_training_met_once_gets_a_class_with_a_warning():
    X = np.array([np.nan, *range(499)])[:, None]
    fitted = KoraClassifier().fit(X, X[:, 0] > 400)
    with pytest.warns(UserWarning, match='row 1 has a gap in "x0"'):
        assert fitted.predict(X).dtype == bool
    assert fitted.model_.predict({"x0": [None]}) == [None]


def test_an_estimator_with_an_executor_clones_and_pickles(frame, labels):
    with ThreadPoolExecutor(2) as executor:
        fitted = clone(KoraClassifier(method="kora", executor=executor)).fit(frame, labels)
        assert fitted.executor is executor
        loaded = pickle.loads(pickle.dumps(fitted))
    assert (loaded.executor, loaded.model_) == (None, fitted.model_)


def test_importances_follow_the_columns_of_x_through_formulas():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=["noise", "b", "a", "c"])
    weak = KoraClassifier(budget=8).fit(X, 3 * X.c + X.b > 0).feature_importances_
    assert weak.sum() == pytest.approx(1)
    assert weak.argsort()[2:].tolist() == [1, 3]
    spec = "features { noise, c: number; a, b: number input; gap = a - b }"
    shared = KoraClassifier(budget=1, spec=spec).fit(X, X.a > X.b).feature_importances_
    assert shared.tolist() == [0, 0.5, 0.5, 0]


def test_a_scorecard_takes_any_budget(frame, labels):
    fitted = [KoraClassifier(method="scorecard", budget=budget).fit(frame, labels) for budget in (None, 30)]
    assert [one.model_.ir.method.budget for one in fitted] == [10, 30]
    assert fitted[0].score(frame, labels) > 0.85


def test_groups_keep_repeated_measurements_from_looking_like_a_pattern():
    groups, found = np.arange(40).repeat(15), []
    for random in map(np.random.default_rng, range(5)):
        X, y = random.normal(size=(40, 5))[groups] + random.normal(0, 0.05, (600, 5)), groups % 2
        found.append([KoraClassifier().fit(X, y, groups=g).model_.ir.comparisons for g in (None, groups)])
    alone, grouped = np.sum(found, axis=0)
    assert grouped < alone / 4


def test_the_detector_finds_rows_unlike_those_of_training():
    random = np.random.default_rng(0)
    fitted = KoraDetector(false_alarms=0.05).fit(random.normal(size=(2_000, 3)))
    new = random.normal(size=(2_000, 3))
    assert np.mean(fitted.predict(new) == -1) < 0.07
    assert (fitted.predict(np.add(new, [0, 12, 0])) == -1).all()
    assert (
        fitted.score_samples(new) == -fitted.model_.scores({f"x{n}": new[:, n] for n in range(3)})[:, 1]
    ).all()


def test_numbers_stay_numbers_in_a_list_of_rows_that_also_hold_text():
    rows = [[number / 10, "uv"[number % 2]] for number in range(100)]
    fitted = KoraClassifier().fit(rows, [number >= 40 for number in range(100)])
    assert [feature.kind for feature in fitted.model_.ir.features] == [Kind.NUMBER, Kind.NOMINAL]
    assert fitted.predict([[0.123, "u"], [8.765, "v"]]).tolist() == [False, True]


def test_a_lazy_frame_is_read_and_a_series_is_refused():
    X = pd.DataFrame({"x": np.arange(100.0)})
    fitted = KoraClassifier().fit(X, X.x > 40)
    assert fitted.score(pl.from_pandas(X).lazy(), X.x > 40) == 1
    with pytest.raises(ValueError, match="2-dimensional"):
        fitted.predict(X.iloc[0])


@pytest.mark.parametrize(
    ("x", "y", "problem"),
    [
        ([1, 2, 3], pd.array(["a", None, "b"], "string"), "row 2 of y has no label"),
        ([1, 2, 3], np.array(["a", 1, "b"], object), "y mixes texts with other values"),
        (pd.date_range("2024", periods=3).date, [0, 1, 0], 'column "x" holds dates or times'),
    ],
)
def test_faulty_labels_and_date_objects_are_named(x, y, problem):
    with pytest.raises(KoraError, match=problem):
        KoraClassifier().fit(pd.DataFrame({"x": x}), y)
