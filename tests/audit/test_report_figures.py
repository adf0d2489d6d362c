"""The report's calibration, cut-offs, groups, stability, drift and requirements, against plain recounts."""

import re

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import kora_dsl
from kora_dsl.audit.figure_text import measured
from kora_dsl.audit.report.findings import findings
from kora_dsl.ir import Amount, Requirement
from kora_dsl.ir.figures import Verdict
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows
from tests.audit.labelled_files import noisy_steps, write_csv, write_model
from tests.audit.report_pages import text_of

CARD = """format 2
classifier m
target y {good, bad}
features { a, b: number }
require { roc_auc >= 0.6; recall bad >= 99%; flash <= 900 }
rule p: if a > 0 then bad +2
rule q: if b > 0 then bad +1
vote { cutoff bad 2; scale 1; shift bad 2 }
"""


def loans(count=2000):
    """The card's risks are 12%, 27%, 50% and 73%, and the third is wrong."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, count)).round(4)
    scores = 2 * (a > 0) + (b > 0)
    is_bad = random.random(count) < np.array([0.12, 0.27, 0.8, 0.73])[scores]
    columns = {"a": a, "b": b, "site": random.choice(["x", "z"], count), "y": np.where(is_bad, "bad", "good")}
    return columns, scores, is_bad


def test_a_risk_that_does_not_come_true_is_pointed_out(report):
    columns, scores, is_bad = loans()
    page, risks = report(CARD, columns), 1 / (1 + np.exp(2 - scores))
    assert [line[:2] for line in page.table("calibration-bands")] == [
        [f"{risks[scores == score][0]:.1%}", f"{is_bad[scores == score].mean():.1%}"] for score in range(4)
    ]
    assert page.text("miscalibrated").endswith(
        f"1 band: 50.0% predicted against {is_bad[scores == 2].mean():.1%} observed."
    )
    assert page.text("brier") == f"{brier_score_loss(is_bad, risks):.3f}"
    assert page.text("headline-auc") == f"{roc_auc_score(is_bad, scores):.3f}"


def test_cutoffs_subgroups_and_requirements(report):
    columns, scores, is_bad = loans()
    page = report(CARD, columns, "--by", "site")
    assert [line[2:4] for line in page.table("cutoffs")] == [
        [f"{np.mean(scores[is_bad] >= cut):.1%}", f"{np.mean(scores[~is_bad] < cut):.1%}"] for cut in range(4)
    ]
    assert page.table("cutoffs")[2][0] == "2 (this model)"
    for line, site in zip(page.table("subgroups"), "xz", strict=True):
        rows = columns["site"] == site
        assert line[0] == site and line[2].startswith(f"{np.mean((scores >= 2)[rows] == is_bad[rows]):.1%}")
    assert [line[1:] for line in page.table("requirements")] == [
        [f"{roc_auc_score(is_bad, scores):.4g}", "met"],
        [f"{100 * np.mean(scores[is_bad] >= 2):.4g}%", "MISSED"],
        ["-", "for kora verify to check"],
    ]


def width(cell):
    low, high = (float(end.strip("%")) for end in cell.split()[-3::2])
    return high - low


def test_pasted_rows_do_not_narrow_a_rules_interval(report):
    columns = loans(200)[0]
    pasted = {name: np.tile(column, 8) for name, column in columns.items()}
    once, often = (
        [line[4] for line in report(CARD, one).table("scoring-rules")] for one in (columns, pasted)
    )
    assert once == often and width(once[0]) > 10


def test_it_says_how_rows_were_split_and_gives_each_groups_figure(report, tmp_path):
    columns = noisy_steps(400, noise=0) | {"ward": [f"Ward {row % 20}" for row in range(400)]}
    columns["y"][::20] = np.where(columns["y"][::20] == "high", "low", "high")
    model, data = write_model(tmp_path, "group ward\nrules weighted { budget 2 }", columns)
    page = report(model, data)
    assert page.text("split").startswith("Split by ward")
    accuracies = [float(line[2].strip("%")) for line in page.table("group-figures")]
    assert len(accuracies) == 20 and accuracies[0] < 20 < 80 < accuracies[1]
    assert "Ward 0" not in page.html
    assert report(model, data, "--include-rows").table("group-figures")[0][:2] == ["Ward 0", "20"]


def test_a_true_rule_returns_and_one_that_fits_noise_does_not(report, tmp_path):
    random = np.random.default_rng(0)
    columns = {f"f{n}": random.integers(0, 2, 100) for n in range(40)}
    columns["y"] = np.where(columns["f0"] & (random.random(100) < 0.9), "yes", "no")
    page = report(*write_model(tmp_path, "rules kora { length 1..2; per_class 3 }", columns))
    rules = {line[1]: (line[0], int(line[4].split()[-3])) for line in page.table("scoring-rules")}
    rare = [name for name, count in rules.values() if count < 15]
    assert rules["f0 is no"][1] == 30 and page.table("stability")[0] == ["f0", "yes", "30 of 30"]
    assert [text_of(link) for link in page.element("unstable").iter("a")] == rare != []


def test_a_model_that_found_no_pattern_is_said_to_be_no_better_than_a_guess(report, tmp_path):
    page = report(*write_model(tmp_path, "", noisy_steps(300, noise=0.5)))
    assert "no pattern" in page.text("chance") and "do not show" in page.text("no-better")


def test_a_model_of_normal_rows_gives_its_false_alarms_and_takes_no_new_row_for_normal(
    report, kora, tmp_path
):
    columns = noisy_steps(400)
    del columns["y"]
    data, model = write_csv(tmp_path / "ok.csv", columns), tmp_path / "m.model.kora"
    (spec := tmp_path / "s.kora").write_text('classifier m\ndata "ok.csv"\nrules normal { false_alarms 5% }')
    kora_dsl.train(kora_dsl.load(spec), jobs=1).save(model)
    expected = re.search(r"false alarms +(\S+)", kora("evaluate", spec)[1])[1]
    assert report(model, data).text("false-alarms") == expected
    page = report(model, {name: 9 + column for name, column in columns.items()})
    assert page.element("false-alarms") is None and page.table("answers")[1] == ["unusual", "400", "100.0%"]


def test_cross_validation_is_not_passed_off_as_that_of_refitted_rules(report, kora, tmp_path):
    model, data = write_model(tmp_path, "rules weighted { budget 2 }", noisy_steps(300))
    assert report(model, data).element("other-rules") is None
    edited = re.sub(r"(rule r1: if) .* then", r"\1 c > 0 then", model.read_text())
    for text, expected in [
        (edited, "gives other rules"),
        (re.sub("rules weighted.*", "", edited), "flatter"),
    ]:
        model.write_text(text)
        assert kora("refit", model, data, "--out", tmp_path / "refitted", "--force")[0] == 0
        assert expected in report(tmp_path / "refitted" / "m.model.kora", data).text("summary")


@pytest.mark.parametrize("shift", [0, 3])
def test_new_rows_are_compared_with_the_training_rows(report, tmp_path, shift):
    model, data = write_model(tmp_path, "rules weighted { budget 2 }", noisy_steps(1000))
    columns = noisy_steps(500, seed=1)
    columns["a"] += shift
    del columns["y"]
    page = report(model, columns)
    assert ("Look first at a ," in page.text("drift-verdict")) == ("differ from" in page.text("summary"))
    assert page.text("drift-verdict").startswith("Yes" if shift else "No")
    assert sum(int(line[1]) for line in page.table("answers")) == 500
    assert report(model, data).element("drift") is None
    mixed = {name: np.append(column, noisy_steps(500, 1)[name]) for name, column in noisy_steps(1000).items()}
    mixed["a"][1000:] += shift
    assert report(model, mixed).text("drift-verdict").startswith("Yes" if shift else "No")


def test_an_edited_cut_is_not_taken_for_drift():
    columns = {"x": np.arange(400), "t": np.repeat(["a", "b"], 200)}
    model = str(
        kora_dsl.train(kora_dsl.parse("classifier m; target t; rules weighted { budget 1 }"), columns)
    )
    edited = re.sub(r"(if x \S+) [0-9.]+", r"\1 20", model)
    assert edited != model
    changed = kora_dsl.parse(edited).ir
    assert (
        findings(changed, read_rows(changed, {"x": columns["x"][::2]}, print), Runner(1), False, None).drift
        is None
    )


@pytest.mark.parametrize(
    ("value", "limit", "text"),
    [
        (0.94996, Amount(95, percent=True), "94.996%"),
        (0.95, Amount(95, percent=True), "95%"),
        (0.812345, Amount(0.9), "0.8123"),
        (123456, Amount(4000), "123,456"),
    ],
)
def test_a_near_miss_does_not_look_like_its_limit(value, limit, text):
    assert measured(Verdict(Requirement("accuracy", None, ">=", limit), value, False)) == text
