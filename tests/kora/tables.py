"""Tasks for the Kora miner, built without the parser or the readers."""

from dataclasses import replace

import numpy as np

from kora_dsl.ir import Amount, Classifier, Cuts, Feature, Kind, KoraMethod
from kora_dsl.mining.kora.miner import mine
from kora_dsl.mining.task import Task
from kora_dsl.runner import Reporter, Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.table import Table

LEVELS = ("low", "mid", "high", "top")


class Listener(Reporter):
    def __init__(self):
        self.notices = []

    def notice(self, message):
        self.notices.append(message)


def make_task(features, columns, labels, method, weights=None, classes=None, **settings):
    labels = np.asarray(labels, np.int32)
    classes = classes or tuple("ABCDEFGH"[: max(2, labels.max() + 1)])
    spec = Classifier("test", "class", classes, features=tuple(features), method=method, **settings)
    typed = {
        feature.name: np.asarray(column, np.float64 if feature.kind is Kind.NUMBER else np.float32)
        for feature, column in zip(features, columns, strict=True)
    }
    weights = None if weights is None else np.asarray(weights, np.float64)
    return task_on(spec, Table(len(labels), typed, labels, weights))


def task_on(spec, table):
    """Every row, and every unit of weight, is an observation."""
    return Task(spec, observe(table, "counts", independent=True), Runner(1, reporter=Listener()))


def flag_task(flags, labels, method, **settings):
    """`flags` has shape (rows, features)."""
    flags = np.asarray(flags)
    features = [Feature(f"f{index}", Kind.FLAG) for index in range(flags.shape[1])]
    return make_task(features, flags.T, labels, method, **settings)


def noise(rows, width, method):
    rng = np.random.default_rng(0)
    return flag_task(rng.integers(2, size=(rows, width)), np.arange(rows) % 2, method)


def random_feature(rng, name, rows):
    kind = [Kind.FLAG, Kind.NOMINAL, Kind.NUMBER, Kind.ORDINAL][rng.integers(4)]
    size = 2 if kind is Kind.FLAG else int(rng.integers(2, 5))
    feature = {
        Kind.FLAG: Feature(name, kind),
        Kind.NOMINAL: Feature(name, kind, LEVELS[: size - int(rng.random() < 0.2)]),  # the last is unlisted
        Kind.NUMBER: Feature(name, kind, grades=Cuts(tuple(f"{cut}.5" for cut in range(size - 1)))),
        Kind.ORDINAL: Feature(name, kind, LEVELS[:size], grades=Cuts(LEVELS[: size - 1])),
    }[kind]
    column = rng.integers(size, size=rows).astype(float)
    column[rng.random(rows) < rng.choice([0, 0, 0.2])] = np.nan
    return feature, column


def random_task(rng, select, rows=None, longest=None):
    rows = rows or int(rng.integers(4, 50))
    longest = longest or int(rng.integers(1, 4))
    width = int(rng.integers(1, 6)) if longest < 4 else 3
    features, columns = zip(*(random_feature(rng, f"x{i}", rows) for i in range(width)), strict=True)
    class_count = int(rng.choice([2, 2, 3]))
    pattern = np.nan_to_num(columns[0] + columns[-1] * columns[width // 2]).astype(int) % class_count
    labels = np.where(
        rng.random(rows) < rng.choice([0, 0.1, 1]), rng.integers(class_count, size=rows), pattern
    )
    method = KoraMethod(
        length=(int(rng.choice([1, rng.integers(1, longest + 1)])), longest),
        select=select,
        per_class=int(rng.choice([1, 4, 12])),
        support=[Amount(1), Amount(1), Amount(3), Amount(15, True)][rng.integers(4)],
        errors=[None, Amount(0), Amount(1), Amount(4), Amount(8), Amount(30, True)][rng.integers(6)],
        coding=["thresholds", "grades"][rng.integers(2)],
    )
    return make_task(features, columns, labels, method, classes=tuple("ABC"[:class_count]))


def with_spec(task, **changes):
    return replace(task, spec=replace(task.spec, **changes))


def with_weights(task, weights):
    weights = np.asarray(weights, np.float64)
    return task_on(task.spec, replace(task.table, weights=weights))


def mined_rules(task):
    """Each mined rule as (label, conditions)."""
    return [(rule.points[0][0], rule.conditions) for rule in mine(task).rules[len(task.spec.rules) :]]
