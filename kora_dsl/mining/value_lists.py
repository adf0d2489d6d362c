"""Keeps the data's own values out of a model, except those that it needs to decide."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import span_of
from kora_dsl.table.table import Table

_MOST_RESTORED = 1000


def without_unneeded_values(model: ir.Classifier, table: Table) -> tuple[ir.Classifier, Table]:
    """Of a list that came from the data, keep the values that rules name. Give the rows as now read.

    A closed nominal needs its whole list to tell a gap. An ordinal that is used or monotone needs its order.
    """
    needed = {feature.name for feature in model.needed_features} | {one.feature for one in model.monotone}

    def trimmed(feature: ir.Feature) -> ir.Feature:
        is_declared = all(map(span_of, feature.values))  # only typed text has a place in the spec
        if is_declared or (feature.name in needed and not feature.open):
            return feature
        return replace(
            feature, kind=ir.Kind.NOMINAL, values=tuple(model.named_values(feature.name)), grades=None
        )

    features = tuple(map(trimmed, model.features))
    return replace(model, features=features), _recoded(table, zip(model.features, features, strict=True))


def retrainable(model: ir.Classifier, table: Table) -> tuple[ir.Classifier, Table]:
    """The model's spec, with the values that the model left out listed again from rows read for it."""
    spec, opened = ir.spec_of(model), model.trained.added_open if model.trained else ()
    columns, features = dict(table.columns), []
    for feature in spec.features:
        if feature.name in table.unlisted and (not feature.values or feature.name in opened):
            rows = np.flatnonzero(columns[feature.name] == len(feature.values))
            texts = table.unlisted[feature.name][rows].tolist()
            frequent = [text for text, _ in Counter(sorted(texts)).most_common(_MOST_RESTORED)]
            listed = replace(feature, values=tuple(sorted([*feature.values, *frequent])))
            columns[feature.name] = _recoded(table, [(feature, listed)]).columns[feature.name]
            columns[feature.name][rows] = [listed.codes.get(text, len(listed.values)) for text in texts]
            feature = listed
        features.append(feature)
    return replace(spec, features=tuple(features)), replace(table, columns=columns)


def _recoded(table: Table, changes: Iterable[tuple[ir.Feature, ir.Feature]]) -> Table:
    columns = dict(table.columns)
    for old, new in changes:
        if old.values != new.values:
            other = len(new.values)
            codes = np.array(
                [*(new.codes.get(value, other) for value in old.values), other, np.nan], np.float32
            )
            columns[old.name] = codes[np.fmin(columns[old.name], len(codes) - 1).astype(np.intp)]
    return replace(table, columns=columns)
