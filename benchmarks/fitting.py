"""The time and memory that `rules weighted` takes, beside LightGBM and BOOMER.

Kora starts from what a user has: a data frame, an array or a file. Its kernels are compiled and loaded first.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import kora_dsl
from benchmarks.common import (
    best_time,
    geometric_mean,
    made_up_table,
    print_table,
    run_command,
    time_and_memory,
)
from benchmarks.peers import METHODS
from benchmarks.tables import as_numbers, splits, suite_tables

KORA, LIGHTGBM = "weighted30", "lightgbm"
TEST_ROWS = 100_000
CATEGORIES = 5000
SHAPES = {  # rows, features, classes
    "1,000,000 x 50 floats": (1_000_000, 50, 2),
    "2,000 x 2,000 floats": (2000, 2000, 2),
    "20,000 x 20 floats, 26 classes": (20_000, 20, 26),
}


def fit_seconds(name, table):
    """On the first fold. A peer's time leaves out the coding of categories and gaps."""
    method = METHODS[name]
    training, labels, held, _ = next(splits(table))
    features = training if method.takes_frames else as_numbers(training, held)[0]
    return min(processor_time(partial(method.make(1).fit, features, labels)) for _ in range(2))


def suite_lines(tables):
    """On one thread. The methods take turns on each table, so that a busy machine slows them alike."""
    pairs = [(KORA, LIGHTGBM), ("weighted90", LIGHTGBM), ("weighted300", LIGHTGBM)]
    pairs += [(KORA, "boomer30")] if find_spec("mlrl") else []
    names = list(dict.fromkeys(chain(*pairs)))
    for name in names:
        METHODS[name].make(1).fit(*floats(1000, 10, 3, seed=1))  # loads what each needs
    seconds = pd.DataFrame([{name: fit_seconds(name, table) for name in names} for table in tables.values()])
    for pair in pairs:
        ours, theirs = (seconds[name] for name in pair)
        times = f"{1000 * ours.mean():.0f}", f"{1000 * theirs.mean():.0f}"
        ratios = f"{theirs.sum() / ours.sum():.1f}", f"{geometric_mean(theirs / ours):.1f}"
        yield *(METHODS[name].title for name in pair), *times, *ratios


def budget_lines():
    old, new = (floats(20_000, 20, 2, seed) for seed in (1, 2))
    for budget in 300, 1000:
        model = kora_dsl.KoraClassifier(budget=budget, n_jobs=1)
        seconds = min(processor_time(partial(model.fit, *old)) for _ in range(2))
        yield budget, model.model_.ir.comparisons, f"{seconds:.2f}", f"{model.score(*new):.3f}"


def processor_time(work):
    """Of this process and of those that it starts."""
    before = sum(os.times()[2:4]) + time.process_time()
    work()
    return sum(os.times()[2:4]) + time.process_time() - before


def first_run_line(source):
    """`kora train` from this checkout, with no cached kernel."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(made_up_table(1000, numeric=10, nominal=4, classes=3)).to_csv(
            Path(folder, "t.csv"), index=False
        )
        Path(folder, "t.kora").write_text('classifier t; data "t.csv"; target y')
        settings = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(Path(source).resolve())}
        command = sys.executable, "-m", "kora_dsl", "train", "t.kora"
        return source, f"{processor_time(partial(run_command, *command, cwd=folder, env=settings)):.1f}"


def floats(rows, features, classes, seed):
    """A row-major matrix, and labels from sums, a product and a corner of its first columns, plus noise."""
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((rows, features), np.float32)
    terms = np.column_stack(
        [matrix[:, :4], matrix[:, 4] * matrix[:, 5], (matrix[:, 6:9] > 0).all(axis=1) * 2]
    )
    scores = terms @ np.random.default_rng(0).normal(size=(terms.shape[1], classes)) * 2
    return matrix, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def payments(rows, seed):
    """3% are frauds: large sums at a few risky merchants, odd hours from a few cities, and a smooth risk."""
    random = np.random.default_rng(seed)
    popularity = 1 / np.arange(20, 20 + CATEGORIES)
    merchant, city = random.choice(CATEGORIES, (2, rows), p=popularity / popularity.sum())
    table = pd.DataFrame(random.standard_normal((rows, 10), np.float32)).add_prefix("x")
    risk = table["x0"] - 0.7 * table["x1"] - 4.3
    risk += 4 * (np.isin(merchant, np.arange(3, 200, 25)) & (table["x2"] > 0))
    risk += 3 * (np.isin(city, np.arange(7, 100, 20)) & (table["x3"] < 0))
    names = [f"v{code}" for code in range(CATEGORIES)]
    return table.assign(
        merchant=pd.Categorical.from_codes(merchant, names),
        city=pd.Categorical.from_codes(city, names),
        fraud=(risk + random.logistic(size=rows) > 0).astype(np.int8),
    )


def fit_parquet(name, path, threads):
    if name == KORA:
        return kora_dsl.train(kora_dsl.parse("classifier payments\ntarget fraud"), path, jobs=threads)
    table = pd.read_parquet(path)
    labels = table.pop("fraud")
    return METHODS[name].make(threads).fit(table, labels)


def prepare_floats(name, shape, threads):
    METHODS[name].make(threads).fit(*floats(300, 10, 3, seed=1))
    return partial(METHODS[name].make(threads).fit, *floats(*shape, seed=1))


def prepare_parquet(name, path, small_path, threads):
    logging.disable()
    fit_parquet(name, small_path, threads)
    return partial(fit_parquet, name, path, threads)


def line(title, measures, scores):
    (our_time, our_memory), (their_time, their_memory) = measures
    times = f"{our_time:.2f}", f"{their_time:.2f}", f"{their_time / our_time:.1f}"
    return title, *times, f"{our_memory:.0f}", f"{their_memory:.0f}", *(f"{score:.3f}" for score in scores)


def float_lines(threads):
    for title, shape in SHAPES.items():
        measures = [time_and_memory(prepare_floats, name, shape, threads) for name in (KORA, LIGHTGBM)]
        matrix, labels = floats(*shape, seed=1)
        fitted = [METHODS[name].make(threads).fit(matrix, labels) for name in (KORA, LIGHTGBM)]
        new = floats(min(TEST_ROWS, len(matrix)), *shape[1:], seed=2)
        yield line(f"fit {title} (accuracy)", measures, [model.score(*new) for model in fitted])
        if len(matrix) > TEST_ROWS:
            ours, theirs = (best_time(partial(model.predict, matrix)) for model in fitted)
            yield f"predict {title}", f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", *[""] * 4


def parquet_line(threads):
    new = payments(TEST_ROWS, seed=2)
    truth = new.pop("fraud")
    with tempfile.TemporaryDirectory() as folder:
        path, small_path = Path(folder, "payments.parquet"), Path(folder, "small.parquet")
        payments(2_000_000, seed=1).to_parquet(path)
        payments(2000, seed=1).to_parquet(small_path)
        measures = [
            time_and_memory(prepare_parquet, name, path, small_path, threads) for name in (KORA, LIGHTGBM)
        ]
        chances = [fit_parquet(name, path, threads).predict_proba(new)[:, 1] for name in (KORA, LIGHTGBM)]
    title = (
        f"fit 2,000,000 rows from Parquet, {truth.mean():.0%} positive, nominals of 5,000 values (ROC AUC)"
    )
    return line(title, measures, [roc_auc_score(truth, own) for own in chances])


def large_lines(threads):
    yield from float_lines(threads)
    yield parquet_line(threads)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, metavar="DIR", help="the folder of the suite's tables")
    parser.add_argument("--threads", type=int, default=2, help="for the large tables")
    parser.add_argument(
        "--first-run", nargs="+", default=["."], metavar="DIR", help="checkouts of Kora to time"
    )
    parser.add_argument("--skip-large", action="store_true", help="leave out the large tables")
    arguments = parser.parse_args(argv)
    logging.disable()
    if arguments.suite:
        header = ["Kora", "Peer", "Kora, ms", "Peer, ms", "Ratio of totals", "Geometric mean of ratios"]
        print_table("One fit: the mean over the suite", header, suite_lines(suite_tables(arguments.suite)))
    print_table("20,000 x 20 floats", ["Budget", "Comparisons", "Seconds", "Accuracy"], budget_lines())
    print_table("The first run", ["Checkout", "Seconds"], map(first_run_line, arguments.first_run))
    if not arguments.skip_large:
        header = [
            "Work",
            "Kora, s",
            "LightGBM, s",
            "Ratio",
            "Kora, MB",
            "LightGBM, MB",
            "Kora's score",
            "LightGBM's",
        ]
        print_table(f"Large tables, {arguments.threads} threads", header, large_lines(arguments.threads))


if __name__ == "__main__":
    main()
