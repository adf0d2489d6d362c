"""The reference evaluator against a twin that follows the printed rules one row at a time."""

import operator
import random

import numpy as np
import pytest

import kora_dsl
from kora_dsl import ir

COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FEATURES = "n: number; f: float32; i: integer -3..3; b: flag; c: nominal {u, v}; o: ordinal {lo < mid < hi}"
LEVELS = ["lo", "mid", "hi"]
NEAR_CUTS = [36.7, float(np.float32(36.7)), np.nextafter(36.7, 99), 36.700005, 36.699997, 0.0, -0.0, 5e-324]
CUTS = {"n": ["0", "36.7", "inf"], "f": ["-inf", "0", "36.7"], "i": ["-9", "0", "1.5", "3"], "o": LEVELS}
NAMES = CUTS | {"c": ["u", "v"], "b": ["true", "0"]}
VALUES = {
    "n": [*NEAR_CUTS, np.inf, -np.inf],
    "f": [*NEAR_CUTS, np.inf, -np.inf],
    "i": [-3, 0, 1, 2, 3],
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
    def conditions():
        return " and ".join(random_condition(draw) for _ in range(draw.randint(1, 2)))

    def points():
        return ", ".join(
            f"{label} {draw.randint(-2, 3):+d}" for label in draw.sample("ABC", draw.randint(1, 2))
        )

    lines = [
        "format 1; classifier m; target y {A, B, C}",
        f"features {{ {FEATURES}{draw.choice(['', ' required'])} }}",
    ]
    lines += [f"always a{k}: if {conditions()} then {draw.choice('ABC')}" for k in range(draw.randint(0, 2))]
    lines += [f"base {points()}", *(f"rule r{k}: if {conditions()} then {points()}" for k in range(6))]
    otherwise, by = draw.choice(["abstain", "best", "class B"]), draw.choice(["sum", "strongest"])
    threshold, ties = draw.randint(0, 2), draw.choice("ABC")
    lines.append(f"vote {{ threshold {threshold}; otherwise {otherwise}; by {by}; ties {ties} }}")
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
    fired = [rule for rule in model.all_rules if all(holds(condition, row) for condition in rule.conditions)]
    scores = dict.fromkeys(model.classes, 0) | dict(model.base)
    for label in scores:
        points = [
            p for rule in fired if isinstance(rule, ir.Rule) for name, p in rule.points if name == label
        ]
        scores[label] += max(points, default=0) if model.vote.strongest else sum(points)
    first, second, _ = sorted(scores, key=lambda label: (-scores[label], label not in model.vote.ties))
    complete = all(row[feature.name] is not None for feature in model.features if feature.required)
    if fired and isinstance(fired[0], ir.Always):
        first = fired[0].label
    elif not (complete and scores[first] - scores[second] > model.vote.threshold):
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
