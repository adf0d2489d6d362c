import csv
import io
import json
from pathlib import Path

import pytest

import kora_dsl

MODEL = "generated/penguins.model.kora"


def output_files():
    return {path.name: path.read_bytes() for path in Path("generated").iterdir()}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


@pytest.fixture
def trained(project, kora):
    status, out, _ = kora("train", "penguins.kora")
    assert status == 0
    return out


def test_train_prints_the_rules_that_it_writes(trained):
    rules = [line for line in Path(MODEL).read_text().splitlines() if line.startswith("rule ")]
    assert rules == [line for line in trained.splitlines() if line.startswith("rule ")] != []
    assert set(output_files()) == {
        f"penguins.{end}" for end in ("model.kora", "c", "h", "py", "sql", "scores.sql", "json")
    }
    assert str(kora_dsl.train(kora_dsl.load("penguins.kora"))) == Path(MODEL).read_text()


def test_compile_needs_only_the_model(trained, kora):
    before = output_files()
    Path("generated").rename("old")
    Path("data").rename("gone")
    assert kora("compile", "old/penguins.model.kora")[0] == 0
    assert output_files() == {name: text for name, text in before.items() if not name.endswith(".kora")}


def test_predict_prints_what_the_api_returns(trained, kora):
    model = kora_dsl.load(MODEL)
    rows = list(csv.DictReader(io.StringIO(kora("predict", MODEL, "data/penguins.csv")[1])))
    records = json.loads(kora("predict", MODEL, "data/penguins.csv", "--json")[1])
    expected = model.predict("data/penguins.csv")
    assert [row["prediction"] or None for row in rows] == [r["prediction"] for r in records] == expected
    assert [int(row["score_Gentoo"]) for row in rows] == model.scores("data/penguins.csv")[:, 2].tolist()
    shares = [float(row["probability_Adelie"] or "nan") for row in rows]
    assert shares == pytest.approx(model.predict_proba("data/penguins.csv")[:, 0], nan_ok=True)
    assert expected[3] is None  # no measurements, and the features are required


def test_predictions_hold_no_formula_and_keep_numbers(project, kora):
    Path("m.kora").write_text(
        'format 1; classifier m; target y {"=1+1", -1, "a,\\"\\nb"}; id who; features { x: integer }\n'
        'always a: if x == 1 then "=1+1"; always b: if x == 2 then -1; always c: if x == 3 then "a,\\"\\nb"'
    )
    Path("d.csv").write_text("who,x\n@SUM(A1),1\n-7,2\n007,3\n")
    rows = list(csv.reader(io.StringIO(kora("predict", "m.kora", "d.csv")[1])))
    assert [row[:2] for row in rows[1:]] == [["'@SUM(A1)", "'=1+1"], ["-7", "-1"], ["007", 'a,"\nb']]


@pytest.mark.parametrize("command", ["check", "train"])
def test_a_misspelt_column_is_shown_in_the_spec_and_nothing_is_lost(trained, kora, command):
    before = output_files()
    edit("penguins.kora", "flipper_length", "flipper_lenght")
    status, out, err = kora(command, "penguins.kora")
    assert (status, out) == (1, "")
    assert "penguins.kora:9:3" in err
    assert 'did you mean "flipper_length_mm"?' in err
    assert output_files() == before


@pytest.mark.parametrize(
    ("old", "new", "changes_rules"),
    [
        ("threshold 0", "threshold 3", True),
        ("rule r1:", "# approved\nrule r1:", False),
        ("emit python, c, sql, json", "emit c", False),
    ],
)
def test_a_model_edited_by_hand_is_kept(trained, kora, old, new, changes_rules):
    edit(MODEL, old, new)
    before = output_files()
    status, _, err = kora("train", "penguins.kora")
    assert (status, output_files()) == (1, before)
    assert "edited by hand" in err
    assert ("predates the edit" in kora("predict", MODEL, "data/penguins.csv")[2]) == changes_rules
    assert kora("train", "penguins.kora", "--force")[0] == 0


def test_code_left_over_from_other_rules_is_named(trained, kora):
    edit("penguins.kora", "emit python, c, sql, json", "emit python, sql, json")
    assert "other rules" not in kora("train", "penguins.kora")[2]
    edit("penguins.kora", "budget 8", "budget 3")
    err = kora("train", "penguins.kora")[2]
    assert err.count("other rules") == 1
    assert "penguins.c holds other rules" in err


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["train", "nothing.kora"], 1, "cannot read nothing.kora"),
        (["train", "data"], 1, "cannot read data"),
        (["train", "penguins.kora", "--data", "nothing.csv"], 1, "nothing.csv"),
        (["train", "penguins.kora", "--out", "penguins.kora/x"], 1, "cannot write"),
        (["train", MODEL], 1, "is a model"),
        (["compile", "penguins.kora"], 1, "is a spec"),
        (["compile", MODEL, "--emit", "rust"], 2, "python, c, c-compact, sql, json"),
        (["train", "penguins.kora", "--jobs", "0"], 2, "at least 1"),
        ([], 2, "usage"),
    ],
)
def test_exit_statuses(trained, kora, arguments, status, says):
    result = kora(*arguments)
    assert result[:2] == (status, "")
    assert says in result[2]


def test_check_warns_and_fails_only_when_strict(project, kora):
    Path("m.kora").write_text(
        "format 1; classifier m; target y {a, b}; features { x: integer }\n"
        "rule never: if x > 5 and x < 3 then a +1\nrule p: if x > 0 then a +1\nrule q: if x < 0 then b +1"
    )
    status, out, _ = kora("check", "m.kora", "--json")
    assert status == 0
    assert [(f["severity"], f["line"]) for f in json.loads(out)["findings"]] == [("warning", 2)]
    assert kora("check", "m.kora", "--strict")[0] == 1


def test_a_fault_of_the_system_names_its_file(project, kora):
    Path("long.kora").write_text(f'classifier c; target y; data "{"x" * 300}"')
    _, _, message = kora("check", "long.kora")
    assert "x" * 300 in message
    assert "Errno" not in message
