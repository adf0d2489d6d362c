import math
import random
from fractions import Fraction

import numpy as np
import pytest

from kora_dsl import KoraError, ir
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from kora_dsl.table.derive import with_computed
from kora_dsl.table.table import Table

COLUMNS = "f, g: float32; d: number; i: integer -300..300 special {-7}; j: integer; on: flag; kind: nominal"
LARGEST = 2**31 - 1
POOLS = {
    "f": [0, 1.5, -0.1, 3e38, 1e-38, 2e-38, 1e-20, math.inf, math.nan, 16777216],
    "d": [0, 0.1, -7.25, 1e308, 1e-308, 1e-160, -math.inf, math.nan],
    "i": [0, 1, -7, 300, -300, math.nan],
    "j": [0, -1, 16777217, 46341, LARGEST, -LARGEST],
    "on": [0, 1],
}
POOLS["g"] = POOLS["f"]


def spec_with(formula):
    return parse(f"classifier c; target y; features {{ {COLUMNS}; x = {formula} }}")


def random_formula(generator, depth=3):
    if not depth or generator.random() < 0.2:
        return generator.choice([*POOLS, "-f", "2", "-3", "0.1", "1e30"])
    a, b = random_formula(generator, depth - 1), random_formula(generator, depth - 1)
    forms = [
        "{} + {}",
        "{} - ({})",
        "({}) * {}",
        "{} / ({})",
        "min({}, {})",
        "max({}, {})",
        "abs({})",
        "-({})",
    ]
    return generator.choice(forms).format(a, b)


def rounded(value, kind):
    """To the nearest float by exact arithmetic, or None for a gap."""
    if value is None or kind is ir.Kind.INTEGER:
        return None if value is None or abs(value) > LARGEST else value
    digits, top = (24, 128) if kind is ir.Kind.FLOAT32 else (53, 1024)
    least = Fraction(2) ** (2 - top)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent += abs(value) >= Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 3 - top) - digits)
    value = round(value / unit) * unit
    return None if abs(value) >= 2**top else Fraction(0) if abs(value) <= least else value


def twin(node, row):
    if isinstance(node, ir.Constant):
        return rounded(Fraction(node.text), node.kind)
    if isinstance(node, ir.Name):
        value = row[node.name]
        is_gap = not math.isfinite(value) or (node.name, value) == ("i", -7)
        return None if is_gap else rounded(Fraction(value), node.kind)
    operands = [rounded(twin(operand, row), node.kind) for operand in node.operands]
    if None in operands or (node.operator == "/" and not operands[1]):
        return None
    a, b = operands[0], operands[-1]
    results = {"+": a + b, "-": a - b, "*": a * b, "/": a / (b or 1), "neg": -a, "abs": abs(a)}
    return rounded((results | {"min": min(a, b), "max": max(a, b)})[node.operator], node.kind)


@pytest.mark.parametrize("seed", range(10))
def test_arithmetic_equals_exact_fractions_rounded_once(seed):
    generator = random.Random(seed)
    columns = {
        name: np.array(generator.choices(pool, k=40), np.float64 if name in "dij" else np.float32)
        for name, pool in POOLS.items()
    }
    for _ in range(15):
        spec = spec_with(f"{random_formula(generator)} + {generator.choice(list(POOLS))}")
        assert parse(format_classifier(spec)) == spec
        feature = spec.feature_named["x"]
        for row, value in enumerate(with_computed(spec, Table(40, columns)).columns["x"].tolist()):
            expected = twin(feature.formula, {name: float(column[row]) for name, column in columns.items()})
            assert (None if math.isnan(value) else value) == expected
            if feature.bounds and expected is not None:
                assert feature.bounds[0] <= expected <= feature.bounds[1]


@pytest.mark.parametrize(
    ("formula", "kind", "expected"),
    [
        ("i - 2 - 3", "integer", 7),
        ("i - (2 - 3)", "integer", 13),
        ("1 + i * 2", "integer", 25),
        ("i / 8 / 3", "float32", 0.5),
        ("-abs(i) + max(1, 2, i)", "integer", 0),
        ("d * (1 / 3)", "number", 1 / 3),
    ],
)
def test_precedence_and_types(formula, kind, expected):
    spec = spec_with(formula)
    table = Table(1, {"i": np.array([12.0]), "d": np.array([1.0])})
    assert (spec.feature_named["x"].kind, with_computed(spec, table).columns["x"][0]) == (kind, expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("i-j", "operators need spaces"),
        ("i -j", "operators need spaces"),
        ("i+j", "operators need spaces"),
        ("i-1", "operators need spaces"),
        ("x + 1", "must come before its use"),
        ("kind * 2", 'the nominal "kind" is no number'),
        ("sqrt(f)", 'no function "sqrt"'),
        ("abs(f, g)", "`abs` takes one value"),
        ("400 - 410", "needs quotes"),
        ("f * 1e39", "too large for a float32"),
        ("std(f)", "add a `signals` block"),
        ("(" * 3000 + "f" + ")" * 3000, "too long"),
        ("f missing 0", "takes no `missing`"),
        ("f input }; rule r: if x > 1 then a; features { z: flag", "input only"),
        ("f * g }; forbid f with g; features { z: flag", "would break `forbid f with g`"),
        ("f * g }; monotone f increasing a; features { z: flag", "could break `monotone`"),
    ],
    ids=lambda text: text[:20],
)
def test_faults(formula, message):
    with pytest.raises(KoraError) as caught:
        spec_with(formula)
    assert message in str(caught.value)
