"""`rules coral`, from a task to rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from kora_dsl.diagnostics import name_list, quoted_list
from kora_dsl.ir import Classifier, Condition, CoralMethod, Rule
from kora_dsl.ir.informative import informative_features, unused_features
from kora_dsl.mining.coral.axes import Axes
from kora_dsl.mining.coral.covering import LATER_TEST, NO_TEST, SAMPLE_ROWS, ClassRows, Regularity
from kora_dsl.mining.coral.rows import merged_rows
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Advance, Runner
from kora_dsl.vote import Mask

_CELLS_FOR_SIDE_BY_SIDE = range(30_000, 2_000_000)
"""With fewer, threads only wait for the GIL. With more, each step of one class can keep many busy."""


def mine(task: Task) -> Mined:
    spec, axes, reporter = task.spec, Axes(task), task.runner.reporter
    written = tuple(_with_points(rule, task) for rule in spec.rules)
    settled = _settled_rows(task)
    found = _cover_classes(task, axes, settled) if len(axes) >= axes.method.length[0] else {}
    mined = [
        Rule("", conditions, ((label, _thousandths(own_share)),))
        for label, regularities in found.items()
        for conditions, own_share, _ in regularities
    ]
    if mined or settled.all():
        for notice in _feature_notices(replace(spec, rules=(*written, *mined))):
            reporter.notice(notice)
    else:
        reporter.notice(_why_no_rule(axes.method, len(axes), bool(settled.any())))
    return Mined((*written, *mined), axes.cuts)


def best_coverage(task: Task) -> tuple[float, ...]:
    """For each class, the weight of the own rows in its first regularity, were there no test against chance.

    On shuffled labels this is what luck alone achieves. The spec's own rules play no part.
    """
    axes, totals = Axes(task), task.table.class_totals(len(task.spec.classes)).tolist()
    coverage = [0.0] * len(totals)
    if len(axes) >= axes.method.length[0]:
        merged = merged_rows(task, axes, np.zeros(task.table.rows, np.bool_))
        for code, total in enumerate(totals):
            if first := next(ClassRows(task, axes, *merged, code).covering(task.runner, (), NO_TEST), None):
                coverage[code] = float(f"{first.own_share * total:.12g}")
    return tuple(coverage)


def _cover_classes(task: Task, axes: Axes, settled: Mask) -> dict[str, list[Regularity]]:
    coverings, runner, codes = axes.method.coverings, task.runner, range(len(task.spec.classes))
    rows, labels = merged_rows(task, axes, settled)
    cells = min(len(labels), 4 * SAMPLE_ROWS) * len(axes)
    of_classes, of_boxes = (runner, Runner(1)) if cells in _CELLS_FOR_SIDE_BY_SIDE else (Runner(1), runner)
    rows_of = partial(ClassRows, task, axes, rows, labels)
    with runner.reporter.stage("Covering the classes", len(codes) * coverings) as advance:
        found = of_classes.map_here(lambda at: _coverings(rows_of(at), coverings, of_boxes, advance), codes)
    if sorted(map(bool, found)) == [False, True]:  # of two classes, one's pattern is the other's too
        bare = found.index([])
        found[bare] = list(rows_of(bare).covering(runner, first_test=LATER_TEST))
    return dict(zip(task.spec.classes, found, strict=True))


def _coverings(rows: ClassRows, count: int, runner: Runner, advance: Advance) -> list[Regularity]:
    """The regularities of up to `count` coverings. One that serves in two of them is listed once."""
    found: dict[frozenset[Condition], Regularity] = {}
    barred: list[str] = []
    progress = 0.0
    for done in range(count):
        for regularity in rows.covering(runner, tuple(barred)):
            if len(barred) == done:
                barred.append(regularity.conditions[0].feature)
            found.setdefault(frozenset(regularity.conditions), regularity)
            advance(regularity.new_share)
            progress += regularity.new_share
        if len(barred) == done:  # nothing more is barred, so the next covering would be as empty
            break
    advance(count - progress)
    return list(found.values())


def _thousandths(share: float) -> int:
    return max(1, round(1000 * share))


def _with_points(rule: Rule, task: Task) -> Rule:
    if rule.has_points:
        return rule
    (label,) = rule.favoured
    own = task.labels == task.spec.class_codes[label]
    weights = own if task.table.weights is None else own * task.table.weights
    inside = weights[task.fires(rule.conditions)].sum()
    return replace(rule, points=((label, _thousandths(float(inside / weights.sum()) if inside else 0)),))


def _settled_rows(task: Task) -> Mask:
    """The rows on which one of the spec's own rules fires and favours the row's class."""
    spec = task.spec
    settled = np.zeros(task.table.rows, np.bool_)
    for rule in spec.all_rules:
        favoured = np.isin(task.labels, [spec.class_codes.get(label, -1) for label in rule.favoured])
        settled |= favoured & task.fires(rule.conditions)
    return settled


def _feature_notices(model: Classifier) -> Iterator[str]:
    informative = informative_features(model)
    for label, names in informative.items():
        if names:
            yield f'informative features for "{label}": {name_list(names)}'
    if bare := [label for label, names in informative.items() if not names]:
        yield f"no regularity of {quoted_list(bare)} meets `own` and `foreign` by more than chance"
    if unused := unused_features(model):
        yield f"unused features: {name_list(unused)}"


def _why_no_rule(method: CoralMethod, usable_features: int, partly_settled: bool) -> str:
    if 0 < usable_features < method.length[0]:
        return (
            f"found no pattern: a rule must test {method.length[0]} features, and there are only "
            f"{usable_features} to use; lower `length`"
        )
    return (
        f"found no pattern{' beyond your own rules' * partly_settled}: no statement holds on at least "
        f"{method.own[1]:g}% of a class and at most {method.foreign[1]:g}% of the other rows, by more than "
        "chance. More rows may show one; or relax `own`, `foreign`, `length` or `grades`"
    )
