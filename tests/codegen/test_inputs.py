"""Generated Python and SQL take values as users hold them, and read them as `predict` does."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl import KoraError, vote
from kora_dsl.codegen import generate
from kora_dsl.language.printer import format_classifier
from tests.codegen.runners import model_of, module_of, random_cases, select

INVALID = "invalid"
GAPS = 'data { missing "-999", "-" }'

# (type, condition, data block, {value: what it is}), where a value that the condition holds on is "yes".
READINGS = [
    (
        "float32",
        "x <= 36.7",
        "",
        {"yes": [36.7, np.float32(36.7), 36.700002, " 36.7", -math.inf, 3, Decimal("1.5")]},
    ),
    (
        "float32",
        "x <= 36.7",
        "",
        {"no": [36.700003, 1e300, "1e2"], INVALID: ["warm", "1_0", "1-2", "1.2.3", "."]},
    ),
    (
        "number",
        "x != 0",
        "",
        {"yes": [1e-300, "inf"], "no": [-0.0], "gap": [None, math.nan, pd.NA, "", "NA"]},
    ),
    ("number", "x > 16777216", "", {"yes": [16777217, np.int64(16777217)], "no": [16777216.0]}),
    ("float32", "x <= 0", GAPS, {"yes": [0, -998.0], "gap": [-999, -999.0, "-999.0", "-", ""]}),
    (
        "integer 0..1023",
        "x > 5",
        "",
        {"yes": [6, 6.0, np.uint8(6), "1023"], INVALID: [1500, -1, 6.5, math.inf, "a"]},
    ),
    ("integer 0..1023", "x > 5", GAPS, {"no": [0], "gap": [-999, np.float32("nan")]}),
    (
        "flag",
        "x",
        "",
        {"yes": [True, 1, 1.0, np.True_, "Yes", "TRUE"], "no": [False, 0, "no"], INVALID: [2, "y"]},
    ),
    (
        "nominal {red, NA}",
        "x != red",
        "",
        {"yes": ["blue", "NA", "Red"], "no": [" red "], "gap": [None, "", math.nan]},
    ),
    (
        "nominal {1, 2}",
        "x == 1",
        "",
        {"yes": [1, 1.0, "1", np.float32(1)], "no": [2.0, 3], "gap": [math.nan]},
    ),
    ('nominal {"1.50", "01"}', 'x == "1.50"', "", {"yes": [1.5, "1.50"], "no": [1, "01"]}),
    ("nominal {True, False}", "x == True", "", {"yes": [True, "True"], "no": [False]}),
    ("nominal {a, b}", "x != a", GAPS, {"yes": ["b"], "gap": ["-", "-999", -999]}),
    ("ordinal {low < mid < high}", "x >= mid", "", {"yes": ["high"], "no": ["low"], INVALID: ["top", 1]}),
]


def reading_model(declared, condition, data):
    rules = f"base no +1\nrule holds: if {condition} then yes +2\nrule absent: if x is missing then gap +2"
    return model_of(f"{data}\nfeatures {{ x: {declared} }}\n{rules}", classes="yes, no, gap")


def outcome(function, argument):
    try:
        return function(argument)
    except ValueError:
        return INVALID


@pytest.mark.parametrize(("declared", "condition", "data", "meanings"), READINGS)
def test_python_reads_values_as_predict_does(declared, condition, data, meanings):
    model = reading_model(declared, condition, data)
    generated, reference = module_of(model)["predict"], kora_dsl.parse(format_classifier(model))
    for meaning, values in meanings.items():
        for value in values:
            assert outcome(generated, {"x": value}) == meaning, value
            assert outcome(lambda columns: reference.predict(columns)[0], {"x": [value]}) == meaning, value


@pytest.mark.parametrize(("declared", "condition", "data", "meanings"), READINGS)
def test_sql_reads_each_type_of_column(engine, declared, condition, data, meanings):
    model = reading_model(declared, condition, data)
    pairs = [
        (value, None if meaning == INVALID else meaning)
        for meaning, values in meanings.items()
        for value in values
    ]
    for python_type, sql_type in {
        str: "TEXT",
        float: "DOUBLE PRECISION",
        int: "BIGINT",
        bool: "BOOLEAN",
    }.items():
        # Among words, "nan" may be a category, so a column of floats is no place for them.
        typed = [(v, m) for v, m in pairs if type(v) is python_type and (v == v or "red" not in declared)]
        if typed:
            assert select(engine, model, {"x": sql_type}, [[v] for v, _ in typed]) == [m for _, m in typed], (
                typed
            )


def test_sql_reads_a_renamed_feature_from_its_column_and_keeps_a_column_called_prediction(engine):
    model = model_of('features { t from "Temp (°C)": float32; prediction: flag }\nrule r: if t > 1 then b +1')
    assert "AS prediction_2" in generate(model, ["sql"])["m.sql"]
    assert select(engine, model, {"Temp (°C)": "REAL", "prediction": "INTEGER"}, [[2.0, 0], [1.0, 0]]) == [
        "b",
        None,
    ]


def test_sql_fails_on_a_table_without_a_needed_column(engine):
    with pytest.raises(Exception, match="speed"):
        select(
            engine, model_of("features { speed: flag }\nrule r: if speed then b +1"), {"y": "INTEGER"}, [[1]]
        )


def test_a_nul_character_is_refused_in_sql_and_kept_elsewhere():
    model = model_of('features { x: flag }\nrule r: if x then "a\\u0000" +1', classes='"a\\u0000", b')
    with pytest.raises(KoraError, match="NUL"):
        generate(model, ["sql"])
    assert module_of(model)["predict"]({"x": True}) == "a\0"
    assert "\0" not in "".join(generate(model, ["c", "python", "json"]).values())


def test_python_needs_the_used_names_and_no_others():
    module = module_of(model_of("features { x, y: float32 }\nrule r: if x > 1 then a +1"))
    assert module["predict"](pd.Series({"x": 2.0})) == "a"
    with pytest.raises(KeyError, match="x"):
        module["predict"]({"y": 2.0})
    with pytest.raises(ValueError, match=r"'x' must be a number, not 'warm'"):
        module["predict"]({"x": "warm"})


def test_python_explains_each_way_to_an_answer():
    rule = "rule r: if x > 1 then a +3"
    explain = module_of(model_of(f"features {{ x: float32 required }}\nalways s: if x > 9 then b\n{rule}"))[
        "explain"
    ]
    assert explain({"x": 2}) == {
        "prediction": "a",
        "reason": "vote",
        "margin": 3,
        "scores": {"a": 3, "b": 0},
        "fired": ["r"],
        "rules": [rule],
    }
    answers = [explain({"x": x}) for x in (10, 0, None)]
    assert [(a["prediction"], a["reason"]) for a in answers] == [
        ("b", "always"),
        (None, "close"),
        (None, "gap"),
    ]


def test_python_gives_the_model_s_probabilities_only_where_it_has_a_scale():
    for case in random_cases(30):
        module = module_of(case.model)
        assert ("probabilities" in module) == (case.model.vote.scale is not None)
        for row, answer in list(case.as_dicts())[:10] if "probabilities" in module else ():
            with np.errstate(under="ignore"):
                expected = vote.probabilities(case.model, np.array([list(answer["scores"].values())]))[0]
            assert list(module["probabilities"](row).values()) == pytest.approx(expected.tolist())
