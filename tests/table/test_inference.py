"""The features of a spec that declares none."""

import pytest

from kora_dsl import limits
from tests.table.helpers import refusal, train

ROWS = 24


def infer(values, name="x", statements=""):
    """The column's kind, or None if it is left out, and the notices."""
    notices = []
    values = (list(values) * ROWS)[:ROWS]
    typed, _ = train({name: values, "other": [0.5] * ROWS, "state": ["a", "b"] * 12}, statements, notices)
    feature = typed.feature_named.get(name)
    return feature and feature.kind, " ".join(notices)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2, 70], "float32"),
        ([36.7, 1e-7, 3e-7, None], "float32"),
        (["1.5", "NA", "inf"], "float32"),
        ([16777216, 16777217], "number"),
        ([1.0, 1.0 + 1e-12], "number"),
        ([1.0, 1e300], "number"),
        ([1.0, 1e-300], "number"),
        ([0, 1, None], "flag"),
        (["0.0", "1.0"], "flag"),
        (["TRUE", "false", "NA"], "flag"),
        ([0], "float32"),
        (["t", "f"], "nominal"),
        (["yes", "no"], "nominal"),
        (["NA", "None"], "nominal"),
        (["<0", "0<=X<200", ">=200"], "nominal"),
        (["10-19", "20-29", "3/4"], "nominal"),
        (["may", "june"], "nominal"),
    ],
)
def test_kinds(values, kind):
    assert infer(values) == (kind, "")


def test_values_that_collide_only_far_down_a_column_are_kept_apart():
    values = [1.5] * 30_000 + [16777216, 16777217]
    typed, _ = train({"x": values, "state": ["a", "b"] * 15_001})
    assert typed.features[0].kind == "number"


def test_codes_among_words_are_nominal_with_a_notice():
    kind, notices = infer(["2", "3", "4", "5more"])
    assert kind == "nominal"
    assert '"5more"' in notices


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1, 2] * 11 + [1, "error"], '"error" is not a number'),
        ([f"{row}.5" if row % 4 else "n.d." for row in range(ROWS)], '`missing "n.d."`'),
        ([f"{row}.5" if row < 11 else "low" for row in range(ROWS)], '"low" is not a number'),
        ([f"{row}%" if row % 4 else f"0.{row}1" for row in range(ROWS)], '"0.01" has no unit'),
        ([f"{row}.5" if row % 2 else f"{row}%" for row in range(ROWS)], "others have none"),
        ([f"{row}.5%" if row else "1,234" for row in range(ROWS)], '"1,234" is ambiguous'),
        ([f"${row}.50" if row else "ask" for row in range(ROWS)], '"ask" is not a number'),
        ([f"{row}.5" if row % 2 else f"<{row}.1" for row in range(ROWS)], '"<0.1" is not a number'),
        ([f"{row} kg" if row else "9 lb" for row in range(ROWS)], 'others are in "kg"'),
    ],
)
def test_measurements_are_never_retyped_as_text(values, cause):
    assert cause in refusal(infer, values)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", range(ROWS), "a row number"),
        ("x", range(ROWS + 100, 100, -1), "a row number"),
        ("Unnamed: 0", [3, 9], "unnamed"),
        ("patientId", [1007, 2113, 3999], "an ID"),
        ("Record No.", range(0, 7 * ROWS, 7), "an ID"),
        ("x", [f"P-{row}" for row in range(ROWS)], "an ID"),
        ("x", ["2024-01-31", "2024-02-01"], "a date"),
        ("x", ["2024-01-31T10:00:00Z", "NA"], "a date"),
        ("x", ["1/31/24 9:05 PM"], "a date"),
        ("x", ["31.01.2024"], "a date"),
        ("x", ["31-Jan-24", "March 3, 2024"], "a date"),
        ("x", ["10:15:00"], "a date"),
        ("visit_date", [20240131, 20240201], "a date"),
        ("visit_date", [45322, 45400], "a date"),
        ("dob", [19800131, 20010201], "a date"),
        ("t", [1706695200, 1706695260], "a date"),
        ("Patient", range(1000, 1000 + 7 * ROWS, 7), "an ID"),
        ("customerid", range(1000, 1000 + 7 * ROWS, 7), "an ID"),
        ("timestamp", [1706695200.5, 1706695260.5], "a date"),
    ],
)
def test_what_only_names_a_row_is_left_out_with_a_notice(name, values, role):
    kind, notices = infer(values, name)
    assert kind is None
    assert name in notices
    assert role in notices


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("humid", [3, 9]),
        ("time", [4, 250]),
        ("heat_index", [3, 9]),
        ("x", range(0, 7 * ROWS, 7)),
        ("spend_per_customer", range(0, 7 * ROWS, 7)),
        ("income", [20001500, 20004000]),
        ("ID_mm", [0.5, 2]),
    ],
)
def test_measurements_that_resemble_them_are_kept(name, values):
    assert infer(values, name) == ("float32", "")


@pytest.mark.parametrize(
    "statement",
    [
        "rule r: if x > 3 then a",
        "always r: if x > 3 then a",
        "forbid x with other",
        "monotone x increasing a",
    ],
)
def test_a_feature_that_the_spec_names_is_kept(statement):
    assert infer(range(ROWS), statements=statement) == ("float32", "")


def test_a_rule_shows_that_a_column_is_a_flag():
    assert infer(["yes", "no"], statements="rule r: if not x then a")[0] == "flag"


def test_the_only_feature_is_kept_even_if_it_counts_up():
    notices = []
    typed, _ = train({"x": range(ROWS), "state": ["a", "b"] * 12}, notices=notices)
    assert [feature.name for feature in typed.features] == ["x"]
    assert "row number" in notices[0]


def test_roles_and_ignored_columns_are_never_features():
    columns = {name: [1, 5] for name in ("w", "i", "g", "skip", "x", "state")}
    typed, _ = train(columns, "weight w\nid i\ngroup g\nignore skip")
    assert [feature.name for feature in typed.features] == ["x"]
    assert "no column to use" in refusal(train, columns, "ignore w, i, g, skip, x")


def test_too_many_columns_are_refused():
    columns = {f"x{number}": [1, 2] for number in range(limits.FEATURES + 1)} | {"state": ["a", "b"]}
    assert "the limit is 20,000 features" in refusal(train, columns)


@pytest.mark.parametrize(
    ("name", "values"), [("obs", [1, 2, 3, 4]), ("Sample", ["S1", "S2", "S3", "S4"]), ("name", list("wxyz"))]
)
def test_a_short_table_has_ids_too(name, values):
    typed, _ = train({name: values, "x": [1, 5, 2, 9], "state": list("aabb")})
    assert list(typed.feature_named) == ["x"]


def test_consecutive_ages_are_kept_with_a_notice():
    kind, notices = infer(range(20, 20 + ROWS), "age")
    assert kind == "float32"
    assert "like a row number" in notices


@pytest.mark.parametrize(
    ("values", "statements", "notice"),
    [
        (["male", "\uff4dale"], "", "kept apart"),
        (["5 mg", "10 mg", "2 g"], "", "numbers in several units"),
        (["Low", "High"], "rule r: if x == Hgh then a", 'no row has that in "x"; did you mean "High"?'),
        (["1", "1.0", "2"], "features { x: nominal }", 'both "1" and "1.0"'),
    ],
)
def test_a_doubtful_nominal_gets_a_notice(values, statements, notice):
    kind, notices = infer(values, statements=statements)
    assert kind == "nominal"
    assert notice in notices


def test_a_label_that_may_be_a_gap_gets_a_notice():
    notices = []
    typed, _ = train({"x": [1, 5, 2], "state": ["a", "b", "NA"]}, notices=notices)
    assert typed.classes == ("NA", "a", "b")
    assert 'the label "NA" is read as a class' in notices[0]


def test_a_short_table_of_prices_is_continuous_but_one_of_digits_is_not():
    x = [1.5, 2.5] * 5
    assert "continuous" in refusal(train, {"x": x, "state": [1000 + 137 * row for row in range(10)]})
    assert len(train({"x": x, "state": list(range(10))})[0].classes) == 10


def test_an_empty_column_is_mentioned_only_if_it_has_a_name():
    assert infer([None]) == ("float32", '"x" has no value in any row')
    assert infer([None], name="") == (None, "")
