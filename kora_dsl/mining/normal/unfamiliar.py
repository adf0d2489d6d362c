"""`vote { unfamiliar P% }`: rules that abstain outside the ranges of the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from kora_dsl import ir
from kora_dsl.mining.normal.held_out import Rows, correlations, cross_fit
from kora_dsl.mining.normal.ranges import Floats, Range, usual_values
from kora_dsl.mining.task import Mined, Task

_MORE = 8
_ALL = False


def with_unfamiliar(task: Task, mined: Mined) -> Mined:
    spec = task.spec
    assert spec.vote.unfamiliar is not None
    rate = spec.vote.unfamiliar / 100
    tested = spec.used_names | replace(spec, rules=mined.rules).used_names
    spec = replace(
        spec,
        features=tuple(
            f for f in spec.features if f.kind is not ir.Kind.NOMINAL and (_ALL or f.name in tested)
        ),
    )
    if not spec.features:
        return mined
    ranges, held_out = cross_fit(
        spec, task.observations, partial(_ranges, tested, rate), _farthest, task.runner
    )
    stretch = held_out.bound(held_out.scores[0], rate)
    limits = [(found.feature, found.condition(stretch * found.reach)) for found in ranges]
    return replace(
        mined,
        features=(*mined.features, *(feature for feature, outside in limits if outside and feature.formula)),
        always=tuple(ir.Always("", (outside,), spec.abstain_label) for _, outside in limits if outside),
    )


def _ranges(tested, rate: float, rows: Rows) -> list[Range]:
    from itertools import islice

    features = [f for f in rows.spec.features if f.name in tested]
    features += islice(
        (f for f in correlations(rows, None, frozenset()).ranked(rows.spec) if f.name not in tested), _MORE
    )
    found = (usual_values(f, rows.column(f), rows.weights, rate / len(features)) for f in features)
    return [each for each in found if isinstance(each, Range)]


def _farthest(ranges: list[Range], rows: Rows) -> Floats:
    farthest = np.zeros((1, len(rows.places)))
    for found in ranges:
        np.maximum(farthest, found.excess(rows.column(found.feature)) / found.reach, out=farthest)
    return farthest
