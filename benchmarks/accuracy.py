"""Accuracy for size: Kora's three methods beside their peers, on the same five folds of each table.

Every figure is a mean over folds and then over tables. ROC AUC and log loss are for the two-class tables.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.common import print_table
from benchmarks.peers import METHODS
from benchmarks.tables import as_numbers, outside_tables, reshuffled, splits, suite_tables

QUICK_METHODS = ("weighted30", "weighted90", "weighted300", "coral", "kora", "cart31", "cart91", "lightgbm")
OUTSIDE_METHODS = ("weighted30", "weighted90", "weighted300", "lightgbm")


def cross_validate(method, table):
    figures = []
    for training, labels, held, truth in splits(table):
        if not method.takes_frames:
            training, held = as_numbers(training, held)
        fitted = method.make(1)
        fitted.fit(training, labels)
        own = {"accuracy": 100 * np.mean(fitted.predict(held) == truth), "size": method.size(fitted)}
        if labels.max() == 1 and hasattr(fitted, "predict_proba"):
            chances = fitted.predict_proba(held)[:, 1]
            own |= {"auc": roc_auc_score(truth, chances), "loss": log_loss(truth, chances)}
        figures.append(own)
    return pd.DataFrame(figures, columns=["accuracy", "size", "auc", "loss"]).mean()


def summary(method, figures, two_class):
    """One line of the table, from the figures of each table that the method takes."""
    means, binary = figures.mean(), figures.loc[two_class].mean()
    accuracy = np.nan if method.two_classes_only else means["accuracy"]
    cells = f"{means['size']:,.0f}", f"{accuracy:.2f}", f"{binary['accuracy']:.2f}"
    cells += f"{binary['auc']:.4f}", f"{binary['loss']:.4f}"
    return [method.title, *(cell.replace("nan", "") for cell in cells)]


def compare(title, tables, names, each_table):
    two_class = [name for name, table in tables.items() if table["class"].nunique() == 2]
    accuracies = {}

    def lines():
        for method in map(METHODS.get, names):
            taken = two_class if method.two_classes_only else tables
            figures = pd.DataFrame({name: cross_validate(method, tables[name]) for name in taken}).T
            accuracies[method.title] = figures["accuracy"]
            yield summary(method, figures, two_class)

    header = ["Method", "Comparisons", "Accuracy", "Two-class accuracy", "ROC AUC", "Log loss"]
    print_table(f"{title}: {len(tables)} tables, {len(two_class)} of two classes", header, lines())
    if each_table:
        by_table = pd.DataFrame(accuracies).map("{:.1f}".format).replace("nan", "")
        print_table(f"{title}: accuracy by table", ["Table", *by_table], by_table.itertuples())


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, metavar="DIR", help="the folder of the suite's tables")
    parser.add_argument("--methods", nargs="+", choices=METHODS, help="by default, those that are quick")
    parser.add_argument(
        "--reshuffle", type=int, nargs="+", default=[], metavar="SEED", help="also try other folds"
    )
    parser.add_argument(
        "--outside", action="store_true", help="also try other tables; implied without --suite"
    )
    parser.add_argument("--each-table", action="store_true", help="print each table's accuracy too")
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore")  # the peers warn of deprecations on every fit
    if arguments.suite:
        tables, names = suite_tables(arguments.suite), arguments.methods or QUICK_METHODS
        compare("The suite", tables, names, arguments.each_table)
        for seed in arguments.reshuffle:
            shuffled = {name: reshuffled(table, seed) for name, table in tables.items()}
            compare(f"The suite, reshuffled with seed {seed}", shuffled, names, arguments.each_table)
    if arguments.outside or not arguments.suite:
        compare(
            "Outside the suite", outside_tables(), arguments.methods or OUTSIDE_METHODS, arguments.each_table
        )


if __name__ == "__main__":
    main()
