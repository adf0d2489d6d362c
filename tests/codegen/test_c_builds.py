"""The generated C under real compilers: no warning, no library, nothing in RAM."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kora_dsl.audit.verify.machines import AVR, CORTEX_M
from kora_dsl.codegen import generate
from kora_dsl.ir import Kind
from tests.codegen import shapes
from tests.codegen.runners import FORMS, WARNINGS, c_files, model_of, module_of, run, write
from tests.random_models import random_model

COMPILERS = {
    "gcc": [],
    "clang": [],
    "arm-none-eabi-gcc": ["-mcpu=cortex-m0plus", "-mthumb"],
    "avr-gcc": ["-mmcu=atmega328p"],
}
DEVICES = Path(__file__).parents[2] / "docs/devices.md"
ADVISORY = """
    1.2 2.3 2.4 2.5 2.6 2.7 4.2 5.9 8.7 8.9 8.11 8.13 10.5 11.4 11.5 12.1 12.3 12.4 13.3 13.4 15.1 15.4 15.5
    17.8 18.4 18.5 19.2 20.1 20.5 20.10 21.12
"""
SHORT_KINDS = tuple(kind for kind in Kind if kind is not Kind.NUMBER)


@pytest.fixture(scope="module", params=FORMS)
def folder(tmp_path_factory, request):
    """With `all.c`, which holds many models, and `few.c`, which holds some that compute nothing."""
    folder = tmp_path_factory.mktemp("c")
    special = [
        case.model
        for case in shapes.special_cases()
        if case.model.name not in ("marked", "brim", "computing")
    ]
    models = [random_model(seed, kinds=SHORT_KINDS, full=True) for seed in range(100, 116)] + special
    write(folder, *(c_files(model, request.param) for model in models))
    includes = [f'#include "{model.name}.c"\n' for model in models]
    write(folder, {"all.c": "".join(includes), "few.c": "".join(includes[-5:])})
    return folder


@pytest.mark.parametrize("standard", ["c99", "c++98", "c++11"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_compiles_without_a_warning(need, folder, compiler, standard):
    language = ["-xc++" if "+" in standard else "-xc", f"-std={standard}"]
    run(need(compiler), *COMPILERS[compiler], *language, *WARNINGS, "-fsyntax-only", "all.c", cwd=folder)


@pytest.mark.parametrize("level", ["-Os", "-O2"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_optimised_code_needs_no_library_and_no_ram(need, folder, tmp_path, compiler, level):
    tools = compiler.removesuffix("gcc").removesuffix("clang")
    options = [*COMPILERS[compiler], level, "-fno-stack-protector", *WARNINGS]
    run(need(compiler), *options, "-std=c99", "-c", "few.c", "-o", tmp_path / "few.o", cwd=folder)
    assert run(need(f"{tools}nm"), "--undefined-only", tmp_path / "few.o") == b""
    sections = run(need(f"{tools}size"), "-A", tmp_path / "few.o").decode().splitlines()
    in_ram = (".data", ".bss", ".rodata") if compiler == "avr-gcc" else (".data", ".bss")
    assert [line for line in sections if line.startswith(in_ram) and line.split()[1] != "0"] == []


@pytest.mark.parametrize("form", FORMS)
def test_integer_formulas_need_no_floating_point_unit(need, tmp_path, form):
    features = "features { t: float32; high, low: integer 0..300; area = abs(high - low) * high }"
    write(tmp_path, generate(model_of(f"{features}\nrule r: if area > 9 and t > 0.5 then a +1"), [form]))
    run(need("arm-none-eabi-gcc"), *COMPILERS["arm-none-eabi-gcc"], "-Os", "-c", "m.c", cwd=tmp_path)
    assert run(need("arm-none-eabi-nm"), "--undefined-only", tmp_path / "m.o") == b""


def test_it_has_no_macro_with_arguments_and_no_assembly(folder):
    sources = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.[ch]"))
    assert not re.search(r"^#define \w+\(|\b_*asm_*\b|__OPTIMIZE", sources, re.MULTILINE)


@pytest.mark.parametrize("form", FORMS)
def test_misra_finds_only_the_deviations_that_the_docs_list(need, tmp_path, form):
    listed = re.findall(r"^\| Rule (\d+\.\d+) ", DEVICES.read_text(encoding="utf-8"), re.MULTILINE)
    assert len(listed) <= 3 and set(listed) <= set(ADVISORY.split())
    wanted = ("card", "computing", "stored", "guarded", "ruleless", "strongest")
    models = [case.model for case in shapes.special_cases() if case.model.name in wanted]
    models += [random_model(seed, full=True) for seed in range(2)]
    write(tmp_path, *(c_files(model, form) for model in models))
    command = [need("cppcheck"), "--quiet", "--addon=misra", "--template={id} {file}:{line}"]
    sources = [f"{model.name}.c" for model in models]
    lines = subprocess.run(
        [*command, *sources], cwd=tmp_path, capture_output=True, text=True
    ).stderr.splitlines()
    findings = [re.fullmatch(r"(?:misra-c2012-)?(\S+) (\w+)(.*)", line).groups() for line in lines]
    assert [finding for finding in findings if finding[0] not in listed] == []
    # cppcheck passes in silence over a file that it cannot preprocess. Each header has an unused macro.
    assert {name for _, name, _ in findings} == {model.name for model in models}


@pytest.mark.parametrize("form", FORMS)
def test_a_full_16_bit_range_costs_little_more_than_a_narrower_one(need, tmp_path, form):
    sizes = []
    for declared in ("integer -32767..32767", "integer -32768..32767"):
        write(tmp_path, generate(shapes.scorecard("m", declared, classes=3), [form]))
        need("avr-gcc"), need("arm-none-eabi-gcc")
        sizes.append(np.array([chip.flash_bytes(tmp_path, "m.c", "m_predict") for chip in (CORTEX_M, AVR)]))
    assert (sizes[1] / sizes[0]).max() < 1.4


def test_tables_stay_in_reach_beside_72_kb_of_other_data_in_flash(need, tmp_path):
    """On an ATmega2560. The other data is linked first, and its names sort on either side of Kora's."""
    need("simavr"), need("avr-gcc")
    case = next(case for case in shapes.special_cases() if case.model.name == "card")
    arrays = "".join(f"const char {name}[24000] PROGMEM = {{1}};\n" for name in ("aa", "mm", "zz"))
    write(tmp_path, {"fonts.c": f"#include <avr/pgmspace.h>\n{arrays}"})
    main = """#include <avr/pgmspace.h>
        #include <avr/interrupt.h>
        #include <avr/sleep.h>
        #include "card.h"
        static void print(const char *text) { while (pgm_read_byte(text)) UDR0 = pgm_read_byte(text++); }
        int main(void) {
            const card_input x = {90, 20, CARD_JOB_PAID};
            print(card_label(card_predict(&x))), print(card_rule_name(1));
            UDR0 = card_risk(&x) / 100;
            cli(); sleep_mode();
        }"""
    write(tmp_path, c_files(case.model, "c-compact"), {"main.c": main})
    run("avr-gcc", "-mmcu=atmega2560", "-Os", "fonts.c", "main.c", "card.c", "-o", "mega.elf", cwd=tmp_path)
    assert (tmp_path / "mega.elf").stat().st_size > 72_000
    risk = module_of(case.model)["probabilities"]({"debt": 90, "age": 20, "job": "paid"})["bad"]
    assert AVR.with_flags(["-mmcu=atmega2560"]).execute(tmp_path, "mega.elf") == b"badhigh%c" % int(
        100 * risk
    )


def test_a_number_feature_is_refused_where_double_is_short(need, tmp_path):
    write(tmp_path, generate(model_of("features { x: number }"), ["c"]))
    command = [need("avr-gcc"), "-mmcu=atmega328p", "-c", "m.c"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode and "use float32" in result.stderr


def test_two_c_models_link_into_one_cpp_program(need, tmp_path):
    body = "features { x: float32 required; f: flag }\nrule %s: if x > 1 then %s +1"
    first = model_of(body % ("big", "a"), "first")
    second = model_of(body % ('"*/ ??/"', '"é\\n\\"??/\\\\1"'), '"2nd modèle"', 'a, "é\\n\\"??/\\\\1"')
    main = r"""
        #include <stdio.h>
        #include "first.h"
        #include "2nd modèle.h"
        int main() {
            first_input one;
            first_clear(&one);
            model_2nd_modele_input two = {2.0f, MODEL_2ND_MODELE_FLAG_TRUE};
            printf("%d %d [%s] ", first_predict(&one), one.f, first_label(FIRST_ABSTAIN));
            printf("%s [%s] ", first_rule_name(0), first_rule_name(7));
            printf("%s ", model_2nd_modele_rule_name(0));
            printf("%s", model_2nd_modele_label(model_2nd_modele_predict(&two)));
        }"""
    write(tmp_path, generate(first, ["c"]), generate(second, ["c"]), {"main.cpp": main})
    run(need("gcc"), "-std=c99", *WARNINGS, "-c", "first.c", "2nd modèle.c", cwd=tmp_path)
    run(need("g++"), *WARNINGS, "main.cpp", "first.o", "2nd modèle.o", "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main").decode() == '-1 -1 [] big [] */ ??/ é\n"??/\\1'


def test_names_keep_clear_of_the_standard_headers(need, tmp_path):
    features = "features { errno, stdin, unix, EOF, NULL, bool, I, int8_t, new: flag; t: nominal {max} }"
    names = {
        "exit": "success, failure",
        "int8": "min, max",
        "seek": "set, end",
        "m": "pi, e",
        "kora": 'above, "and", at_most, "missing", read, "rule", start',
    }
    for name, classes in names.items():
        write(tmp_path, generate(model_of(features, name, classes), ["c"]))
    headers = ["errno.h", "math.h", "stdint.h", "stdio.h", "stdlib.h", "limits.h"]
    lines = [f"#include <{header}>" for header in headers] + [f'#include "{name}.c"' for name in names]
    write(tmp_path, {"all.c": "\n".join(lines) + "\n"})
    for language in ("-xc", "-xc++"):
        run(need("gcc"), language, *WARNINGS, "-fsyntax-only", "all.c", cwd=tmp_path)


def test_every_macro_starts_with_the_model_s_name(folder):
    for path in folder.glob("*.h"):
        text = path.read_text(encoding="utf-8") + path.with_suffix(".c").read_text(encoding="utf-8")
        assert {name.split("_")[0] for name in re.findall(r"^#define (\w+)", text, re.M)} == {
            path.stem.upper()
        }
