import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from kora_dsl import vote
from kora_dsl.audit.explain import explain
from kora_dsl.ir import Trained
from kora_dsl.language.hashes import stamped
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from tests.audit.report_pages import Page
from tests.random_models import random_model, random_table

TRIAGE = """format 1
classifier triage
target action {home, refer}
id patient
features { temp: float32 required; age: integer; spo2: integer; ward: nominal {east, west} }
always hypoxia: if spo2 < 85 then refer
base home +2
rule fever: if temp > 39 and age < 2 then refer +5
rule frail: if age > 80 then refer +3
rule hot: if temp >= 36.8 then refer +1
rule away: if ward != east then home +1
rule impossible: if age > 3 and age < 3 then home +1
vote { threshold 1; otherwise abstain }
"""
ROWS = """patient,temp,age,spo2,ward
ann,39.4,1,97,east
bo,36.7,85,97,east
cy,,1,97,east
di,,1,80,east
ed\x1b[2J,36.7,,97,north
"""


@pytest.fixture
def ask(kora, tmp_path):
    def run(row, *options, model=TRIAGE):
        (tmp_path / "m.kora").write_text(model)
        (tmp_path / "d.csv").write_text(ROWS)
        return kora("explain", tmp_path / "m.kora", tmp_path / "d.csv", "--row", row, *options)

    return run


def words(text):
    return " ".join(text.split())


def test_an_explanation_agrees_with_the_vote_on_random_models():
    for seed in range(40):
        model = random_model(seed, full=True)
        table = random_table(model, seed, rows=10)
        outcome, fired = vote.decide(model, table), np.array(list(vote.firings(model, table)))
        for row in range(table.rows):
            found = explain(model, table, row)
            assert found.decision == (*model.classes, None)[outcome.decisions[row]]
            assert [found.scores[label] for label in model.classes] == outcome.scores[row].tolist()
            assert [trial.rule for trial in found.fired] == [
                r for at, r in enumerate(model.all_rules) if fired[at, row]
            ]
            failures = [trial.failures for trial in found.nearest]
            assert failures == sorted(failures) and 0 not in failures


def test_a_vote_shows_the_rules_the_values_and_the_tally(ask):
    status, out, err = ask(1)
    assert status == 0 and "edited" not in err
    assert out.startswith(
        "Row 1 (patient ann): refer\nrefer leads home by 4 points, which is more than the threshold of 1."
    )
    assert "fever: refer +5 yes temp > 39 (temp = 39.4) yes age < 2 (age = 1)" in words(out)
    assert "refer +0 +6 6 home +2 +0 2 Margin 4, threshold 1" in words(out)


@pytest.mark.parametrize(
    ("row", "otherwise", "expected"),
    [
        (
            2,
            "abstain",
            "no answer (the model abstains) refer leads home by 1 point, and the margin must be more",
        ),
        (
            2,
            "class home",
            "than the threshold of 1. The model then gives its fail-safe answer.",
        ),
        (3, "abstain", "temp is required but missing. The model then abstains."),
        (3, "best", "home temp is required but missing. The model then takes the top score."),
        (4, "abstain", "refer The first `always` rule to fire, hypoxia, decides"),
    ],
)
def test_the_reason_is_given(ask, row, otherwise, expected):
    assert expected in words(ask(row, model=TRIAGE.replace("abstain", otherwise))[1])


def test_the_nearest_rules_are_those_that_fail_least(ask):
    result = json.loads(ask(2, "--json")[1])
    assert [rule["name"] for rule in result["nearest"]] == ["hot", "hypoxia", "away", "fever"]
    assert result["nearest"][0]["conditions"] == [
        {"condition": "temp >= 36.8", "feature": "temp", "value": 36.7, "holds": False}
    ]
    assert (result["prediction"], result["reason"], result["scores"]) == (
        None,
        "close",
        {"refer": 3, "home": 2},
    )


def test_gaps_unlisted_values_and_escape_codes_are_spelt_out(ask):
    out = ask(5)[1]
    assert "(age is missing)" in out and "(ward = north, which the model does not list)" in out
    assert "\x1b" not in out and "ed\\x1b[2J" in out


@pytest.mark.parametrize("row", [0, -1, 6])
def test_a_row_outside_the_file_is_an_error(ask, row):
    status, out, err = ask(row)
    assert (status, out) == (1, "")
    assert f"has no row {row}" in err and "1 to 5" in err


def test_a_hand_edit_is_announced(ask):
    model = TRIAGE.replace("id patient", 'trained { rows 9; rules_hash "0" }').replace(
        "+5", "+5 covers {refer 4}"
    )
    _, out, err = ask(1, model=model)
    assert "edited by hand" in err and "before the hand edit, it fired on 4 rows" in out


BODY = """format 2
classifier body
target y {fine, see}
features {
  mass, height: float32 input
  ward: nominal {east, west} required
  bmi = mass / (height * height) required reason "Weight for height"
}
always dead: if bmi > 200 then abstain
always huge: if bmi > 60 then fine
base fine +1
rule heavy: if bmi > 30 then see +3
rule west: if ward != east then see +1
vote { scale 1 }
"""
BODIES = "mass,height,ward\n160,2,east\n80,0,east\n80,2,Stuck\n400,2,east\n900,2,east\n80,2,west\n"


@pytest.fixture
def body(kora, tmp_path):
    def run(command, *options, model=BODY):
        (tmp_path / "m.kora").write_text(model)
        (tmp_path / "d.csv").write_text(BODIES)
        status, out, err = kora(command, tmp_path / "m.kora", tmp_path / "d.csv", *options)
        assert status == 0, err
        return out

    return run


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (1, "bmi = 40 mass / (height * height) (mass = 160, height = 2)"),
        (1, "+3 Weight for height (bmi = 40; best is at most 30)"),
        (
            2,
            "bmi is missing mass / (height * height) (mass = 80, height = 0: a special value, a division",
        ),
        (3, "ward is required but missing (the model does not list this value of ward)"),
        (3, "NO ward != east (ward = Stuck, which the model does not list, so it counts as missing)"),
        (5, "dead: always no answer"),
        (5, "The first `always` rule to fire, dead, decides before any vote: bmi is over 200."),
    ],
)
def test_computed_features_and_unlisted_values_are_explained(body, row, expected):
    assert expected in words(body("explain", "--row", row))


@pytest.mark.parametrize(
    ("otherwise", "rows"), [("abstain", [1, 6]), ("class see", [1]), ("best", [1, 2, 3, 6])]
)
def test_probabilities_stand_only_where_the_points_decided(body, otherwise, rows):
    model = BODY.replace("scale 1", f"scale 1; otherwise {otherwise}")
    expected = [row in rows for row in range(1, 7)]
    table = csv.DictReader(io.StringIO(body("predict", model=model)))
    assert [(row["probability_fine"], row["probability_see"]) != ("", "") for row in table] == expected
    assert [
        bool(row["probabilities"]) for row in json.loads(body("predict", "--json", model=model))
    ] == expected
    assert ["%" in body("explain", "--row", row, model=model) for row in range(1, 7)] == expected


def test_it_says_what_was_unusual(body):
    model = (
        "format 2\nclassifier m\nrules normal\nfeatures { mass, height: number }\n"
        "rule a: if mass not in [50, 120] then unusual +1\nrule b: if mass > 300 then unusual +2\n"
        "rule c: if height not in [1, 2] then unusual +1\nvote { cutoff unusual 2 }"
    )
    assert (
        "unusual takes 2 or more. What was unusual +3 mass (mass = 400; usual is 50 to 120) Rules"
        in words(body("explain", "--row", 4, model=model))
    )


def test_edited_points_give_no_probabilities(body, tmp_path):
    model = format_classifier(stamped(replace(parse(BODY), trained=Trained(6))))
    assert "probability_see" in body("predict", model=model)
    edited = model.replace("see +3", "see +9")
    assert "probability" not in body("predict", model=edited) + body("predict", "--json", model=edited)
    assert "No probabilities: its points were edited" in body("explain", "--row", 1, model=edited)
    body("report", "--out", tmp_path / "r.html", model=edited)
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert json.loads(page.element("model").text)["scale"] is None
    assert "Risk" not in page.text("card") and "gives no probabilities" in page.text("summary")
