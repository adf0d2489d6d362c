"""Small labelled tables and models on disk, for the tests of `kora evaluate` and `kora report`."""

import csv

import numpy as np

import kora_dsl


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def write_spec(folder, statements, columns):
    write_csv(folder / "rows.csv", columns)
    path = folder / "spec.kora"
    path.write_text(f'classifier m\ndata "rows.csv"\ntarget y\n{statements}\n', encoding="utf-8")
    return path


def write_model(folder, statements, columns):
    """Gives the trained model's file, and that of its training rows."""
    model = kora_dsl.train(kora_dsl.load(write_spec(folder, statements, columns)), jobs=1)
    model.save(folder / "m.model.kora")
    return folder / "m.model.kora", folder / "rows.csv"


def noisy_steps(rows, seed=0, noise=0.1):
    """The class is "high" where `a` is over 0 and `b` over -1, and then some labels are flipped."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows)).round(3)
    is_high = ((a > 0) & (b > -1)) ^ (random.random(rows) < noise)
    return {"a": a, "b": b, "c": c, "y": np.where(is_high, "high", "low")}


def coin_flips(rows, features, seed=0):
    flips = np.random.default_rng(seed).integers(0, 2, (features, rows))
    return {f"f{n}": column for n, column in enumerate(flips)} | {"y": ["heads", "tails"] * (rows // 2)}
