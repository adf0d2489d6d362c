"""Names, types and headings: what a user's own code and eyes depend on."""

import re
from dataclasses import replace

import pytest

from kora_dsl import KoraError, ir, seal
from kora_dsl.codegen import generate
from kora_dsl.codegen.c.interface import interface_of
from kora_dsl.codegen.lowering import lower
from kora_dsl.language.hashes import EDITED_NOTICE, rules_hash
from tests.codegen.runners import c_files, model_of, random_cases

TARGETS = ("c", "python", "sql", "json")


def test_clashing_names_get_distinct_identifiers():
    features = '"age (years)", "age-years", age_years, "len (cm)", class, "2x", "a*/b", "вес", "Größe"'
    interface = interface_of(
        lower(model_of(f"features {{ {features}: flag }}", classes='A, a, -1, 1, abstain, "<5"'))
    )
    assert [field.name for field in interface.fields.values()] == [
        "age_years_2", "age_years_3", "age_years", "len_cm", "class_", "x2x", "a_b", "u0432_u0435_u0441",
        "gro_u00df_e",
    ]  # fmt: skip
    assert list(interface.classes) == ["M_A_2", "M_A", "M_MINUS_1", "M_1", "M_ABSTAIN_2", "M_LT_5"]


@pytest.mark.parametrize(
    ("declared", "c_type", "marker"),
    [
        ("", "int32_t", -(2**31)),
        ("0..100", "int8_t", -128),
        ("-128..126", "int8_t", 127),
        ("0..254", "uint8_t", 255),
        ("1..255", "uint8_t", 0),
        ("0..255", "int16_t", -32768),
        ("0..65534", "uint16_t", 65535),
        ("-32768..32767", "int32_t", -(2**31)),
    ],
)
def test_an_integer_takes_the_narrowest_type_with_a_marker_to_spare(declared, c_type, marker):
    field = interface_of(lower(model_of(f"features {{ n: integer {declared} }}"))).fields["n"]
    assert (field.type, field.storage.marker) == (c_type, marker)


def test_other_rules_leave_the_interface_as_it_was():
    def declarations(model):
        header = re.sub(r"/\*.*?\*/", "", generate(model, ["c"])[f"{model.name}.h"], flags=re.DOTALL)
        return [
            line
            for line in header.splitlines()
            if not re.search("RULES_HASH|RULE_COUNT|_score;|READ|(?i:risk)|^$", line)
        ]

    for case in random_cases(30)[:8]:
        features = tuple(replace(feature, required=None) for feature in case.model.features)
        retrained = replace(
            case.model, features=features, rules=case.model.rules[:1], always=(), vote=ir.Vote()
        )
        assert declarations(retrained) == declarations(case.model)


def test_both_forms_have_one_header_and_cannot_be_written_together():
    for case in random_cases(30):
        header = f"{case.model.name}.h"
        assert c_files(case.model, "c")[header] == c_files(case.model, "c-compact")[header]
    with pytest.raises(KoraError, match="same two files"):
        generate(case.model, ["c", "c-compact"])


def test_the_header_has_a_macro_for_each_input_that_is_read():
    features = "features { a, b, spare: float32; alive: flag required; ratio = a / b; idle = spare * 2 }"
    header = generate(model_of(f"{features}\nrule r: if ratio > 1 then a +1"), ["c"])["m.h"]
    assert re.findall(r"#define M_(\w*READ\w*) (\d+)", header) == [
        ("INPUTS_READ", "3"), ("READS_A", "1"), ("READS_B", "1"), ("READS_ALIVE", "1"),
    ]  # fmt: skip
    assert "ratio" not in header


def test_every_file_is_sealed_and_carries_the_hash_and_no_hidden_character():
    for case in random_cases(30):
        files = case.files | c_files(case.model, "c")
        assert {name.partition(".")[2] for name in files} == {"c", "h", "py", "sql", "scores.sql", "json"}
        for name, text in files.items():
            assert seal.BLANK_SEAL not in text and seal.has_seal(text[:200]) and seal.sealed(text) == text
            assert rules_hash(case.model) in text[:400]
            # SQL has no escapes, so a name must stand there as it is.
            assert name.endswith(".sql") or text.replace("\n", "").isprintable()


def test_every_file_says_when_the_model_was_edited():
    model = model_of("features { x: flag }\nrule r: if x then a +1")
    trained = replace(model, trained=ir.Trained(rules_hash=rules_hash(model)))
    edited = replace(trained, rules=())
    for candidate, is_noted in ((model, False), (trained, False), (edited, True)):
        assert {EDITED_NOTICE in text for text in generate(candidate, TARGETS).values()} == {is_noted}


def test_the_rules_stand_in_the_code_as_comments():
    rule = "rule fever: if temp > 36.7 and not calm then b +2"
    files = generate(model_of(f"features {{ temp: float32; calm: flag }}\n{rule}"), TARGETS)
    assert f"{rule} */" in files["m.c"] and f"# {rule}" in files["m.py"] and f"-- {rule}" in files["m.sql"]
