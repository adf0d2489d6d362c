"""`rules normal` beside IsolationForest and the Mahalanobis distance, and `vote { unfamiliar }`.

Each class in turn is the normal one, or the one left out. Folds 2 to 4 train, and folds 0 and 1 test.
A figure is the mean over the classes. Everything runs on one thread.
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import kora_dsl
from benchmarks.common import print_table
from kora_dsl.runner import Runner
from kora_dsl.signals.training import training_windows
from kora_dsl.table.reading import read_training

TABLES = "ionosphere", "pendigits", "pima", "segment", "spambase", "vehicle"
MANY_CLASSES = "pendigits", "segment", "vehicle", "letter", "soybean"
RECORDINGS = {
    "watch": (128, 64, "subject"),
    "forearm": (48, 48, "subject"),
    "bearings": (1024, 1024, "load"),
    "workout": (256, 128, "recording"),
}
HEADER = "AUC", "IsolationForest", "Mahalanobis", "False alarms", "Caught", "IsolationForest's time / Kora's"


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def compare(spec, normal, test, is_unusual, normal_matrix, test_matrix, matrix_seconds=0):
    """One row of `HEADER`. The peers get the matrices, and IsolationForest sets its own threshold."""
    model, seconds = timed(kora_dsl.train, spec, normal, jobs=1)
    alarms = np.array(model.predict(test)) == "unusual"
    forest, forest_seconds = timed(IsolationForest(contamination=0.01, random_state=0).fit, normal_matrix)
    spreads = normal_matrix.std(axis=0) + 1e-9
    distances = LedoitWolf().fit(normal_matrix / spreads).mahalanobis(test_matrix / spreads)
    scores = model.scores(test)[:, 1], -forest.score_samples(test_matrix), distances
    areas = [roc_auc_score(is_unusual, score) for score in scores]
    return (
        *areas,
        alarms[~is_unusual].mean(),
        alarms[is_unusual].mean(),
        (matrix_seconds + forest_seconds) / seconds,
    )


def split(table):
    is_test = np.arange(len(table)) % 5 < 2
    return table[~is_test], table[is_test]


def on_table(path):
    train, test = split(pd.read_csv(path))
    spec, rows = kora_dsl.parse("classifier t\nrules normal"), test.drop(columns="class")
    for label, own in train.groupby("class"):
        own = own.drop(columns="class").astype(float)
        yield compare(spec, own, rows, (test["class"] != label).to_numpy(), own.to_numpy(), rows.to_numpy())


def on_recordings(path, length, hop, group):
    samples = pd.read_parquet(path)
    signals = samples.drop(columns=["class", "fold", "recording", group])
    ranges = "; ".join(f"{name}: integer {own.min()}..{own.max()}" for name, own in signals.items())
    text = f"classifier t\nrecording recording\nsignals {{ {ranges} }}\n"
    text += f"window {{ length {length}; hop {hop} }}\n"
    text += f"group {group}\n" * (group != "recording")
    spec = kora_dsl.parse(f"{text}rules normal")

    def menu_of(part):
        whole, windows = training_windows(*read_training(spec.ir, part, lambda _: None), Runner(1))
        return np.array([windows.columns[feature.name] for feature in whole.features]).T, windows.positions

    train, test = samples[samples["fold"] >= 2], samples[samples["fold"] < 2]
    test_matrix, last_samples = menu_of(test)
    for label, own in train.groupby("class", observed=True):
        (own_matrix, _), seconds = timed(menu_of, own)
        is_unusual = test["class"].to_numpy()[last_samples] != label
        yield compare(spec, own, test, is_unusual, own_matrix, test_matrix, seconds)


def comparison_rows(results):
    means = {name: np.mean(list(rows), axis=0) for name, rows in results}
    for name, (*areas, false, caught, ratio) in (
        *means.items(),
        ("Mean", np.mean([*means.values()], axis=0)),
    ):
        yield name, *(f"{area:.3f}" for area in areas), f"{false:.1%}", f"{caught:.0%}", f"{ratio:.1f}"


def made_up(random, rows, tail, machines):
    """Twelve readings of three hidden causes. Each of the `machines`, if any, adds offsets of its own."""
    mixing = np.random.default_rng(0).normal(size=(3, 12))
    readings = random.normal(size=(rows, 3)) @ mixing + random.standard_t(tail, size=(rows, 12)) / 2
    table = pd.DataFrame(readings).add_prefix("x")
    if machines:
        machine = np.arange(rows) % machines
        table = (table + random.normal(size=(machines, 12))[machine] / 2).assign(machine=machine)
    return table


def false_alarm_rows(repeats):
    random = np.random.default_rng(1)
    cases = [(rows, tail, 0) for rows in (50, 200, 1000, 20_000) for tail in (100, 3)]
    for rows, tail, machines in [*cases, (5000, 100, 5), (5000, 100, 20), (5000, 100, 100)]:
        spec = kora_dsl.parse("classifier t\nrules normal\n" + "group machine" * bool(machines))
        rates = []
        for _ in range(repeats):
            model = kora_dsl.train(spec, made_up(random, rows, tail, machines), jobs=1)
            new = made_up(random, 20_000, tail, machines and 2000)
            rates.append(model.predict(new).count("unusual") / len(new))
        kind = f"{machines} machines" if machines else "heavy tails" if tail < 10 else "light tails"
        yield f"{rows:,}", kind, f"{np.mean(rates):.2%}", f"{np.mean(np.array(rates) > 0.02):.0%}"


def turned_away(path, rate):
    """For each class left out: the share of its rows with no answer, and that of the other classes' rows."""
    train, test = split(pd.read_csv(path).dropna())
    spec = kora_dsl.parse(
        f"classifier t\ntarget class\nrules weighted\nvote {{ unfamiliar {rate}%; otherwise best }}"
    )
    for label in test["class"].unique():
        abstains = pd.isna(kora_dsl.train(spec, train[train["class"] != label], jobs=1).predict(test))
        yield abstains[test["class"] == label].mean(), abstains[test["class"] != label].mean()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, metavar="DIR", help="the folder of the suite's tables")
    parser.add_argument("--signals", type=Path, metavar="DIR", help="the folder of the recordings")
    parser.add_argument("--repeats", type=int, default=40, help="made-up tables of each kind")
    arguments = parser.parse_args(argv)
    logging.getLogger("kora_dsl").setLevel(logging.ERROR)
    threadpool_limits(1)
    if suite := arguments.suite:
        results = ((name, on_table(suite / f"{name}.csv")) for name in TABLES)
        print_table("Tables", ("Table", *HEADER), comparison_rows(results))
        shares = (
            (
                name,
                *(
                    f"{x:.1%}"
                    for rate in (1, 5)
                    for x in np.mean([*turned_away(suite / f"{name}.csv", rate)], 0)
                ),
            )
            for name in MANY_CLASSES
        )
        header = "Table", "At 1%: new class", "Known classes", "At 5%: new class", "Known classes"
        print_table("Turned away by `unfamiliar`", header, shares)
    if folder := arguments.signals:
        results = (
            (name, on_recordings(folder / f"{name}.parquet", *how)) for name, how in RECORDINGS.items()
        )
        print_table("Recordings, tested on new groups", ("Recordings", *HEADER), comparison_rows(results))
    if arguments.repeats:
        header = "Training rows", "Kind", "False alarms", "Models above 2%"
        print_table("`false_alarms 1%` on new rows", header, false_alarm_rows(arguments.repeats))


if __name__ == "__main__":
    main()
