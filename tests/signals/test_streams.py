"""Streaming code in every target, against the reference."""

import json
import math
import operator
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kora_dsl import vote
from kora_dsl.audit.verify.machines import MACHINES
from kora_dsl.audit.verify.stream import verify_streams
from kora_dsl.audit.verify.verification import Code
from kora_dsl.codegen import generate
from kora_dsl.diagnostics import KoraError
from kora_dsl.language.parser import parse
from kora_dsl.signals.reading import read_cases
from tests.codegen.runners import FORMS, WARNINGS, module_of, run, write
from tests.signals.models import SHAPES, SIGNALS, model_of, recordings_for

USUAL = SHAPES[0]
HEAD = "format 2\nclassifier {}\ntarget class {{a, b}}\nwindow {{ length 8; hop 4 }}\n"
ELEVEN = ", ".join(f"s{number}" for number in range(11))
ODD = {
    "unread": "signals { x: integer 0..9 }\nfeatures { m = mean(x) }\nbase a +1\nvote { smooth 2 }",
    "many": f"""signals {{ {ELEVEN}: integer -500..500 missing "-99" }}
        features {{ f = swing_share({ELEVEN}, 2); g = lead(s10, s1); t = turns(s9) }}
        rule r: if f > 8 and g > 40 and t > 2 then a +1""",
    "stepped": """signals { x: integer -2000..2000 step 0.1 missing {-99.9, 0.04} }
        features { m = mean(x) }
        rule r: if m > 0 then a +1""",
    "state": r"""signals { state, "int", "*/ é\"", sample, self, gaps: integer -9..9 unit "*/\n" }
        features { "if" = change(state); totals = corr("int", "*/ é\"") }
        features { "x'\"" = lead(sample, self, 2) + rms(gaps) }
        rule r: if "if" > 3 and totals > 0 and "x'\"" > 50 then a +1""",
}
SMALL = """signals { x, y: integer -8000..8000 }
    features { m = mean(x); t = turns(y); s = swing(y, 4) }
    rule r1: if m > 0 then a +2
    rule r2: if t > 4 and s > 50 then b +3
    vote { smooth 3 }"""


def odd_models():
    return [parse(HEAD.format(name) + body) for name, body in ODD.items()]


def verified(model, form, machine, data=None, edit=lambda text: text):
    files = {name: edit(text).encode() for name, text in generate(model, [form, "python"]).items()}
    return verify_streams(model, Code(files, []), [MACHINES[machine]], data, lambda _: None)


@pytest.mark.parametrize(("shape", "form"), list(zip(SHAPES, FORMS * 2, strict=True)))
def test_c_and_python_agree_on_the_host(need, shape, form):
    need("gcc")
    results = verified(model_of(shape), form, "host", recordings_for(shape))
    assert [(r.target, r.rows > 50, r.first_mismatch) for r in results] == [
        ("host", True, None),
        ("python", True, None),
    ]


@pytest.mark.parametrize("model", odd_models(), ids=list(ODD))
def test_odd_models_agree(need, model):
    need("gcc")
    assert [(result.rows > 0, result.first_mismatch) for result in verified(model, "c", "host")] == [
        (True, None)
    ] * 2


@pytest.mark.parametrize("machine", ["cortex-m", "avr"])
@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_c_agrees_on_the_chips(need, machine, number):
    for program in MACHINES[machine].packages:
        need(program)
    model = model_of(SHAPES[number], slice(number, None, 4))  # an ATmega328P cannot hold them all at once
    (result,) = verified(model, FORMS[number // 2], machine, recordings_for(SHAPES[number]))
    assert result.rows > 30 and result.first_mismatch is None
    assert 0 < result.stack < result.ram < 2048 and result.flash > 1000
    assert machine != "avr" or 100 * SHAPES[number].hop < result.mean_cycles <= result.most_cycles


@pytest.mark.parametrize(
    ("old", "new", "target"),
    [
        ("= y_now > y_previous;", "= y_now >= y_previous;", "host"),
        ("state->restarts_by_4 |= gaps", "state->restarts_by_4 = gaps", "host"),
        ("sample->x > 8000", "sample->x > 8001", "host"),
        ("state->place != 3u", "state->place != 2u", "host"),
        ("state->recent_count < 3u", "state->recent_count < 2u", "host"),
        ("gaps |= is_gap << 1", "pass", "python"),
    ],
)
def test_verify_finds_a_small_fault(need, old, new, target):
    need("gcc")
    model = parse(HEAD.format("small") + SMALL)
    results = verified(model, "c", "host", edit=lambda text: text.replace(old, new))
    assert [result.target for result in results if result.mismatches] == [target]


def test_verify_fills_a_long_sum_of_windows(need):
    need("gcc")
    model = parse(HEAD.format("small") + SMALL.replace("smooth 3", "smooth 40"))
    results = verified(model, "c", "host", edit=lambda text: text.replace("count < 40u", "count < 30u"))
    assert [result.target for result in results if result.mismatches] == ["host"]


def test_verify_finds_an_overflow_that_changes_no_answer(need):
    need("gcc")
    line = "    int16_t x_now = (int16_t)sample->x;\n"
    overflow = "    volatile int32_t wide = sample->x; wide = wide * 400000;\n"
    with pytest.raises(KoraError, match="undefined-behaviour sanitizer"):
        verified(
            parse(HEAD.format("small") + SMALL),
            "c",
            "host",
            edit=lambda text: text.replace(line, line + overflow),
        )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    models = [*(model_of(shape, slice(n, None, 7)) for n, shape in enumerate(SHAPES)), *odd_models()]
    write(folder, *(generate(model, [FORMS[n % 2]]) for n, model in enumerate(models)))
    write(folder, {"all.c": "".join(f'#include "{model.name}.c"\n' for model in models)})
    return folder


@pytest.mark.parametrize("language", [("-xc", "-std=c99"), ("-xc++", "-std=c++11")])
@pytest.mark.parametrize(
    "compiler", [["gcc"], ["clang"], ["avr-gcc", "-mmcu=atmega328p"]], ids=lambda c: c[0]
)
def test_it_compiles_without_a_warning(need, folder, compiler, language):
    run(need(compiler[0]), *compiler[1:], *language, *WARNINGS, "-fsyntax-only", "all.c", cwd=folder)


def test_it_needs_no_library_and_no_global(need, folder):
    compiler = [need("arm-none-eabi-gcc"), "-mcpu=cortex-m0plus", "-mthumb", "-Os"]
    run(*compiler, "-c", "bytes.c", "many.c", cwd=folder)
    symbols = run("arm-none-eabi-nm", "bytes.o", "many.o", cwd=folder).decode()
    assert "many_push" in symbols and not re.search(r" [UbBdD] (?!__aeabi_)", symbols)


def test_misra_finds_only_the_deviations_that_the_docs_list(need, folder):
    page = (Path(__file__).parents[2] / "docs/devices.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| Rule (\d+\.\d+) ", page, re.MULTILINE)
    command = [
        need("cppcheck"),
        "--quiet",
        "--addon=misra",
        "--template={id} {file}:{line}",
    ]
    sources = ["usual.c", "bytes.c", "state.c", "unread.c"]
    result = subprocess.run([*command, *sources], cwd=folder, capture_output=True, text=True)
    findings = dict(line.removeprefix("misra-c2012-").split(" ", 1) for line in result.stderr.splitlines())
    assert findings and {rule: place for rule, place in findings.items() if rule not in listed} == {}


def rows_of(data):
    columns = ([None if math.isnan(x) else int(x) for x in data[name]] for name in SIGNALS)
    return [
        (run, dict(zip(SIGNALS, row, strict=True)))
        for run, *row in zip(data["run"].tolist(), *columns, strict=True)
    ]


DRIVER = """
import json, {0}
stream, last = {0}.Stream(), 0
for run, sample in json.load(open("rows.json")):
    if run != last:
        stream.reset()
    last, answer = run, stream.push(sample)
    if answer is not {0}.WAIT:
        print(json.dumps([answer, stream.features]))
"""


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_micropython_decides_as_the_reference_does(need, tmp_path, shape):
    model, data = model_of(shape), recordings_for(shape)
    files = {"driver.py": DRIVER.format(shape.name), "rows.json": json.dumps(rows_of(data))}
    write(tmp_path, generate(model, ["python"]), files)
    printed = run(need("micropython"), "-X", "heapsize=20M", "driver.py", cwd=tmp_path)
    answers, features = zip(*map(json.loads, printed.splitlines()), strict=True)
    windows = read_cases(model, data, lambda _: None)
    assert list(answers) == [[*model.classes, None][code] for code in vote.decide(model, windows).decisions]
    for name in features[0].keys() & windows.columns.keys():
        np.testing.assert_array_equal(np.array([row[name] for row in features], float), windows.columns[name])


def test_a_gap_code_in_steps_is_a_gap_on_the_device_too():
    model = parse(HEAD.format("stepped") + ODD["stepped"])
    readings = [0.0] * 7 + [5.0] * 8 + [-99.9] + [5.0] * 11 + [-99.88]
    stream = module_of(model)["Stream"]()
    answers = [stream.push({"x": round(reading / 0.1)}) for reading in readings][7::4]
    decisions = vote.decide(model, read_cases(model, {"x": readings}, lambda _: None)).decisions
    assert (
        answers == [[*model.classes, None][code] for code in decisions] == ["a", "a", None, None, "a", None]
    )


def test_a_reset_leaves_every_feature_a_gap(need, tmp_path):
    program = """#include <string.h>
        #include "small.c"
        int main(void) {
            small_state state;
            memset(&state, 1, sizeof state);
            small_reset(&state);
            return state.features.m != SMALL_M_MISSING || state.features.s != SMALL_S_MISSING;
        }"""
    write(tmp_path, generate(parse(HEAD.format("small") + SMALL), ["c"]), {"main.c": program})
    run(need("gcc"), "main.c", "-o", "main", cwd=tmp_path)
    assert subprocess.run([tmp_path / "main"]).returncode == 0


def test_python_refuses_a_reading_that_is_not_in_steps():
    module = {}
    exec(generate(model_of(USUAL, slice(3)), ["python"])["usual.py"], module)
    stream = module["Stream"]()
    assert stream.push({"x": 1.0, "y": np.int16(2), "z": math.nan}) is module["WAIT"]
    assert stream.push({"x": "12", "y": pd.NA, "z": ""}) is module["WAIT"]
    with pytest.raises(ValueError, match="'y' takes whole numbers"):
        stream.push({"x": 1, "y": 0.98, "z": 3})


OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, ">": operator.gt,
    "==": operator.eq, "!=": operator.ne, "or": operator.or_, "abs": abs, "min": min, "max": max,
    "root": math.isqrt,
}  # fmt: skip
TOTALS = {"sum": sum, "least": min, "greatest": max}


def interpreted(stream, columns):
    """The first window's statistics, by the description alone. A term over the window is a list of one."""
    length, values = stream["window"]["length"], {}
    for term in stream["terms"]:
        name, kind, factors = term["name"], term["operator"], term.get("coefficients")
        lists = [values.get(operand, [operand] * length) for operand in term.get("operands", ())]
        if kind == "sample":
            values[name] = columns[term["signal"]][factors[0] - 1 : length : factors[0]]
        elif kind in TOTALS:
            values[name] = [TOTALS[kind](lists[0])]
        elif kind == "previous":
            values[name] = lists[0][:1] + lists[0][:-1]
        elif kind in ("deviation", "band"):
            bits, values[name] = factors[-1], []
            low, band = lists[0][0] << bits, 0
            for x in lists[0]:
                if kind == "band":
                    low += factors[1] * (band >> bits)
                    band += factors[0] * (x - (low >> bits) - (band >> bits))
                    values[name].append(band >> bits)
                else:
                    values[name].append(x - (low >> bits))
                    low += factors[0] * values[name][-1]
        else:
            values[name] = list(map(OPERATORS[kind], *lists))
        assert term["range"][0] <= min(values[name]) and max(values[name]) <= term["range"][1]
    return {statistic["feature"]: values[statistic["term"]][0] for statistic in stream["statistics"]}


def test_json_describes_the_whole_pipeline():
    model, random = model_of(USUAL), np.random.default_rng(0)
    data = {
        name: random.integers(*ends, USUAL.length).tolist()
        for name, ends in zip(SIGNALS, USUAL.ranges, strict=True)
    }
    stream = json.loads(generate(model, ["json"])["usual.json"])["stream"]
    assert (stream["window"], stream["smooth"]) == ({"length": 32, "hop": 16, "rate": 50}, 3)
    found, windows = interpreted(stream, data), read_cases(model, data, lambda _: None)
    names = [name for name in windows.columns if name != "both"]
    assert {name: found[name] for name in names} == {name: windows.columns[name][0] for name in names}


def test_sql_is_refused():
    with pytest.raises(KoraError, match=r"SQL.*signals"):
        generate(model_of(USUAL), ["sql"])
