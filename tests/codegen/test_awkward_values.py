"""Awkward values, in every type of column and under every kind of declaration, are read as by `predict`."""

import json
import math
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest

import kora_dsl
from kora_dsl import KoraError
from kora_dsl.codegen import generate
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from tests.codegen import json_interpreter
from tests.codegen.engines import open_sqlite
from tests.codegen.runners import load, model_of, module_of, run, select, without_comments, write

PADS = [" ", "\t", "\r\n", "\u00a0", "\u3000 \x1c"]
WORDS = ["", "a", "A", "\u00e0", "a\u0300", "b", "NA", "nan", "NaN", "None", "yes", "No", "a'b", "%"]
WORDS += ["true", "True", "TRUE", "false", "inf", "-Infinity", "+INF", "infinit"]
WORDS += ["0", "-0", "0.0", "1", "1.0", "1.00", "01", "+1", "1.", "1e0", "2.5", "2.50", "25E-1", "36.7"]
WORDS += ["-9", "-9.00", "-09", "-.9e+1", "--9", "-9e", "-9..0", "-9.0.0", "e1", ".", "1e1e1", "1e-", "1 1"]
WORDS += ["2024-01-31", "2024-01-31 00:00:00", "2024-01-31T12:30:00", "1900-01-01 00:00:00"]
WORDS += ["1000", "1,000"]
TEXTS = WORDS + [pad + word + pad[::-1] for word in WORDS for pad in random.Random(word).sample(PADS, 2)]
NUMBERS = [0, 1, 2, -9, 10, 100]
FLOATS = [*map(float, NUMBERS), 2.5, 0.1, 36.7, -99.9, 1e-7, -0.0, math.inf, -math.inf]
DAYS = [date(2024, 1, 31), date(2024, 2, 1), date(1900, 1, 1)]
TIMES = [datetime(*day.timetuple()[:3]) for day in DAYS]
TIMES += [datetime(2024, 1, 31, 12, 30), datetime(2024, 1, 31, 12, 30, 0, 500_000)]
COLLATIONS = {"sqlite": "NOCASE", "duckdb": "NOCASE.NOACCENT", "postgresql": "blind"}

TEXT_COLUMNS = {"TEXT": TEXTS, "TEXT COLLATE {}": WORDS, "VARCHAR(30)": WORDS}
NUMBER_COLUMNS = {
    "SMALLINT": NUMBERS,
    "BIGINT": [*NUMBERS, 2**53, 2**53 + 1, -(2**53), -(2**53) - 1, 10**16],
    "NUMERIC(5, 2)": [*map(Decimal, NUMBERS), Decimal("2.5"), Decimal("0.1"), Decimal("-99.9")],
    "NUMERIC(38, 20)": [*map(Decimal, NUMBERS), Decimal("2.5"), Decimal("0.1"), Decimal("36.7")],
    "DOUBLE PRECISION": [*FLOATS, 1 / 3, 0.3, 0.1 + 0.2, 1e16, 1e-300, float(np.float32(-99.9))],
    "REAL": list(map(np.float32, FLOATS)),
}
TIME_COLUMNS = {
    "DATE": DAYS,
    "TIMESTAMP": TIMES,
    "TIMESTAMPTZ": [time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=2))) for time in TIMES],
}
OTHER_COLUMNS = {"BOOLEAN": [True, False], "FLOAT8": [math.nan], "grade": ["a", "b", "NA"]}
COLUMNS = TEXT_COLUMNS | NUMBER_COLUMNS | TIME_COLUMNS | OTHER_COLUMNS

OF_WORDS = [
    'nominal {a, "\u00e0", NA, "a\'b"}',
    "nominal {a, b} required",
    'nominal {a, b} missing {inf, "-9", 1}',
    'ordinal {a < b} missing "NA", "1900-01-01"',
    'nominal {"2024-01-31", "2024-01-31T12:30:00", "2024-01-31 12:30:00.5"} missing "1900-01-01"',
    'ordinal {"2024-01-31 00:00:00" < "2024-02-01T02:00:00+02:00"}',
    'flag missing "-9", "b"',
    "flag missing {0, inf}",
    "nominal {a, b} missing {1000}",
]
OF_STORED_VALUES = [
    'nominal {1, 2.5, 10, a, "0.10", 0.3333333333333333, 0.3, 1e-07, 9007199254740993} missing "-9"',
    "nominal {-9007199254740993, 1}",
    "nominal {a} missing {9007199254740993}",
    "nominal {10000000000000000, 1e-300, inf, nan}",
    'nominal {2, "2.0", "2.50"} required',
    'nominal {"1.0", "1.00", "-0", 0}',
    'nominal {"01", "Infinity"} missing {-inf}',
    "nominal {True, False}",
    "nominal {True, 1}",
    "nominal {true, 1, False, 0}",
    "nominal {True, true}",
    "nominal {TRUE, true}",
    "nominal {0, 1} missing {0}",
    "nominal {a} missing {true}",
    "ordinal {False < True} missing {1, False}",
    'ordinal {0 < 1 < 2 < 2.5 < b} missing "-9", "NA"',
    'nominal {1, "an unlisted number", "an unlisted Boolean"}',
    'nominal {"\uff11", a} required',
    "nominal {a} missing {0.30000000000000004}",
    "flag missing {0.3, 1e16}",
    "flag missing {true}",
    "flag missing {True, false}",
]
OF_NUMBERS = [
    'number missing "-9", "-99.9"',
    "float32 missing {-99.9, inf}",
    "integer -9..9 missing {1, -inf}",
]
DECLARATIONS = OF_WORDS + OF_STORED_VALUES + OF_NUMBERS


@cache
def naming_model(declared):
    """Its answer is the category that it read, or for a number the cut that it equals."""
    feature = model_of(f"features {{ x: {declared} }}").features[0]
    values = feature.values or {"flag": "01", "integer": "02"}.get(feature.kind, ["0.1", "36.7", "2.5", "1"])
    values = [value for value in values if value not in feature.missing]
    rules = [f'always r{n}: if x == "{value}" then k{n}' for n, value in enumerate(values)]
    rules += ["always absent: if x is missing then gap", "always other: if x is present then other"]
    classes = ", ".join(["gap", "other", *(f"k{n}" for n in range(len(values)))])
    head = ["format 2", "classifier m", f"target y {{{classes}}}", f"features {{ x: {declared} }}"]
    return parse("\n".join([*head, *rules]))


@cache
def reference(declared):
    return kora_dsl.parse(format_classifier(naming_model(declared)))


def outcome(function, *arguments):
    """None for an invalid value."""
    try:
        return function(*arguments)
    except ValueError:
        return None


@cache
def answer_of_predict(declared, value, _spelling):
    return outcome(lambda: reference(declared).predict({"x": [value]})[0])


def differences(declared, values, found):
    expected = [answer_of_predict(declared, value, repr(value)) for value in values]
    return [(v, f, e) for v, f, e in zip(values, found, expected, strict=True) if f != e]


@pytest.mark.parametrize("declared", DECLARATIONS)
def test_python(declared):
    values = [value for column in COLUMNS.values() for value in column]
    values += [None, pd.NA, pd.NaT, np.True_, np.False_, np.int64(2**53 + 1), np.uint8(1), b"a", b" 1"]
    values += [timedelta(seconds=1), timedelta(seconds=2.5), *map(pd.Timestamp, TIMES)]
    values += [np.datetime64(TIMES[3], "ns"), np.datetime64(DAYS[0]), np.datetime64("NaT", "s")]
    predict = module_of(naming_model(declared))["predict"]
    assert differences(declared, values, [outcome(predict, {"x": value}) for value in values]) == []


def test_python_reads_a_duration_of_numpy_in_seconds():
    durations = np.array([2_500_000_000, 10**9, 1, "NaT"], "m8[ns]")
    predict = module_of(naming_model(OF_NUMBERS[0]))["predict"]
    found = [predict({"x": duration}) for duration in durations]
    assert found == list(reference(OF_NUMBERS[0]).predict({"x": durations})) == ["k2", "k3", "other", "gap"]


PLAIN_VALUES = [*TEXTS, *NUMBER_COLUMNS["BIGINT"], *NUMBER_COLUMNS["DOUBLE PRECISION"], True, False, None]

MICROPYTHON = """
import json, struct, sys
sys.path.insert(0, "")
values = [struct.unpack(">d", bytes(v))[0] if isinstance(v, list) else v for v in json.load(open("values"))]
for number in range(int(sys.argv[1])):
    answers = []
    for value in values:
        try:
            answers.append(__import__("m%d" % number).predict({"x": value}))
        except ValueError:
            answers.append(None)
    print(json.dumps(answers))
"""


def test_micropython(need, tmp_path):
    sent = [list(np.array(v, ">f8").tobytes()) if isinstance(v, float) else v for v in PLAIN_VALUES]
    modules = {f"m{n}.py": generate(naming_model(d), ["python"])["m.py"] for n, d in enumerate(DECLARATIONS)}
    write(tmp_path, modules, {"values": json.dumps(sent, ensure_ascii=True), "driver.py": MICROPYTHON})
    output = run(need("micropython"), "-X", "heapsize=50M", "driver.py", len(modules), cwd=tmp_path)
    for declared, line in zip(DECLARATIONS, output.splitlines(), strict=True):
        assert differences(declared, PLAIN_VALUES, json.loads(line)) == [], declared


@pytest.mark.parametrize("declared", DECLARATIONS)
def test_json(declared):
    document = json.loads(generate(naming_model(declared), ["json"])["m.json"])
    takes_text = "values" in document["features"][0]
    values = [value for value in PLAIN_VALUES if takes_text or not isinstance(value, str)]
    answers = (json_interpreter.evaluate(document, {"x": value}) for value in values)
    assert differences(declared, values, [answer and answer["prediction"] for answer in answers]) == []


def column_types(engine, declared):
    """Those that docs/targets.md allows. In SQLite, a column holds only texts, integers and doubles."""
    if engine.name == "sqlite":
        return [*TEXT_COLUMNS, *NUMBER_COLUMNS, "BOOLEAN", "FLOAT8", "TIMESTAMP"]
    if declared in OF_NUMBERS:
        return [*NUMBER_COLUMNS, "FLOAT8"]
    if declared in OF_STORED_VALUES:
        others = ["grade", *TIME_COLUMNS] * (engine.name == "duckdb")
        return [*TEXT_COLUMNS, *NUMBER_COLUMNS, "BOOLEAN", "FLOAT8", *others]
    return [name for name in COLUMNS if name != "FLOAT8" or "flag" in declared or "required" in declared]


@pytest.fixture(scope="module")
def database(engine):
    if engine.name == "postgresql":
        settings = "provider = icu, locale = 'und-u-ks-level1', deterministic = false"
        engine.execute(f"CREATE COLLATION blind ({settings})")
    if engine.name != "sqlite":
        engine.execute("SET TIME ZONE 'UTC'")
        engine.execute("CREATE TYPE grade AS ENUM ('a', 'b', 'NA')")
    return engine


@pytest.mark.parametrize("declared", DECLARATIONS)
def test_sql(database, declared):
    model = naming_model(declared)
    query = without_comments(generate(model, ["sql"])["m.sql"])
    wrong = {}
    for column_type in column_types(database, declared):
        values = [*COLUMNS[column_type], None]
        rows = [
            [str(v) if isinstance(v, Decimal | date) else float(v) if isinstance(v, np.float32) else v]
            for v in values
        ]
        found = select(database, model, {"x": column_type.format(COLLATIONS[database.name])}, rows, query)
        if database.name == "sqlite":
            values = [value for (value,) in database.execute("SELECT x FROM m")]
        wrong[column_type] = differences(declared, values, found)
    assert {column_type: cells for column_type, cells in wrong.items() if cells} == {}


@pytest.mark.parametrize("declared", DECLARATIONS)
def test_sqlite_reads_each_cell_of_a_column_without_a_type(declared):
    values = [value for value in PLAIN_VALUES if not isinstance(value, bool)]
    with open_sqlite() as engine:
        found = select(engine, naming_model(declared), {"x": ""}, [[value] for value in values])
    assert differences(declared, values, found) == []


@pytest.mark.parametrize(
    ("declared", "value", "answer"),
    [
        (OF_WORDS[4], "2024-01-31 00:00:00", "k0"),
        (OF_WORDS[4], TIMES[0], "k0"),
        (OF_WORDS[4], TIMES[2], "gap"),
        (OF_WORDS[4], TIMES[3], "k1"),
        (OF_WORDS[4], TIME_COLUMNS["TIMESTAMPTZ"][4], "k2"),
        (OF_WORDS[5], DAYS[0], "k0"),
        (OF_WORDS[5], DAYS[1], "k1"),
        (OF_NUMBERS[1], float(np.float32(-99.9)), "gap"),
        ("nominal {True, 1}", True, "k0"),
        ("nominal {True, 1}", 1, "k1"),
        ("flag missing {0, inf}", False, "other"),
    ],
)
def test_what_predict_reads(declared, value, answer):
    assert differences(declared, [value], [answer]) == []


def test_sql_refuses_a_date_that_is_listed_with_and_without_its_midnight():
    with pytest.raises(KoraError, match="they are one time"):
        generate(naming_model('nominal {"2024-01-31", "2024-01-31 00:00:00"}'), ["sql"])


def test_the_scores_are_read_from_columns_called_true_and_false(engine):
    model = model_of(
        'features { "true": flag; "False": integer }\nrule r: if "true" and "False" > 1 then b +1'
    )
    load(engine, model, {"true": "INTEGER", "False": "INTEGER"}, [[1, 2], [0, 2], [1, 0]])
    cursor = engine.execute(generate(model, ["sql"])["m.scores.sql"])
    place = [column[0] for column in cursor.description].index("score_b")
    assert [row[place] for row in cursor.fetchall()] == [1, 0, 0]


def test_the_scores_refuse_a_table_that_has_row_numbers_of_its_own(engine):
    model = model_of("features { x: integer }\nrule r: if x > 1 then b +1")
    load(engine, model, {"x": "INTEGER", "kora_row": "INTEGER"}, [[2, 1], [0, 1]])
    with pytest.raises(Exception, match=r"(?i)ambiguous.*kora_row|kora_row.*ambiguous"):
        engine.execute(generate(model, ["sql"])["m.scores.sql"])
