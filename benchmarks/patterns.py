"""How often each miner takes noise for a pattern, and how often it finds one that was planted.

A table has 400 independent rows of four numbers, three flags and a nominal. The pattern raises the chance of
class "a" from 25% to 80% where a number is positive and a flag is set. A miner finds a pattern if it mines a
rule, and does not say that it found none.
"""

import argparse

import numpy as np

import kora_dsl
from benchmarks.common import print_table
from kora_dsl.mining.training import train_table
from kora_dsl.runner import Reporter, Runner
from kora_dsl.table.reading import read_training

ROWS = 400
KINDS = "plain", "grouped", "weighted", "pasted", "oversampled"


class Notices(list, Reporter):
    notice = list.append


def made_up(kind, seed, strength):
    """The columns, and the statement that they need."""
    random = np.random.default_rng(seed)
    columns = {f"x{n}": random.normal(size=ROWS).round(4) for n in range(4)}
    columns |= {f"f{n}": random.random(ROWS) < 0.6 for n in range(3)} | {
        "c": random.choice(list("pqrs"), ROWS)
    }
    is_a = random.random(ROWS) < 0.25 + 0.55 * strength * ((columns["x0"] > 0) & columns["f0"])
    columns["y"] = np.where(is_a, "a", "b")
    if kind == "weighted":
        return columns | {"w": random.uniform(500, 5000, ROWS)}, "weight w"
    repeats = {"plain": 1, "oversampled": 1 + 9 * is_a}.get(kind, random.integers(2, 8, ROWS))
    rows = np.arange(ROWS).repeat(repeats)
    columns = {name: column[rows] for name, column in columns.items()}
    if kind != "grouped":
        return columns, ""
    jittered = {f"x{n}": columns[f"x{n}"] + random.normal(0, 0.1, len(rows)) for n in range(4)}
    return columns | jittered | {"g": rows}, "group g"


def finds_pattern(method, kind, seed, strength):
    (columns, statement), notices = made_up(kind, seed, strength), Notices()
    spec = kora_dsl.parse(f"classifier t; target y; rules {method}; {statement}").ir
    model = train_table(*read_training(spec, columns, notices.append, 1), Runner(1, reporter=notices))
    return bool(model.rules) and not any("found no pattern" in notice for notice in notices)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=300, help="of each kind")
    parser.add_argument("--methods", nargs="+", default=["weighted", "kora", "coral"])
    arguments = parser.parse_args(argv)
    seeds = range(arguments.tables)

    def shares(kind):
        for method in arguments.methods:
            for strength in 0, 1:
                yield f"{np.mean([finds_pattern(method, kind, seed, strength) for seed in seeds]):.1%}"

    header = (
        "Rows",
        *(f"{method}, {case}" for method in arguments.methods for case in ("in noise", "planted")),
    )
    print_table("Patterns found", header, ((kind, *shares(kind)) for kind in KINDS))


if __name__ == "__main__":
    main()
