"""A damaged spec or model gives a result or a KoraError, never anything else.

KORA_FUZZ_CASES raises the number of cases.
"""

import logging
import os
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import kora_dsl
from kora_dsl import KoraError, ir
from kora_dsl.audit.lint import lint
from kora_dsl.codegen import generate

CASES = int(os.environ.get("KORA_FUZZ_CASES", 400))
FIXTURES = Path(__file__).parents[1] / "project" / "format1"
SPEC = """classifier m
target y {a, b}
weight w; id name; group g; balance classes
features {
  x from "x 1": float32 grades cuts(0.5, 1) required
  n: number grades entropy(start = 8, loss = 0.1)
  i: integer 0..9 grades quantiles(3) optional
  f: flag; c: nominal; o: ordinal {lo < mid < hi} grades uniform(2)
}
rule one: if x > 1 and c in {u, v} then b +2
rule two: if not f and o in (lo, hi] then a
always three: if n is missing and i == 3 then b
forbid x with n; monotone x increasing b
"""
ENDINGS = [
    "rules weighted { length 1..2; budget 12; support 5% }\nvote { threshold 1; cost b 3; ties b, a }",
    "rules kora { length 2; select all; support 4; errors 1; coding grades }\nvote { otherwise class b }",
    "rules kora { length 1..3; per_class 2; errors 10% }\nvote { recall b 80%; otherwise best }",
    "rules coral { own 90%..10%; foreign 5%..30%; coverings 2; seed 1 }\nvote { by strongest }",
]
ODD_PIECES = [
    *'{}()[],;:"\\#\n%<=-+\0é\u202e',
    "..",
    "0",
    "1",
    "-1",
    "6",
    "100",
    "1e999",
    "1e-320",
    "inf",
    "9" * 30,
    '""',
]
PIECE = re.compile(r'"[^"\n]*"|[\w.+-]+(?<!\.)|\s+|.')


def mutated(text, draw):
    pieces = PIECE.findall(text)
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        at = draw.choice([index for index, piece in enumerate(pieces) if piece != " "])
        alike = [
            p for p in pieces + ODD_PIECES if p[-1].isdigit() == pieces[at][-1].isdigit() and p[-1].isalnum()
        ]
        lines = "".join(pieces).splitlines(keepends=True)
        line = draw.randrange(len(lines))
        pieces = draw.choice(
            [
                pieces[:at] + pieces[at + 1 :],
                [*pieces[:at], draw.choice(ODD_PIECES), *pieces[at:]],
                *[[*pieces[:at], draw.choice(alike), *pieces[at + 1 :]]] * 3,
                PIECE.findall("".join(lines[:line] + lines[line + 1 :])),
                PIECE.findall("".join([*lines, "\n", lines[line]])),
            ]
        )
    return "".join(pieces)


def small_table():
    random = np.random.default_rng(0)
    x = random.normal(1, 1, 60).round(1)
    return {
        "x 1": x,
        "n": np.where(random.random(60) < 0.1, np.nan, random.normal(size=60)),
        "i": random.integers(0, 10, 60),
        "f": random.random(60) < 0.5,
        "c": random.choice(["u", "v", "z"], 60),
        "o": random.choice(["lo", "mid", "hi"], 60),
        "w": random.integers(1, 3, 60),
        "name": np.arange(60),
        "g": np.arange(60) // 3,
        "y": np.where(x + random.normal(0, 0.3, 60) > 1, "b", "a"),
    }


def use(text, data):
    read = kora_dsl.parse(text)
    assert kora_dsl.parse(str(read)) == read
    lint(read.ir)
    model = kora_dsl.train(read, data, jobs=1) if isinstance(read, kora_dsl.Spec) else read
    try:
        assert kora_dsl.parse(str(model)) == model
    except KoraError as error:
        raise AssertionError("training wrote a model that does not load") from error
    generate(model.ir, [target for target in ir.EMIT_TARGETS if target != "c"])
    generate(model.ir, ["c"])
    model.predict(data)


@pytest.mark.parametrize("kind", ["spec", "model"])
def test_damage_gives_a_result_or_a_clear_error(kind, caplog):
    caplog.set_level(logging.ERROR, "kora_dsl")
    originals = [(SPEC + ending, small_table()) for ending in ENDINGS]
    if kind == "model":
        originals = [
            (path.read_text(encoding="utf-8"), FIXTURES / "rows.csv")
            for path in sorted(FIXTURES.glob("*.kora"))
        ]
    outcomes = Counter()
    for seed in range(CASES):
        draw = random.Random(seed)
        original, data = draw.choice(originals)
        text = mutated(original, draw)
        try:
            use(text, data)
            outcomes["result"] += 1
        except KoraError as error:
            assert str(error).startswith("error: ")
            outcomes["error"] += 1
        except Exception as error:
            error.add_note(f"seed {seed}:\n{text}")
            raise
    assert min(outcomes["result"], outcomes["error"]) > CASES / 20
