"""The shortcuts that only a long or wide table takes give what the plain way does."""

import itertools
import random
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kora_dsl.table.arrow import texts_differ
from kora_dsl.table.sources.delimited import _quotes_enclose_cells
from tests.table.helpers import csv_text, summary, train, write

ROWS = 10_500


def test_quotes_are_standard_where_a_regular_expression_says_so():
    cell = r'(?:"(?:[^"\r\n]|"")*"|[^",\r\n]*)'
    standard = re.compile(rf"{cell}(?:[,\r\n]{cell})*")
    for lead, length in itertools.product(("", "a,b,", '"abcdefghijkl",'), range(1, 7)):
        for letters in itertools.product('",\na', repeat=length):
            text = lead + "".join(letters)
            octets = np.frombuffer(text.encode(), np.uint8)
            assert _quotes_enclose_cells(octets, ",") == bool(standard.fullmatch(text)), text


def test_texts_differ_only_if_none_repeats():
    generator, answers = random.Random(0), set()
    for _ in range(500):
        texts = ["".join(generator.choices("aé ", k=generator.choice([0, 2, 3, 7, 9]))) for _ in range(5)]
        texts += generator.choice([[None], [f" {texts[0]}"], []])
        filled = [text.strip() for text in texts if text and text.strip()]
        answers.add(answer := texts_differ(pa.chunked_array([["skipped", *texts[:2]], texts[2:]])[1:]))
        assert answer == (len(set(filled)) == len(filled)), texts
    assert answers == {False, True}


def dates(row):
    return str(np.datetime64("2024-01-01T00:00:00") + 60 * row) if row % 100 != 7 else ""


@pytest.mark.parametrize(
    ("name", "value", "features", "role"),
    [
        ("id", lambda row: f"r{row}", ["x"], None),
        ("token", lambda row: str(uuid.UUID(int=row * 3**70)), ["x"], None),
        ("id", lambda row: f"r{row % (ROWS - 1)}", ["x"], "group"),
        ("price", lambda row: f"${row}.25", ["price", "x"], None),
        ("seen", dates, ["x"], "time"),
    ],
)
def test_a_long_column_of_different_texts(tmp_path, name, value, features, role):
    columns = {name: list(map(value, range(ROWS))), "x": [0.5, 1.5, 2.5] * (ROWS // 3)}
    columns["state"] = ["ok", "ill"] * (ROWS // 2)
    typed, table = expected = train(columns)
    assert [feature.name for feature in typed.features] == features
    assert (typed.group, typed.time) == (name if role == "group" else None, name if role == "time" else None)
    for source in write(tmp_path, csv_text(columns)), pd.DataFrame(columns):
        assert summary(read := train(source)) == summary(expected)
        assert np.array_equal(read[1].times, table.times)


def test_a_wide_frame_keeps_each_columns_type_and_values():
    generator = np.random.default_rng(0)
    kinds = [np.float64, np.float32, np.int16, np.bool_, object]
    columns = {f"x{at}": (generator.normal(size=30) * 3).astype(kinds[at % 5]) for at in range(100)}
    columns["state"] = ["ok", "ill"] * 15
    assert summary(train(pd.DataFrame(columns))) == summary(train(columns))
