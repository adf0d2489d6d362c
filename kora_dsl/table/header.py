"""Finds a table's header, and the spec's columns in it. It loads neither numpy nor duckdb."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kora_dsl import limits
from kora_dsl.diagnostics import Diagnostic, KoraError, raise_all, span_of, suggest
from kora_dsl.ir import Classifier, Feature, Kind

SEARCHED_ROWS = 200
"""The header is among this many first rows."""

SEPARATORS = ",\t;|"

_SUGGESTED = 20
_COMMENT_MARK = re.compile(r"^\s*#\s*(?=\S)")  # numpy and data loggers put one before the header


class Request(NamedTuple):
    """What is to be read from a source."""

    spec: Classifier
    features: Sequence[Feature] | None
    """None asks for every column, to infer the features."""
    labelled: bool
    jobs: int | None = None
    """The most threads that read a file. None allows one for each core."""

    @property
    def names(self) -> list[str]:
        """The columns that the spec names, and that training therefore needs."""
        spec = self.spec
        features = [feature.column for feature in spec.features] or [*named_features(spec), *spec.ignore]
        return list(dict.fromkeys(role_columns(spec) + features))

    def wanted(self, header: Sequence[str], source: str) -> dict[int, bool]:
        """The positions that may be read, and for each whether its text may be read as numbers."""
        found = locate(header, self.names, source)
        if self.features is None:
            refuse_too_many(len(header) - len({*self.spec.ignore, *role_columns(self.spec)}), source)
            numeric, unnamed = dict.fromkeys(self.spec.ignore, False), dict.fromkeys(range(len(header)), True)
        else:
            numeric, unnamed = (
                {f.column: f.kind not in (Kind.NOMINAL, Kind.ORDINAL) for f in self.features},
                {},
            )
        numeric |= {name: name == self.spec.weight for name in role_columns(self.spec)}
        return unnamed | {found[name]: is_numeric for name, is_numeric in numeric.items() if name in found}

    def keeps_empty_rows(self, header: Sequence[str]) -> bool:
        """Is a row of empty cells a case with every value missing? Not where a case has a label or an ID."""
        return not self.labelled and set(map(folded, header)).isdisjoint(map(folded, role_columns(self.spec)))


def training_request(spec: Classifier, jobs: int | None = None) -> Request:
    return Request(spec, spec.features or None, labelled=True, jobs=jobs)


def role_columns(spec: Classifier) -> list[str]:
    return [name for name in (spec.target, spec.weight, spec.id, spec.group) if name is not None]


def named_features(spec: Classifier) -> list[str]:
    """The features that rules, `forbid` and `monotone` name."""
    names = [condition.feature for rule in spec.all_rules for condition in rule.conditions]
    names += [name for pair in spec.forbid for name in pair]
    return list(dict.fromkeys(names + [monotone.feature for monotone in spec.monotone]))


def folded(name: str) -> str:
    """A name without what people vary when they type it: case, spacing, underscores, Unicode form."""
    name = unicodedata.normalize("NFC", _COMMENT_MARK.sub("", name))
    return " ".join(name.casefold().replace("_", " ").split())


def find_header(rows: Sequence[Sequence[str]], names: Iterable[str]) -> tuple[int, tuple[int, bool]]:
    """The first row with the most of these names, and its rank: that count, and whether it is no title."""
    wanted = set(map(folded, names))
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    best, best_rank = 0, (-1, False)
    for index, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        is_full = len(row) >= width - 1 and filled >= max(width / 2, min(2, width))
        if (rank := (len(wanted.intersection(map(folded, row))), is_full)) > best_rank:
            best, best_rank = index, rank
        # The rows below a full header are data, even if some of them hold a column's name.
        if is_full and 2 * rank[0] >= len(wanted):
            break
    return best, best_rank


def refuse_duplicates(header: Sequence[str], place: str) -> None:
    seen: dict[str, int] = {}
    for number, name in enumerate(header, 1):
        if name and (first := seen.setdefault(name, number)) != number:
            problem = f'duplicate header: columns {first} and {number} are both "{name}"'
            raise KoraError(f"{place}: {problem}", hint="rename or delete one")


def refuse_too_many(columns: int, source: str) -> None:
    if columns > limits.FEATURES:
        problem = f"{source} has {columns:,} columns to use, and the limit is {limits.FEATURES:,} features"
        raise KoraError(problem, hint="list the ones to use in a `features` block")


def locate(header: Sequence[str], names: Sequence[str], source: str) -> dict[str, int]:
    """The position of each name that the header has: as written, or else in another case or spacing."""
    refuse_duplicates(header, source)
    exact = {name: position for position, name in reversed(list(enumerate(header)))}
    found = {name: exact[name] for name in names if name in exact}
    if len(found) == len(names):
        return found
    loose: dict[str, list[int]] = {}
    for name, position in exact.items():
        if name not in found:
            loose.setdefault(folded(name), []).append(position)
    sought = Counter(folded(name) for name in names if name not in found)
    for name in names:
        if name not in found and sought[folded(name)] == 1 and len(loose.get(folded(name), ())) == 1:
            found[name] = loose[folded(name)][0]
    return found


def require(names: Iterable[str], found: Mapping[str, int], header: Sequence[str], source: str) -> None:
    """Raise one error for all the names that were not found."""
    absent = [name for name in names if name not in found]
    if not absent:
        return
    taken = set(found.values())
    free = [name[:200] for position, name in enumerate(header) if name and position not in taken]
    hints = [_separator_hint(name, header) or suggest(name, free) for name in absent[:_SUGGESTED]] + [
        ""
    ] * len(absent)
    raise_all(
        Diagnostic(f'no column "{name}" in {source}', span_of(name), hint)
        for name, hint in zip(absent, hints, strict=False)
    )


def _separator_hint(name: str, header: Sequence[str]) -> str:
    """A header of one cell that has the name inside it was not split where it should be."""
    if len(header) != 1:
        return ""
    word = re.escape(name)
    if not (found := re.search(rf"(\W){word}(?=\1|$)|^{word}(\W)", header[0][:10_000], re.IGNORECASE)):
        return ""
    separator = found[1] or found[2]
    if separator in SEPARATORS:
        return "each line is one quoted cell: split it into columns in the spreadsheet, and save it again"
    return f'the header is one cell; to split it, set `separator "{separator}"` in the `data` block'
