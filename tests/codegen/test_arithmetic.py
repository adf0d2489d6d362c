"""Computed features agree with `table.derive` to the bit, in every target and under any compiler option."""

import json
import math
import platform
import random
import subprocess

import numpy as np
import pytest

from kora_dsl.audit.verify.answers import disagreements, table_of
from kora_dsl.audit.verify.c_code import run_c
from kora_dsl.audit.verify.machines import MACHINES
from kora_dsl.audit.verify.verification import Code
from kora_dsl.codegen import generate
from kora_dsl.codegen.lowering import lower
from tests.codegen import json_interpreter, runners

FLOATS = [
    "p + q", "p - q", "p * q", "p / q", "p * q + r", "(p + q) - p", "p / 3", "p / q / r", "p * 0.1",
    "min(p, q) - max(-q, abs(r))", "p + i", "i / j", "on * p",
]  # fmt: skip
INTEGERS = ["i + j", "i - j", "i * j", "small * small - 7", "abs(min(i, -j))", "max(small, on) * 46341 * 50"]
ROWS = 400
IS_X86 = platform.machine() == "x86_64"


def drawn(rng, dtype):
    """Ordinary numbers, ones whose results tie, and ones whose results just overflow or underflow."""
    info = np.finfo(dtype)
    least, greatest, epsilon = float(info.smallest_normal), float(info.max), float(info.eps)
    edges = [least, greatest, math.sqrt(least), math.sqrt(greatest), 1.0, 2.0, 4.0, 0.5, epsilon / 2]
    value = rng.choice(
        [
            rng.uniform(0, 100),
            rng.choice(edges) * (1 + rng.randint(-2, 2) * epsilon),
            rng.choice(edges),
            rng.randint(1, 2 ** (info.nmant // 2 + 2)),
            2.0 ** rng.uniform(info.minexp - 5, info.maxexp - 1),
            rng.choice([0.0, math.inf, math.nan, 7.0, 1.5, 3.0, 0.1]),
        ]
    )
    with np.errstate(all="ignore"):
        return float(dtype(rng.choice([-1, 1]) * value))


def case_for(kind):
    """Each result is set against a column that holds the reference's, so a slip of one bit shows."""
    columns = (
        f"p, q, r: {kind} special {{7}}; i, j: integer; small: integer -999..999 special {{-9999}}; on: flag"
    )
    features, rules = [], []
    for n, formula in enumerate(FLOATS + INTEGERS):
        is_float = formula in FLOATS
        features += [f"x{n} = {formula}", f"want{n}: {kind if is_float else 'integer'}"]
        features += [f"off{n} = x{n} / want{n} - 1" if is_float else f"off{n} = x{n} - want{n}"]
        rules += [
            f"rule same{n}: if off{n} == 0 then a +{2**n}",
            f"rule zero{n}: if x{n} == 0 then b +{2**n}",
        ]
        rules += [f"rule gap{n}: if x{n} is missing then c +{2**n}"]
    model = runners.model_of("\n".join([f"features {{ {columns}", *features, "}", *rules]), kind, "a, b, c")
    program, rng = lower(model), random.Random(0)
    dtype = np.float32 if kind == "float32" else np.float64
    wholes = [0, 1, -1, 46341, 46340, 2**24 + 1, 2**24 + 3, 2**31 - 1, 1 - 2**31, math.nan]
    rows = np.zeros((ROWS, len(program.inputs)))
    for row in rows:
        row[:3] = [drawn(rng, dtype) for _ in range(3)]
        row[3:5] = [rng.choice([rng.choice(wholes), rng.randint(-(2**30), 2**30)]) for _ in range(2)]
        row[5:7] = rng.choice([-9999, 999, rng.randint(-999, 999)]), rng.choice([0, 1, 1, math.nan])
    computed = table_of(program, rows)[0].columns
    rows[:, 7:] = np.transpose([computed[f"x{n}"] for n in range(len(FLOATS + INTEGERS))])
    return runners.case_of(model, rows=rows)


@pytest.fixture(scope="module")
def cases():
    return [case_for("float32"), case_for("number")]


def test_the_rows_reach_values_zeros_and_gaps(cases):
    for case in cases:
        same, zero, gap = np.unpackbits(case.expected.fired, axis=1)[:, :57].reshape(ROWS, -1, 3).T
        assert (same | zero | gap).all()
        assert same.sum(axis=1).min() > 40 and zero[:4].any(axis=1).all() and gap.any(axis=1).all()


def test_python_and_json(cases):
    for case in cases:
        runners.assert_python_agrees(case)
        document = json.loads(case.text("json"))
        assert all(json_interpreter.evaluate(document, row) == answer for row, answer in case.as_dicts())


def test_micropython(cases, need, tmp_path):
    runners.assert_micropython_agrees(cases, tmp_path, need("micropython"))


def test_sql(cases, engine):
    for case in cases:
        runners.load(engine, case.model, *runners.sql_table(case))
        found = [list(row[-3:]) for row in engine.execute(case.text("scores.sql")).fetchall()]
        assert found == case.expected.scores.tolist()


@pytest.mark.parametrize(
    ("form", "compiler", "options"),
    [
        ("c", "gcc", "-Ofast -march=native -ffp-contract=fast"),
        ("c-compact", "clang", "-Ofast -march=native"),
        ("c", "gcc", "-O1 -funsafe-math-optimizations -ffinite-math-only" + " -mrecip" * IS_X86),
        ("c-compact", "gcc", " ".join(runners.SANITIZERS)),
    ],
)
def test_c(cases, need, tmp_path, form, compiler, options):
    runners.assert_c_agrees(cases, form, tmp_path, need(compiler), *options.split())


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cortex-m", ""),
        ("cortex-m", "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -Ofast"),
        ("avr", ""),
    ],
)
def test_c_on_the_chips(cases, need, name, flags):
    machine = MACHINES[name].with_flags(flags.split())
    for program in machine.packages:
        need(program)
    for case in cases[: 1 if name == "avr" else 2]:
        files = {name: text.encode() for name, text in runners.c_files(case.model, "c").items()}
        with Code(files, []).folder() as folder:
            found = run_c(case.program, machine, folder, case.rows, "-Os").answers
        wrong = disagreements(case.program, case.expected, found)
        assert not len(wrong), (
            case.rows[wrong[0], :7].tolist(),
            (found.scores ^ case.expected.scores)[wrong[0]],
        )


@pytest.mark.skipif(not IS_X86, reason="only x86 has such a unit")
def test_a_processor_that_rounds_doubles_twice_is_refused_by_the_feature_s_name(need, tmp_path):
    model = runners.model_of("features { d: number; third = d / 3 }\nrule r: if third > 1 then a +1")
    runners.write(tmp_path, generate(model, ["c"]))
    result = subprocess.run(
        [need("gcc"), "-mfpmath=387", "-c", "m.c"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode and "third: this processor cannot" in result.stderr


def test_a_long_formula_and_invalid_operands_raise_no_error_in_sql(engine):
    formula = " + ".join(["n * n"] * 25)
    model = runners.model_of(f"features {{ n: integer 0..9; x = {formula} }}\nrule r: if x == 100 then b +1")
    found = runners.select(engine, model, {"n": "DOUBLE PRECISION"}, [[2.0], [1e300], [1e-300]])
    assert found == ["b", None, None]


def test_a_long_chain_of_computed_features_builds_as_c(need, tmp_path):
    formulas = "; ".join(f"x{step + 1} = x{step} + 1" for step in range(400))
    model = runners.model_of(f"features {{ x0: integer 0..9; {formulas} }}\nrule r: if x400 > 404 then a +1")
    case = runners.case_of(model, rows=np.array([[4.0], [5.0]]))
    assert case.expected.decisions.tolist() == [[-1], [0]]
    runners.assert_c_agrees([case], "c", tmp_path, need("gcc"))
