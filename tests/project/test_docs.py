"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import kora_dsl

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# `kora verify` on a chip, and building a sketch, need tools that the tests need not have.
OPTIONAL_TOOLS = {"cortex-m": ["arm-none-eabi-gcc", "qemu-system-arm"], "avr": ["avr-gcc", "simavr"]}
SHOWING_OUTPUT = "scorecards.md", "normal.md"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def has_examples(page):
    return any(language in ("python", "sh") or "classifier " in code for language, code in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run_in_order(page, tmp_path, monkeypatch, need):
    for name in ("specs", "generated"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    printed = ""
    for language, code in blocks(page):
        if language == "kora" and re.search("^classifier ", code, re.MULTILINE):
            kora_dsl.parse(code)
        elif language == "text" and page.name in SHOWING_OUTPUT:
            assert [line for line in code.splitlines() if line.rstrip(".") not in printed] == []
        elif language in ("python", "sh"):
            for chip, tools in OPTIONAL_TOOLS.items():
                for tool in tools if chip in code else ():
                    need(tool)
            command = [sys.executable, "-c", code] if language == "python" else [need("bash"), "-ec", code]
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 0, code + result.stderr
            printed += result.stdout


def test_the_readme_shows_the_example_and_its_real_rules():
    spec, rules = [code for language, code in blocks(PAGES[0]) if language == "kora"]
    assert kora_dsl.parse(spec) == kora_dsl.load(ROOT / "specs" / "penguins.kora")
    assert rules in (ROOT / "generated" / "penguins.model.kora").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
