import re
from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

import kora_dsl
from kora_dsl import seal
from kora_dsl.audit.wording import predicate
from kora_dsl.language.parser import parse
from tests.audit.labelled_files import noisy_steps, write_csv, write_model
from tests.audit.report_pages import text_of

KORA = "rules kora { per_class 2; length 1..2 }"
BY_HAND = """format 1
classifier clinic
target y {well, ill, grave}
id patient
features {
  temp: number
  age: integer 0..120 required
  ward: nominal {east, west}
  pain: ordinal {none < some < much}
  shoe: number
}
always shock: if temp < 34 then grave
base well +1
rule fever: if temp > 38 and age in [18, 65) then ill +2, well -1
rule sore: if pain >= some and ward != east then grave +1
rule blank: if temp is missing then well -2
"""
TWIN = {
    "shock": lambda row: row["temp"] != "" and row["temp"] < 34,
    "fever": lambda row: (
        row["temp"] != "" and row["temp"] > 38 and row["age"] != "" and 18 <= row["age"] < 65
    ),
    "sore": lambda row: row["pain"] != "none" and row["ward"] in ("west", "north"),
    "blank": lambda row: row["temp"] == "",
}
FAVOURED = {"shock": {"grave"}, "fever": {"ill"}, "sore": {"grave"}, "blank": {"ill", "grave"}}


def twin_answer(row):
    fever, sore, blank = (TWIN[name](row) for name in ("fever", "sore", "blank"))
    scores = {"well": 1 - fever - 2 * blank, "ill": 2 * fever, "grave": sore}
    first, second, _ = sorted(scores, key=scores.get, reverse=True)
    is_clear = scores[first] > scores[second] and row["age"] != ""
    return "grave" if TWIN["shock"](row) else first if is_clear else None


def patients(count):
    random = np.random.default_rng(0)
    return {
        "patient": [f"secret-{n}" for n in range(count)],
        "temp": ["" if n % 9 == 0 else float(t) for n, t in enumerate(random.normal(37, 2, count).round(6))],
        "age": ["" if n % 31 == 0 else int(age) for n, age in enumerate(random.integers(0, 100, count))],
        "ward": random.choice(["east", "west", "north", ""], count).tolist(),
        "pain": random.choice(["none", "some", "much"], count).tolist(),
        "shoe": random.normal(40, 3, count).round(6).tolist(),
        "y": random.choice(["well", "ill", "grave"], count).tolist(),
    }


def as_rows(columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def test_each_rules_evidence_equals_a_plain_recount(report):
    page, rows = report(BY_HAND, patients(900)), as_rows(patients(900))
    scorecard = page.table("always-rules") + page.table("scoring-rules")
    assert [line[0] for line in scorecard] == list(TWIN)
    for name, _, _, coverage, precision in scorecard:
        labels = Counter(row["y"] for row in rows if TWIN[name](row))
        fired, right = labels.total(), sum(labels[label] for label in FAVOURED[name])
        interval = binomtest(right, fired).proportion_ci(method="wilson")
        assert coverage.startswith(f"{fired} rows ({fired / 900:.1%})")
        assert all(f"{label} {count}" in coverage for label, count in labels.items())
        assert precision.startswith(f"{right / fired:.1%}")
        assert precision.endswith(f"{interval.low:.1%} to {interval.high:.1%}")
    assert scorecard[1][1:3] == ["temp is over 38 and age is at least 18 and under 65", "+2 ill -1 well"]
    assert "not well" in scorecard[3][4]


@pytest.mark.parametrize(("points", "side"), [("ill +1, well -9", "not well"), ("ill +9, well -1", "ill")])
def test_precision_is_measured_across_the_widest_step_in_the_points(report, points, side):
    page, rows = report(BY_HAND.replace("ill +2, well -1", points), patients(200)), as_rows(patients(200))
    right = [row["y"] != "well" if "not" in side else row["y"] == "ill" for row in rows if TWIN["fever"](row)]
    assert page.table("scoring-rules")[0][4].startswith(f"{np.mean(right):.1%} {side} ")


def test_the_listed_rows_and_the_confusion_matrix_equal_a_plain_recount(report):
    page, rows = report(BY_HAND, patients(900)), as_rows(patients(900))
    for name, is_listed in {
        "misjudged": lambda row: twin_answer(row) not in (None, row["y"]),
        "uncovered": lambda row: not any(fires(row) for fires in TWIN.values()),
        "abstained": lambda row: twin_answer(row) is None,
    }.items():
        expected = [number for number, row in enumerate(rows, 1) if is_listed(row)]
        assert page.row_numbers(name) == expected
        assert page.text(f"{name}-count") == str(len(expected))
    pairs, classes = Counter((row["y"], twin_answer(row)) for row in rows), ["well", "ill", "grave"]
    assert page.table("confusion") == [
        [truth, *(str(pairs[truth, answer]) for answer in [*classes, None])] for truth in classes
    ]
    assert page.text("headline-accuracy") == f"{sum(pairs[label, label] for label in classes) / 900:.1%}"


def test_the_grade_plots_equal_a_plain_recount(report):
    page, rows = report(BY_HAND, patients(900)), as_rows(patients(900))
    plots = {text_of(plot[0]): plot[1:] for plot in page.root.iterfind(".//table[@class='grades']")}
    grade_of = {
        "temp": lambda x: "under 34" if x < 34 else "34 to 38" if x <= 38 else "over 38",
        "age": lambda x: "under 18" if x < 18 else "at least 18 and under 65" if x < 65 else "at least 65",
        "ward": lambda x: "(any other value)" if x == "north" else x,
        "pain": lambda x: "under some" if x == "none" else "at least some",
    }
    assert [bar[2].text for bar in plots.pop("shoe")] == ["225"] * 4
    assert set(plots) == set(grade_of)
    for name, bars in plots.items():
        expected = Counter(
            ("(missing)" if row[name] == "" else grade_of[name](row[name]), row["y"]) for row in rows
        )
        shown = {
            (bar[0].text, label): int(count)
            for bar in bars
            for label, count in map(str.split, bar.find(".//title").text.split(", "))
        }
        assert shown == expected
        assert sum(int(bar[2].text) for bar in bars) == 900


def test_each_strip_of_the_cover_plot_has_the_area_of_its_rule(report):
    page, rows = report(BY_HAND, patients(300)), as_rows(patients(300))  # a column for each row
    strips = page.root.find(".//div[@class='cover']").findall("svg")[1:]
    areas = {
        strip.get("aria-label").split(" covers")[0]: sum(
            (10 - int(top)) * int(width)
            for path in strip
            for top, width in re.findall(r"V(\d+)h(\d+)", path.get("d"))
        )
        for strip in strips
    }
    expected = {name: 10 * sum(map(fires, rows)) for name, fires in TWIN.items()}
    assert areas == expected | {"No rule": 10 * len(page.row_numbers("uncovered"))}


def test_it_names_informative_and_unused_features(report):
    page = report(BY_HAND, patients(50))
    assert dict(page.table("informative"))["ill"] == "temp , age"
    assert page.text("unused") == "shoe"
    assert "written by hand" in page.text("summary")


def test_it_shows_what_a_check_of_the_rules_finds(report):
    summary = report(BY_HAND + "rule idle: if age > 9 and age < 5 then ill +1", patients(50)).text("summary")
    assert "idle" in summary


def test_rows_appear_only_when_asked_for(report):
    columns = patients(200)
    values = [str(value) for name in ("patient", "temp", "shoe") for value in columns[name] if value != ""]
    private = report(BY_HAND, columns).html
    assert not [value for value in [*values, "north"] if value in private]
    shown = report(BY_HAND, columns, "--include-rows").table("row-values")
    assert len(shown) > 100
    for number, *cells in shown:
        row = as_rows(columns)[int(number) - 1]
        answer = twin_answer(row) or "(no answer)"
        assert cells == [
            row["patient"],
            row["y"],
            answer,
            *(str(row[name]) for name in ("temp", "age", "ward", "pain")),
        ]


def test_without_labels_it_claims_no_accuracy(report):
    columns = patients(200)
    del columns["y"]
    page = report(BY_HAND, columns)
    assert page.element("headline-accuracy") is page.element("misjudged-count") is None
    assert "nothing here says whether the model is right" in page.text("summary")
    assert page.table("scoring-rules")[2][3:] == ["23 rows (11.5%)"]


@pytest.mark.parametrize(("kind", "count"), [("importance", "3 rows"), ("counts", "4 rows")])
def test_counts_are_rows_or_a_tallys_and_shares_honour_weights(report, kind, count):
    columns = {"temp": [39, 39, 39, 36], "age": [30] * 4, "ward": ["east"] * 4, "pain": ["none"] * 4}
    columns |= {"y": ["ill", "well", "grave", "ill"], "w": [3, 1, 0, 4]}
    page = report(BY_HAND.replace("id patient", f"weight w {kind}"), columns)
    *_, coverage, precision = page.table("scoring-rules")[0]
    assert (coverage[:6], precision[:5], page.text("headline-accuracy")) == (count, "75.0%", "37.5%")


@pytest.mark.parametrize("method", [KORA, "rules coral", "rules weighted { budget 6 }"])
def test_training_rows_give_cross_validated_figures_and_no_rule_interval(report, kora, tmp_path, method):
    model, data = write_model(tmp_path, method, noisy_steps(2000))
    page = report(model, data)
    accuracy = re.search(
        r"^accuracy +(\S+) +95% interval (.*)", kora("evaluate", tmp_path / "spec.kora")[1], re.M
    )
    assert page.text("headline-accuracy") == accuracy[1]
    assert accuracy[2] in page.text("summary")
    assert page.root.find(".//*[@class='interval']") is None
    assert (page.element("shuffled") is None) == ("weighted" in method)
    assert (page.element("capacity") is None) == (method != KORA)
    recorded = re.findall(r"covers \{(.*)\}", model.read_text())
    for covers, line in zip(recorded, page.table("scoring-rules"), strict=True):
        counts = [pair for pair in covers.split(", ") if not pair.endswith(" 0")]
        assert all(pair in line[3].replace(",", "") for pair in counts)

    on_new_rows = report(model, noisy_steps(300, seed=1))
    assert "300 new rows" in on_new_rows.text("summary")
    assert len(on_new_rows.root.findall(".//*[@class='interval']")) == len(recorded)


def test_it_owns_up_to_an_edit_and_recounts(report, tmp_path):
    model, data = write_model(tmp_path, KORA, noisy_steps(400))
    model.write_text(re.sub(r"rule r1: if .* then", "rule r1: if c is present then", model.read_text()))
    page = report(model, data)
    assert "edited by hand" in page.text("summary")
    assert "does not measure the edit" in page.text("summary")
    assert page.table("scoring-rules")[0][3].startswith("400 rows")
    assert "promises nothing" in page.text("capacity")


def test_training_rows_that_cannot_be_cross_validated_are_said_to_flatter(report, tmp_path):
    columns = noisy_steps(400)
    model, _ = write_model(tmp_path, KORA, columns)
    del columns["c"]
    page = report(model, columns)
    assert "the figures flatter the model" in page.text("summary")
    assert "interval:" not in page.text("summary")


def test_the_same_inputs_give_the_same_sealed_bytes(report, tmp_path):
    model, data = write_model(tmp_path, KORA, noisy_steps(1000))
    html = report(model, data, "--jobs", 1).html
    assert html == seal.sealed(html) == report(model, data, "--jobs", 3).html
    assert str(tmp_path) not in html


def test_it_replaces_no_input_and_no_foreign_file(kora, tmp_path):
    (model := tmp_path / "m.kora").write_text(BY_HAND)
    (notes := tmp_path / "notes.html").write_text("mine")
    data = write_csv(tmp_path / "rows.csv", patients(20))
    assert kora("report", model, data, "--out", data, "--force")[0] == 1
    assert kora("report", model, data, "--out", notes)[0] == 1
    assert notes.read_text() == "mine"
    assert kora("report", model, data, "--out", notes, "--force")[0] == 0
    assert notes.read_text(encoding="utf-8").startswith("<!DOCTYPE html>")


def test_a_hundred_thousand_mostly_misjudged_rows_take_under_two_megabytes(report):
    random = np.random.default_rng(0)
    names, classes = [f"x{n}" for n in range(12)], [f"k{n}" for n in range(40)]
    cuts = ", ".join(str(cut) for cut in range(1, 30))
    model = (
        f"format 1\nclassifier m\ntarget y {{{', '.join(classes)}}}\n"
        f"features {{ {', '.join(names)}: integer grades cuts({cuts}) }}\n"
        + "".join(f"rule r{n}: if x{n % 12} > 29 and x{n % 11} > 28 then k{n % 40} +1\n" for n in range(80))
        + "vote { otherwise best }"
    )
    columns = {name: random.integers(0, 31, 100_000).tolist() for name in names}
    page = report(model, columns | {"y": random.choice(classes, 100_000).tolist()})
    assert len(page.html.encode()) < 2_000_000
    assert int(page.text("misjudged-count").replace(",", "")) > 90_000
    assert (
        sum(float(cell.replace(",", "")) for line in page.table("confusion") for cell in line[1:]) == 100_000
    )


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("x <= 1", "x is at most 1"),
        ("x in (1, 2]", "x is over 1 and at most 2"),
        ("x not in (1, 2]", "x is either at most 1 or over 2"),
        ("x not in [1, 2)", "x is either under 1 or at least 2"),
        ("x != 3", "x is not “3”"),
        ("x in {1, 3}", "x is one of “1”, “3”"),
        ("x not in {1, 3}", "x is none of “1”, “3”"),
        ("x is present", "x is present"),
        ("f", "f is yes"),
        ("not f", "f is no"),
    ],
)
def test_conditions_are_put_in_plain_words(condition, words):
    model = parse(
        f"format 1\nclassifier m\ntarget y {{a, b}}\nfeatures {{ x: integer; f: flag }}\n"
        f"rule r: if {condition} then a +1"
    )
    (parsed,) = model.rules[0].conditions
    assert f"{parsed.feature} {predicate(parsed)}" == words


def test_five_thousand_rules_are_all_there_in_under_two_megabytes(report):
    random = np.random.default_rng(0)
    names = [f"sensor_{n}" for n in range(20)]
    rules = [(random.choice(names, 3, replace=False), random.integers(0, 9, 3)) for _ in range(5000)]
    model = f"format 1\nclassifier m\ntarget y {{ok, fault}}\nfeatures {{ {', '.join(names)}: float32 }}\n"
    for number, rule in enumerate(rules):
        conditions = " and ".join(f"{name} > {cut}.5" for name, cut in zip(*rule, strict=True))
        model += f"rule r{number}: if {conditions} then fault +1\n"
    columns = {name: random.integers(0, 10, 200) for name in names} | {
        "y": random.choice(["ok", "fault"], 200)
    }
    page = report(model, columns)
    assert len(page.html.encode()) < 2_000_000
    scorecard = page.table("scoring-rules") + page.table("further-rules")
    for line, rule in zip(scorecard, rules, strict=True):
        fired = np.all([columns[name] > cut for name, cut in zip(*rule, strict=True)], axis=0)
        assert line[1] == " and ".join(f"{name} is over {cut}.5" for name, cut in zip(*rule, strict=True))
        assert line[3].startswith(f"{fired.sum()} row")


def test_the_summary_gives_each_classs_recall(report):
    page, rows = report(BY_HAND, patients(300)), as_rows(patients(300))
    for label, recall, missed in page.table("recall"):
        caught = [twin_answer(row) == label for row in rows if row["y"] == label]
        assert (recall, missed) == (f"{np.mean(caught):.1%}", f"{caught.count(False)} of {len(caught)}")


def test_each_heading_over_figures_says_which_rows_they_come_from(report, tmp_path):
    model, data = write_model(tmp_path, KORA, noisy_steps(400))
    for rows, held_out, counted in [
        (data, "cross-validated", "on the training rows"),
        (noisy_steps(300, seed=1), "on the new rows", "on the new rows"),
    ]:
        page = report(model, rows)
        for sections, expected in [("summary accuracy", held_out), ("rules coverage features", counted)]:
            for section in sections.split():
                assert {one.text for one in page.element(section).iterfind(".//*[@class='basis']")} == {
                    expected
                }


def test_an_overriding_rule_that_decided_no_row_is_pointed_out(report):
    extra = "always ancient: if age > 110 then ill\nalways icy: if temp < 33 then ill\n"
    extra += "always cold: if temp < 33 then grave\n"
    page = report(BY_HAND + extra, patients(300))
    links = {link.get("href"): text_of(link) for link in page.element("untested").iter("a")}
    assert list(links.values()) == ["ancient", "icy"]
    assert all(page.text(href[1:]).startswith(name) for href, name in links.items())
    assert report(BY_HAND, patients(300)).element("untested") is None
    assert "not checked against chance" in page.text("chance")


@pytest.mark.parametrize("method", [KORA, "rules weighted { budget 2 }"])
def test_no_value_of_a_column_that_no_rule_names_reaches_the_report(report, tmp_path, method):
    columns, random = noisy_steps(600, noise=0), np.random.default_rng(1)
    columns["address"] = [f"{number} Elm Street" for number in random.integers(0, 20, 600)]
    columns["salary"] = random.integers(731_900, 731_910, 600)
    model, data = write_model(tmp_path, method, columns)
    assert not {"address", "salary"} & kora_dsl.load(model).ir.used_names
    for options in ([], ["--include-rows"]):
        assert not re.search("Elm Street|73190", report(model, data, *options).html)
