"""The generated C under real compilers: no warning, no library, nothing in RAM."""

import re
import subprocess

import pytest

from kora_dsl.codegen import generate
from kora_dsl.codegen.c.reserved import is_reserved
from kora_dsl.ir import Kind
from tests.codegen import shapes
from tests.codegen.runners import WARNINGS, model_of, run, write
from tests.random_models import random_model

COMPILERS = {
    "gcc": [],
    "clang": [],
    "arm-none-eabi-gcc": ["-mcpu=cortex-m0plus", "-mthumb"],
    "avr-gcc": ["-mmcu=atmega328p"],
}
SHORT_KINDS = tuple(kind for kind in Kind if kind is not Kind.NUMBER)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With `all.c`, which holds many models, and `few.c`, for builds that optimise and so take longer."""
    folder = tmp_path_factory.mktemp("c")
    special = [case.model for case in shapes.special_cases() if case.model.name != "marked"]
    models = [random_model(seed, kinds=SHORT_KINDS) for seed in range(100, 116)] + special
    write(folder, *(generate(model, ["c"]) for model in models))
    includes = [f'#include "{model.name}.c"\n' for model in models]
    write(folder, {"all.c": "".join(includes), "few.c": "".join(includes[:2] + includes[-5:])})
    write(folder, {"unrolled.h": "".join(f"#define {model.name.upper()}_UNROLL 1\n" for model in models)})
    return folder


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=["c99", "c++"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_compiles_without_a_warning(need, folder, compiler, language):
    for form in ([], ["-include", "unrolled.h"]):
        run(
            need(compiler),
            *COMPILERS[compiler],
            *language,
            *WARNINGS,
            *form,
            "-fsyntax-only",
            "all.c",
            cwd=folder,
        )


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


def test_the_source_leaves_other_people_s_macros_alone(need, folder, tmp_path):
    sources = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.c"))
    macros = set(re.findall(r"^#(?:define|undef) (\w+)", sources, re.MULTILINE))
    own = {macro for macro in macros if not macro.endswith("_UNROLL")}
    assert all(macro.startswith("KORA_") and is_reserved(macro) for macro in own)

    bare = sorted(macro.removeprefix("KORA_") for macro in own)
    assert {"IF", "ABOVE", "FLOAT", "OPTIONAL"} <= set(bare)
    lines = [*(f"#define {name} 7 + 7" for name in bare), '#include "all.c"']
    lines += [f"#if {name} != 14\n#error {name}\n#endif" for name in bare]
    write(tmp_path, {"user.c": "\n".join(lines) + "\n"})
    for form in ([], ["-include", "unrolled.h"]):
        run(need("gcc"), *WARNINGS, *form, "-I.", "-fsyntax-only", tmp_path / "user.c", cwd=folder)
