"""Text or a file to checked IR."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from kora_dsl import limits
from kora_dsl.diagnostics import Diagnostic, FilePath, KoraError, Source, Span, raise_all
from kora_dsl.ir import FORMAT, Classifier
from kora_dsl.language import format1
from kora_dsl.language.builder import Builder
from kora_dsl.language.checker import find_faults
from kora_dsl.language.syntax import MOST_ERRORS, Section, parse_sections
from kora_dsl.version import __version__

_ERRORS_OF_ANOTHER_KIND_OF_FILE = 3  # before any statement
_FORMAT = re.compile(r"(?:[\s;]|#[^\n]*)*+format[^\S\n]+([0-9]{1,9})")
_RULE = re.compile(r'(?:^|;)[ \t]*(?:rule|always)[ \t]+(?:"[^\n]*?"|[^\s:]+)[ \t]*:', re.MULTILINE)


def parse(text: str, name: str = "<text>") -> Classifier:
    """Raises one `KoraError` with every fault that can be found."""
    source = source_of(text, name)
    classifier, faults = analyse(source, parse_sections(source))
    raise_all(faults)
    return format1.migrated(classifier)


def load(path: FilePath) -> Classifier:
    return parse(read_text(path), str(path))


def analyse(source: Source, sections: Iterable[Section]) -> tuple[Classifier, list[Diagnostic]]:
    """The IR, which is only a best guess if there are faults."""
    builder, skipped, is_foreign = Builder(source), "", False
    faults: list[Diagnostic] = []
    for section in sections:
        builder.add(section)
        for message, hint, start, end in section.faults:
            faults.append(Diagnostic(message, section.origin.span(start, end), hint))
        for start, end in section.skipped:
            skipped += f"{section.text[start:end]}\n"
        is_foreign |= len(faults) >= _ERRORS_OF_ANOTHER_KIND_OF_FILE and not builder.keywords
    classifier = builder.classifier()
    if is_foreign:
        hint = "a spec begins with `classifier NAME`, and a model with `format`"
        return classifier, [Diagnostic("this is not a Kora spec or model", faults[0].span, hint)]
    del faults[MOST_ERRORS:]
    for fault in (*builder.faults, *find_faults(classifier)):
        span = fault.span or Span(source, 0, 0)
        # A statement that failed to parse may have declared the very thing that now seems to be lacking.
        subject = re.escape(source.text[span.start : span.end])
        if not (skipped and re.search(rf"(?<!\w){subject}(?!\w)", skipped)):
            faults.append(fault._replace(span=span))
    return classifier, faults


def source_of(text: str, name: str) -> Source:
    """Raises for a text that is too large or too new to parse."""
    _check_size(len(text), name)
    source = Source(name, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    _check_format(source)
    _check_rule_count(source)
    return source


def read_text(path: FilePath) -> str:
    try:
        with Path(path).open("rb") as file:
            raw = file.read(limits.SOURCE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise KoraError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    _check_size(len(raw), str(path))
    try:
        return raw.decode(json.detect_encoding(raw))  # UTF-8, or what a byte-order mark says
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise KoraError(
            f"{path}, line {line}: this is not UTF-8 text", hint="save the file as UTF-8"
        ) from None


def _check_size(size: int, name: str) -> None:
    if size > limits.SOURCE_BYTES:
        raise KoraError(
            f"{name} is too large: the limit for a spec or model is {limits.SOURCE_BYTES:,} bytes"
        )


def _check_format(source: Source) -> None:
    """Comes before parsing, since a newer format may have syntax that this grammar lacks."""
    if (match := _FORMAT.match(source.text)) and int(match[1]) > FORMAT:
        raise KoraError(
            f"this model has format {match[1]}, which is newer than Kora {__version__} can read",
            Span(source, *match.span(1)),
            f"upgrade Kora; this version reads up to format {FORMAT}",
        )


def _check_rule_count(source: Source) -> None:
    """The checker counts them too, but to parse that many takes long."""
    if len(source.text) < len("rule r:") * limits.RULES:
        return
    for surplus in islice(_RULE.finditer(source.text), limits.RULES, None):
        raise KoraError(f"too many rules: the limit is {limits.RULES:,}", Span(source, *surplus.span()))
