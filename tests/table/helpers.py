"""A small clean table, and ways to read and compare it."""

import csv
import io

import numpy as np
import pytest

from kora_dsl.diagnostics import KoraError
from kora_dsl.language.parser import parse
from kora_dsl.table.reading import read_rows, read_training

CLEAN = {
    "temp": [36.6, 38.25, None, -0.5, 41.0, 37.125],
    "pulse": [60, 1250, 72, None, 88, 91],
    "fever": [False, True, None, False, True, False],
    "ward": ["Zürich", "NA", "None", None, 'the "big", one', "two\nlines"],
    "state": ["ok", "ill", "ok", "ok", "ill", "ok"],
}
DECLARED = "features { temp: float32; pulse: integer; fever: flag; ward: nominal }"


def rows_of(columns):
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def csv_text(columns=CLEAN, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows_of(columns))
    return text.getvalue()


def write(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def spec(statements="", target="state"):
    return parse(f"classifier c\ntarget {target}\n{statements}")


def model(features, conditions, statements=""):
    head = "format 1\nclassifier c\ntarget state {ill, ok}"
    return parse(f"{head}\n{statements}\nfeatures {{ {features} }}\nrule r: if {conditions} then ill +1")


def train(source, statements="", notices=None, target="state"):
    return read_training(spec(statements, target), source, ([] if notices is None else notices).append)


def predict(classifier, source, notices=None, **options):
    return read_rows(classifier, source, ([] if notices is None else notices).append, **options)


def plain(column):
    return [None if np.isnan(value) else value for value in column.tolist()]


def summary(read):
    """Everything that training takes from a source, in a form that `==` compares."""
    typed, table = read
    columns = {name: (str(column.dtype), plain(column)) for name, column in table.columns.items()}
    roles = [
        None if array is None else array.tolist()
        for array in (table.labels, table.weights, table.groups, table.ids)
    ]
    return typed.classes, typed.features, columns, roles


def refusal(read, *arguments, **options):
    with pytest.raises(KoraError) as caught:
        read(*arguments, **options)
    return str(caught.value)
