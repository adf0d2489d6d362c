"""Finds a table's header, and the spec's columns in it. It loads neither numpy nor duckdb."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from kora_dsl.diagnostics import Diagnostic, KoraError, raise_all, span_of, suggest
from kora_dsl.ir import Classifier

SEARCHED_ROWS = 100
"""The header is among this many first rows."""

_SUGGESTED = 20


def folded(name: str) -> str:
    """A name without what people vary when they type it: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def named_features(spec: Classifier) -> list[str]:
    """The features that rules, `forbid` and `monotone` name."""
    names = [condition.feature for rule in spec.all_rules for condition in rule.conditions]
    names += [name for pair in spec.forbid for name in pair]
    return list(dict.fromkeys(names + [monotone.feature for monotone in spec.monotone]))


def training_columns(spec: Classifier) -> list[str]:
    """The columns that training needs."""
    roles = [name for name in (spec.target, spec.weight, spec.id, spec.group) if name is not None]
    features = [feature.column for feature in spec.features] or [*named_features(spec), *spec.ignore]
    return list(dict.fromkeys(roles + features))


def header_rank(row: Sequence[str], width: int, wanted: set[str]) -> tuple[int, bool]:
    """How well a row would do as the header of rows of this width. `wanted` holds folded names."""
    named = len(wanted.intersection(map(folded, row)))
    filled = sum(bool(cell.strip()) for cell in row)
    return named, len(row) >= width - 1 and filled > width / 2


def locate(header: Sequence[str], names: Iterable[str], place: str) -> dict[str, int]:
    """The position of each name that the header has: as written, or else in another case or spacing."""
    exact = {name: position for position, name in enumerate(header) if name}
    if len(exact) < len(header) - header.count(""):
        twice = next(name for name, count in Counter(header).items() if name and count > 1)
        first = header.index(twice)
        raise KoraError(
            f"{place}: duplicate header: columns {first + 1} and {header.index(twice, first + 1) + 1} "
            f'are both called "{twice}"',
            hint="rename or delete one of them",
        )
    names = list(names)
    found = {name: exact[name] for name in names if name in exact}
    if len(found) == len(names):
        return found
    loose: dict[str, list[int]] = {}
    for name, position in exact.items():
        if name not in found:
            loose.setdefault(folded(name), []).append(position)
    sought = Counter(folded(name) for name in set(names) - found.keys())
    for name in names:
        if name not in found and sought[folded(name)] == 1 and len(loose.get(folded(name), ())) == 1:
            found[name] = loose[folded(name)][0]
    return found


def require(names: Iterable[str], found: dict[str, int], header: Sequence[str], source: str) -> None:
    """Raise one error for all the names that were not found."""
    absent = [name for name in names if name not in found]
    if not absent:
        return
    taken = set(found.values())
    free = [name for position, name in enumerate(header) if name and position not in taken]
    offered = [name if len(name) < 200 else f"{name[:200]}..." for name in free]
    raise_all(
        Diagnostic(
            f'no column "{name}" in {source}',
            span_of(name),
            suggest(name, offered) if count < _SUGGESTED else "",
        )
        for count, name in enumerate(absent)
    )


def check_columns(spec: Classifier, path: str | os.PathLike[str]) -> None:
    """Raise for the spec's columns that a text file lacks. Other kinds of file are not opened further."""
    from kora_dsl.table.layout import Format, file_format, find_layout

    if file_format(path) is Format.TEXT:
        names = training_columns(spec)
        layout = find_layout(path, spec.data, names)
        found = locate(layout.header, names, f"{os.fspath(path)}, line {layout.header_line}")
        require(names, found, layout.header, os.fspath(path))
