"""The shortcuts that only a long or wide table takes give what the plain way does."""

import csv
import io
import itertools
import random
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kora_dsl.table.arrow import texts_differ
from kora_dsl.table.sources import delimited
from kora_dsl.table.sources.delimited import _quotes_enclose_cells
from tests.table.helpers import csv_text, model, predict, summary, train, write

ROWS = 10_500


@pytest.mark.parametrize(("may_span_lines", "quoted"), [(False, r'[^"\r\n]'), (True, '[^"]')])
def test_quotes_are_standard_where_a_regular_expression_says_so(may_span_lines, quoted):
    cell = rf'(?:"(?:{quoted}|"")*"|[^",\r\n]*)'
    standard = re.compile(rf"{cell}(?:[,\r\n]{cell})*")
    for lead, length in itertools.product(("", "a,b,", '"abcdefghijkl",'), range(1, 7)):
        for letters in itertools.product('",\na', repeat=length):
            text = lead + "".join(letters)
            octets = np.frombuffer(text.encode(), np.uint8)
            assert _quotes_enclose_cells(octets, ",", may_span_lines) == bool(standard.fullmatch(text)), text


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


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize(
    ("odd", "moment"),
    [
        ("NA", None),
        ("1900-01-01 00:00:00", None),
        ("1900-01-01T00:00:00.000", None),
        ("9999-12-31", "9999-12-31"),
        ("2024-02-01 05", "2024-02-01T05"),
    ],
)
def test_an_odd_date_reads_alike_in_every_source(tmp_path, rows, odd, moment):
    seen = [*map(dates, range(8, rows + 7)), odd]
    columns = {"seen": seen, "x": [0.5, 1.5] * (rows // 2), "state": ["ok", "ill"] * (rows // 2)}
    stored = np.array([text.replace("NA", "") for text in seen], "M8[ms]")
    expected = np.datetime64(moment or seen[0], "s").astype(int)  # a row with no time comes first
    for source in columns, write(tmp_path, csv_text(columns)), pd.DataFrame(columns | {"seen": stored}):
        assert train(source, 'data { missing "1900-01-01" }')[1].times[-1] == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_is_settled_by_the_whole_file(tmp_path, encoding):
    stored = model("x: nominal {é, a}", "x == é", 'data { encoding "cp1252" }')
    text = "x,note\n" + f"a,{'n' * 500}\n" * 3_000 + "é,n\n"
    assert predict(stored, write(tmp_path, text.encode(encoding))).columns["x"][-1] == 0


def test_a_few_repeats_make_no_group_of_numbers_or_of_their_text():
    generator = np.random.default_rng(0)
    rows = np.r_[np.arange(ROWS), np.arange(25)]
    columns = {
        "ref": generator.choice(10**6, ROWS, replace=False)[rows],
        "x": generator.normal(size=ROWS)[rows] + generator.normal(size=len(rows)) / 100,
        "state": generator.choice(["ok", "ill"], ROWS)[rows],
    }
    assert train(columns)[0].group is train(columns | {"ref": columns["ref"].astype(str)})[0].group is None


@pytest.mark.parametrize("seed", range(8))
def test_pieces_give_the_rows_that_pythons_csv_module_does(tmp_path, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 300)
    monkeypatch.setattr(delimited, "_PIECE_BYTES_FOR_A_COLUMN", 1)
    letters = ["a", "é", ",", '"', "\ufeff", "\n"][: 3 + seed % 4]
    notes = ["a"] * 250 * (seed // 4) + ["".join(generator.choices(letters, k=4)) for _ in range(200)]
    text = csv_text({"note": notes, "x": range(len(notes)), "state": ["ok", "ill"] * (len(notes) // 2)})
    table = predict(model("x: number", "x > 1"), write(tmp_path, text), extra=["note"])
    expected = [(note.strip(), int(x)) for note, x, _ in list(csv.reader(io.StringIO(text)))[1:]]
    assert list(zip(table.extra["note"], table.columns["x"], strict=True)) == expected


def test_a_wide_frame_keeps_each_columns_type_and_values():
    generator = np.random.default_rng(0)
    kinds = [np.float64, np.float32, np.int16, np.bool_, object]
    columns = {f"x{at}": (generator.normal(size=30) * 3).astype(kinds[at % 5]) for at in range(100)}
    columns["state"] = ["ok", "ill"] * 15
    assert summary(train(pd.DataFrame(columns))) == summary(train(columns))
