"""`rules coral`, from a task to rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import name_list, quoted_list
from kora_dsl.ir import Classifier, CoralMethod, Entropy, Rule
from kora_dsl.ir.informative import informative_features, unused_features
from kora_dsl.mining.coral.axes import Side, Space, axes_of
from kora_dsl.mining.coral.covering import LATER_TEST, NO_TEST, Contrast, Regularity
from kora_dsl.mining.coral.rows import distinct_rows
from kora_dsl.mining.grading import grade_features
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Advance
from kora_dsl.vote import fires


def mine(task: Task) -> Mined:
    spec, method, reporter = task.spec, _method(task), task.runner.reporter
    cuts = grade_features(task, Entropy())
    space = Space(spec, axes_of(spec, cuts, task.table.columns, method.seed))
    written = tuple(_with_points(rule, task) for rule in spec.rules)
    settled = _settled_rows(task)
    with reporter.stage("Covering the classes", len(spec.classes) * method.coverings) as advance:
        found = {
            label: _coverings(contrast, method.coverings, advance)
            for label, contrast in _contrasts(task, space, settled)
        }
    if sorted(map(bool, found.values())) == [False, True]:  # of two classes, one's pattern is the other's too
        for label, contrast in _contrasts(task, space, settled):
            found[label] = found[label] or list(contrast.covering(first_test=LATER_TEST))
    mined = [
        Rule("", space.conditions(box), ((label, _thousandths(own_share)),))
        for label, regularities in found.items()
        for box, own_share, _ in regularities
    ]
    if mined or settled.all():
        for notice in _feature_notices(replace(spec, rules=(*written, *mined))):
            reporter.notice(notice)
    else:
        reporter.notice(_why_no_rule(method, len(space.axes), bool(settled.any())))
    return Mined((*written, *mined), cuts)


def best_coverage(task: Task) -> tuple[float, ...]:
    """For each class, the weight of the own rows in its first regularity, were there no test against chance.

    On shuffled labels this is what luck alone achieves. The spec's own rules play no part.
    """
    spec = task.spec
    cuts = grade_features(task, Entropy())
    space = Space(spec, axes_of(spec, cuts, task.table.columns, _method(task).seed))
    totals = task.table.class_totals(len(spec.classes)).tolist()
    coverage = dict.fromkeys(spec.classes, 0.0)
    for label, contrast in _contrasts(task, space, np.zeros(task.table.rows, np.bool_)):
        if first := next(contrast.covering(first_test=NO_TEST), None):
            coverage[label] = float(f"{first.own_share * totals[spec.class_codes[label]]:.12g}")
    return tuple(coverage.values())


def _method(task: Task) -> CoralMethod:
    assert isinstance(task.spec.method, CoralMethod)
    return task.spec.method


def _contrasts(task: Task, space: Space, settled: NDArray[np.bool_]) -> Iterator[tuple[str, Contrast]]:
    method = _method(task)
    if len(space.axes) >= method.length[0]:
        rows = distinct_rows(task, space.axes, settled)
        for code, label in enumerate(task.spec.classes):
            yield label, Contrast(task, method, space, rows, code)


def _coverings(contrast: Contrast, count: int, advance: Advance) -> list[Regularity]:
    """The regularities of up to `count` coverings. One that serves in two of them is listed once."""
    found: dict[frozenset[Side], Regularity] = {}
    barred: list[int] = []
    progress = 0.0
    for done in range(count):
        for regularity in contrast.covering(tuple(barred)):
            if len(barred) == done:
                barred.append(regularity.box[0].axis)
            found.setdefault(frozenset(regularity.box), regularity)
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
    inside = weights[fires(rule.conditions, task.spec.feature_named, task.table)].sum()
    return replace(rule, points=((label, _thousandths(float(inside / weights.sum()) if inside else 0)),))


def _settled_rows(task: Task) -> NDArray[np.bool_]:
    """The rows on which one of the spec's own rules fires and favours the row's class."""
    spec = task.spec
    settled = np.zeros(task.table.rows, np.bool_)
    for rule in spec.all_rules:
        favoured = np.isin(task.labels, [spec.class_codes[label] for label in rule.favoured])
        settled |= favoured & fires(rule.conditions, spec.feature_named, task.table)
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
