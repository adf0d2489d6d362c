"""Declared types, labels and the other roles of a column."""

import math
import random

import numpy as np
import pandas as pd
import pytest

from kora_dsl import limits
from kora_dsl.ir.regions import to_float32
from tests.table.helpers import CLEAN, csv_text, model, plain, predict, refusal, train, write


def labelled(**columns):
    rows = len(next(iter(columns.values())))
    return {"state": (["a", "b"] * rows)[:rows]} | columns


def read_as(declaration, values, statements="", notices=None):
    typed, table = train(labelled(x=values), f"{statements}\nfeatures {{ x: {declaration} }}", notices)
    return typed.features[0].values, plain(table.columns["x"])


def test_numbers_are_read_as_python_reads_them(tmp_path):
    generator = random.Random(0)
    texts = [
        f"{generator.uniform(-9, 9):.{generator.randrange(25)}f}e{generator.randint(-50, 50)}"
        for _ in range(2_000)
    ]
    # The first rounds differently when it goes to 32 bits in one step.
    texts += ["1.00000005960464477539062500001", "36.7", "-0.0", "inf", "-Infinity", "5e-324", "1e999"]
    path = write(tmp_path, csv_text(labelled(x=texts, y=texts)))
    _, table = train(path, "features { x: number; y: float32 }")
    assert table.columns["x"].tolist() == list(map(float, texts))
    assert table.columns["y"].tolist() == [to_float32(float(text)) for text in texts]


@pytest.mark.parametrize("values", [["0", "", "-999", "-999.0", "?"], [0, None, -999, -999.0, math.nan]])
def test_zero_is_a_value_and_missing_is_not(values):
    assert read_as("integer 0..5", values, 'data { missing "-999" }')[1] == [0, None, None, None, None]


def test_missing_applies_to_categories_and_to_32_bit_values():
    assert read_as("nominal", ["a", "?", "NA", -9.0], 'data { missing "?", "-9" }') == (
        ("NA", "a"),
        [1, None, 0, None],
    )
    assert read_as("float32", np.float32([-99.9, 1]), 'data { missing "-99.9" }')[1] == [None, 1]


def test_flags():
    values = ["yes", "No", "TRUE", "false", "1", "0", "1.0", True, 0.0, None, "NA"]
    assert read_as("flag", values)[1] == [1, 0, 1, 0, 1, 0, 1, 1, 0, None, None]


def test_an_ordinal_keeps_its_declared_order():
    assert read_as("ordinal {low < mid < high}", ["high", "low", ""])[1] == [2, 0, None]


@pytest.mark.parametrize(
    ("declaration", "value", "cause"),
    [
        ("integer 0..1023", 1500, "outside the range 0..1023"),
        ("integer 0..1023", "-1", "outside the range 0..1023"),
        ("integer", 2**31, "outside the range"),
        ("integer", math.inf, "outside the range"),
        ("integer", "1.5", "not a whole number"),
        ("number", "1_000", "not a number"),
        ("number", 10**400, "not a number"),
        ("float32", "0x10", "not a number"),
        ("flag", 2, "not a flag"),
        ("flag", "t", "not a flag"),
        ("ordinal {1 < high}", "hihg", 'did you mean "high"?'),
        ("ordinal {1 < high}", "NA", '`missing "NA"`'),
    ],
)
def test_a_value_that_its_type_cannot_hold(declaration, value, cause):
    message = refusal(read_as, declaration, [1, 1, value])
    assert 'row 3, column "x"' in message
    assert cause in message


def test_faults_in_several_columns_are_reported_together():
    message = refusal(train, labelled(x=[1, "p"], y=["q", 2]), "features { x, y: number }")
    assert message.index('row 1, column "y"') < message.index('row 2, column "x"')


def test_every_absent_column_is_an_error_at_its_place_in_the_spec():
    message = refusal(train, CLEAN, 'id nmae\nfeatures {\n  tmep: float32\n  p from "plse": integer\n}')
    for expected in (":3:4", ":5:3", 'did you mean "temp"?', ":6:10", 'did you mean "pulse"?'):
        assert expected in message
    assert 'no column "wrad"' in refusal(train, CLEAN, "ignore wrad")


def test_from_renames_a_column():
    _, table = train(labelled(**{"Temp (°C)": [1, 2]}), 'features { temp from "Temp (°C)": number }')
    assert table.columns["temp"].tolist() == [1, 2]


def test_a_declared_list_is_kept_and_other_values_are_counted():
    notices = []
    assert read_as("nominal {z, a, q}", ["a", "b", "z", "b"], notices=notices) == (
        ("z", "a", "q"),
        [1, 3, 0, 3],
    )
    assert 'has 2 values outside its declared list ("b")' in notices[0]


def test_unseen_values_are_present_and_counted():
    notices = []
    table = predict(
        model("x: nominal {red}", "x != red"), {"x": ["red", "blue", None, "Red", "blue"]}, notices
    )
    assert plain(table.columns["x"]) == [0, 1, None, 1, 1]
    assert table.unlisted["x"].tolist() == [None, "blue", None, "Red", "blue"]
    assert "3 values unseen in training" in notices[0]


@pytest.mark.parametrize("listed", ["1, 2", "1.0, 2.0", "01, 02"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64", "category", "object"])
def test_a_stored_number_is_the_category_that_spells_it(listed, dtype):
    classifier = model(f"x: nominal {{{listed}}}", "x is present")
    table = predict(classifier, pd.DataFrame({"x": pd.Series([2.0, 1.0, None, 3.0], dtype=dtype)}))
    assert plain(table.columns["x"]) == [1, 0, None, 2]


def test_one_text_in_two_unicode_forms_is_one_category():
    assert read_as("nominal", ["caf\u00e9", "cafe\u0301"]) == (("caf\u00e9",), [0, 0])
    assert read_as("nominal", ["cafe\u0301", "tea"])[0] == ("cafe\u0301", "tea")
    assert read_as("nominal {caf\u00e9}", ["cafe\u0301", "tea"])[1] == [0, 1]


def test_categories_that_differ_in_case_are_kept_apart_with_a_notice():
    notices = []
    assert read_as("nominal", ["male", "MALE"], notices=notices)[0] == ("MALE", "male")
    assert '"MALE" and "male"' in notices[0]


def test_a_nominal_of_hundreds_is_listed_in_full():
    values = [f"v{number:03}" for number in range(300)]
    assert read_as("nominal", values) == (tuple(values), list(range(300)))


def test_a_huge_nominal_lists_its_frequent_values_and_those_that_rules_name():
    frequent = [f"z{number}" for number in range(400)]
    values = [f"a{number}" for number in range(5_000)] + frequent * 20
    listed, _ = read_as("nominal", values, "rule r: if x in {a7, never} then a")
    assert listed == tuple(sorted([*frequent, "a7", "never"]))


def test_the_list_depends_on_weight_and_not_on_order():
    generator = random.Random(1)
    weights = {f"v{number}": generator.randrange(4) for number in range(3_000)}
    repeated = [value for value, weight in weights.items() for _ in range(weight)]
    generator.shuffle(repeated)
    typed, _ = train(labelled(x=list(weights), w=list(weights.values())), "weight w\nfeatures { x: nominal }")
    assert typed.features[0].values == read_as("nominal", repeated)[0]
    assert {weights[value] for value in typed.features[0].values} == {3}


@pytest.mark.parametrize(
    "labels", [["no", "yes"], ["-1", "7"], ["01", "1", "1.0"], ["A", "NA", "a"], ["0.5", "1.5"]]
)
def test_labels_are_kept_as_typed(tmp_path, labels):
    typed, table = train(write(tmp_path, csv_text({"x": [0.5] * len(labels), "state": labels})))
    assert [typed.classes[code] for code in table.labels] == labels


def test_declared_classes_keep_their_order():
    typed, table = train(labelled(x=[1, 5]), target="state {c, b, a}")
    assert (typed.classes, table.labels.tolist()) == (("c", "b", "a"), [2, 1])


def test_a_declared_class_is_not_missing():
    columns, statements = {"x": [0, 5], "state": [0, 1]}, 'data { missing "0" }'
    assert train(columns, statements, target="state {0, 1}")[1].labels.tolist() == [0, 1]
    assert '`missing` lists "0"' in refusal(train, columns, statements)


@pytest.mark.parametrize(
    ("labels", "target", "cause"),
    [
        (["a"] * 3, "state", "only one class"),
        (["a"] * 3, "state {a, b}", "only one class"),
        ([number / 7 for number in range(30)] * 9, "state", "continuous"),
        ([number * 70 for number in range(50)], "state", "continuous"),
        (["a", "b", None], "state", 'row 3, column "state": the row has no label'),
        (["0", "1", "NA"], "state", "no label"),
        (["ok", "ill", "il"], "state {ok, ill}", 'did you mean "ill"?'),
        ([f"c{number}" for number in range(limits.CLASSES + 1)], "state", "the limit is 1,000"),
    ],
)
def test_targets_that_cannot_be_learned(labels, target, cause):
    assert cause in refusal(train, {"x": [0.5] * len(labels), "state": labels}, target=target)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1], "negative"),
        ([1, None], "no weight"),
        ([1, math.inf], "too great"),
        ([1, "many"], "not a number"),
        ([0, 0], "zero"),
        ([1, 0], "only one class"),
    ],
)
def test_bad_weights(weights, cause):
    assert cause in refusal(train, labelled(x=[1, 5], w=weights), "weight w")


def test_a_row_needs_its_group():
    assert 'row 2, column "g": the row has no group' in refusal(
        train, labelled(x=[1, 5], g=["p", ""]), "group g"
    )


def test_prediction_reads_only_what_it_needs():
    classifier = model("x, unused, broken: number; kept: number required", "x > 1", "id name\nweight w")
    columns = {"broken": ["?!"], "kept": [3], "unused": [4], "x": [2], "state": ["ok"], "w": [5]}
    table = predict(classifier, columns)
    assert (list(table.columns), table.labels, table.ids) == (["x", "kept"], None, None)
    table = predict(classifier, columns | {"name": ["007"]}, labelled=None, every_feature=True)
    assert list(table.columns) == ["x", "unused", "kept"]
    assert (table.labels.tolist(), table.weights.tolist(), table.ids.tolist()) == ([1], [5], ["007"])
    assert predict(classifier, {"x": [1], "kept": [1]}, labelled=None).labels is None
    assert 'no column "kept"' in refusal(predict, classifier, {"x": [1]})
    assert 'no column "state"' in refusal(predict, classifier, {"x": [1], "kept": [1]}, labelled=True)


@pytest.mark.parametrize("cells", [[True, 1, "x", 0], [1, True, 0, "x"]])
def test_true_and_one_are_different_categories(cells):
    typed, _ = train({"x": cells, "state": list("abab")}, "features { x: nominal }")
    assert typed.features[0].values == ("0", "1", "True", "x")


def test_only_a_plain_number_is_a_gap_code_among_categories():
    columns = {"x": ["-9.0", "(9)", "9-", "-9"], "state": list("abab")}
    typed, _ = train(columns, "features { x: nominal missing {-9} }")
    assert typed.features[0].values == ("(9)", "9-")
