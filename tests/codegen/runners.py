"""Runs generated code for many models at once, since starting a compiler or an engine is the costly part."""

import json
import math
import re
import subprocess
from functools import cache
from typing import NamedTuple

import numpy as np

from kora_dsl.audit.verify import c_code
from kora_dsl.audit.verify.answers import INVALID, Answers, disagreements, expected_answers
from kora_dsl.audit.verify.machines import RIG, answers_in
from kora_dsl.audit.verify.probes import probe_rows
from kora_dsl.audit.verify.python_code import expressible, row_of
from kora_dsl.codegen import generate
from kora_dsl.codegen.c.interface import interface_of
from kora_dsl.codegen.literals import sql_name
from kora_dsl.codegen.lowering import Program, lower
from kora_dsl.ir import Kind
from kora_dsl.language.parser import parse
from tests.random_models import random_model, random_table

FORMS = ("c", "c-compact")
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SQL_TYPES = {
    Kind.NUMBER: "DOUBLE PRECISION",
    Kind.FLOAT32: "DOUBLE PRECISION",
    Kind.INTEGER: "BIGINT",
    Kind.FLAG: "INTEGER",
}


class Case(NamedTuple):
    program: Program
    files: dict
    rows: np.ndarray
    expected: Answers

    @property
    def model(self):
        return self.program.model

    def text(self, suffix):
        return self.files[f"{self.model.name}.{suffix}"]

    def as_dicts(self):
        """Each row that text can express, with its label, scores and fired rules; None for an invalid one."""
        for index in np.flatnonzero(expressible(self.program, self.rows)):
            decision = self.expected.decisions[index, 0]
            flags = np.unpackbits(self.expected.fired[index])
            answer = {
                "prediction": None if decision < 0 else self.model.classes[decision],
                "scores": dict(zip(self.model.classes, self.expected.scores[index].tolist(), strict=True)),
                "fired": [rule.name for rule, flag in zip(self.model.all_rules, flags, strict=False) if flag],
            }
            yield row_of(self.program, self.rows[index]), None if decision == INVALID else answer


def case_of(model, most_probes=150, rows=None):
    """Unless given: random rows, a share of the probes of `kora verify`, and the extremes that end them."""
    program = lower(model)
    if rows is None:
        table = random_table(model, 0, 40)
        drawn = np.array([table.columns[f.name] for f in model.needed_inputs], np.float64).reshape(-1, 40).T
        probes = probe_rows(program)
        rows = np.concatenate([drawn, probes[:: len(probes) // most_probes + 1], probes[-60:]])
    return Case(program, generate(model, ["python", "sql", "json"]), rows, expected_answers(program, rows))


@cache
def random_cases(count):
    return [case_of(random_model(seed, full=True)) for seed in range(count)]


def model_of(body, name="m", classes="a, b"):
    return parse(f"format 1\nclassifier {name}\ntarget outcome {{{classes}}}\n{body}")


def module_of(model):
    module = {}
    exec(generate(model, ["python"])[f"{model.name}.py"], module)
    return module


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert result.returncode == 0, (result.stderr or result.stdout).decode(errors="replace")[-3000:]
    return result.stdout


def write(folder, *file_sets):
    for files in file_sets:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")


@cache
def c_files(model, form):
    return generate(model, [form])


def assert_c_agrees(cases, form, folder, *compiler):
    """All the models share one translation unit, and so one program."""
    write(folder, *(c_files(case.model, form) for case in cases))
    parts, stream = ['#include "rig.h"'], b""
    for number, (program, _, rows, _) in enumerate(cases):
        interface = interface_of(program)
        text = c_code.program_text(program, interface, f"{program.model.name}.c", window=0)
        parts.append(text.replace("void RigRun(", f"static void Run{number}("))
        stream += len(rows).to_bytes(4, "little") + c_code.packed_rows(program, interface, rows).tobytes()
    parts.append(f"void RigRun(void) {{ {' '.join(f'Run{number}();' for number in range(len(cases)))} }}")
    write(folder, {"all.c": "\n".join(parts)})
    run(*compiler, "-std=c99", f"-I{RIG}", "all.c", RIG / "rig.c", "-o", "all", cwd=folder)
    output = answers_in(run(folder / "all", input=stream))
    for case in cases:
        records = np.frombuffer(output, c_code.record_type(output), len(case.rows), offset=8)
        wrong = disagreements(case.program, case.expected, c_code.answers_of(records))
        assert not len(wrong), (case.model.name, case.rows[wrong[0]].tolist())
        output = output[8 + records.nbytes :]


def assert_python_agrees(case):
    module = {}
    exec(case.text("py"), module)
    for row, expected in case.as_dicts():
        try:
            explained = module["explain"](row)
            found = {
                "prediction": module["predict"](row),
                "scores": module["scores"](row),
                "fired": explained["fired"],
            }
        except ValueError:
            found = None
        assert found == expected, (case.model.name, row)
        assert found is None or found.items() <= explained.items()


MICROPYTHON_DRIVER = """
import json, struct, sys
sys.path.insert(0, "")
for line in sys.stdin:
    name, names, rows = json.loads(line)
    module = __import__(name)
    for cells in rows:
        cells = [struct.unpack(">d", bytes(cell))[0] if isinstance(cell, list) else cell for cell in cells]
        try:
            found = module.explain(dict(zip(names, cells)))
            print(json.dumps({key: found[key] for key in ("prediction", "scores", "fired")}))
        except ValueError:
            print("null")
"""


def assert_micropython_agrees(cases, folder, program):
    """Floats travel as bytes, since MicroPython's reading of decimals is not under test."""

    def sent(value):
        return list(np.array(value, ">f8").tobytes()) if isinstance(value, float) else value

    write(folder, {"driver.py": MICROPYTHON_DRIVER}, *(case.files for case in cases))
    lines, expected = [], []
    for case in cases:
        rows, answers = zip(*case.as_dicts(), strict=True)
        cells = [[sent(value) for value in row.values()] for row in rows]
        lines.append(json.dumps([case.model.name, list(rows[0]), cells], ensure_ascii=False) + "\n")
        expected += answers
    output = run(program, "-X", "heapsize=200M", "driver.py", cwd=folder, input="".join(lines).encode())
    assert [json.loads(line) for line in output.splitlines()] == expected


def load(engine, model, types, rows):
    """Put the rows into a fresh table with these column types, by column name."""
    table = sql_name(model.name)
    columns = "".join(f", {sql_name(column)} {sql_type}" for column, sql_type in types.items())
    engine.execute(f"DROP TABLE IF EXISTS {table}")
    engine.execute(f"CREATE TABLE {table} (row_number INTEGER{columns})")
    engine.insert(table, [(number, *row) for number, row in enumerate(rows)])


def without_comments(query):
    """As a client that strips comments and joins lines sends it."""
    pieces = re.findall(r"""'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|\s+|\w+|.""", query)
    return "".join(" " if piece.isspace() or piece.startswith(("--", "/*")) else piece for piece in pieces)


def select(engine, model, types, rows, query=None):
    load(engine, model, types, rows)
    found = engine.execute(query or generate(model, ["sql"])[f"{model.name}.sql"]).fetchall()
    stored = engine.execute(f"SELECT row_number FROM {sql_name(model.name)}").fetchall()
    assert [row[:1] for row in found] == stored
    found.sort(key=lambda row: row[0])  # PostgreSQL may store a short row before an earlier one
    assert [len(row) for row in found] == [len(types) + 2] * len(rows)
    return [row[-1] for row in found]


def sql_table(case):
    """The column types and the cells for a case's rows. Half of the gaps in floats are NaN."""
    features = case.model.needed_inputs

    def sent(feature, value, number):
        if value is None and feature.kind in (Kind.NUMBER, Kind.FLOAT32) and number % 2:
            return math.nan
        return int(value) if isinstance(value, bool) else value

    cells = [[sent(f, row[f.name], n) for f in features] for n, (row, _) in enumerate(case.as_dicts())]
    return {feature.column: SQL_TYPES.get(feature.kind, "TEXT") for feature in features}, cells


def assert_sql_agrees(case, engine):
    found = select(engine, case.model, *sql_table(case), case.text("sql"))
    for label, (row, answer) in zip(found, case.as_dicts(), strict=True):
        assert label == (answer and answer["prediction"]), (case.model.name, row)
