"""The steps of a query: named tables, each selected from the one before."""

from __future__ import annotations

from collections.abc import Sequence

from kora_dsl.codegen.literals import sql_name
from kora_dsl.codegen.names import Scope
from kora_dsl.ir import Classifier

_OWN_COLUMNS = ("has_types", "infinity", "digits", "spaces", "invalid", "gap", "forced", "top", "item")

RENAMED_BY_SQLITE = ("true", "false")
"""In a step, a column called so becomes `column1` or the like."""

MOST_COLUMNS = 1_500
"""Of the 1,664 that PostgreSQL allows in a step, those that may go to the model's features or rules."""


class Chain:
    """With `is_numbered`, each step has a row for each of the table's, and carries its number."""

    def __init__(self, model: Classifier, *, is_numbered: bool = False) -> None:
        self._outputs = Scope(column.lower() for column in known_columns(model))
        self._tables = Scope([model.name.lower()])
        self._steps: list[str] = []
        self.row = self.output("kora_row") if is_numbered else ""
        self.columns = Scope([*_OWN_COLUMNS, *RENAMED_BY_SQLITE, self.row])
        self.last = ""
        self.aliases: dict[str, str] = {}
        """The first step's names for those columns of the table that cannot keep their own."""

    @property
    def text(self) -> str:
        return ",\n".join(self._steps).lstrip()

    def output(self, name: str) -> str:
        """A name for a column of the result, apart from those that the user's table is known to have."""
        return self._outputs.claim(name)

    def cell(self, column: str) -> str:
        """Of the user's table, for the step that reads it."""
        return f"{self.last or 'source'}.{self.aliases.get(column) or sql_name(column)}"

    def column(self, name: str) -> str:
        return sql_name(self.columns.claim(name))

    def add(self, name: str, comment: str, columns: Sequence[str], *, is_stored: bool = True) -> None:
        """An engine computes a stored step once, where it would else copy it into each use."""
        self.define(name, comment, self.select(columns), is_stored=is_stored)

    def select(self, columns: Sequence[str]) -> str:
        carried = [self.row] if self.row and "*" not in columns else []
        return (
            "SELECT\n      "
            + ",\n      ".join([*carried, *columns])
            + f"\n    FROM {self.last}" * bool(self.last)
        )

    def define(self, name: str, comment: str, query: str, *, is_stored: bool = True) -> str:
        self.last = self._tables.claim(name)
        start = f"  -- {comment}\n" * bool(comment) + f"  {self.last} AS {'MATERIALIZED ' * is_stored}"
        self._steps.append(f"{start}(\n    {query}\n  )")
        return self.last


def known_columns(model: Classifier) -> list[str]:
    """Those that the model expects the user's table to have."""
    roles = (model.target, model.id, model.group, model.weight, model.time)
    return [*filter(None, roles), *(feature.column for feature in model.features if feature.formula is None)]


def named(name: str, expression: str, comment: str = "") -> str:
    return f"-- {comment}\n      " * bool(comment) + f"{expression} AS {name}"
