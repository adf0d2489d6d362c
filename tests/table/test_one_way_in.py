"""A random table gives one model, in every format and with its columns in any order."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kora_dsl
from kora_dsl.ir import Feature, Kind
from tests.table.helpers import summary, train

ROWS = 70
WORDS = ["red", "Zürich", "a, b", 'say "hi"', "it's", "50% off", "x;y", "NA", "東京", "{1}", "back\\slash"]
LEVELS = ["low", "mid", "high"]


def random_table(seed):
    random = np.random.default_rng(seed)
    columns = {
        "length (cm)": random.normal(size=ROWS).round(random.integers(1, 7)),
        "single": random.normal(size=ROWS).astype(np.float32),
        "exact": 2.0**30 + random.integers(0, 50, ROWS) / 4,
        "400": pd.array(random.integers(-5, 2_000, ROWS), "Int64"),
        "on": pd.array(random.random(ROWS) < 0.5, "boolean"),
        "word": random.choice(random.choice(WORDS, 4, replace=False), ROWS),
        "level": pd.Categorical(random.choice(LEVELS, ROWS), LEVELS, ordered=True),
        "wait": pd.to_timedelta(random.integers(0, 200_000, ROWS), "s").as_unit(random.choice(["ms", "ns"])),
    }
    table = pd.DataFrame(columns)
    ranks = table.assign(word=pd.factorize(table.word)[0], level=table.level.cat.codes).rank(pct=True)
    score = ranks[random.choice(list(columns), 3, replace=False)].sum(axis=1)
    table = table.mask(random.random(table.shape) < 0.04)
    table["y"] = pd.qcut(score.rank(method="first"), 2, labels=False).map(
        dict(enumerate([["no", "yes"], [0, 1], [-1, 7]][seed % 3]))
    )
    if seed % 2:
        table["patient_id"] = random.integers(100, 130, ROWS)
        table["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 9_000, ROWS), "h")
    if seed % 4 > 1:
        table["count"] = random.integers(1, 4, ROWS)
    return table


def as_texts(table):
    return table.astype(str).where(table.notna())


def write_arff(table, path):
    def cell(text):
        return "?" if pd.isna(text) else "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    lines = ["% made up", "@relation t", *(f"@attribute {cell(name)} string" for name in table), "@data"]
    path.write_text("\n".join(lines + [",".join(map(cell, row)) for row in as_texts(table).values]), "utf-8")


def write_json_lines(table, path):
    rows = pa.table(table).to_pylist()
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


def write_workbook(engine):
    def write(table, path):
        with path.open("wb") as file:  # pandas would write a duration as a bare number of days
            table.assign(wait=as_texts(table).wait).to_excel(file, index=False, engine=engine)

    return write


FILES = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "csv with its index": lambda table, path: table.to_csv(path),
    "tsv": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "german csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "gzip": lambda table, path: path.write_bytes(gzip.compress(table.to_csv(index=False).encode())),
    "zip": lambda table, path: table.to_csv(path, index=False, compression="zip"),
    "json lines": write_json_lines,
    "arff": write_arff,
    "xlsx": write_workbook("openpyxl"),
    "ods": write_workbook("odf"),
    "parquet of pandas": lambda table, path: table.to_parquet(path),
    "parquet of polars": lambda table, path: pl.from_pandas(table).write_parquet(path),
    "feather": lambda table, path: table.to_feather(path),
}
FRAMES = {
    "pandas": lambda table: table,
    "pandas objects": lambda table: table.astype(object),
    "pandas on arrow": lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda table: pa.table(table).to_pydict(),
}


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_same_model(tmp_path, seed):
    table, random = random_table(seed), np.random.default_rng(seed)
    method = ["weighted", "weighted", "kora", "weighted"][seed % 4]
    spec = kora_dsl.parse(f"classifier c; target y; rules {method}" + "; weight count" * ("count" in table))
    table["level"] = table.level.astype("str")  # no text file can say that they are in order
    model = kora_dsl.train(spec, table)
    assert model.ir.rules
    assert (model.ir.group, model.ir.time) == (("patient_id", "seen") if seed % 2 else (None, None))
    for form in FILES | FRAMES:
        shuffled, source = table[random.permutation(table.columns)], tmp_path / "data"
        if form in FILES:
            FILES[form](shuffled, source)
        else:
            source = FRAMES[form](shuffled)
        assert str(kora_dsl.train(spec, source)) == str(model), form
        assert (model.scores(source) == model.scores(table)).all(), form


@pytest.mark.parametrize("estimator", ["KoraClassifier", "KoraDetector"])
@pytest.mark.filterwarnings("ignore:row .* has a gap")
def test_an_estimator_gives_the_same_model_whichever_column_is_first(estimator):
    table, models = random_table(3).drop(columns="seen"), set()
    y, weights, groups = map(table.pop, ["y", "count", "patient_id"])
    table["colour"] = table.word.astype("category")
    for first in table:
        rows = table[[first, *table.columns.drop(first)]]
        for frame in rows, pa.table(rows):
            fitted = getattr(kora_dsl, estimator)().fit(frame, y, weights, groups)
            models.add((str(fitted.model_), *fitted.decision_function(frame).round(9).astype(str)))
    assert len(models) == 1


@pytest.mark.parametrize("levels", [LEVELS, [5, 10, 20]])
@pytest.mark.parametrize("form", ["feather", "parquet of pandas", "arrow"])
def test_an_ordered_categorical_is_an_ordinal_in_every_format_that_has_one(tmp_path, form, levels):
    table = random_table(0)
    table["level"] = table.level.cat.rename_categories(levels)
    if form in FILES:
        FILES[form](table, tmp_path / "data")
    read = train(tmp_path / "data" if form in FILES else FRAMES[form](table), target="y")
    assert read[0].feature_named["level"] == Feature("level", Kind.ORDINAL, tuple(map(str, levels)))
    assert summary(read) == summary(train(table, target="y"))
