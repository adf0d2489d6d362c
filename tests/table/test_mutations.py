"""A mutated table gives a result or a `KoraError`, and nothing else. `KORA_FUZZ_CASES` sets the count."""

import csv
import datetime
import math
import os
import random

import numpy as np
import pyarrow as pa
import pytest

from kora_dsl.diagnostics import KoraError
from kora_dsl.table import arrow
from kora_dsl.table.reading import read_rows, read_training
from kora_dsl.table.sources import delimited
from tests.table.helpers import CLEAN, DECLARED, csv_text, model, rows_of, spec, summary, write
from tests.table.test_formats import parquet, workbook

CASES = int(os.environ.get("KORA_FUZZ_CASES", "400"))
SPECS = [
    spec(),
    spec(DECLARED),
    spec('data { missing "60", "NA"; decimal "," }\nid ward'),
    spec("weight pulse\ngroup state_group\nfeatures { temp: number }"),
    spec("features { ward: ordinal {NA < None}; temp: nominal }"),
]
MODEL = model(
    "temp: float32; fever: flag; ward: nominal {NA}", "temp > 1 and fever and ward == NA", "id pulse"
)
COLUMNS = CLEAN | {"pulse": [60, 125, 72, 0, 88, 91], "state_group": list("ppqqrr")}
PIECES = [
    *'",;\t\r\n .-+e19\0é\ufeff',
    '""',
    "\r\n",
    "NA",
    "1,234",
    "1e999",
    "sep=;\n",
    "state",
    "inf",
    ",,,,,\n",
    ' "',
]
ITEMS = [
    *PIECES,
    *(
        None,
        math.nan,
        math.inf,
        -0.0,
        True,
        10**400,
        2**63,
        -1,
        1e300,
        1j,
        b"\xff",
        "\udc80",
        [1],
        (1, [2]),
        {},
    ),
    *(np.float32(0.1), np.int8(3), np.datetime64("NaT"), datetime.date(2024, 1, 1), object(), "9" * 5_000),
]


def mutated(content, generator):
    content = bytearray(content)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 0, 1, 1, 4, 30])
        pieces = [
            b"",
            generator.randbytes(1),
            content[start:end] * 2,
            *[generator.choice(PIECES).encode()] * 4,
        ]
        content[start:end] = generator.choice(pieces)
    return bytes(content)


def outcome(source, chosen):
    """What training and prediction make of a source, after checking that a result is well formed."""
    results = []
    for read in (
        lambda: read_training(chosen, source, id, 1),
        lambda: (MODEL, read_rows(MODEL, source, id, jobs=1)),
    ):
        try:
            typed, table = read()
        except KoraError as error:
            results.append(str(error))
        else:
            assert all(len(column) == table.rows for column in table.columns.values())
            assert table.labels is None or set(table.labels) <= set(range(len(typed.classes)))
            results.append(summary((typed, table)))
    return results


def mutated_texts(count):
    texts = [
        csv_text(COLUMNS),
        csv_text(COLUMNS, delimiter=";").replace(".", ","),
        csv_text(COLUMNS, lineterminator="\r\n"),
        csv_text(COLUMNS | {"ward": list("aabbcc")}),
        csv_text(COLUMNS | {"ward": list("aabbcc")}, lineterminator="\r\n", quoting=csv.QUOTE_NONNUMERIC),
    ]
    for seed in range(count):
        generator = random.Random(seed)
        yield mutated(generator.choice(texts).encode(), generator), generator.choice(SPECS)


def test_no_shortcut_changes_a_result(tmp_path, monkeypatch):
    """Without them, Python splits every row and parses every number."""
    refused, every_body = set(), delimited._bodies
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 110)
    monkeypatch.setattr(delimited, "_PIECE_BYTES_FOR_A_COLUMN", 0)
    monkeypatch.setattr(arrow, "_TRIAL_ROWS", 2)
    for text, chosen in mutated_texts(CASES):
        path = write(tmp_path, text)
        expected = outcome(path, chosen)
        refused.add(isinstance(expected[0], str))
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "_bodies", lambda *given: list(every_body(*given))[-1:])
            patch.setattr(
                delimited, "_likely_types", lambda layout, *_: [pa.string()] * len(layout.header.names)
            )
            patch.setattr(arrow, "_parsed", lambda *_: None)
            assert outcome(path, chosen) == expected, text
    assert refused == {False, True}


def test_mutated_cells():
    for seed in range(CASES):
        generator = random.Random(seed)
        columns = {name: list(values) for name, values in COLUMNS.items()}
        for _ in range(generator.randint(1, 3)):
            generator.choice(list(columns.values()))[generator.randrange(6)] = generator.choice(ITEMS)
        columns[generator.choice(list(columns))] = (
            [generator.choice(ITEMS)] * 6 if seed % 4 == 0 else COLUMNS["temp"]
        )
        outcome(columns, generator.choice(SPECS))


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_mutated_binary_files(tmp_path, kind):
    path = parquet(tmp_path, COLUMNS) if kind == "parquet" else workbook(tmp_path, Data=rows_of(COLUMNS))
    original = path.read_bytes()
    for seed in range(CASES // 50):
        generator = random.Random(seed)
        content = bytearray(original)
        content[generator.randrange(len(content))] = generator.randrange(256)
        path.write_bytes(mutated(original, generator) if seed % 4 == 0 else content)
        outcome(path, generator.choice(SPECS))
