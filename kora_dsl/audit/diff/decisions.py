"""Which rows two models decide differently, and whether the new one does better."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from kora_dsl.audit.numbering import case_names, case_word, row_numbers
from kora_dsl.audit.origin import Origin, origin_of
from kora_dsl.diagnostics import KoraError, Notify
from kora_dsl.ir import Classifier
from kora_dsl.signals.reading import read_cases
from kora_dsl.table.table import Table
from kora_dsl.vote import decide


class ChangedRow(NamedTuple):
    number: int
    """Of the row, or of a window's last one, from 1."""
    id: str | None
    """Or the name of a window's recording."""
    old: str | None
    """None is an abstention."""
    new: str | None
    label: str | None
    """None where the data does not say."""

    @property
    def verdict(self) -> Literal["better", "worse", "neither"] | None:
        """An abstention is not a right answer."""
        if self.label is None:
            return None
        return "better" if self.new == self.label else "worse" if self.old == self.label else "neither"


@dataclass(frozen=True)
class DecisionChanges:
    rows: int
    case: str
    """What those are: "row" or "window"."""
    changed: tuple[ChangedRow, ...]
    right: tuple[int, int] | None
    """The rows that the old and the new model get right. None without labels."""
    trained_on: tuple[bool, bool]
    """Whether these are the training rows of the old and of the new model."""


def compare_decisions(old: Classifier, new: Classifier, data: Path, notify: Notify) -> DecisionChanges:
    """Each model reads the data by its own types and categories."""
    classes = tuple(dict.fromkeys(new.classes + old.classes))
    notices: list[str] = []
    old_table, new_table = (
        _read(old, "old", classes, data, notices),
        _read(new, "new", classes, data, notices),
    )
    for notice in dict.fromkeys(notices):
        notify(notice)
    numbers, old_rows, new_rows = np.intersect1d(
        row_numbers(old_table), row_numbers(new_table), assume_unique=True, return_indices=True
    )
    if old.window != new.window:
        notify("the models' windows differ, so only those that end on the same row are compared")
    sides = (old, old_table, old_rows), (new, new_table, new_rows)
    was, now = (
        np.array([*map(classes.index, model.classes), -1])[decide(model, table).decisions[shared]]
        for model, table, shared in sides
    )
    labels, ids = None, np.full(len(numbers), None)
    for model, table, shared in sides:
        labels = labels if table.labels is None else table.labels[shared]
        ids = next((names[shared] for names in case_names(model, table).values()), ids)
    rows, texts = np.flatnonzero(was != now), np.array([*classes, None], object)
    columns = numbers[rows], ids[rows], texts[was[rows]], texts[now[rows]]
    truths = np.full(len(rows), None) if labels is None else texts[labels[rows]]
    return DecisionChanges(
        rows=len(numbers),
        case=case_word(new),
        changed=tuple(map(ChangedRow, *(column.tolist() for column in (*columns, truths)))),
        right=None if labels is None else (int((was == labels).sum()), int((now == labels).sum())),
        trained_on=(_trained_on(old, classes, old_table), _trained_on(new, classes, new_table)),
    )


def _read(model: Classifier, age: str, classes: tuple[str, ...], data: Path, notices: list[str]) -> Table:
    """With labels as positions in `classes`, if the data has a usable label for every row."""
    try:
        return read_cases(
            replace(model, classes=classes), data, notices.append, labelled=None, every_feature=True
        )
    except KoraError as error:
        label_fault = error.diagnostics[0].message
    try:
        table = read_cases(model, data, notices.append)
    except KoraError as error:
        error.diagnostics = tuple(
            d._replace(message=f"for the {age} model: {d.message}") for d in error.diagnostics
        )
        raise
    notices.append(f"the labels are not used: {label_fault}")
    return table


def _trained_on(model: Classifier, classes: tuple[str, ...], table: Table) -> bool:
    if table.labels is None:
        return False
    own_codes = np.array([model.class_codes.get(label, -1) for label in classes], np.int32)[table.labels]
    return -1 not in own_codes and origin_of(model, replace(table, labels=own_codes)) is not Origin.NEW
