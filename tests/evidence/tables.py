"""Made-up tables of each kind: plain, grouped, tallied and in time."""

from dataclasses import replace

import numpy as np

import kora_dsl
from kora_dsl.audit.evaluate import evaluate_spec
from kora_dsl.runner import Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.reading import read_training

MINERS = ["weighted", "scorecard", "kora", "coral", "normal { normal b }"]


def spec(statements):
    return kora_dsl.parse(f"classifier m; target y\n{statements}")


def train(statements, columns, **options):
    return kora_dsl.train(spec(statements), columns, **{"jobs": 1} | options)


def read(statements, columns):
    return read_training(spec(statements).ir, columns, lambda _: None, 1)


def observed(statements, columns):
    typed, table = read(statements, columns)
    return observe(table, typed.weight_kind, typed.independent)


def evaluated(statements, columns, **options):
    return evaluate_spec(*read(statements, columns), Runner(1), **options)


def essence(model):
    """All that decides."""
    model = model.ir
    return model.features, model.base, model.vote, [replace(rule, covers=()) for rule in model.all_rules]


def taken(columns, rows):
    return {name: np.asarray(column)[rows] for name, column in columns.items()}


def labelled(x, random, luck=0.0, strength=1.0):
    risk = strength * (1.5 * x[:, 0] + x[:, 1]) + luck + random.logistic(size=len(x))
    return {f"x{n}": column.round(3) for n, column in enumerate(x.T)} | {"y": np.where(risk > 0.8, "a", "b")}


def plain(rows, seed, strength=1.0):
    random = np.random.default_rng(seed)
    return labelled(random.normal(size=(rows, 5)), random, strength=strength)


def few_values(rows, seed):
    """Most rows recur by chance."""
    random = np.random.default_rng(seed)
    return labelled(random.integers(-1, 2, (rows, 3)).astype(float), random)


def tally(columns):
    keys = np.array([np.unique(column, return_inverse=True)[1] for column in columns.values()]).T
    firsts, counts = np.unique(keys, axis=0, return_index=True, return_counts=True)[1:]
    return taken(columns, firsts) | {"w": counts}


def grouped(groups, size, seed, own=1.0, luck=1.0, strength=1.0):
    """`own` is the spread of a feature within a group, and `luck` that of the groups' risks."""
    random, group = np.random.default_rng(seed), np.arange(groups).repeat(size)
    shared = random.normal(size=(groups, 6))[group]
    x = shared[:, :5] + own * random.normal(size=(len(group), 5))
    return labelled(x, random, luck * shared[:, 5], strength) | {"g": group}


def wandering(rows, seed):
    """The features and the class drift slowly, and have nothing to do with each other."""
    walks = np.random.default_rng(seed).normal(size=(rows, 6)).cumsum(axis=0)
    columns = {f"x{n}": column.round(2) for n, column in enumerate(walks.T[:5])}
    hours = np.datetime64("2024-01-01T00:00:00") + np.arange(rows) * np.timedelta64(1, "h")
    phases = np.random.default_rng(seed + 1).permutation(np.arange(30) % 2).repeat(rows // 30)
    return columns | {"y": np.where(phases, "a", "b"), "when": hours.astype(str)}
