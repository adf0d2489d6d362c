"""The reference evaluator against a twin that follows the printed rules one row at a time."""

import math
import operator
import random
import tracemalloc

import numpy as np
import pytest

import kora_dsl
from kora_dsl import ir, vote
from kora_dsl.table.table import Table

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TYPES = {
    "n": "number",
    "f": "float32",
    "i": "integer -3..3 special {1, -7}",
    "b": "flag",
    "c": "nominal {u, v}",
    "o": "ordinal {lo < mid < hi}",
}
LEVELS = ["lo", "mid", "hi"]
NEAR_CUTS = [36.7, float(np.float32(36.7)), np.nextafter(36.7, 99), 36.700005, 36.699997, 0.0, -0.0, 5e-324]
CUTS = {"n": ["0", "36.7", "inf"], "f": ["-inf", "0", "36.7"], "i": ["-9", "0", "1.5", "3"], "o": LEVELS}
NAMES = CUTS | {"c": ["u", "v"], "b": ["true", "0"], "i": ["-7", "0", "1", "1.5"]}
VALUES = {
    "n": [*NEAR_CUTS, np.inf, -np.inf],
    "f": [*NEAR_CUTS, np.inf, -np.inf],
    "i": [-7, -3, 0, 1, 2, 3],
    "b": [True, False],
    "c": ["u", "v", "unseen"],
    "o": LEVELS,
}


def random_condition(draw):
    name, ordered = draw.choice("nfibco"), draw.choice("nfio")
    low, high = draw.choices(CUTS[ordered], k=2)
    negation = draw.choice(["", "not "])
    return draw.choice(
        [
            f"{ordered} {draw.choice(list(COMPARE))} {low}",
            f"{ordered} {negation}in {draw.choice('([')}{low}, {high}{draw.choice(')]')}",
            f"{name} {negation}in {{{', '.join(draw.sample(NAMES[name], draw.randint(1, 2)))}}}",
            f"{name} is {draw.choice(['missing', 'present'])}",
            f"{negation}b",
        ]
    )


def random_model(draw):
    has_cutoff = draw.random() < 0.3
    classes = "AB" if has_cutoff else "ABC"

    def conditions():
        return " and ".join(random_condition(draw) for _ in range(draw.randint(1, 2)))

    def points():
        labels = "B" if has_cutoff else draw.sample(classes, draw.randint(1, 2))
        return ", ".join(f"{label} {draw.randint(-2, 3):+d}" for label in labels)

    marks = {"o": draw.choice(["", "required"]), "c": draw.choice(["", "required", "required open"])}
    features = "; ".join(f"{name}: {kind} {marks.get(name, '')}" for name, kind in TYPES.items())
    lines = [f"format 2; classifier m; target y {{{', '.join(classes)}}}; features {{ {features} }}"]
    for k in range(draw.randint(0, 2)):
        lines.append(f"always a{k}: if {conditions()} then {draw.choice([*classes, 'abstain'])}")
    lines += [f"base {points()}", *(f"rule r{k}: if {conditions()} then {points()}" for k in range(6))]
    otherwise, by = draw.choice(["abstain", "best", "class B"]), draw.choice(["sum", "strongest"])
    threshold, ties = draw.randint(-1, 2), draw.choice("ABC")
    choice = f"cutoff B {threshold}" if has_cutoff else f"threshold {threshold}; by {by}; ties {ties}"
    lines.append(f"vote {{ {choice}; otherwise {otherwise}; scale 0.7 }}")
    return kora_dsl.parse("\n".join(lines))


def holds(condition, row):
    read = {
        "n": float,
        "f": np.float32,
        "i": float,
        "o": LEVELS.index,
        "c": str,
        "b": lambda v: v in (True, "true"),
    }
    read, value = read[condition.feature], row[condition.feature]
    if isinstance(condition, ir.IsMissing):
        return (value is None) != condition.negated
    if value is None:
        return False
    value = read(value)
    if condition.feature == "i" and value in (1, -7) and not isinstance(condition, ir.OneOf):
        return False
    if isinstance(condition, ir.Bound):
        return COMPARE[condition.operator](value, read(condition.cut))
    if isinstance(condition, ir.Interval):
        above = COMPARE[">=" if condition.low_closed else ">"](value, read(condition.low))
        below = COMPARE["<=" if condition.high_closed else "<"](value, read(condition.high))
        return (above and below) != condition.negated
    return (
        value if isinstance(condition, ir.IsSet) else value in map(read, condition.values)
    ) != condition.negated


def by_hand(model, row):
    nominal = model.feature_named["c"]
    if nominal.required and not nominal.open and row["c"] == "unseen":
        row = row | {"c": None}
    fired = [rule for rule in model.all_rules if all(holds(condition, row) for condition in rule.conditions)]
    scores = dict.fromkeys(model.classes, 0) | dict(model.base)
    for label in scores:
        points = [
            p for rule in fired if isinstance(rule, ir.Rule) for name, p in rule.points if name == label
        ]
        scores[label] += max(points, default=0) if model.vote.strongest else sum(points)
    first, second, *_ = sorted(scores, key=lambda label: (-scores[label], label not in model.vote.ties))
    is_clear = scores[first] - scores[second] > model.vote.threshold
    if model.vote.cutoff:
        first, is_clear = "B" if scores["B"] >= model.vote.cutoff[1] else "A", True
        scores["A"] = model.vote.cutoff[1]
    complete = all(row[feature.name] is not None for feature in model.features if feature.required)
    if fired and isinstance(fired[0], ir.Always):
        first = None if fired[0].label == "abstain" else fired[0].label
    elif not (complete and is_clear):
        first = {"abstain": None, "best": first, "class": model.vote.fallback}[model.vote.otherwise]
    return first, list(scores.values())


@pytest.mark.parametrize("seed", range(60))
def test_decisions_and_scores_equal_the_twins(seed):
    draw = random.Random(seed)
    model = random_model(draw)
    rows = [{name: draw.choice([*values, None]) for name, values in VALUES.items()} for _ in range(120)]
    columns = {name: [row[name] for row in rows] for name in VALUES}
    found = zip(model.predict(columns), model.scores(columns).tolist(), strict=True)
    assert list(found) == [by_hand(model.ir, row) for row in rows]
    for label, shares in zip(model.predict(columns), model.predict_proba(columns), strict=True):
        if label is not None and not np.isnan(shares).any() and not model.ir.vote.cutoff:
            assert shares[model.classes.index(label)] == shares.max()


@pytest.mark.parametrize("mark", ["", "required"])
@pytest.mark.parametrize("negation", ["", "not"])
def test_a_large_set_of_categories(mark, negation):
    values = [f"v{k}" for k in range(80)]
    named = random.Random(0).sample(values, 30)
    model = kora_dsl.parse(
        "format 2; classifier m; target y {a, b}\n"
        f"features {{ c: nominal {{{', '.join(values)}}} {mark} }}\n"
        f"rule r: if c {negation} in {{{', '.join(named)}}} then b +1"
    )
    expected = [(value in named) != bool(negation) for value in values] + [bool(negation and not mark), False]
    assert model.scores({"c": [*values, "new", None]})[:, 1].tolist() == expected


def test_a_cutoff_moves_the_answer_and_not_the_risk():
    text = "format 2; classifier m; target y {ok, bad}; features { x: flag }; rule r: if x then bad +2\n"
    low, high = (kora_dsl.parse(f"{text}vote {{ cutoff bad {at}; scale 0.5 }}") for at in (2, 3))
    rows = {"x": [False, True]}
    assert (low.predict(rows), high.predict(rows)) == (["ok", "bad"], ["ok", "ok"])
    for model in (low, high):
        assert model.predict_proba(rows)[:, 1] == pytest.approx([0.5, 1 / (1 + math.exp(-1))])


@pytest.mark.parametrize("otherwise", ["abstain", "best"])
@pytest.mark.parametrize("smooth", [2, 5])
def test_smoothing_equals_a_running_sum(otherwise, smooth):
    model = kora_dsl.parse(
        f"""format 2; classifier m; target y {{A, B}}
        signals {{ x: integer -9..9 }}; window {{ length 4; hop 2 }}; features {{ m = mean(x) required }}
        always stop: if m > 8 then abstain
        base A +1; rule r: if m > 0 then B +3
        vote {{ smooth {smooth}; otherwise {otherwise} }}"""
    ).ir
    rng = np.random.default_rng(smooth)
    means = rng.choice([-1, -1, -1, 1, 1, 9, np.nan], 500, p=[0.2] * 4 + [0.1, 0.05, 0.05])
    recordings, positions = np.cumsum(rng.random(500) < 0.03), np.cumsum(rng.choice([2] * 30 + [4], 500))
    expected, leads = [], []
    for row, mean in enumerate(means):
        if row and (recordings[row] != recordings[row - 1] or positions[row] != positions[row - 1] + 2):
            leads = []
        stands_alone = mean > 8 or (np.isnan(mean) and otherwise == "abstain")
        leads = [] if stands_alone else [*leads, 2 if mean > 0 else -1][-smooth:]
        is_tie = sum(leads) == 0 and otherwise == "abstain"
        expected.append(vote.ABSTAIN if stands_alone or is_tie else int(sum(leads) > 0))
    table = Table(500, {"m": means}, recordings=recordings, positions=positions)
    assert vote.decide(model, table).decisions.tolist() == expected


def test_labels_for_many_classes_take_little_memory():
    classes = [f"c{k}" for k in range(1000)]
    rules = "\n".join(f"rule r{k}: if x > {k} then {label} +{k + 1}" for k, label in enumerate(classes))
    model = kora_dsl.parse(
        f"format 2; classifier m; target y {{{', '.join(classes)}}}; features {{ x: number }}\n{rules}"
    )
    rows = {"x": np.arange(20_000) % 1000 + 0.5}
    model.predict({"x": [1.0]})
    tracemalloc.start()
    labels = model.predict(rows, jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels == classes * 20
    assert peak < 20_000 * 1000  # a quarter of what the scores would take
