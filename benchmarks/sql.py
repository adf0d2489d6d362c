"""Time per row of the generated SQL on three engines, beside a decision tree and LightGBM written as SQL.

Every model is fitted on four fifths of a table. Its accuracy is that of its query on the other fifth, and its
time is the processor's for planning the query and storing its result, on one thread, for rows that all
differ. Only Kora's query checks for gaps and invalid values.
"""

import argparse
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

import kora_dsl
from benchmarks.common import print_table
from kora_dsl.codegen import generate
from tests.codegen.engines import ENGINES

TABLES = ("pima", "spambase", "vehicle", "pendigits")
TIMED_ROWS = 20_000
TREES_IN_BRACKETS = 25


def kora_query(features, labels, file="model.sql"):
    declared = f"features {{ {', '.join(features)}: float32 }}"
    spec = (
        f"classifier model; target y; {declared}; rules weighted {{ budget 30 }}; vote {{ otherwise best }}"
    )
    model = kora_dsl.train(kora_dsl.parse(spec), features.assign(y=labels))
    return generate(model.ir, ["sql"])[file]


def tree_query(features, labels):
    tree = DecisionTreeClassifier(max_leaf_nodes=31, random_state=0).fit(features, labels).tree_

    def branch(node):
        if tree.children_left[node] < 0:
            return f"'{tree.value[node].argmax()}'"
        left, right = branch(tree.children_left[node]), branch(tree.children_right[node])
        return split(tree.feature[node], tree.threshold[node], left, right)

    return f"SELECT *, {branch(0)} AS prediction FROM model"


def lightgbm_query(features, labels):
    model = LGBMClassifier(n_jobs=1, verbose=-1).fit(features, labels).booster_.dump_model()
    trees, count = [boosted_tree(tree["tree_structure"]) for tree in model["tree_info"]], model["num_class"]
    if count == 1:
        return f"SELECT *, CASE WHEN {total(trees)} > 0 THEN '1' ELSE '0' END AS prediction FROM model"
    scores = ", ".join(f"{total(trees[code::count])} AS s{code}" for code in range(count))
    winners = " ".join(
        f"WHEN {' AND '.join(f's{code} >= s{rival}' for rival in range(code, count))} THEN '{code}'"
        for code in range(count)
    )
    return (
        f"WITH scored AS MATERIALIZED (SELECT *, {scores} FROM model) "
        f"SELECT y, {', '.join(features)}, CASE {winners} END AS prediction FROM scored"
    )


def boosted_tree(node):
    if "leaf_value" in node:
        return f"CAST({node['leaf_value']:.17e} AS DOUBLE PRECISION)"
    left, right = boosted_tree(node["left_child"]), boosted_tree(node["right_child"])
    return split(node["split_feature"], node["threshold"], left, right)


def split(feature, cut, left, right):
    """The longer side continues the same CASE, since SQLite's parser cannot nest deeply."""
    operator, short, long = ("<=", left, right) if len(left) <= len(right) else (">", right, left)
    rest = long.removeprefix("CASE ") if long.startswith("CASE ") else f"ELSE {long} END"
    return f"CASE WHEN x{feature} {operator} {cut:.17e} THEN {short} {rest}"


def total(terms):
    """In brackets, since engines limit an expression's depth."""
    starts = range(0, len(terms), TREES_IN_BRACKETS)
    return " + ".join(f"({' + '.join(terms[start : start + TREES_IN_BRACKETS])})" for start in starts)


MODELS = {
    "Kora, budget 30": kora_query,
    "Kora, with scores": partial(kora_query, file="model.scores.sql"),
    "Tree, 31 leaves": tree_query,
    "LightGBM": lightgbm_query,
}


def load(engine, features, labels):
    engine.execute("DROP TABLE IF EXISTS model")
    engine.execute(f"CREATE TABLE model (y TEXT, {', '.join(f'{x} DOUBLE PRECISION' for x in features)})")
    engine.insert("model", [(str(y), *row) for y, row in zip(labels, features.values.tolist(), strict=True)])


def accuracy(engine, query):
    cursor = engine.execute(query)
    answer = [column[0] for column in cursor.description].index("prediction")
    return np.mean([row[0] == row[answer] for row in cursor.fetchall()])


def processor_seconds(engine):
    """PostgreSQL works in a process of its own."""
    if engine.name != "postgresql":
        return time.process_time()
    (server,) = engine.execute("SELECT pg_backend_pid()").fetchone()
    return int(Path(f"/proc/{server}/schedstat").read_text().split()[0]) / 1e9


def microseconds_per_row(engine, query):
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = processor_seconds(engine)
        engine.execute(f"CREATE TEMPORARY TABLE result AS {query}")
        engine.execute("DROP TABLE result")
        times.append(processor_seconds(engine) - start)
    return min(times) / TIMED_ROWS * 1e6


def measure(path, engines):
    table = pd.read_csv(path)
    labels = np.unique(table.pop("class"), return_inverse=True)[1]
    features = pd.DataFrame(table.to_numpy(float)).add_prefix("x")
    held = np.arange(len(labels)) % 5 == 0
    queries = {name: write(features[~held], labels[~held]) for name, write in MODELS.items()}
    load(engines["sqlite"], features[held], labels[held])
    accuracies = {name: accuracy(engines["sqlite"], query) for name, query in queries.items()}
    # DuckDB would evaluate Kora's subquery only once for equal rows.
    random = np.random.default_rng(0)
    drawn = random.integers(len(labels), size=TIMED_ROWS)
    distinct = features.iloc[drawn] + random.uniform(0, 1e-6, (TIMED_ROWS, features.shape[1]))
    for engine in engines.values():
        load(engine, distinct, labels[drawn])
    for name, query in queries.items():
        times = (f"{microseconds_per_row(engine, query):,.1f}" for engine in engines.values())
        yield path.stem, name, f"{accuracies[name]:.1%}", f"{len(query) / 1000:,.0f}", *times


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder of benchmark tables")
    suite = parser.parse_args(argv).suite
    with ExitStack() as stack:
        engines = {name: stack.enter_context(start()) for name, start in ENGINES.items()}
        # Compiling LightGBM's query takes longer than running it.
        engines["postgresql"].execute("SET jit = off")
        engines["postgresql"].execute("SET max_parallel_workers_per_gather = 0")
        print_table(
            "SQL, in microseconds a row",
            ["Table", "Model", "Accuracy", "Query, kB", "SQLite", "DuckDB", "PostgreSQL"],
            (row for table in TABLES for row in measure(suite / f"{table}.csv", engines)),
        )


if __name__ == "__main__":
    main()
