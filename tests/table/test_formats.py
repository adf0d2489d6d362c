"""Parquet, workbooks, frames and dicts give the same table as the clean CSV."""

import bz2
import datetime
import decimal
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kora_dsl.ir import Feature, Kind
from kora_dsl.table.cells import Coded
from kora_dsl.table.inference import feature_of_dtype
from kora_dsl.table.sources.frames import frame_grid
from tests.table.helpers import (
    CLEAN,
    DECLARED,
    csv_text,
    model,
    plain,
    predict,
    refusal,
    rows_of,
    summary,
    train,
    write,
)


def parquet(folder, columns, name="data.parquet"):
    pq.write_table(pa.table(columns), folder / "plain", row_group_size=2)
    return (folder / "plain").rename(folder / name)


def workbook(folder, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(folder / "data.xlsx")
    return folder / "data.xlsx"


def chunked(table):
    return pa.concat_tables([table.slice(0, 2), table.slice(2)])


SOURCES = {
    "dict": lambda _, columns: columns,
    "tuples": lambda _, columns: {name: tuple(values) for name, values in columns.items()},
    "object arrays": lambda _, columns: {name: np.array(values, object) for name, values in columns.items()},
    "pandas": lambda _, columns: pd.DataFrame(columns),
    "pandas objects": lambda _, columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda _, columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda _, columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "series": lambda _, columns: dict(
        pd.DataFrame(columns, index=range(9, 9 + len(columns["state"]))).items()
    ),
    "polars": lambda _, columns: pl.DataFrame(columns),
    "polars lazy": lambda _, columns: pl.LazyFrame(columns),
    "arrow": lambda _, columns: chunked(pa.table(columns)),
    "arrow views": lambda _, columns: pl.DataFrame(columns).to_arrow(compat_level=pl.CompatLevel.newest()),
    "record batch": lambda _, columns: pa.record_batch(columns),
    "parquet": parquet,
    "xlsx": lambda folder, columns: workbook(folder, Data=rows_of(columns)),
}


@pytest.mark.parametrize("statements", ["", DECLARED], ids=["inferred", "declared"])
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_table_of_the_csv(tmp_path, source, statements):
    expected = summary(train(write(tmp_path, csv_text()), statements))
    assert summary(train(SOURCES[source](tmp_path, CLEAN), statements)) == expected


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_agrees_on_roles_gaps_and_dates(tmp_path, source):
    columns = {
        "name": [7, 8, 9, 10],
        "bed": [2, 1, 2, 10],
        "count": [1.5, 2.0, 0.0, 1.0],
        "day": [datetime.date(2024, 1, day) for day in (1, 1, 2, 3)],
        "code": [1, None, 3, -999],
        "level": [0.0, -999.0, None, 2.5],
        "state": [-1, 7, 7, -1],
    }
    statements = 'data { missing "-999" }\nid name\ngroup bed\nweight count'
    found = summary(train(SOURCES[source](tmp_path, columns), statements))
    assert found == summary(train(write(tmp_path, csv_text(columns)), statements))
    assert found[2] == {"code": ("float32", [1, None, 3, None]), "level": ("float32", [0, None, None, 2.5])}
    assert found[3] == [[0, 1, 1, 0], [1.5, 2, 0, 1], [2, 0, 2, 1], ["7", "8", "9", "10"]]


@pytest.mark.parametrize("source", ["pandas", "polars", "arrow", "parquet"])
def test_tall_text_columns_are_coded_like_short_ones(tmp_path, source):
    columns = {name: CLEAN[name] * 4_000 for name in ("ward", "state")} | {"none": [None] * 24_000}
    columns["none"][0] = ""
    made = SOURCES[source](tmp_path, columns) if source != "parquet" else tmp_path / "tall.parquet"
    pq.write_table(pa.table(columns), tmp_path / "tall.parquet")
    assert summary(train(made)) == summary(train(columns))


@pytest.mark.parametrize("source", SOURCES)
def test_no_rows(tmp_path, source):
    empty = {"x": [], "state": []}
    made = SOURCES[source](tmp_path, empty)
    assert "no rows" in refusal(train, made)
    assert predict(model("x: number", "x > 1"), made).rows == 0


def frame_features(frame):
    grid = frame_grid(frame)
    return tuple(feature_of_dtype(name, grid.column(at))[0] for at, name in enumerate(grid.header.names))


def categorical_frames():
    levels = ["low", "mid", "high"]
    size = ["high", "low", None, "low"]
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(size, levels, ordered=True),
            "code": pd.Categorical(["3", "1", "3", None], ["9", "3", "1"]),
            "state": pd.Categorical(list("abab"), list("cba")),
        }
    )
    in_polars = pl.from_pandas(frame).with_columns(size=pl.Series(size, dtype=pl.Enum(levels)))
    return [frame, in_polars, chunked(pa.table(frame))]


@pytest.mark.parametrize("frame", categorical_frames(), ids=["pandas", "polars", "arrow"])
def test_categorical_columns_are_read_by_their_meaning(frame):
    typed, table = train(frame)
    size = Feature("size", Kind.ORDINAL, ("low", "mid", "high"))
    assert typed.features == (Feature("code", Kind.NOMINAL, ("1", "3")), size)
    assert typed.classes == ("a", "b")
    assert [plain(column) for column in table.columns.values()] == [[1, 0, 1, None], [2, 0, None, 0]]
    assert frame_features(frame)[:2] == (size, Feature("code", Kind.NOMINAL))


@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas, pl.from_arrow])
def test_features_from_dtypes(convert):
    columns = {
        "single": pa.array([0, 1], pa.float32()),
        "double": [0.0, 1.0],
        "whole": [0, 1],
        "exact": [decimal.Decimal("0.5"), None],
        "bool": [True, None],
        "text": ["1", "2"],
    }
    frame = convert(pa.table(columns))
    kinds = [feature.kind for feature in frame_features(frame)]
    assert kinds == ["float32", "number", "number", "number", "flag", "nominal"]
    assert "dates" in refusal(frame_features, convert(pa.table({"day": [datetime.datetime(2024, 1, 1)]})))


def test_arrays_of_the_right_type_are_not_copied():
    doubles, singles = np.arange(8.0).reshape(4, 2), np.arange(8, dtype=np.float32).reshape(4, 2)
    columns = {"a": doubles[:, 1], "b": singles[:, 1], "state": np.array(list("abab"))}
    _, table = train(columns, "features { a: number; b: float32 }")
    assert np.shares_memory(table.columns["a"], doubles)
    assert np.shares_memory(table.columns["b"], singles)


def test_the_users_array_is_never_changed():
    values = np.array([1.0, -999.0])
    _, table = train({"x": values, "state": ["a", "b"]}, 'data { missing "-999" }\nfeatures { x: number }')
    assert (plain(table.columns["x"]), values.tolist()) == ([1, None], [1, -999])


def test_a_column_that_is_coded_already_is_taken_as_it_is():
    typed, table = train({"x": [1, 5], "state": Coded([" a", "a", ""], np.array([1, 0]))})
    assert (typed.classes, table.labels.tolist()) == ((" a", "a"), [1, 0])


def test_masked_values_are_gaps():
    _, table = train({"x": np.ma.array([5, 6], mask=[True, False]), "state": ["a", "b"]})
    assert plain(table.columns["x"]) == [None, 6]


@pytest.mark.parametrize("source", ["dict", "polars", "arrow", "parquet", "pandas on arrow"])
def test_long_whole_numbers_stay_apart_as_categories(tmp_path, source):
    columns = {"x": [2**60, 2**60 + 1, None], "state": list("aba")}
    typed, _ = train(SOURCES[source](tmp_path, columns), "features { x: nominal }")
    assert typed.features[0].values == (str(2**60), str(2**60 + 1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((2, 2)), "cannot read data from a ndarray"),
        (None, "cannot read data from a NoneType"),
        ({"x": [1], "state": ["a", "b"]}, '"x" has 1 rows and "state" has 2'),
        ({"x": 1, "state": "a"}, 'column "x" is not a list'),
        ({"x": np.zeros((2, 2)), "state": ["a", "b"]}, 'column "x" is not a list'),
        ({"x": [1, [2]], "state": ["a", "b"]}, 'row 2, column "x": the cell holds a list'),
        ({"x": np.array([1j, 2]), "state": ["a", "b"]}, "complex"),
        (pd.DataFrame([[1, 2, "a"]], columns=["x", "x", "state"]), "duplicate"),
    ],
)
def test_what_is_no_table_is_refused(source, cause):
    assert cause in refusal(train, source)


@pytest.mark.parametrize("name", ["d[1].parquet", "d?.csv", "it's é", "d\\[1].parquet", "\udcff.parquet"])
def test_a_parquet_path_is_only_a_path(tmp_path, name):
    folder = tmp_path / "state=9"
    folder.mkdir()
    parquet(folder, {"x": [1, 2], "state": [1, 2]}, "d1.parquet")
    assert summary(train(parquet(folder, CLEAN, name))) == summary(train(CLEAN))


def test_parquet_names_and_types(tmp_path):
    columns = {
        "nested": [{"x": 1, "y": [2]}] * 2,
        "x": [decimal.Decimal("0.1"), decimal.Decimal("36.7")],
        "X": pa.array([3, 4], pa.uint8()),
        "state": [True, False],
    }
    typed, table = train(parquet(tmp_path, columns), "features { x, X: number }")
    assert [column.tolist() for column in table.columns.values()] == [[0.1, 36.7], [3, 4]]
    assert typed.classes == ("False", "True")


@pytest.mark.parametrize("source", ["parquet", "xlsx"])
def test_a_file_cut_short_is_refused(tmp_path, source):
    path = SOURCES[source](tmp_path, CLEAN)
    path.write_bytes(path.read_bytes()[:-40])
    assert f"cannot read {path}" in refusal(train, path)


def test_a_sheet_with_a_title_margins_and_empty_rows(tmp_path):
    header, *rows = [[None, None, *row] for row in rows_of(CLEAN)]
    path = workbook(tmp_path, Notes=[["read me"]], Empty=[], Data=[[], ["Survey"], header, [], *rows])
    assert summary(train(path)) == summary(train(CLEAN))


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path, First=[["x", "state"], [1, "a"], [2, "b"]], Second=rows_of(CLEAN))
    assert '`sheet "First"`' in refusal(train, path)
    assert summary(train(path, "data { sheet second }")) == summary(train(CLEAN))
    assert 'did you mean "Second"?' in refusal(train, path, "data { sheet Secnd }")
    stored = model("x: number", "x > 1", "data { sheet Trial }")
    assert predict(stored, path).columns["x"].tolist() == [1, 2]


def test_an_error_cell_is_no_silent_gap(tmp_path):
    rows = [["Title"], ["x", "state"], [1.5, "a"], ["#N/A", "a"], [2.5, "b"]]
    assert plain(train(workbook(tmp_path, Data=rows))[1].columns["x"]) == [1.5, None, 2.5]
    message = refusal(train, workbook(tmp_path, Data=[*rows, ["#DIV/0!", "b"]]))
    assert 'sheet "Data", row 6, column "x": "#DIV/0!" is not a number' in message


def test_merged_cells_fill_their_rows_in_ods_too(tmp_path):
    table = pd.DataFrame({"x": [5, 5, 7], "w": [1, 2, 3], "state": list("abb")})
    table.set_index(["x", "w"]).to_excel(tmp_path / "d.ods", engine="odf", startrow=2, startcol=1)
    assert b"number-rows-spanned" in zipfile.ZipFile(tmp_path / "d.ods").read("content.xml")
    assert summary(train(tmp_path / "d.ods")) == summary(train(table))


def test_a_workbooks_fractions_are_not_taken_for_percentages(tmp_path):
    path = workbook(tmp_path, Data=[["x"], [0.089], [0.12]])
    assert "stores 5% as 0.05" in refusal(predict, model('x: number unit "%"', "x > 9"), path)


SMALL = {"x": [1.5, 0, None], "colour": ["dark red", "blue", "dark red"], "state": ["a", "b", "a"]}
ATTRIBUTES = "@attribute x real\n@attribute colour {'dark red', blue}\n@attribute state {a, b}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"% note\n@RELATION r\n{ATTRIBUTES}@DATA\n1.5,'dark red',a % first\n0, blue, b\n?,\"dark red\",a\n",
        f"@relation r\n{ATTRIBUTES}@data\n{{0 1.5}}\n{{1 blue, 2 b}}\n{{0 ?, 1 'dark red'}}\n",
        f"@relation r\n{ATTRIBUTES}@inputs x, colour\n@outputs state\n"
        "@data\n1.5,dark red,a\n0,blue,b\n<null>,dark red,a",
        pd.DataFrame(SMALL).to_json(orient="records", indent=2),
        '{"x":1.5,"colour":"dark red","state":"a"}\r\n\n{"state":"b","colour":"blue","x":0}\n'
        '{"colour":"dark red","state":"a"}',
    ],
    ids=["arff", "sparse arff", "keel", "json list", "json lines"],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_text_formats_plain_and_compressed(tmp_path, text, pack):
    assert summary(train(write(tmp_path, pack(text.encode())))) == summary(train(SMALL))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"@relation r\n{ATTRIBUTES}@data\n1,blue\n", "line 6: the row does not fit"),
        (f"@relation r\n{ATTRIBUTES}@data\n1,blue,a,{{3}}\n", "ends in a weight"),
        ('{"x":1,"state":"a"}\n{"x":2,}\n', "line 2, character 8: not valid JSON"),
        ('// rows\n{"x":1,"state":"a"}\n', "line 1, character 1: not valid JSON"),
        ('{"x":1,"state":"a"}\n\n{"x":[2],"state":"b"}\n', 'line 3, column "x": the cell holds a list'),
        (pd.DataFrame(SMALL).to_json(), "an object of columns"),
    ],
)
def test_their_faults_name_the_line(tmp_path, text, cause):
    assert cause in refusal(train, write(tmp_path, text))


def test_an_archive_of_several_files_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, csv_text())
    assert "an archive of 2 files" in refusal(train, tmp_path / "d.zip")


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_seconds_whatever_its_unit(tmp_path, unit):
    waits = pa.array([90, 200_000, None], pa.duration("s")).cast(pa.duration(unit))
    typed, table = train(parquet(tmp_path, {"wait": waits, "state": list("aba")}))
    assert (typed.features[0].unit, plain(table.columns["wait"])) == ("s", [90, 200_000, None])


def test_merged_cells_fill_their_rows(tmp_path):
    path = workbook(tmp_path, merged=["A2:A3"], Data=[["x", "state"], [5, "a"], [None, "b"], [7, "b"]])
    assert train(path)[1].columns["x"].tolist() == [5, 5, 7]


@pytest.mark.parametrize("row", ["1.5 'a b'  ok", "1.5,'a b',ok,", "1.5\t,'a b',,ok"])
def test_arff_values_may_be_separated_as_weka_allows(tmp_path, row):
    head = "@relation t\n@attribute x real\n@attribute w string\n@attribute state {ok, ill}\n@data\n"
    expected = train({"x": [1.5, 2.5], "w": ["a b", "c"], "state": ["ok", "ill"]})
    assert summary(train(write(tmp_path, f"{head}{row}\n2.5,c,ill\n"))) == summary(expected)


def test_json_lines_may_not_end_in_totals(tmp_path):
    rows = '{"name": "a", "x": 1}\n{"name": "b", "x": 2}\n{"name": "Total", "x": 3}\n'
    message = refusal(predict, model("x: number", "x > 1"), write(tmp_path, rows))
    assert 'line 3: "Total" looks like a row of totals' in message


def test_a_point_in_a_workbooks_text_may_group_thousands(tmp_path):
    path = workbook(tmp_path, Data=[["x", "state"], ["36.900", "ok"], ["950", "ill"]])
    assert 'row 2, column "x": "36.900" is ambiguous' in refusal(train, path)
    assert plain(train(path, 'data { decimal "," }')[1].columns["x"]) == [36_900, 950]
