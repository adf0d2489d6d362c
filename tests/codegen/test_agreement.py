"""One answer from the reference evaluator and from every target, on random models and awkward ones."""

import json
from pathlib import Path

import jsonschema
import pytest

from kora_dsl import codegen
from tests.codegen import json_interpreter, runners, shapes
from tests.codegen.runners import FORMS


@pytest.fixture(scope="module")
def cases():
    return [*runners.random_cases(30), *shapes.special_cases()]


@pytest.fixture(scope="module")
def large():
    return shapes.large_cases()


def test_the_cases_reach_every_kind_of_answer(cases, large):
    decisions = {decision for case in cases for decision in case.expected.decisions.ravel().tolist()}
    assert {-2, -1, 0, 1, 4} <= decisions
    assert large[0].expected.scores.max() >= 300 * 127


def test_python(cases, large):
    for case in cases + large:
        runners.assert_python_agrees(case)


def test_micropython(cases, large, need, tmp_path):
    runners.assert_micropython_agrees(cases + large, tmp_path, need("micropython"))


@pytest.mark.parametrize("form", FORMS)
def test_c_under_sanitizers(cases, large, need, tmp_path, form):
    runners.assert_c_agrees(cases + large, form, tmp_path, need("gcc"), *runners.SANITIZERS)


@pytest.mark.parametrize(("form", "compiler", "level"), [("c", "gcc", "-O2"), ("c-compact", "clang", "-Os")])
def test_c_under_fast_math(cases, need, tmp_path, form, compiler, level):
    runners.assert_c_agrees(cases[20:], form, tmp_path, need(compiler), level, "-ffast-math")


def test_sql(cases, engine):
    for case in cases:
        runners.assert_sql_agrees(case, engine)


def test_sql_of_large_models(large, engine):
    for case in large:
        runners.assert_sql_agrees(case, engine)


def test_json(cases):
    schema = json.loads(Path(codegen.__file__).with_name("model.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for case in cases:
        document = json.loads(case.text("json"))
        validator.validate(document)
        for row, expected in case.as_dicts():
            assert json_interpreter.evaluate(document, row) == expected, (case.model.name, row)
    document["rules"][0]["conditions"][0]["operator"] = "<"
    assert not validator.is_valid(document)
