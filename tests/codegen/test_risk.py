"""Scores, probabilities and reasons in the generated code are those that `kora predict` prints."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from kora_dsl import ir, vote
from kora_dsl.audit.reasons import card_scores, top_reasons
from kora_dsl.audit.verify.answers import table_of
from kora_dsl.codegen import generate
from kora_dsl.codegen.c.risk import risk_table
from kora_dsl.codegen.lowering import lower
from kora_dsl.ir.card import event_of
from kora_dsl.language.hashes import stamped
from kora_dsl.language.printer import format_classifier
from tests.codegen import runners, shapes


def expected_results(case):
    """By the reference evaluator, for each row that text can express; None for an invalid one."""
    model, rows = case.model, case.rows[runners.expressible(case.program, case.rows)]
    table, invalid = table_of(case.program, rows)
    outcome = vote.decide(model, table)
    results = {"prediction": [[*model.classes, None][code] for code in outcome.decisions]}
    if model.scale is not None:
        results["probabilities"] = [
            None if np.isnan(p[0]) else p for p in vote.probabilities(model, outcome).tolist()
        ]
    if event_of(model):
        results["score"] = card_scores(model, outcome).tolist()
        results["reasons"] = [
            list(filter(None, words)) for words in top_reasons(model, table, outcome, 10)[0]
        ]
    for row, is_invalid in enumerate(invalid):
        yield None if is_invalid else {name: column[row] for name, column in results.items()}


def approximately(results):
    return results and {k: pytest.approx(v) if k == "probabilities" and v else v for k, v in results.items()}


@pytest.fixture(scope="module")
def cases():
    drawn = [case for case in runners.random_cases(30) if event_of(case.model) or case.model.scale]
    return [
        *drawn[:12],
        *(case for case in shapes.special_cases() if case.model.name in ("card", "close", "spam")),
    ]


def test_the_cases_have_reasons_and_rows_without_probabilities(cases):
    results = [result for case in cases for result in expected_results(case) if result]
    assert {len(result["reasons"]) for result in results if "reasons" in result} >= {0, 1, 2, 3}
    assert {result["probabilities"] is None for result in results if "probabilities" in result} == {
        True,
        False,
    }


def test_python(cases):
    for case in cases:
        module = runners.module_of(case.model)
        if "reasons" in module:
            module["reasons"] = partial(module["reasons"], count=10)
        assert ("probabilities" in module) == (case.model.scale is not None)
        for (row, _), expected in zip(case.as_dicts(), expected_results(case), strict=True):
            found = expected and {
                name: module[name.replace("prediction", "predict")](row) for name in expected
            }
            if found and found.get("probabilities"):
                found["probabilities"] = list(found["probabilities"].values())
            assert found == approximately(expected), (case.model.name, row)


def selected(engine, query, given):
    """The columns that the query adds to those given, for each row."""
    cursor = engine.execute(query)
    names, rows = (
        [column[0] for column in cursor.description],
        sorted(cursor.fetchall(), key=lambda row: row[0]),
    )
    return [dict(zip(names[given:], row[given:], strict=True)) for row in rows]


def test_sql(cases, engine):
    for case in cases:
        types, cells = runners.sql_table(case)
        runners.load(engine, case.model, types, cells)
        rows = selected(engine, runners.without_comments(case.text("scores.sql")), len(types) + 1)
        assert sorted(row.pop(next(iter(row))) for row in rows) == list(range(1, len(cells) + 1))
        for row, expected in zip(rows, expected_results(case), strict=True):
            if expected is None:
                assert set(row.values()) == {None}
                continue
            shares = [value for name, value in row.items() if name.startswith("probability_")]
            found = {
                "prediction": row["prediction"],
                "score": row.get(
                    "score_2" if "score" in case.model.feature_named else "score", row.get("score")
                ),
                "probabilities": None if None in shares else shares,
                "reasons": [words for name, words in row.items() if name.startswith("reason_") and words],
            }
            assert {name: found[name] for name in expected} == approximately(expected), case.model.name


def test_the_scaled_score_and_the_reasons_are_those_of_the_command(kora, engine, tmp_path):
    model = shapes.card()
    rows = [
        [debt, age, job] for debt in (-7, 10, 90, None) for age in (20, 70, 130) for job in ("none", "paid")
    ]
    (tmp_path / "m.kora").write_text(format_classifier(model))
    lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
    (tmp_path / "rows.csv").write_text("\n".join(["debt,age,job", *lines]))
    printed = json.loads(
        kora("predict", tmp_path / "m.kora", tmp_path / "rows.csv", "--reasons", 2, "--json")[1]
    )
    runners.load(engine, model, {"debt": "INTEGER", "age": "INTEGER", "job": "TEXT"}, rows)
    module, queried = (
        runners.module_of(model),
        selected(engine, generate(model, ["sql"])["card.scores.sql"], 4),
    )
    for cells, expected, found in zip(rows, printed, queried, strict=True):
        row = dict(zip(("debt", "age", "job"), cells, strict=True))
        assert module["scaled_score"](row) == found["scaled_score"] == expected["scaled_score"]
        assert module["reasons"](row, 2) == list(filter(None, [found["reason_1"], found["reason_2"]]))
        assert module["reasons"](row, 2) == expected["reasons"]
    assert len({row["scaled_score"] for row in printed}) > 4


def test_sqlite_s_work_on_the_scores_grows_linearly():
    model, steps = shapes.card(), []
    query = generate(model, ["sql"])["card.scores.sql"]
    for rows in (500, 2000):
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE TABLE card (debt, age, job)")
            database.executemany("INSERT INTO card VALUES (?, 30, 'none')", ([n % 99] for n in range(rows)))
            steps.append([])
            database.set_progress_handler(lambda: steps[-1].append(1), 1000)
            assert len(database.execute(query).fetchall()) == rows
    assert len(steps[1]) < 4.5 * len(steps[0])


def test_edited_points_take_the_probabilities_out_of_every_target():
    trained = stamped(replace(shapes.card(), trained=ir.Trained()))
    for model, has_them in ((trained, True), (replace(trained, rules=trained.rules[1:]), False)):
        files = generate(model, ["c", "python", "sql", "json"])
        marks = {
            "h": "card_risk",
            "py": "def probabilities",
            "scores.sql": "probability_",
            "json": '"scale": 0',
        }
        assert {bool(re.search(mark, files[f"card.{end}"])) for end, mark in marks.items()} == {has_them}


@pytest.mark.parametrize(("points", "scale", "step"), [(3, 0.5, 1), (10**6, 1e-5, 991), (10**6, 2.0, 1)])
def test_the_table_of_risks_stays_short_and_near(points, scale, step):
    rule = f"rule r: if x then b +{points}\nrule s: if not x then a +1"
    table = risk_table(lower(runners.model_of(f"features {{ x: flag }}\n{rule}\nvote {{ scale {scale} }}")))
    assert table.step == step and len(table.risks) <= 1000 and table.error < 15
    for lead in (-1, 0, 2, points // 7, points):
        risk = table.risks[(min(lead, table.last) - table.first) // step]
        assert abs(risk - 10_000 / (1 + np.exp(-min(scale * lead, 99)))) <= table.error
