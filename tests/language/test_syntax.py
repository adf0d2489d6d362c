"""The lossless tree, and the formatter that stands on it."""

import random
import re
from pathlib import Path

import pytest

import kora_dsl
from kora_dsl.diagnostics import Source
from kora_dsl.language.formatter import formatted
from kora_dsl.language.hashes import is_edited
from kora_dsl.language.parser import parse
from kora_dsl.language.syntax import parse_tree

ROOT = Path(__file__).parents[2]
FILES = sorted(
    [*ROOT.glob("specs/*.kora"), *ROOT.glob("generated/*.kora"), *ROOT.glob("tests/*/format1/*.kora")]
)
TEXTS = [path.read_text(encoding="utf-8") for path in FILES] + [
    """classifier and; target rule {and, "#}"}
features { a, and: integer -3..3 missing {1, 2}; o: ordinal {x < y}; d = - (a - -1) * min(a, .5) / -and }
rule and: if and > 1 and a not in [0, 1) then and
rules coral { own 50%...5% }; require {}; vote { recall and 90% }
""",
]
TIGHT = {",", ":", "(", ")", "[", "]", "{", "}", "%"}


def tree_of(text):
    return parse_tree(Source("s", text))


def leaves_of(text):
    return [leaf for _, section in tree_of(text).sections for leaf in section.leaves()]


def scrambled(text, draw):
    """The same statements in a random layout, with numbered comments wherever one can stand."""
    words = [leaf for leaf in leaves_of(text) if leaf.kind not in ("SPACE", "COMMENT")]
    pieces = ["# first\n"]
    for leaf, following in zip(words, [*words[1:], words[0]], strict=True):
        comment = f'# {len(pieces)} {{ ; " and ,'
        breaks = [f" {comment}\n", f"\n\n\n\t{comment}  \n", "\n", f"{comment}\n{comment}!\n\n"]
        if leaf.kind in ("NEWLINE", "SEMICOLON"):
            pieces.append(draw.choice([*breaks, ";", " ; ;\n", f"; {comment}\n"]))
        elif leaf.kind in ("_OPEN", "_COMMA", "AND"):
            pieces.append(leaf.text + draw.choice([*breaks, " ", " ", " "]))
        else:
            may_touch = "NEGATION" not in {word.kind for word in words} and TIGHT & {
                leaf.text,
                following.text,
            }
            pieces.append(leaf.text + draw.choice([" ", "\t", "   ", "" if may_touch else " "]))
    return "".join(pieces) + "# last"


def comments(text):
    return [leaf.text.rstrip() for leaf in leaves_of(text) if leaf.kind == "COMMENT"]


@pytest.mark.parametrize("number", range(len(TEXTS)))
def test_formatting_keeps_meaning_and_comments_and_is_stable(number):
    original = parse(TEXTS[number])
    for seed in range(6):
        messy = scrambled(TEXTS[number], random.Random(seed))
        tidy = formatted(tree_of(messy))
        assert parse(tidy) == original
        assert comments(tidy) == comments(messy) == [c.rstrip() for c in re.findall(r"# [\dfl].*", messy)]
        assert formatted(tree_of(tidy)) == tidy
        assert not re.search(r"[ \t]\n|\n\n\n|\t", tidy)
        assert is_edited(parse(tidy)) == is_edited(original)


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_what_kora_prints_is_formatted(text):
    printed = str(kora_dsl.parse(text))
    assert formatted(tree_of(printed)) == printed


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_text_loses_no_character(seed):
    draw = random.Random(seed)
    text = draw.choice(TEXTS)
    for _ in range(8):
        at = draw.randrange(len(text))
        text = (
            text[:at]
            + draw.choice(['"', "{", "}", "", "\n", " ? ", ",", "#"])
            + text[at + draw.randrange(3) :]
        )
        assert "".join(leaf.text for leaf in leaves_of(text)) == text


def test_statements_survive_the_faults_around_them():
    tree = tree_of("classifier c\nfeatures {\n  a: flaot\n  b: flag\nrule r: if then\nrule s: if b then x\n")
    assert [node.data for _, node in tree.statements] == ["classifier", "features", "rule"]
    assert len(tree.statements[1][1].children) == 1
    assert [fault.span.line_and_column()[0] for fault in tree.faults] == [3, 4, 5]


def test_the_layout():
    messy = """

classifier   c;target y{ a,b }#two
features{x:integer 0 .. 9 grades cuts( 1,2 );
      # why
 z=x*( x + 1 )}



rules weighted{budget 5 ;length 1;}
rule r :if x in( 1,2 ] and
z>3 then a +1
"""
    assert (
        formatted(tree_of(messy))
        == """classifier c
target y {a, b}  #two
features {
  x: integer 0..9 grades cuts(1, 2)
  # why
  z = x * (x + 1)
}

rules weighted { budget 5; length 1 }
rule r: if x in (1, 2] and
  z > 3 then a +1
"""
    )


def test_the_command_checks_and_formats_in_place(kora, tmp_path):
    spec, broken = tmp_path / "a.kora", tmp_path / "b.txt"
    spec.write_bytes(b"classifier   c\r\ntarget y # kept\r\n")
    broken.write_text("classifier   c\ntarget {\n")
    before = spec.read_bytes()
    assert kora("fmt", "--check", spec)[:2] == (1, f"would format {spec}\n")
    status, _, error = kora("fmt", spec, broken)
    assert (status, "b.txt:2" in error, spec.read_bytes()) == (1, True, before)
    assert kora("fmt", tmp_path)[0] == 0
    assert spec.read_bytes() == b"classifier c\r\ntarget y  # kept\r\n"
    assert kora("fmt", "--check", spec)[:2] == (0, "")
