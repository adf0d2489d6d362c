"""`kora init`, and what reading data loads and writes."""

import os
import subprocess
import sys

import pytest

from kora_dsl.language.parser import parse
from kora_dsl.table.reading import read_training
from kora_dsl.table.sources import check_columns
from tests.table.helpers import CLEAN, csv_text, refusal, spec, write
from tests.table.test_formats import parquet

ROWS = 40
SURVEY = {
    "": range(1, ROWS + 1),
    "Patient ID": [f"p{row}" for row in range(ROWS)],
    "seen": [f"2024-03-{1 + row % 28:02}" for row in range(ROWS)],
    "Temp (°C)": [36.5 + row % 2 * 3 for row in range(ROWS)],
    "pulse": [60 + row % 7 if row else None for row in range(ROWS)],
    "if": ["a\nb", "# \x1b[0m"] * (ROWS // 2),
    "the state": ["ok", "ill"] * (ROWS // 2),
}


def test_the_starter_spec_trains_as_printed(kora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, csv_text(SURVEY), "ward 7.csv")
    status, text, _ = kora("init", "ward 7.csv", "--target", "the state")
    starter = parse(text)
    assert (status, starter.name, starter.id, starter.time) == (0, "ward_7", "Patient ID", "seen")
    kinds = {feature.name: feature.kind for feature in starter.features}
    assert kinds == {"Temp (°C)": "float32", "pulse": "integer", "if": "nominal"}
    assert "60 to 66; 1 missing; `integer 0..254`" in text
    assert "\x1b" not in text
    assert kora("train", write(tmp_path, text, "ward.kora"))[0] == 0
    assert (tmp_path / "generated" / "ward_7.model.kora").exists()


def test_init_takes_the_options_that_a_file_needs(kora, tmp_path):
    path = write(tmp_path, "x:note:état\n1,234:p:sain\nn.d.:q:sain\n2,125:r:mal\n".encode("cp1252"))
    status, _, message = kora("init", path, "--target", "état")
    assert status == 1
    assert "--encoding" in message
    options = [
        "--encoding=cp1252",
        "--separator=:",
        "--decimal=,",
        "--missing=n.d.",
        "--ignore=note",
        "--name=sante",
    ]
    status, text, _ = kora("init", path, "--target", "état", *options)
    starter = parse(text)
    assert (status, starter.name, starter.ignore) == (0, "sante", ("note",))
    assert (starter.data.encoding, starter.data.separator, starter.data.missing) == ("cp1252", ":", ("n.d.",))
    assert "1.234 to 2.125; 1 missing" in text


def test_init_names_the_nearest_target(kora, tmp_path):
    status, text, message = kora("init", write(tmp_path, csv_text()), "--target", "stat")
    assert (status, text) == (1, "")
    assert 'did you mean "state"?' in message


def test_check_columns_finds_misspelt_names(tmp_path):
    path = write(tmp_path, "Title\n" + csv_text(delimiter=";"))
    check_columns(spec("features { TEMP: number }"), path)
    message = refusal(check_columns, spec("features { tmep, plse: number }"), path)
    assert 'did you mean "temp"?' in message
    assert 'did you mean "pulse"?' in message


@pytest.mark.parametrize(
    ("call", "name", "loaded"),
    [
        ("sources.check_columns(spec, path)", "é 1.csv", ""),
        ("reading.read_training(spec, path, id)", "é 1.csv", "numpy pyarrow"),
        ("reading.read_training(spec, path, id)", "é 1.parquet", "numpy pyarrow pyarrow.compute"),
    ],
)
def test_reading_loads_only_what_it_needs_and_writes_nothing(tmp_path, call, name, loaded):
    path = (
        parquet(tmp_path, CLEAN, name) if name.endswith("parquet") else write(tmp_path, csv_text(BASE), name)
    )
    script = f"""if True:
        import sys
        from kora_dsl.ir import Classifier
        from kora_dsl.table import {call.partition(".")[0]}
        spec, path = Classifier("c", "state"), sys.argv[1]
        {call}
        heavy = {{"numpy", "pandas", "polars", "pyarrow", "pyarrow.compute", "numba"}}
        print(*sorted(sys.modules.keys() & heavy))"""
    environment = os.environ | {"HOME": str(tmp_path), "LC_ALL": "C", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [sys.executable, "-c", script, path], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == (loaded, "")
    assert list(tmp_path.iterdir()) == [path]


def test_check_columns_opens_parquet_too(tmp_path):
    path = parquet(tmp_path, CLEAN, "data.parquet")
    check_columns(spec("features { temp: number }"), path)
    assert 'did you mean "temp"?' in refusal(check_columns, spec("features { tmep: number }"), path)


def starter(kora, tmp_path, columns, *options):
    status, text, notices = kora("init", write(tmp_path, csv_text(columns)), "--target", "state", *options)
    assert status == 0, notices
    spec = parse(text)
    read_training(spec, tmp_path / "data.csv", id)
    return spec, notices


MEASURED = [round(5 + (row * 7 % 23) / 3, 2) for row in range(ROWS)]
BASE = {"x": MEASURED, "state": ["ok", "ill"] * (ROWS // 2)}


def test_init_settles_for_a_spec_that_trains_where_training_would_stop(kora, tmp_path):
    columns = {
        "berth": [*range(1, 19), *range(1, 19), "A", "B", "A", "C"],
        "dose": [*MEASURED[:-1], "n.d."],
        "mixed": [f"{value} {'kg' if row % 3 else 'lb'}" for row, value in enumerate(MEASURED)],
        "rate": [f"{value}%" for value in MEASURED],
    }
    spec, _ = starter(kora, tmp_path, BASE | columns)
    found = {feature.name: (feature.kind, feature.missing, feature.unit) for feature in spec.features}
    assert found["berth"] == ("nominal", (), None)
    assert found["dose"] == ("float32", ("n.d.",), None)
    assert found["rate"] == ("float32", (), "%")
    assert spec.ignore == ("mixed",)


@pytest.mark.parametrize("code", [-200, -9, 999, 0, 999.9, -999.25, 888, 1e20])
def test_init_points_out_a_likely_gap_code(kora, tmp_path, code):
    columns = {
        "chol": [code if row % 9 == 0 else 150 + row for row in range(ROWS)],
        "kids": [0, 1, 2, 3, 4] * 8,
    }
    _, notices = starter(kora, tmp_path, BASE | columns)
    assert f'"chol" has {code} far from its other values' in notices
    assert "kids" not in notices


def test_init_points_out_all_of_a_surveys_gap_codes(kora, tmp_path):
    _, notices = starter(kora, tmp_path, BASE | {"answer": [1, 2, 3, 4, 5, -9, -8, 98, 99, 3] * 4})
    assert "`missing {-9, -8, 98, 99}`" in notices


@pytest.mark.parametrize("name", ["subject", "Device", "recording", "site"])
def test_init_proposes_a_group_and_makes_it_no_feature(kora, tmp_path, name):
    spec, _ = starter(kora, tmp_path, BASE | {name: [row // 5 for row in range(ROWS)]})
    assert (spec.group, list(spec.feature_named)) == (name, ["x"])


def test_init_proposes_a_lone_column_of_many_codes_as_the_group(kora, tmp_path):
    codes = {"pump": [f"P{row // 2:02}" for row in range(ROWS)]}
    assert starter(kora, tmp_path, BASE | codes)[0].group == "pump"
    assert starter(kora, tmp_path, BASE | codes | {"part": codes["pump"]})[0].group is None


def test_init_leaves_out_a_counter_that_stutters(kora, tmp_path):
    spec, notices = starter(kora, tmp_path, BASE | {"RECORD": [0, *range(ROWS - 1)]})
    assert list(spec.feature_named) == ["x"]
    assert "row number" in notices


def test_init_names_the_columns_of_a_file_with_no_header(kora, tmp_path):
    path = write(tmp_path, csv_text(BASE).partition("\n")[2])
    status, _, message = kora("init", path, "--target", "ok")
    assert (status, "--columns" in message) == (1, True)
    spec = parse(kora("init", path, "--target", "state", "--columns", "x,state")[1])
    assert read_training(spec, path, id)[1].rows == ROWS
