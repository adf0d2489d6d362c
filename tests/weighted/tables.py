"""Tables for the weighted miner's tests, and ways to train on them."""

import numpy as np

import kora_dsl
from kora_dsl.mining.fitting import make_task
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_training

MIXED = "features { x, z: float32; n: integer; f: flag; c, two: nominal; o: ordinal {l0 < l1 < l2 < l3} }\n"


def spec(statements=""):
    return kora_dsl.parse(f"classifier t\n{'' if 'target' in statements else 'target y'}\n{statements}\n")


def train(data, statements="", **options):
    return kora_dsl.train(spec(statements), data, **{"jobs": 1} | options)


def task_for(data, statements=""):
    return make_task(*read_training(spec(statements).ir, data, lambda notice: None), Runner(1))


def mixed(seed, rows=400, classes=2):
    """The features of `MIXED`, with gaps, and a noisy class that is monotone in none of them."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows)).round(2)
    n, f, c, two, o = (random.integers(size, size=rows) for size in (50, 2, 12, 2, 4))
    gaps = random.random((3, rows)) < 0.1
    effects = [np.abs(x), np.sin(2 * z), np.abs(n - 20) / 15, f ^ two, c % 3 == 0, o % 2, gaps[0] * 2]
    scores = np.transpose(effects) @ np.random.default_rng(0).normal(size=(len(effects), classes)) * 2
    return {
        "x": np.where(gaps[0], np.nan, x),
        "z": z,
        "n": n,
        "f": np.where(gaps[1], np.nan, f),
        "c": np.where(gaps[2], "", np.char.add("v", c.astype(str))),
        "two": np.where(two, "left", "right"),
        "o": np.char.add("l", o.astype(str)),
        "y": np.array(list("abcdef"))[(scores - scores.mean(0) + random.gumbel(size=scores.shape)).argmax(1)],
    }


def numbers(seed, rows, count):
    matrix = np.random.default_rng(seed).normal(size=(count, rows)).astype(np.float32)
    return {f"x{index}": column for index, column in enumerate(matrix)}


def flags(seed, rows, count):
    return {name: column > 0 for name, column in numbers(seed, rows, count).items()}


def labelled(columns, positive):
    return columns | {"y": np.where(positive, "b", "a")}


def logistic(seed, rows, base=0.0):
    """A noisy class that rises with x0 and falls with x1."""
    columns = numbers(seed, rows, 5)
    noise = np.random.default_rng(seed + 1000).logistic(size=rows)
    return labelled(columns, base + 1.5 * columns["x0"] - columns["x1"] + noise > 0)


def take(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def worst_recall(model, data):
    right = np.array(model.predict(data)) == data["y"]
    return min(right[data["y"] == label].mean() for label in np.unique(data["y"]))


def essence(model):
    """All of a model but its counts and hashes."""
    own = model.ir
    return own.features, own.base, own.vote, [(rule.conditions, rule.points) for rule in own.rules]
