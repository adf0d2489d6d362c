"""Random models over so few values that every possible row can be tried."""

import random
from itertools import product

import numpy as np

from kora_dsl.language.parser import parse
from kora_dsl.table.table import Table

VALUES = {"n": [-7, *range(5)], "x": [0, 1, 1.5, 2, 3], "f": range(2), "c": range(3), "o": range(3)}
FEATURES = {
    "n": "integer 0..4 special {-7, 3}",
    "x": "number",
    "f": "flag",
    "c": "nominal {u, v}",
    "o": "ordinal {low < mid < high}",
}
CONDITIONS = {
    "n": [
        "n <= 1",
        "n < 2",
        "n > 1.5",
        "n >= 3",
        "n in (0, 3]",
        "n not in [1, 2]",
        "n == 2",
        "n < 9",
        "n > 4",
        "n != 1",
        "n == -7",
    ],
    "x": ["x <= 1", "x > 1", "x < 2", "x >= 2", "x in (1, 2)", "x != 1", "x is missing", "x is present"],
    "f": ["f", "not f", "f == yes", "f is missing"],
    "c": ["c == u", "c != u", "c in {u, v}", "c not in {u, v}", "c == v"],
    "o": ["o > low", "o >= mid", "o == low", "o != mid", "o is missing"],
}

_cases = np.array(list(product(*([*values, np.nan] for values in VALUES.values()))))
EVERY_ROW = Table(len(_cases), dict(zip(VALUES, _cases.T, strict=True)))


def model_of(body, features="x, y: number; n: integer 0..9; f: flag; c: nominal {u, v, w}", classes="a, b"):
    return parse(f"format 2\nclassifier m\ntarget t {{{classes}}}\nfeatures {{ {features} }}\n{body}\n")


def small_model(seed):
    rng = random.Random(seed)
    names = rng.sample(list(FEATURES), rng.randint(1, 3))
    classes = ["a", "b", "z"][: rng.randint(2, 3)]

    def conditions():
        return " and ".join(
            rng.choice(CONDITIONS[rng.choice(names)]) for _ in range(rng.choice([1, 1, 2, 3]))
        )

    event = rng.choice(classes) if len(classes) == 2 and rng.random() < 0.3 else None

    def points():
        if event:
            return f"{event} {rng.randint(-2, 3):+d}"
        return ", ".join(
            f"{label} {rng.randint(-2, 3):+d}" for label in rng.sample(classes, rng.randint(1, 2))
        )

    lines = [
        f"always s{at}: if {conditions()} then {rng.choice([*classes, 'abstain'])}"
        for at in range(rng.choice([0, 1, 5]))
    ]
    lines += [
        f"base {points()}",
        *(f"rule r{at}: if {conditions()} then {points()}" for at in range(rng.randint(1, 5))),
    ]
    threshold, first = rng.randint(0, 2), rng.choice(classes)
    otherwise, by = rng.choice(["abstain", "best", "class a"]), rng.choice(["sum", "strongest"])
    vote = f"threshold {threshold}; by {by}; ties {first}"
    if event:
        vote = f"cutoff {event} {threshold}"
    lines.append(f"vote {{ {vote}; otherwise {otherwise} }}")
    features = "; ".join(f"{name}: {kind} {rng.choice(['', 'required'])}" for name, kind in FEATURES.items())
    return model_of("\n".join(lines), features, ", ".join(classes))
