"""What is asked of a source of rows, and the form in which every reader gives it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kora_dsl.ir import Classifier
from kora_dsl.runner import Runner
from kora_dsl.table.sources.header import Header, folded

if TYPE_CHECKING:
    from kora_dsl.table.cells import Coded

FIRST_ROWS = 50
"""Enough to show what most columns hold."""
_ROWS_FOR_THREADS = 100_000


class Request(NamedTuple):
    spec: Classifier
    labelled: bool
    jobs: int | None = None
    """With 1, a file is read on one thread."""

    @property
    def names(self) -> list[str]:
        """The columns that the spec names, and that training therefore needs."""
        spec = self.spec
        inputs = [f.column for f in spec.signals or spec.features if f.formula is None]
        return list(dict.fromkeys(role_columns(spec) + (inputs or [*named_features(spec), *spec.ignore])))

    def runner_for(self, rows: int) -> Runner:
        """For work on whole columns. Short ones take less time than handing them to a thread."""
        return Runner(self.jobs if rows > _ROWS_FOR_THREADS else 1)

    def keeps_empty_rows(self, header: Sequence[str]) -> bool:
        """Is a row of empty cells a case with every value missing? Not where a case has a label or an ID."""
        has_roles = not set(map(folded, header)).isdisjoint(map(folded, role_columns(self.spec)))
        return not self.labelled and not has_roles


class Grid(NamedTuple):
    """A file or frame, before its columns have types."""

    header: Header
    rows: int
    column: Callable[[int], Any]
    """The column at a position, as a list or an array that can be sliced. `cells_of` converts it."""
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Where a person finds the row with this index."""
    decimal: str | None = None
    """The decimal mark that the file's first rows show, or `spelling.EITHER_MARK`."""
    is_sheet: bool = False
    """Whether a spreadsheet may have saved it, with rows that are not data."""
    is_workbook: bool = False
    rate: float | None = None
    """Rows in a second, if the file states that."""
    files: Coded | None = None
    """For a folder: each row's file."""
    parsed: Mapping[int, Any] = {}
    """The columns of text that the reader has as numbers already. Their text takes longer to get."""

    top: Callable[[int], Any] | None = None
    """A column's `FIRST_ROWS`, if the reader can give those sooner than all."""

    def values(self, position: int) -> Any:
        """The column, for a caller to whom the spelling of a number does not matter."""
        return self.parsed[position] if position in self.parsed else self.column(position)

    def cell(self, row: int, column: str) -> str:
        return f'{self.name}, {self.place(row)}, column "{column}"'

    @property
    def name(self) -> str:
        return self.header.source


def role_columns(spec: Classifier) -> list[str]:
    roles = (spec.target, spec.weight, spec.id, spec.group, spec.time, spec.recording)
    return [name for name in roles if name]


def named_features(spec: Classifier) -> list[str]:
    """The features that rules, `forbid` and `monotone` name."""
    names = [condition.feature for rule in spec.all_rules for condition in rule.conditions]
    names += [name for pair in spec.forbid for name in pair]
    return list(dict.fromkeys(names + [monotone.feature for monotone in spec.monotone]))
