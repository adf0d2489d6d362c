import csv
import io
import json
import runpy
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.reasons import top_reasons
from kora_dsl.ir.card import event_of
from kora_dsl.ir.reasons import reason_codes
from kora_dsl.table.table import Table
from tests.audit.small_models import EVERY_ROW, VALUES, model_of, small_model

LOANS = """format 2
classifier loans
target y {good, bad}
features { debt, income: number; age: integer required; late: flag }
always fraud: if debt > 99 then bad
rule a: if debt > 5 then bad +3
rule b: if income > 10 then bad -4
rule c: if income > 5 then bad -1
rule d: if age < 25 then bad +3
rule e: if late and age < 30 then bad +1
"""
ROWS = "debt,income,age,late\n9,7,20,no\n0,20,50,no\n9,20,20,yes\n100,0,20,no\n9,0,,no\n"


def scale_of(feature):
    values = VALUES[feature.name][: -1 if feature.is_closed else None]
    return [value for value in values if str(value) not in feature.special]


def saving(model, name, signs):
    """By trying the feature at every value of its scale, with the row's other values as they are."""
    values = scale_of(model.feature_named[name])
    tables = [{**EVERY_ROW.columns, name: np.full(EVERY_ROW.rows, float(value))} for value in values]
    own, *others = (
        vote.decide(model, replace(EVERY_ROW, columns=one)).scores @ signs
        for one in [EVERY_ROW.columns, *tables]
    )
    return own - np.min(others, axis=0)


def with_one_reason(model):
    return replace(model, features=tuple(replace(feature, reason="All") for feature in model.features))


def words_for(feature, value):
    if np.isnan(value) or (feature.is_closed and value == len(feature.values)):
        return f"{feature.name} is missing"
    return f"{feature.name} is {value:g}" if f"{value:g}" in feature.special else feature.name


def test_a_reason_costs_what_the_best_value_of_its_feature_would_save():
    seen = Counter()
    for model in map(small_model, range(120)):
        if (event := event_of(model)) is None:
            continue
        outcome, signs = vote.decide(model, EVERY_ROW), [1 if c == event else -1 for c in model.classes]
        savings = {name: saving(model, name, signs) for name in VALUES}
        words, costs = top_reasons(model, EVERY_ROW, outcome, 2)
        for row in range(0, EVERY_ROW.rows, 7):
            pairs = [
                (words_for(f, EVERY_ROW.columns[f.name][row]), savings[f.name][row]) for f in model.features
            ]
            is_scored = outcome.reasons[row] in (vote.Reason.VOTE, vote.Reason.CLOSE)
            ranked = sorted(pairs, key=lambda pair: -pair[1])[:2]
            expected = [pair if is_scored and pair[1] > 0 else (None, 0) for pair in ranked]
            assert list(zip(words[row], costs[row], strict=True)) == expected
            seen[expected[0][0]] += 1
    assert {"n", "c", "n is -7", "n is 3", "x is missing"} <= set(seen)


def test_features_with_the_same_words_cost_what_their_best_values_would_save_together():
    joined = 0
    for model in map(with_one_reason, map(small_model, range(120))):
        if (event := event_of(model)) is None:
            continue
        outcome, signs = vote.decide(model, EVERY_ROW), [1 if c == event else -1 for c in model.classes]
        scales = {name: scale_of(model.feature_named[name]) for name in model.used_names}
        totals = []
        for values in product(*scales.values()):
            columns = dict(EVERY_ROW.columns)
            for name, value in zip(scales, values, strict=True):
                columns[name] = np.where(np.isin(columns[name], scales[name]), value, columns[name])
            totals.append(vote.decide(model, replace(EVERY_ROW, columns=columns)).scores @ signs)
        is_scored = np.isin(outcome.reasons, (vote.Reason.VOTE, vote.Reason.CLOSE))
        words, costs = top_reasons(model, EVERY_ROW, outcome, 4)
        expected = (outcome.scores @ signs - np.min(totals, axis=0)) * is_scored
        assert (costs * (words == "All")).sum(axis=1).tolist() == expected.tolist()
        joined += any(len(code.features) > 1 for code in reason_codes(model))
    assert joined >= 10


def test_a_long_chain_of_features_with_the_same_words_stays_small():
    names = [f"x{number}" for number in range(30)]
    rules = (f"rule r{a}: if {a} > 1 and {b} > 2 then b +1" for a, b in pairwise(names))
    model = model_of("\n".join(rules), f'{", ".join(names)}: number reason "All"')
    table = Table(1, {name: np.array([5.0]) for name in names})
    assert top_reasons(model, table, vote.decide(model, table), 1)[1].tolist() == [[29]]


def test_predict_prints_reasons(kora, tmp_path):
    (model := tmp_path / "m.kora").write_text(LOANS)
    (data := tmp_path / "d.csv").write_text(ROWS)
    expected = [["income", "debt", "age"], [], ["age", "debt", "late"], [], []]
    rows = csv.DictReader(io.StringIO(kora("predict", model, data, "--reasons", 3)[1]))
    assert [[text for n in "123" if (text := row[f"reason_{n}"])] for row in rows] == expected
    assert [
        r["reasons"] for r in json.loads(kora("predict", model, data, "--reasons", 3, "--json")[1])
    ] == expected
    model.write_text(LOANS.replace("debt, income: number", 'debt, income: number reason "Money, in and out"'))
    first = next(csv.DictReader(io.StringIO(kora("predict", model, data, "--reasons", 2)[1])))
    assert (first["reason_1"], first["reason_2"]) == ("Money, in and out", "age")
    model.write_text(LOANS.replace("{good, bad}", "{good, bad, ugly}"))
    status, out, err = kora("predict", model, data, "--reasons", 3)
    assert (status, out) == (1, "") and "single score" in err


JOINED = """format 2
classifier joined
target y {good, bad}
features { a: number reason "Money"; b: integer 0..9 special {-8} reason "Money"; c: number }
rule ab: if a > 1 and b > 1 then bad +3
rule b: if b > 5 then bad +2
rule c: if c > 1 then bad +4
"""


def test_generated_code_counts_a_rule_once_that_joins_features_with_the_same_words(kora, tmp_path):
    (model := tmp_path / "m.kora").write_text(JOINED)
    rows = [(2, 2, 2), (2, 6, 2), (None, 6, 0), (2, -8, 0)]
    expected = [["c", "Money"], ["Money", "c"], ["Money"], []]
    assert kora("compile", model, "--emit", "python,sql", "--out", tmp_path)[0] == 0
    reasons = runpy.run_path(str(tmp_path / "joined.py"))["reasons"]
    assert [reasons(dict(zip("abc", row, strict=True))) for row in rows] == expected
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE joined (a REAL, b INTEGER, c REAL)")
        database.executemany("INSERT INTO joined VALUES (?, ?, ?)", rows)
        found = database.execute((tmp_path / "joined.scores.sql").read_text()).fetchall()
    assert [list(filter(None, row[-2:])) for row in found] == expected
