"""The `group` and the `time` of a spec that names none, and the other columns that are no features."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kora_dsl.table.reading import describe_columns, read_training
from tests.table.helpers import csv_text, model, predict, refusal, spec, train, write

ROWS = 48
BASE = {"x": [row * 7 % 11 / 2 for row in range(ROWS)], "state": ["a", "b", "b"] * (ROWS // 3)}
PAIRS = [row // 2 for row in range(ROWS)]


def with_column(name, values, statements=""):
    return train(BASE | {name: (list(values) * ROWS)[:ROWS]}, statements)


@pytest.mark.parametrize(
    ("name", "values", "statements"),
    [
        ("patient_id", PAIRS, ""),
        ("PatientID", [f"{number}x" for number in PAIRS], "features { x: number }"),
        ("subject", PAIRS, "ignore subject"),
        ("visit", PAIRS, "id visit"),
    ],
)
def test_an_id_whose_values_repeat_is_the_group(name, values, statements):
    typed, table = with_column(name, values, statements)
    assert (typed.group, list(typed.feature_named)) == (name, ["x"])
    assert (table.groups[::2] == table.groups[1::2]).all()
    assert len(set(table.groups)) == ROWS // 2
    typed, table = with_column(name, values, f"{statements}\nindependent rows")
    assert (typed.group, table.groups, list(typed.feature_named)) == (None, None, ["x"])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("device", ["phone", "tablet", "laptop", "watch", "desktop", "other"]),
        ("purpose", [f"A4{number}" for number in range(10)]),
        ("patient_age", PAIRS[10:] + PAIRS[10:20]),
        ("member", [0, 1]),
        ("diagnosis", [f"A{number}" for number in PAIRS]),
    ],
)
def test_kinds_and_measurements_stay_features(name, values):
    typed, _ = with_column(name, values)
    assert (typed.group, name in typed.feature_named) == (None, True)


def pumps(names, labels=None, alike=False):
    """Ten shuffled rows for each of 60 pumps. Unless given, a pump's rows all have one random label."""
    random = np.random.default_rng(0)
    pump = random.permutation(600) % 60
    labels = random.integers(0, 2, 60)[pump] if labels is None else labels(pump)
    x = random.normal(size=600) + alike * 3 * random.normal(size=60)[pump]
    return {"x": x, "pump": [names(n) for n in pump.tolist()], "state": labels}


def person(number):
    return f"{'ABCDEF'[number % 6]}. {'KLMNOPQRST'[number // 6]}ay"


def alternating(pump):
    return np.arange(len(pump)) % 2


@pytest.mark.parametrize(
    ("names", "labels", "alike"),
    [
        ("P{:03}".format, None, False),
        ("P{:03}".format, alternating, False),
        (lambda n: f"{n * 7**20:020x}", alternating, False),
        ("WT-7/{}".format, alternating, True),
        (person, None, True),
        (lambda n: 1001 + 7 * n, None, True),
    ],
)
def test_an_id_under_any_name_is_the_group(names, labels, alike, tmp_path):
    columns = pumps(names, labels, alike)
    for source in (columns, write(tmp_path, csv_text(columns))):
        notices = []
        typed, table = train(source, notices=notices)
        assert (typed.group, list(typed.feature_named), len(set(table.groups))) == ("pump", ["x"], 60)
        assert notices[1].startswith('so "pump" is no feature; if new rows')
    assert train(columns, "features { x: number }")[0].group == "pump"
    assert "pump" in train(columns, "independent rows")[0].feature_named


@pytest.mark.parametrize(
    ("names", "labels"), [("v{}".format, None), ("c{}".format, alternating), (person, None)]
)
def test_many_categories_stay_a_feature_with_a_notice(names, labels):
    notices = []
    typed, _ = train(pumps(names, labels), notices=notices)
    assert (typed.group, list(typed.feature_named)) == (None, ["pump", "x"])
    assert "make it the `group`" in notices[0]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (int, lambda pump: (pump > 20) & (pump < 45)),
        (int, alternating),
        ("${}".format, lambda pump: pump > 20),
        (person, alternating),
    ],
)
def test_many_values_alone_make_no_id(names, labels):
    typed, _ = train(pumps(names, labels))
    assert (typed.group, list(typed.feature_named)) == (None, ["pump", "x"])


def test_copied_rows_make_no_id_of_a_feature():
    random = np.random.default_rng(0)
    once = {"pay": random.permutation(9_000)[:99], "x": random.random(99), "state": random.integers(0, 2, 99)}
    typed, _ = train({name: np.tile(values, 3) for name, values in once.items()} | {"row": np.arange(297)})
    assert (typed.group, list(typed.feature_named)) == (None, ["pay", "x"])


@pytest.mark.parametrize("length", ["M", "Q", "W", "D", "h", "min"])
def test_a_pandas_period_is_the_time(length, tmp_path):
    frame = pd.DataFrame(BASE | {"when": pd.period_range("2020-01", periods=ROWS, freq=length)[::-1]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.feather")
    table = pa.table(frame)
    stored = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": f'{{"freq": "{length}"}}'}
    unregistered = table.set_column(2, pa.field("when", pa.int64(), metadata=stored), [frame.when.array.asi8])
    for source in (frame, table, unregistered, tmp_path / "t.parquet", tmp_path / "t.feather"):
        typed, rows = train(source)
        assert (typed.time, list(typed.feature_named)) == ("when", ["x"])
        assert (np.diff(rows.times) < 0).all()


def test_milliseconds_since_1970_are_the_time_under_any_name():
    assert with_column("d", [1_577_836_800_000, 1_577_923_200_000])[0].time == "d"
    assert with_column("d", [1_577_836_800_000, 1_577_923_200_017])[0].time is None


def test_a_word_among_dates_is_named():
    notices = []
    train(BASE | {"date": [*["2024-01-01", "2024-01-02"] * 23, "unknown", "2024-01-03"]}, notices=notices)
    assert notices[0].startswith('"date" is not the `time`: row 47: "unknown" is not a date')


def test_a_declared_feature_or_a_unique_id_is_no_group():
    assert with_column("store_id", PAIRS, "features { store_id: nominal }")[0].group is None
    assert with_column("patient_id", range(ROWS))[0].group is None


def test_a_person_is_a_likelier_group_than_a_session():
    columns = {"session_id": PAIRS, "user": [number // 3 for number in PAIRS]}
    assert train(BASE | columns)[0].group == "user"


@pytest.mark.parametrize(
    "ascending",
    [
        ["2023-12-31", "2024-01-02", "2024-02-01"],
        ["2024-01-01T23:00:00+02:00", "2024-01-01T22:00:00Z", "2024-01-01T18:00:00-05:00"],
        ["13/01/2024", "02/02/2024", "01/03/2024"],
        ["1/13/24 11:05 AM", "1/13/24 12:05 PM", "1/13/24 1:05 PM"],
        ["31.12.2023", "01.02.2024", "02.02.2024"],
        ["9 Dec 2023", "January 5, 2024", "1-Feb-24"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["2023Q4", "2024Q1", "2024Q3"],
        ["2023-W52", "2024-W01", "2024-W10"],
        [datetime.date(2024, 1, day) for day in (2, 10, 30)],
        [20231231, 20240101, 20240110],
        [45_290, 45_300, 45_400],
        [1_706_695_200_000, 1_706_695_200_001, 1_706_695_300_000],
    ],
    ids=lambda values: str(values[0]),
)
def test_a_date_is_the_time(ascending):
    first, second, third = ascending
    typed, table = with_column("date", [second, third, first])
    assert (typed.time, list(typed.feature_named)) == ("date", ["x"])
    assert table.times[2] < table.times[0] < table.times[1]
    assert with_column("date", ascending, "independent rows")[1].times is None


def test_a_date_of_birth_or_one_that_most_rows_lack_is_no_time():
    assert with_column("birth_date", ["1980-01-01", "1990-05-06"])[0].time is None
    assert with_column("died", ["2020-01-01", None, None, "2021-03-04"])[0].time is None


def test_a_time_that_is_no_date_is_refused():
    days = ["2024-01-01", "2024-01-02", "2024-13-45"]
    assert 'row 3, column "t": "2024-13-45" is not a date' in refusal(with_column, "t", days, "time t")


@pytest.mark.parametrize("first", [45_000, 0, -1])
def test_numbers_that_may_be_a_spreadsheets_dates_get_a_notice(first):
    notices = []
    train(BASE | {"column 7": [first, *(45_000 + row * 7 % 30 for row in range(1, ROWS))]}, notices=notices)
    assert "may hold a spreadsheet's dates" in notices[0]
    assert with_column("opened", [45_000, 45_030])[0].time == "opened"
    assert with_column("admitdate", [20_000, 20_030])[0].time == "admitdate"


def test_an_extra_column_is_text_and_changes_no_role():
    columns = BASE | {"patient_id": PAIRS, "sex": ["f", "m"] * (ROWS // 2)}
    typed, table = read_training(spec(), columns, id, extra=["sex", "patient_id"])
    assert typed == train(columns)[0]
    assert (table.extra["sex"][:2].tolist(), table.extra["patient_id"][2]) == (["f", "m"], "1")


def test_the_names_of_a_default_group_come_on_request():
    typed, table = read_training(spec(), BASE | {"patient_id": PAIRS}, id, names=True)
    assert table.extra[typed.group][:3].tolist() == ["0", "0", "1"]
    assert predict(model("x: number", "x > 1", "group g"), BASE, names=True).extra == {}


def test_rows_with_no_labels_keep_their_groups_for_an_audit():
    stored, rows = model("x: number", "x > 1", "group g; weight w"), {"x": [1, 2], "g": [4, 3], "w": [1, 5]}
    table = predict(stored, rows, labelled=None)
    assert (table.labels, table.groups.tolist(), table.weights.tolist()) == (None, [1, 0], [1, 5])


def test_rules_normal_has_its_own_two_classes():
    columns = {"x": [1, 5, 2], "state": ["worn", "ok", "bent"]}
    typed, table = train(columns, "rules normal { normal ok }")
    assert (typed.classes, table.labels.tolist()) == (("normal", "unusual"), [1, 0, 1])
    assert 'did you mean "worn"?' in refusal(train, columns, "rules normal { normal warn }")


def test_every_column_is_described():
    described = describe_columns(spec(), {"x": ["1.5", "2"], "state": ["b", "a"], "odd": [[1], [2]]})
    assert (described["x"][0].kind, described["x"][1].tolist()) == ("float32", [1.5, 2])
    assert (described["state"][0].values, described["odd"]) == (("a", "b"), None)


@pytest.mark.parametrize(("spread", "group"), [(5, "pump"), (0, None)])
def test_a_long_table_is_judged_by_some_of_its_groups(spread, group):
    random = np.random.default_rng(0)
    codes = random.integers(400, size=150_000)
    x = random.normal(size=len(codes)) + spread * random.normal(size=400)[codes]
    assert (
        train({"pump": np.char.add("p", codes.astype(str)), "x": x, "state": codes % 7 == 0})[0].group
        == group
    )
