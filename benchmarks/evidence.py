"""Checks Kora's own claims against made-up sources, for which any number of new rows can be drawn."""

import argparse
import logging
from functools import partial
from statistics import fmean

import numpy as np

import kora_dsl
from benchmarks.common import print_table
from kora_dsl import vote
from kora_dsl.audit.drift import drift
from kora_dsl.audit.evaluate import evaluate_spec
from kora_dsl.audit.origin import Origin, origin_of
from kora_dsl.mining.training import train_table
from kora_dsl.runner import Runner
from kora_dsl.table.reading import read_rows, read_training

RUNNER = Runner(1)
EFFECTS = np.array([1.2, 0.8, 0.6, 0.4, 0, 0])


def labelled(x, random, luck=0.0):
    risk = x @ EFFECTS + luck + random.logistic(size=len(x))
    return {f"x{n}": column.round(3) for n, column in enumerate(x.T)} | {"y": np.where(risk > 0.5, "a", "b")}


def plain(random, rows):
    return labelled(random.normal(size=(rows, 6)), random)


def grouped(random, rows, size):
    """Half of each feature's variance is its group's, and each group has some luck of its own."""
    group = np.arange(rows) // size
    shared = random.normal(size=(group[-1] + 1, 7))[group]
    x = (shared[:, :6] + random.normal(size=(rows, 6))) / np.sqrt(2)
    return labelled(x, random, shared[:, 6]) | {"g": group}


def tallied(random, rows):
    columns = labelled(random.integers(0, 2, (rows, 6)) * 2.0 - 1, random)
    cells = np.column_stack([columns[f"x{n}"] for n in range(6)] + [columns["y"] == "a"])
    firsts, counts = np.unique(cells @ 3.0 ** np.arange(7), return_index=True, return_counts=True)[1:]
    return {name: column[firsts] for name, column in columns.items()} | {"w": counts}


def timed(random, rows, memory):
    """The features and the luck wander, and forget their past within about `memory` rows."""
    kernel = np.exp(-np.arange(6 * memory) / memory)
    steps = random.normal(size=(7, rows + len(kernel) - 1))
    slow = np.array([np.convolve(step, kernel, "valid") for step in steps]).T / np.linalg.norm(kernel)
    x = (slow[:, :6] + random.normal(size=(rows, 6))) / np.sqrt(2)
    return labelled(x, random, slow[:, 6]) | {"t": np.arange(rows)}


SOURCES = {
    "plain, 1,000 rows": ("", 1000, plain),
    "a tally of 2,000": ("weight w", 2000, tallied),
    "100 groups of 20": ("group g", 2000, partial(grouped, size=20)),
    "1,500 rows in time": ("time t", 1500, partial(timed, memory=15)),
    "10 groups of 200": ("group g", 2000, partial(grouped, size=200)),
    "plain, 100 rows": ("", 100, plain),
}


def spec_with(statements):
    return kora_dsl.parse(f"classifier m; target y; {statements}")


def trained(statements, columns):
    return kora_dsl.train(spec_with(statements), columns, jobs=1).ir


def table_for(model, columns):
    return read_rows(model, columns, lambda _: None, labelled=True, every_feature=True, jobs=1)


def true_figures(model, table):
    """Accuracy, ROC AUC and mean confidence."""
    outcome = vote.decide(model, table)
    leads = outcome.scores[:, 1] - outcome.scores[:, 0]
    levels, weights = leads - leads.min(), table.weights
    totals = np.bincount(2 * levels + table.labels, weights, 2 * levels.max() + 2).reshape(-1, 2)
    lower, upper = totals.T / totals.sum(axis=0)[:, None]
    confidence = (1 + np.tanh(abs(model.vote.scale * (np.arange(len(totals)) + leads.min())) / 2)) / 2
    accuracy = np.average(outcome.decisions == table.labels, weights=weights)
    return accuracy, upper @ (lower.cumsum() - lower / 2), np.average(confidence, weights=totals.sum(axis=1))


def coverage(runs, sources):
    """How often the intervals hold what the model, trained on all rows, gets on 100,000 new ones."""

    def line(name, statements, rows, draw):
        results = []
        for seed in range(runs):
            columns = draw(np.random.default_rng(seed), rows)
            spec, table = read_training(spec_with(statements).ir, columns, lambda _: None, 1)
            said, model = evaluate_spec(spec, table, RUNNER).figures, train_table(spec, table, RUNNER)
            if not seed:
                new = table_for(model, draw(np.random.default_rng(2**31), 100_000))
            accuracy, area, confidence = true_figures(model, new)
            (low, high), (least, most) = said.accuracy_interval, said.roc_auc_interval
            holds = low <= accuracy <= high, least <= area <= most
            results.append((*holds, high - low, said.accuracy - accuracy, confidence - accuracy))
        means = np.mean(results, axis=0)
        return name, *(f"{mean:.1%}" for mean in means[:2]), *(f"{100 * mean:.1f}" for mean in means[2:])

    header = "rows", "accuracy held", "AUC held", "width", "estimate less truth", "confidence less accuracy"
    print_table("Intervals", header, (line(name, *source) for name, source in sources.items()))


def recall(runs, _sources):
    def draw(seed, positives):
        random, is_fault = np.random.default_rng(seed), np.arange(10 * positives) < positives
        x = random.normal(size=(len(is_fault), 6)) + np.outer(is_fault, EFFECTS)
        return labelled(x, random) | {"y": np.where(is_fault, "fault", "ok")}

    def line(method, positives, goal):
        new, statements = draw(2**31, 2000), f"rules {method}; vote {{ recall fault {goal}% }}"
        models = (kora_dsl.Model(trained(statements, draw(seed, positives))) for seed in range(runs))
        caught = np.array([np.mean(np.array(model.predict(new))[:2000] == "fault") for model in models])
        return method, positives, f"{goal}%", f"{caught.mean():.1%}", f"{np.mean(caught < goal / 100):.0%}"

    cases = [
        (method, *size)
        for method in ("weighted", "kora", "coral")
        for size in [(30, 95), (200, 95), (30, 80)]
    ]
    print_table(
        "Recall", ("miner", "positives", "goal", "mean on new rows", "runs short"), (line(*c) for c in cases)
    )


def old_rows(runs, _sources):
    """The share of tables that are called new."""

    def line(rows):
        called_new = []
        for seed in range(runs):
            random = np.random.default_rng(seed)
            columns, fifth = plain(random, 2 * rows), rows // 5
            model = trained("rules weighted { budget 5 }", {name: x[:rows] for name, x in columns.items()})
            table = table_for(model, columns)
            parts = np.arange(3, rows), np.arange(fifth, rows), np.arange(2 * rows), np.arange(rows, 2 * rows)
            called_new.append([origin_of(model, table.take(part)) is Origin.NEW for part in parts])
        return f"{rows:,}", *(f"{share:.1%}" for share in np.mean(called_new, axis=0))

    header = "training rows", "less three", "less a fifth", "with as many new", "all new"
    print_table("Tables called new", header, map(line, (20, 50, 100, 200, 1000, 10_000)))


def drifts(runs, sources):
    """The share of samples that alarm. The main feature, a weight of 70 ± 15 kg, changes to pounds."""

    def line(name, statements, rows, draw):
        alarms = {size: [] for size in (100, 1000, 10_000, 1_000_000, "unit")}
        for seed in range(runs):
            random = np.random.default_rng(seed)
            model = trained(statements, draw(random, rows))
            changed, main = draw(random, 200), model.rules[0].conditions[0].feature if model.rules else None
            samples = {
                size: draw(random, size) for size in (100, 1000, 10_000, 1_000_000)[: 3 + (seed % 10 == 0)]
            }
            if main:
                samples["unit"] = changed | {main: (changed[main] + 70 / 15) * 2.2 - 70 / 15}
            for key, columns in samples.items():
                alarms[key].append(drift(model, table_for(model, columns), RUNNER).has_drifted)
        return name, *(f"{fmean(found):.1%}" for found in alarms.values())

    header = (
        "training",
        "100 rows",
        "1,000",
        "10,000",
        "1,000,000 (a tenth of the runs)",
        "a changed unit, 200 rows",
    )
    print_table("Drift alarms", header, (line(name, *source) for name, source in sources.items()))


STUDIES = {"intervals": coverage, "recall": recall, "old-rows": old_rows, "drift": drifts}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each line")
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument(
        "--source", default="", metavar="WORD", help="only the sources with this in their name"
    )
    arguments = parser.parse_args(argv)
    sources = {name: source for name, source in SOURCES.items() if arguments.source in name}
    logging.disable(logging.WARNING)
    for name in arguments.only:
        STUDIES[name](arguments.runs, sources)


if __name__ == "__main__":
    main()
