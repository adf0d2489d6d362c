"""`kora verify`, with real compilers and simulators."""

import json
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from kora_dsl import ir
from kora_dsl.audit.verify.answers import disagreements, expected_answers
from kora_dsl.audit.verify.machines import MACHINES
from kora_dsl.audit.verify.probes import probe_rows
from kora_dsl.codegen.lowering import lower
from kora_dsl.ir.regions import box_of, next_above, next_below, position
from kora_dsl.language.printer import format_classifier
from tests.codegen import shapes
from tests.codegen.runners import model_of
from tests.random_models import random_model

MODEL = """format 1
classifier "pump 2"
target state {ok, worn, broken}
features {
  temp: float32 required
  level: integer 0..1023 required
  speed: ordinal {low < mid < high}
  make: nominal {a, b, c}
  spare: flag
}
always hot: if temp > 85 and speed == low then broken
base ok +9
rule r1: if temp in (-3.5, 36.7] and level > 102 then worn +12, ok -1
rule r2: if level not in [10, 20] and make in {a, c} and speed >= mid then broken +1
vote { threshold 1 }
"""
CHIPS = "host,cortex-m,avr"


@pytest.fixture
def model(tmp_path, need):
    need("cc")
    (tmp_path / "pump.model.kora").write_text(MODEL)
    return tmp_path / "pump.model.kora"


@pytest.fixture
def compiled(kora, model):
    assert kora("compile", model, "--emit", "c,python", "--out", model.parent)[0] == 0
    return model


@pytest.fixture
def chips(need):
    for machine in MACHINES.values():
        for program in machine.packages:
            need(program)


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def results_of(output):
    return {result["target"]: result for result in json.loads(output)["results"]}


def test_it_measures_every_machine_on_more_rows_than_fit_in_flash(kora, model, chips):
    data = model.with_name("rows.csv")
    lines = (f"{row % 90}.5,{row % 1024},mid,{'abcz'[row % 4]}\n" for row in range(4000))
    data.write_text("temp,level,speed,make\n" + "".join(lines))
    status, output, _ = kora("verify", model, "--on", CHIPS, "--data", data, "--json")
    summary, results = json.loads(output), results_of(output)
    assert (status, summary["ok"], summary["files"], summary["data_rows"]) == (0, True, [], 4000)
    assert list(results) == ["host", "python", "cortex-m", "avr"]
    for chip in (results["cortex-m"], results["avr"]):
        assert chip["rows"] == 4000 + summary["probes"]
        assert 100 < chip["flash"] < 2000 and 4 < chip["stack"] < 100
    assert 50 < results["avr"]["mean_cycles"] <= results["avr"]["most_cycles"] < 2000


def test_the_compact_form_agrees_on_the_chips(kora, model, chips):
    model.write_text(format_classifier(replace(shapes.scorecard(), emit=("c-compact",))))
    status, output, _ = kora("verify", model, "--on", "cortex-m,avr", "--json")
    assert status == 0 and results_of(output)["cortex-m"]["flash"] < 900


def test_requirements_are_checked_on_every_chip_that_measures_them(kora, model, chips):
    model.write_text(MODEL + "require { accuracy >= 99%; flash <= 2000; most_cycles < 50; mismatches <= 0 }")
    status, output, error = kora("verify", model)
    assert status == 0 and "`most_cycles < 50` was not checked" in error and "accuracy" not in output + error
    status, output, _ = kora("verify", model, "--on", "cortex-m,avr", "--json")
    results, verdicts = results_of(output), json.loads(output)["requirements"]
    assert status == 1 and not json.loads(output)["ok"]
    assert [(verdict["value"], verdict["met"]) for verdict in verdicts] == [
        (max(results["avr"]["flash"], results["cortex-m"]["flash"]), True),
        (results["avr"]["most_cycles"], False),
        (0, True),
    ]


def test_the_user_s_flags_are_those_that_are_run_and_measured(kora, compiled, chips):
    edit(compiled.with_name("pump 2.c"), "level_key > 102", "level_key > LIMIT")
    flags = "--cflags=-mmcu=atmega2560 -Wall -Wextra -Werror -DLIMIT="
    runs = [
        kora("verify", compiled, "--on", "avr", "--json", flags + end) for end in ("102 -O0", "'101' -flto")
    ]
    assert [status for status, _, _ in runs] == [0, 1]
    assert results_of(runs[0][1])["avr"]["flash"] > 1.5 * results_of(runs[1][1])["avr"]["flash"]
    status, _, error = kora("verify", compiled, "--on", "avr", "--cflags=-mmcu=attiny85")
    assert status == 1 and "no simulator for -mmcu=attiny85" in error and "atmega2560" in error


@pytest.mark.parametrize(
    ("machine", "fault", "message"),
    [
        ("avr", "((void (*)(void))0x3FF0)()", "crashed"),
        ("avr", "((void (*)(void))0)()", "crashed, and started again"),
        ("avr", "*(volatile char *)0x0A00 = 1", "crashed"),
        ("cortex-m", "((void (*)(void))0x100)()", "crashed"),
    ],
)
def test_a_crash_fails_at_once(kora, compiled, chips, machine, fault, message):
    edit(compiled.with_name("pump 2.c"), "faults = {false, false};", f"faults = {{false, false}}; {fault};")
    status, _, error = kora("verify", compiled, "--on", machine)
    assert status == 1 and f"on {machine}, the C failed when run: it {message}" in error


def test_it_names_a_computed_cut_that_it_could_not_cross(kora, model):
    rules = "rule r: if square < -1 then a +1\nrule s: if square > 2 then b +1"
    model.write_text(format_classifier(model_of(f"features {{ x: float32; square = x * x }}\n{rules}")))
    status, _, error = kora("verify", model)
    assert status == 0 and "one side of `square < -1`" in error and "square > 2" not in error


def test_a_wrong_risk_fails(kora, model):
    model.write_text(format_classifier(shapes.card()))
    assert kora("compile", model, "--out", model.parent)[0] == kora("verify", model)[0] == 0
    edit(model.with_name("card.c"), " 7109,", " 7111,")
    status, output, _ = kora("verify", model)
    assert status == 1 and "a risk of 71.09%" in output and "a risk of 71.11%" in output


def test_it_says_which_code_it_built(kora, compiled, tmp_path_factory):
    status, output, _ = kora("verify", compiled)
    assert status == 0 and str(compiled.with_name("pump 2.c")) in output and "afresh" not in output
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "pump.model.kora"
    elsewhere.write_text(MODEL)
    assert "pump 2.c (generated afresh)" in kora("verify", elsewhere)[1]
    assert "afresh" not in kora("verify", elsewhere, "--code", compiled.parent)[1]
    status, _, error = kora("verify", compiled, "--code", elsewhere.parent)
    assert status == 1 and "there is no" in error


def test_a_cut_moved_by_one_step_fails_on_every_machine(kora, compiled, chips):
    edit(compiled.with_name("pump 2.c"), "0x4212CCCD", "0x4212CCCC")
    status, output, _ = kora("verify", compiled, "--on", CHIPS)
    assert status == 1 and len(re.findall("DIFFER", output)) == 3
    assert "temp = 36.7\n" in output and "fires in the model only: rule r1" in output


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-0x40600000", "-0x40600001"),
        ("level_key < 10)", "level_key < 11)"),  # changes a score, and never the decision
        ("value > 1023", "value > 1024"),
        ("(&x->temp, &faults)", "(&x->temp, &(pump_2_faults){false, false})"),
        ("second) > 1", "second) > 8"),
    ],
)
def test_other_slips_in_the_c_fail(kora, compiled, old, new):
    edit(compiled.with_name("pump 2.c"), old, new)
    status, output, _ = kora("verify", compiled, "--json")
    mismatch = results_of(output)["host"]["first_mismatch"]
    assert status == 1 and mismatch["expected"] != mismatch["found"]


def test_a_slip_in_the_python_fails_and_names_the_user_s_row(kora, compiled):
    edit(compiled.with_name("pump 2.py"), "level > 102:", "level > 103:")
    data = compiled.with_name("rows.csv")
    data.write_text("temp,level,speed,make\n20,500,low,a\n20,103,low,a\n")
    status, output, _ = kora("verify", compiled, "--data", data)
    assert status == 1 and "Mismatch on python, in row 2:" in output and "Mismatch on host" not in output


def test_a_script_that_only_shares_the_name_is_not_run(kora, model):
    model.with_name("pump 2.py").write_text("raise SystemExit(7)")
    assert kora("verify", model)[0] == 0


def test_code_from_before_an_edit_fails(kora, compiled):
    edit(
        compiled,
        "vote {",
        "".join(f"rule new{n}: if level > 1000 then worn +1\n" for n in range(9)) + "vote {",
    )
    status, output, error = kora("verify", compiled)
    assert status == 1 and "Mismatch on host" in output and "generated from other rules" in error


def test_code_that_does_not_build_gets_the_compiler_s_message(kora, compiled):
    edit(compiled.with_name("pump 2.c"), "#include <stdbool.h>", "#error unfinished")
    status, _, error = kora("verify", compiled)
    assert status == 1 and "does not build" in error and "unfinished" in error


@pytest.mark.parametrize(
    ("features", "message"),
    [("x: number", "use float32"), (", ".join(f"x{n}" for n in range(600)) + ": float32", "bytes of RAM")],
)
def test_a_model_that_the_chip_cannot_hold_is_refused(kora, model, chips, features, message):
    model.write_text(f"format 1\nclassifier m\ntarget y {{a, b}}\nfeatures {{ {features} }}")
    status, _, error = kora("verify", model, "--on", "avr")
    assert status == 1 and message in error


def test_a_missing_tool_is_named_with_its_package(kora, model, monkeypatch):
    monkeypatch.setenv("PATH", str(model.parent))
    status, _, error = kora("verify", model, "--on", "cortex-m")
    assert status == 1 and "qemu-system-arm" in error and "apt install gcc-arm-none-eabi" in error


def moved(condition, feature):
    """The condition with one of its numeric cuts moved by one step, in each possible way."""
    for part in ("cut", "low", "high") if feature.kind.is_numeric else ():
        for step in (next_above, next_below) if hasattr(condition, part) else ():
            yield replace(
                condition, **{part: repr(step(feature.kind, position(feature, getattr(condition, part))))}
            )


def test_the_probes_expose_every_moved_cut_on_a_computed_feature():
    model = model_of(
        """features {
          mass, height: float32; high, low: integer 0..300; flow: number; kind: nominal {u, v}
          bmi = mass / (height * height)
          pulse = high - low
          load = abs(pulse) * high
          drift = max(flow - 1000, 0) / bmi
        }
        rule r1: if bmi in (18.5, 30] and kind == v then a +1
        rule r2: if pulse > 57 and bmi < 1e-3 and low <= 100 then b +1
        rule r3: if load >= 2146 then b +1
        rule r4: if drift <= 0.37 and height > 1.5 then a +2"""
    )
    assert_moved_cuts_show(model)


@pytest.mark.parametrize("seed", range(16))
def test_the_probes_expose_every_moved_cut_that_changes_a_rule(seed, monkeypatch):
    if seed % 2:  # as for a large model, and with no random rows to help
        monkeypatch.setattr("kora_dsl.audit.verify.probes._UNSHARED_PROBES", 0)
        monkeypatch.setattr("kora_dsl.audit.verify.probes._MIXED_ROWS", 1)
    assert_moved_cuts_show(random_model(seed, kinds=[kind for kind in ir.Kind if kind.is_numeric]))


def assert_moved_cuts_show(model):
    program = lower(model)
    rows = probe_rows(program)
    expected = expected_answers(program, rows)

    def meaning(conditions):
        box = box_of(conditions, model.feature_named)
        return None if any(region.is_empty for region in box.values()) else box

    for index, rule in enumerate(model.rules):
        for place, condition in enumerate(rule.conditions):
            for changed in (
                moved(condition, model.feature_named[condition.feature]) if meaning([condition]) else ()
            ):
                conditions = (*rule.conditions[:place], changed, *rule.conditions[place + 1 :])
                rules = (
                    *model.rules[:index],
                    replace(rule, conditions=conditions),
                    *model.rules[index + 1 :],
                )
                found = disagreements(
                    program, expected, expected_answers(lower(replace(model, rules=rules)), rows)
                )
                assert bool(np.size(found)) == (meaning(conditions) != meaning(rule.conditions)), changed


def test_the_stack_of_a_model_of_many_classes_is_what_the_compiler_counts(kora, chips, tmp_path):
    path = tmp_path / "m.model.kora"
    path.write_text(format_classifier(shapes.scorecard("m", classes=120)))
    assert kora("compile", path, "--emit", "c", "--out", tmp_path)[0] == 0
    build = ["arm-none-eabi-gcc", "-mthumb", "-mcpu=cortex-m0plus", "-Os", "-fstack-usage", "-c", "m.c"]
    subprocess.run(build, cwd=tmp_path, check=True)
    frames = dict(re.findall(r":(\w+)\t(\d+)", (tmp_path / "m.su").read_text()))
    (result,) = json.loads(kora("verify", path, "--on", "cortex-m", "--json")[1])["results"]
    assert result["stack"] == pytest.approx(int(frames["m_predict"]) + int(frames["m_decide"]), abs=32)
