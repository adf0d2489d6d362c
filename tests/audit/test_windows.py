"""The tools on a model with signals, against windows that the test cuts for itself."""

import csv
import io
import json

import numpy as np
import pytest

from tests.audit.labelled_files import write_csv
from tests.audit.report_pages import Page

MODEL = """format 2
classifier motor
target y {low, high}
recording run
signals { v: integer -100..100 unit "mV" }
window { length 8; hop 4; rate 2 }
features { top = highest(v) required }
base low +1
rule loud: if top > 50 then high +2
"""
SIZES = {"a": 30, "b": 5, "c": 41}


def recordings():
    random = np.random.default_rng(0)
    runs = [name for name, size in SIZES.items() for _ in range(size)]
    labels = ["high" if row >= 55 else "low" for row in range(len(runs))]
    values = [int(random.integers(-100, 53 if label == "low" else 100)) for label in labels]
    values[13] = 99
    return {"run": runs, "v": values, "y": labels}


def windows(cut=50):
    """By the number of the last row: the recording, the highest sample, the answer and the true class."""
    columns, found, start = recordings(), {}, 0
    for name, size in SIZES.items():
        for end in range(start + 8, start + size + 1, 4):
            top = max(columns["v"][end - 8 : end])
            found[end] = name, top, "high" if top > cut else "low", columns["y"][end - 1]
        start += size
    return found


@pytest.fixture
def files(tmp_path):
    (tmp_path / "m.kora").write_text(MODEL)
    return tmp_path / "m.kora", write_csv(tmp_path / "d.csv", recordings())


def test_predict_prints_a_row_for_each_window(kora, files):
    expected = [[name, end, answer] for end, (name, _, answer, _) in windows().items()]
    header, *rows = csv.reader(io.StringIO(kora("predict", *files)[1]))
    assert header[:3] == ["run", "row", "prediction"]
    assert [[name, int(end), answer] for name, end, answer, *_ in rows] == expected
    records = json.loads(kora("predict", *files, "--json")[1])
    assert [[one["recording"], one["row"], one["prediction"]] for one in records] == expected


def test_explain_takes_the_first_window_that_holds_the_row(kora, files):
    for row, end in [(1, 8), (8, 8), (9, 12), (36, 43)]:
        name, top, answer, _ = windows()[end]
        out = kora("explain", *files, "--row", row)[1]
        own = end - recordings()["run"].index(name)
        assert out.startswith(
            f"The window of rows {end - 7} to {end} (run {name}, its rows {own - 7} to {own}): {answer}"
        )
        assert f"top = {top}  the highest value of v, in mV" in out
    for row in (0, 29, 33, 99):
        status, _, err = kora("explain", *files, "--row", row)
        assert status == 1 and f"holds row {row}" in err


def test_diff_compares_the_windows_that_both_models_have(kora, files, tmp_path):
    (new := tmp_path / "new.kora").write_text(MODEL.replace("> 50", "> 90").replace("hop 4", "hop 2"))
    result = json.loads(kora("diff", files[0], new, "--data", files[1], "--json")[1])["decisions"]
    expected = [(end, now[0]) for end, now in windows(90).items() if now != windows()[end]]
    assert [(one["row"], one["id"]) for one in result["changed"]] == expected != []
    assert result["rows"] == len(windows())
    assert kora("diff", files[0], new, "--fail-on", "interface")[0] == 1


def test_the_report_plots_a_recording_with_its_true_and_decided_classes(kora, files, tmp_path):
    assert kora("report", *files, "--out", tmp_path / "r.html")[0] == 0
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert page.table("definitions") == [["top", "the highest value of v, in mV"]]
    wrong = [end for end, one in windows().items() if one[2] != one[3] == recordings()["y"][end - 8]]
    assert page.row_numbers("misjudged") == wrong != []
    figures = page.element("recordings").findall("figure")
    for figure in figures:
        first = int(figure.find("figcaption").text.split()[1])
        truth, decided = (
            {
                first + int(rect.get("x")) + step: rect[0].text
                for rect in strip
                for step in range(int(rect.get("width")))
            }
            for strip in figure.findall(".//svg")[-2:]
        )
        assert all(recordings()["y"][row - 1] == label for row, label in truth.items())
        ends = [end for end in windows() if end in truth]
        assert [decided[end] for end in ends] == [windows()[end][2] for end in ends] != []
    assert len(figures) == 2
