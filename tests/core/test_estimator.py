import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kora_dsl
from kora_dsl import KoraClassifier, KoraError
from kora_dsl.ir import Kind


@parametrize_with_checks([KoraClassifier(method=method) for method in ("weighted", "kora", "coral")])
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
    fitted = KoraClassifier().fit(frame, labels)
    kinds = [feature.kind for feature in fitted.model_.ir.features]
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
    fitted = KoraClassifier(method=method).fit(X, y)
    assert fitted.predict([[np.nan]]) == ["b"]
    assert fitted.decision_function([[np.nan]]) == [0.5]
