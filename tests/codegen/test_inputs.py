"""Generated Python and SQL take values as users hold them, and read them as `predict` does."""

import json
import math
import random
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl import KoraError
from kora_dsl.codegen import generate
from kora_dsl.codegen.inputs import SPACES
from kora_dsl.language.printer import format_classifier
from tests.codegen.engines import open_sqlite
from tests.codegen.runners import model_of, module_of, run, select, write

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
    ("integer 0..9", "x > 5", 'data { missing "1" }', {"no": [0, np.False_], "gap": [1, np.True_]}),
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
        {"yes": ["blue", "NA", "Red"], "no": [" red "], "gap": [None, ""]},
    ),
    (
        "nominal {1, 2}",
        "x == 1",
        "",
        {"yes": [1, 1.0, "1", np.float32(1)], "no": [2.0, 3], "gap": [math.nan]},
    ),
    ('nominal {"1.50", "01"}', 'x == "1.50"', "", {"yes": [1.5, "1.50"], "no": [1, "01"]}),
    ('nominal {"\u00e9", "o\u0308"}', 'x == "\u00e9"', "", {"yes": ["\u00e9", "e\u0301"], "no": ["e"]}),
    ('ordinal {a < "o\u0308"}', "x > a", "", {"yes": ["\u00f6", "o\u0308"], INVALID: ["o"]}),
    ("nominal {1, 2, more}", "x == 1", "", {"yes": ["1", "1.0", 1.0], "no": ["2.0", "1.00", "more"]}),
    ('nominal {1, "1.0"}', "x == 1", "", {"yes": ["1", 1.0, True], "no": ["1.0"]}),
    ("nominal {True, False}", "x == True", "", {"yes": [True, "True"], "no": [False]}),
    ('nominal {a, "-999.0"}', "x != a", GAPS, {"no": ["a"], "gap": ["-999.0"]}),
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
        typed = [(v, m) for v, m in pairs if type(v) is python_type]
        if not typed:
            continue
        rows, expected = [[value] for value, _ in typed], [meaning for _, meaning in typed]
        if python_type is str and model.features[0].kind.is_numeric and engine.name != "sqlite":
            with pytest.raises(
                Exception, match=r"(VARCHAR and|text <=) (DOUBLE|double)|VARCHAR and type DOUBLE"
            ):
                select(engine, model, {"x": sql_type}, rows)
        else:
            assert select(engine, model, {"x": sql_type}, rows) == expected, typed


@pytest.mark.parametrize("column_type", ["TEXT", "REAL", "INTEGER", ""])
@pytest.mark.parametrize("declared", ["float32", "number", "integer"])
def test_sqlite_tells_numbers_from_words_in_any_column(declared, column_type):
    is_integer = declared == "integer"
    meanings = {
        "yes": [6, 6.0, "6", " 6 ", "\t6\r\n", "+6.", ".6e1", "600E-2", "\u00a06\u3000", b"6"],
        "no": [0, "0", "-0.0", "-7"],
        "gap": [None, "", " ", "NA", " n/a ", "NaN", "\t", "NA\r\n", "\u00a0"],
        None: ["6x", "6 7", "0x10", "6e", "e6", "-", "+-6", "1,5", "none", "inf0", "infinit", b"x"],
    }
    meanings[None if is_integer else "yes"] += [math.inf, "Inf", "+infinity", "1e999", 2**62 + 1]
    meanings[None if is_integer else "no"] += [-math.inf, " -INF", "-Infinity", "5.0e-1"]
    rows = [[value] for values in meanings.values() for value in values]
    with open_sqlite() as engine:
        found = select(engine, reading_model(declared, "x > 5", ""), {"x": column_type}, rows)
    assert found == [meaning for meaning, values in meanings.items() for _ in values]


@pytest.mark.parametrize("column_type", ["SMALLINT", "REAL", "NUMERIC(9, 2)"])
def test_sql_reads_narrow_and_decimal_columns(engine, column_type):
    for declared in ("float32", "integer 0..99"):
        found = select(engine, reading_model(declared, "x > 5", GAPS), {"x": column_type}, [[5], [6], [-999]])
        assert found == ["no", "yes", "gap"]


def test_sql_keeps_the_order_of_a_table_that_several_threads_scan():
    model = model_of("features { x: float32 }\nrule r: if x > 50000 then b +1")
    with duckdb.connect(config={"threads": 4}) as database:
        database.execute("CREATE TABLE m AS SELECT range * 7919 % 100003 AS x FROM range(500000)")
        found = database.execute(generate(model, ["sql"])["m.sql"]).fetchnumpy()
    assert list(found) == ["x", "prediction"]
    assert np.array_equal(found["x"], np.arange(500000) * 7919 % 100003)


def test_sql_keeps_its_own_names_apart_from_the_table_s(engine):
    names = ["infinity", "has_types", "invalid", "gap", "forced", "score_a", "source", "inputs", "false"]
    rules = "\n".join(f'rule "{name}": if "{name}" > 1 then b +1' for name in names)
    features = ", ".join(f'"{name}"' for name in names)
    body = f"features {{ {features}: integer required }}\nalways stop: if gap > 5 then a\nbase a +8\n{rules}"
    rows = [[2] * 9, [2] * 8 + [1], [9] * 9]
    assert select(engine, model_of(body, "scores"), dict.fromkeys(names, "INTEGER"), rows) == ["b", None, "a"]


def test_sql_reads_a_renamed_feature_from_its_column_and_keeps_a_column_called_prediction(engine):
    model = model_of('features { t from "Temp (°C)": float32; prediction: flag }\nrule r: if t > 1 then b +1')
    assert "AS prediction_2" in generate(model, ["sql"])["m.sql"]
    assert select(engine, model, {"Temp (°C)": "REAL", "prediction": "INTEGER"}, [[2.0, 0], [1.0, 0]]) == [
        "b",
        None,
    ]


def test_sql_reads_as_many_features_as_the_docs_say(engine):
    count = 330
    names = [f"x{number}" for number in range(count)]
    features = f"features {{ {', '.join(names)}: nominal {{0, 1}} required }}"
    model = model_of(f"{features}\nrule r: if x0 == 1 then b +1")
    rows = [[1] * count, [1] * (count - 1) + [None]]
    assert select(engine, model, dict.fromkeys(names, "SMALLINT"), rows) == ["b", None]


def test_sql_fails_on_a_table_without_a_needed_column(engine):
    with pytest.raises(Exception, match="speed"):
        select(
            engine, model_of("features { speed: flag }\nrule r: if speed then b +1"), {"y": "INTEGER"}, [[1]]
        )


def test_sql_refuses_to_read_a_column_that_differs_from_another_only_in_case():
    features = "features { T, t, x, É, é: float32 }"
    with pytest.raises(KoraError, match='"T" and "t"'):
        generate(model_of(f"{features}\nrule r: if t > 1 then a +1"), ["sql"])
    assert generate(model_of(f"{features}\nrule r: if x > 1 and é > 1 then a +1"), ["sql"])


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


def test_micropython_reads_every_text_as_cpython_does(need, tmp_path):
    rng = random.Random(0)
    texts = ["".join(rng.choices("0123456789..ee+-_x nafi", k=rng.randint(1, 5))) for _ in range(3000)]
    texts += [repr(rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 300)) for _ in range(500)]
    texts += [
        "e5",
        "nano",
        "infx",
        "Infinity",
        "-INF",
        "1j",
        "\u0661",
        "\u00a07\u2003",
        "\x1f7",
        "\u00e0",
        "1e999",
    ]
    texts += [
        "9007199254740993",
        "9007199254740993.0001",
        "1e-999",
        "0" * 30 + "1.5",
        "1e99999999999",
        "0e999",
    ]
    model = model_of("features { x: number }\nrule r: if x > 0 then a +1")
    script = """import json, struct, m
for text in json.load(open("texts.json")):
    try: print(list(struct.pack(">d", m._read({"x": text})[0])))
    except ValueError: print("invalid")"""
    write(tmp_path, generate(model, ["python"]), {"texts.json": json.dumps(texts), "script.py": script})
    found, expected = (
        run(python, "script.py", cwd=tmp_path) for python in (need("micropython"), sys.executable)
    )
    assert dict(zip(texts, found.splitlines(), strict=True)) == dict(
        zip(texts, expected.splitlines(), strict=True)
    )
    assert 1000 < expected.count(b"invalid") < 3000


def test_the_spaces_are_those_that_python_strips():
    assert tuple(code for code in range(sys.maxunicode) if chr(code).isspace()) == SPACES
