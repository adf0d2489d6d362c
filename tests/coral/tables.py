"""Tables for the CORAL tests, and a way to train on them that keeps the notices."""

import numpy as np

from kora_dsl.language.parser import parse
from kora_dsl.mining.training import train_table
from kora_dsl.runner import Reporter, Runner
from kora_dsl.table.reading import read_training

MIXED = """features {
  x, z: float32
  n: integer
  f, g: flag
  c: nominal
  o: ordinal {l0 < l1 < l2 < l3 < l4}
}"""


class Notices(Reporter):
    def __init__(self):
        self.messages = []

    def notice(self, message):
        self.messages.append(message)


def read(data, body):
    method = "" if "rules coral" in body else "rules coral"
    return read_training(parse(f"classifier t\ntarget y\n{method}\n{body}\n"), data, lambda _: None)


def train(data, body="", jobs=1, reporter=None):
    return train_table(*read(data, body), Runner(jobs, reporter=reporter))


def mixed_table(seed, rows=300, classes=2):
    """Every type, with gaps, and a noisy class that depends on most of them in no monotone way."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows)).round(2)
    n, f, g, c, o = (rng.integers(size, size=rows) for size in (12, 2, 2, 6, 5))
    effects = np.array([np.abs(x), z, n / 6, f * g, rng.normal(size=6)[c], rng.normal(size=5)[o]])
    score = rng.normal(size=6) @ effects + rng.normal(size=rows) * 0.3
    gaps = rng.random((3, rows)) < 0.08
    score += gaps[0] * 2
    return {
        "x": np.where(gaps[0], np.nan, x),
        "z": z,
        "n": n,
        "f": np.where(gaps[1], np.nan, f),
        "g": g,
        "c": np.where(gaps[2], "", np.char.add("v", c.astype(str))),
        "o": np.char.add("l", o.astype(str)),
        "w": rng.integers(1, 4, rows),
        "y": np.array(list("abcde"))[
            np.digitize(score, np.quantile(score, np.arange(1, classes) / (classes + 1)))
        ],
    }


def flags(seed, rows, count):
    return {
        f"f{at}": column
        for at, column in enumerate(np.random.default_rng(seed).integers(2, size=(count, rows)))
    }


def labelled(columns, positive):
    return columns | {"y": np.where(positive, "b", "a")}


def take(columns, rows):
    return {name: column[rows] for name, column in columns.items()}
