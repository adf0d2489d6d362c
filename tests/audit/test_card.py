"""The card is added up from its printed text alone, as a person would."""

import csv
import io
import math
import re
from dataclasses import replace

import numpy as np
import pytest

import kora_dsl
from kora_dsl import vote
from kora_dsl.audit.report import render_report
from kora_dsl.cli.card import card_text
from kora_dsl.ir import Kind
from kora_dsl.ir.card import event_of
from kora_dsl.language.printer import format_classifier
from kora_dsl.runner import Runner
from tests.audit.report_pages import Page
from tests.audit.small_models import EVERY_ROW, model_of, small_model
from tests.random_models import random_model, random_table, rows_of

COMPARISONS = {"at most": float.__le__, "under": float.__lt__, "over": float.__gt__, "at least": float.__ge__}


def says(words, feature, value):
    """Whether the words hold of the value."""

    def place(text):
        if feature.kind is Kind.FLAG:
            return float(str(text).lower() in ("true", "1", "yes"))
        if not feature.kind.is_numeric:
            return float(feature.values.index(text)) if text in feature.values else -1.0
        return float(np.float32(text)) if feature.kind is Kind.FLOAT32 else float(text)

    if feature.is_closed and value not in feature.values:
        value = None
    if words.startswith("missing") or value is None:
        return words.startswith("missing") and value is None
    if words in ("yes", "no"):
        return value == (words == "yes")
    if listed := re.findall("“(.*?)”", words):
        return (place(value) in map(place, listed)) != words.startswith(("not ", "none of"))
    tests = re.findall(rf"({'|'.join(COMPARISONS)}) (\S+)", words)
    if whole := re.fullmatch(r"([-+\d.]\S*|inf)(?: to (\S+)| or (less|more))?", words):
        tests = [("at least", whole[1])] * (whole[3] != "less")
        tests += [("at most", whole[2] or whole[1])] * (whole[3] != "more")
    if place(value) in map(place, feature.special) and (tests or words == "any number"):
        return False
    results = [COMPARISONS[word](place(value), place(cut)) for word, cut in tests]
    return any(results) if words.startswith("either") else all(results)


def add_up(model, lines, row):
    """The lines are (words, points), or a heading alone."""
    (_, *start), *lines = lines
    sections = {}
    for words, *points in lines:
        if points:
            list(sections.values())[-1].append((words, points))
        else:
            sections[words] = []
    earned = [
        points
        for words, points in sections.pop("Joint rules", [])
        if all(
            says(predicate, model.feature_named[name], row[name])
            for name, predicate in re.findall(r"(\w+) is (.*?)(?= and \w+ is |$)", words)
        )
    ]
    for name, bands in sections.items():
        fitting = [band for band in bands if says(band[0], model.feature_named[name], row[name])]
        assert len([words for words, _ in fitting if words != "any other value"]) <= 1
        earned.append(fitting[0][1])
    given = [[int(line[at]) for line in earned if line[at] != "none"] for at in range(len(start))]
    combine = (lambda points: max(points, default=0)) if model.vote.strongest else sum
    return [int(first) + combine(points) for first, points in zip(start, given, strict=True)]


def printed_tables(model):
    paragraphs = re.sub(r"\n\n(Joint rules).*", r"\n\1", card_text(model)).split("\n\n")
    tables = [[re.split(r"\s{2,}", line.strip()) for line in text.splitlines()[1:]] for text in paragraphs]
    return tables[next(at for at, table in enumerate(tables) if table and table[0][0] == "Start") :]


def span_of(text):
    ends = [float(end.strip("<>%")) for end in text.split(" to ")]
    return ends[0], ends[-1]


def check_card(model, table):
    """Gives whether the card has a single score."""
    outcome, (lines, *risks) = vote.decide(model, table), printed_tables(model)
    rows = rows_of(model, table)
    for name in (feature.name for feature in model.needed_computed):
        for row, value in zip(rows, table.columns[name].tolist(), strict=True):
            row[name] = None if math.isnan(value) else value
    totals = np.array([add_up(model, lines, row) for row in rows])
    if not risks:
        assert totals.tolist() == outcome.scores.tolist()
        return False
    event = model.class_codes[re.search(r"speaks for (.*)\.", card_text(model))[1]]
    own, other = outcome.scores[:, event], outcome.scores[:, 1 - event]
    only_event_scores = all(
        label == model.classes[event] or not points for rule in model.rules for label, points in rule.points
    )
    assert totals[:, 0].tolist() == (own if only_event_scores else own - other).tolist()
    for row in np.flatnonzero(np.isin(outcome.reasons, (vote.Reason.VOTE, vote.Reason.CLOSE))):
        ((_, *risk, answer),) = [
            line for line in risks[0] if span_of(line[0])[0] <= totals[row, 0] <= span_of(line[0])[1]
        ]
        assert answer == (*model.classes, "no answer")[outcome.decisions[row]]
        if risk == ["-"]:
            assert np.isnan(vote.probabilities(model, outcome)[row]).all()
        elif risk:
            low, high = span_of(risk[0])
            assert low - 0.11 <= 100 * vote.probabilities(model, outcome)[row, event] <= high + 0.11
    return True


def test_the_printed_card_adds_up_to_the_models_score_on_every_row():
    models = [random_model(seed, awkward=False, full=True) for seed in range(120)]
    single = [check_card(model, random_table(model, 0, 40)) for model in models]
    assert 20 < sum(single) < 100


def test_it_adds_up_with_special_values_and_cutoffs():
    rows = EVERY_ROW.take(np.arange(0, EVERY_ROW.rows, 23))
    assert sum(check_card(small_model(seed), rows) for seed in range(80)) > 20


def test_the_scaled_score_doubles_the_odds_as_asked(kora, tmp_path):
    model = model_of(
        "rules scorecard { event b; scaling 600 odds 50 double 20 }\nbase b -9\n"
        "rule p: if x > 2 then b +4\nrule q: if y > 2 then b +3\nvote { cutoff b -2; scale 0.4 }"
    )
    (tmp_path / "m.kora").write_text(format_classifier(model))
    (tmp_path / "d.csv").write_text("x,y\n0,0\n3,0\n0,3\n3,3\n")
    card = {line[0]: line[1:] for line in printed_tables(model)[1]}
    for row in csv.DictReader(io.StringIO(kora("predict", tmp_path / "m.kora", tmp_path / "d.csv")[1])):
        odds = float(row["probability_a"]) / float(row["probability_b"])
        assert int(row["scaled_score"]) == round(600 + 20 * math.log2(odds / 50))
        risk = f"{float(row['probability_b']):.1%}"
        assert card[row["score_b"]] == [row["scaled_score"], risk, row["prediction"]]


def test_the_report_shows_the_card_that_the_terminal_does():
    for seed in range(12):
        model = random_model(seed, awkward=False, full=True)
        table, (lines, *risks) = random_table(model, seed), printed_tables(model)
        page = Page(render_report(model, table, Runner(1)))
        assert [list(filter(None, line)) for line in page.table("card-points")] == lines
        if risks:
            shown = page.table("card-scores")
            assert [line[0] for line in shown] == [line[0] for line in risks[0]] or model.scale is None
            scored = np.isin(vote.decide(model, table).reasons, (vote.Reason.VOTE, vote.Reason.CLOSE))
            assert sum(int(line[-2]) for line in shown) == scored.sum()


def test_scattered_rules_become_one_features_bands():
    model = model_of(
        "base a +1\nrule p: if x <= 2 then a +3\nrule q: if x > 5 then b +2\n"
        "rule r: if x in (2, 4] then a +3\n"
        "rule s: if x is missing then b +1\nvote { scale 0.5 }"
    )
    lines, risks = printed_tables(model)
    assert lines == [
        ["Start", "-1"], ["x"], ["at most 4", "-3"], ["over 4 and at most 5", "0"], ["over 5", "+2"],
        ["missing", "+1"],
    ]  # fmt: skip
    assert [line[0] for line in risks] == ["-4", "-1", "0", "1"]
    assert span_of(risks[0][1])[0] == pytest.approx(100 / (1 + math.exp(2)), abs=0.05)


def test_the_event_of_a_trained_model_is_the_rare_class_whichever_its_rules_name():
    rows = {"x": list(range(200)), "t": ["a"] * 40 + ["b"] * 160}
    model = kora_dsl.train(kora_dsl.parse("classifier m; target t; rules weighted { budget 1 }"), rows).ir
    for label in "ab":
        rules = tuple(replace(rule, points=((label, 5),)) for rule in model.rules)
        assert event_of(replace(model, rules=rules)) == "a"


def test_the_event_is_the_class_that_costs_most_to_miss():
    assert event_of(model_of("rule r: if f then a +1\nvote { cost a 2; cost b 9 }")) == "b"


def test_a_scale_near_zero_gives_even_risks():
    assert "50.0%" in card_text(model_of("rule r: if f then b +1\nvote { scale 1e-320 }"))
