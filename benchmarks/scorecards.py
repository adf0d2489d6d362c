"""`rules scorecard` beside FasterRisk and optbinning, on the same five folds of each two-class table.

Kora and optbinning start from the data frame. FasterRisk gets each column split at its deciles, untimed.
"""

import argparse
import logging
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import kora_dsl
from benchmarks.common import geometric_mean, print_table
from benchmarks.tables import reshuffled, splits

POINTS = 5


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def kora(budget, training, labels, held):
    """Like each peer below, it gives the held-out rows' risks and the processor time of the fit."""
    options = f"event 1; budget {budget}; points {POINTS}"
    spec = kora_dsl.parse(
        f"classifier risk; target y; rules scorecard {{ {options} }}; vote {{ otherwise best }}"
    )
    model, seconds = timed(partial(kora_dsl.train, spec, training.assign(y=labels), jobs=1))
    return model.predict_proba(held)[:, model.ir.class_codes["1"]], seconds


def items(table, training):
    """A column of 0 and 1 for each decile, category and gap that parts the training rows."""
    columns = []
    for name, known in training.items():
        if pd.api.types.is_numeric_dtype(known):
            deciles = known.quantile(np.arange(1, 10) / 10, "lower")
            cuts = deciles if known.nunique() > 10 else known.dropna()
            columns += [table[name] <= cut for cut in cuts.unique() if cut < known.max()]
        else:
            columns += [table[name] == value for value in known.dropna().unique()]
        columns += [table[name].isna()] * bool(known.isna().any())
    return np.column_stack(columns).astype(float)


def fasterrisk(size, training, labels, held):
    from fasterrisk.fasterrisk import RiskScoreClassifier, RiskScoreOptimizer

    optimizer = RiskScoreOptimizer(items(training, training), 2.0 * labels - 1, size, lb=-POINTS, ub=POINTS)
    _, seconds = timed(optimizer.optimize)
    return RiskScoreClassifier(*optimizer.get_models(0)).predict_prob(items(held, training)), seconds


def optbinning(training, labels, held):
    from optbinning import BinningProcess, Scorecard

    card = Scorecard(BinningProcess(list(training)), LogisticRegression(max_iter=1000))
    _, seconds = timed(partial(card.fit, training, labels, metric_missing="empirical"))
    return card.predict_proba(held)[:, 1], seconds


METHODS = {
    "kora5": ("Kora, budget 5", partial(kora, 5)),
    "fasterrisk5": ("FasterRisk, 5 items", partial(fasterrisk, 5)),
    "kora10": ("Kora, budget 10", partial(kora, 10)),
    "fasterrisk10": ("FasterRisk, 10 items", partial(fasterrisk, 10)),
    "kora30": ("Kora, budget 30", partial(kora, 30)),
    "optbinning": ("optbinning, every feature", optbinning),
}


def cross_validate(method, table):
    """The folds' mean ROC AUC and seconds, and the calibration slope of all held-out rows."""
    risks, seconds, truths = zip(*((*method(*split[:3]), split[3]) for split in splits(table)), strict=True)
    logits = logit(np.concatenate(risks).clip(1e-9, 1 - 1e-9))
    slope = LogisticRegression(C=np.inf).fit(logits[:, None], np.concatenate(truths)).coef_.item()
    return np.mean([*map(roc_auc_score, truths, risks)]), np.mean(seconds), slope


def compare(title, tables, names):
    figures = {
        METHODS[name][0]: np.transpose([cross_validate(METHODS[name][1], table) for table in tables.values()])
        for name in names
    }
    for place, (figure, form, mean) in enumerate(
        [
            ("ROC AUC", ".4f", np.mean),
            ("seconds for a fit", ".3g", geometric_mean),
            ("calibration slope", ".2f", np.mean),
        ]
    ):
        lines = (
            (name, *(format(value, form) for value in (*own[place], mean(own[place]))))
            for name, own in figures.items()
        )
        print_table(f"{title}: {figure}", ["Method", *tables, mean.__name__.replace("_", " ")], lines)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", metavar="CSV", help="with the target in `class`")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument(
        "--reshuffle", type=int, nargs="+", default=[], metavar="SEED", help="also try other folds"
    )
    arguments = parser.parse_args(argv)
    logging.disable()
    warnings.simplefilter("ignore")  # the peers warn of deprecations on every fit
    tables = {
        path.stem: pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in arguments.tables
    }
    kora(10, *next(splits(min(tables.values(), key=len)))[:3])  # loads the kernels
    with threadpool_limits(1):
        compare("Given folds", tables, arguments.methods)
        for seed in arguments.reshuffle:
            compare(
                f"Seed {seed}",
                {name: reshuffled(table, seed) for name, table in tables.items()},
                arguments.methods,
            )


if __name__ == "__main__":
    main()
