"""How time and peak memory grow with ten times the rows, and with ten times the rules. Linux only."""

import argparse
import logging
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import kora_dsl
from benchmarks.common import made_up_table, print_table, time_and_memory
from kora_dsl.audit.lint import lint
from kora_dsl.codegen import generate
from kora_dsl.table.reading import read_training

ROWS, RULES = 100_000, 1000
TARGETS = "c", "python", "sql", "json"


def spec(method="weighted"):
    return kora_dsl.parse(f"classifier m; target y; rules {method}")


def model_text(rules):
    features = ", ".join(f"x{index}" for index in range(16))
    lines = [f"format 1; classifier m; target y {{k0, k1}}; features {{ {features}: float32 }}"]
    for n in range(rules):
        conditions = (
            f"x{(n + 5 * k) % 16} {'><'[n >> k & 1]} {(n * (k + 1) % 9973) / 5000 - 1:.4f}" for k in range(3)
        )
        lines.append(f"rule r{n}: if {' and '.join(conditions)} then k{n % 2} +{n % 7 + 1}")
    return "\n".join(lines)


def table(rows):
    return pd.DataFrame(made_up_table(rows, numeric=16, nominal=4))


def reading(path):
    return partial(read_training, spec().ir, path, print)


def training(method, rows):
    kora_dsl.train(spec(method), table(3000))  # loads the kernels
    return partial(kora_dsl.train, spec(method), table(rows))


def predicting(rows, rules):
    return partial(kora_dsl.parse(model_text(rules)).predict, table(rows))


def parsing(rules):
    kora_dsl.parse(model_text(1))
    return partial(kora_dsl.parse, model_text(rules))


def checking(rules):
    return partial(lint, kora_dsl.parse(model_text(rules)).ir)


def generating(rules):
    generate(kora_dsl.parse(model_text(1)).ir, TARGETS)
    return partial(generate, kora_dsl.parse(model_text(rules)).ir, TARGETS)


def quietly(prepare, size):
    logging.getLogger("kora_dsl").setLevel(logging.ERROR)
    return prepare(size)


def growth(work, prepare, sizes):
    (seconds, megabytes), (more_seconds, more_megabytes) = (
        time_and_memory(quietly, prepare, s) for s in sizes
    )
    return (
        work,
        f"{seconds:.2g} s to {more_seconds:.2g} s",
        f"{more_seconds / seconds:.1f}x",
        f"{megabytes:.0f} MB to {more_megabytes:.0f} MB",
    )


def by_rows(folder):
    sizes = (ROWS, 10 * ROWS)
    for rows in sizes:
        table(rows).to_csv(folder / f"{rows}.csv", index=False)
        table(rows).to_parquet(folder / f"{rows}.parquet")
    for kind in ("csv", "parquet"):
        yield growth(f"read {kind}", reading, [folder / f"{rows}.{kind}" for rows in sizes])
    for method in ("weighted", "kora", "coral"):
        yield growth(f"train {method}", partial(training, method), sizes)
    yield growth("predict, 30 rules", partial(predicting, rules=30), sizes)


def by_rules():
    works = {"parse": parsing, "lint": checking, "generate all targets": generating}
    works[f"predict {ROWS:,} rows"] = partial(predicting, ROWS)
    return (growth(work, prepare, (RULES, 10 * RULES)) for work, prepare in works.items())


def main(argv=None):
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    header = ["Work", "Time", "Growth", "Added peak memory"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(f"From {ROWS:,} to {10 * ROWS:,} rows of 20 features", header, by_rows(Path(folder)))
    print_table(f"From {RULES:,} to {10 * RULES:,} rules", header, by_rules())


if __name__ == "__main__":
    main()
