"""Keeps a model's rules, and fits its points, or only its probabilities, to a table again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kora_dsl import ir, vote
from kora_dsl.diagnostics import KoraError, name_list
from kora_dsl.ir.card import net_points
from kora_dsl.language.checker import find_faults
from kora_dsl.mining.fitting import make_task, testable, with_smooth
from kora_dsl.mining.task import Task
from kora_dsl.mining.training import adjusted, recorded
from kora_dsl.mining.value_lists import retrainable
from kora_dsl.mining.weighted.calibration import as_scale, as_shift, calibrate
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.expert import unit_for, written_rules
from kora_dsl.mining.weighted.penalty import run_pilot
from kora_dsl.mining.weighted.points import with_points
from kora_dsl.mining.weighted.problem import Problem, Targets, pose
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table

_ONLY_CALIBRATE = "to keep the points and fit only the probabilities, add --calibration"
_LEAST_EFFECT = 1e-3  # in logits. The shift is divided by the scale, and so has no bound as that nears 0


def refit(
    model: ir.Classifier, table: Table, runner: Runner, *, only_calibration: bool, is_seen: bool
) -> ir.Classifier:
    """`is_seen` says that the rules were mined from these rows, and so do better on them than on new ones."""
    if isinstance(model.method, ir.NormalMethod):
        raise KoraError(
            "a model of `rules normal` has no fitted points or probabilities", hint="train it again"
        )
    has_fitted_points = isinstance(model.method, ir.WeightedMethod | None) and not model.vote.strongest
    if not has_fitted_points and not only_calibration:
        raise KoraError(
            "only the summed points of `rules weighted` and `rules scorecard` can be fitted",
            hint=_ONLY_CALIBRATE,
        )
    # A feature that no rule needs may be absent from later rows.
    absent = {f.name: np.full(table.rows, np.nan) for f in model.features if f.name not in table.columns}
    table = replace(table, columns={**table.columns, **absent})
    given = ir.spec_of(model)
    if model.trained is None:
        rules = (
            model.rules if only_calibration else tuple(_without_points(model, rule) for rule in model.rules)
        )
        model = replace(model, method=model.method or _method_for(model)) if has_fitted_points else model
        given = replace(given, rules=rules, vote=model.vote if only_calibration else given.vote)
    spec, listed = retrainable(model, table)
    if model.signals:  # the windows are rows like any others
        used = tuple(feature for feature in model.features if feature.name in model.used_names)
        spec = replace(spec, signals=(), features=used or model.features[:1])
    task = make_task(spec, listed, runner)
    if only_calibration:
        quiet = replace(task, runner=Runner(runner.jobs))  # the guide's points and cut-off are not kept
        guide = _with_new_points(model, quiet, is_seen) if is_seen and has_fitted_points else None
        new = _with_new_probabilities(model, guide, make_task(model, table, runner))
    else:
        new = _with_new_points(model, task, is_seen)
    if fault := next(iter(find_faults(new)), None):
        raise KoraError(f"with fitted points, {fault.message}", hint=_ONLY_CALIBRATE)
    return recorded(new, given, make_task(model, table, runner), table)


def _method_for(model: ir.Classifier) -> ir.WeightedMethod:
    """For a model that was written by hand: no room for more rules."""
    budget = max(1, model.comparisons)
    if not model.vote.cutoff:
        return ir.WeightedMethod(budget=budget)
    most = max(
        [ir.ScorecardMethod.points, *(abs(own or 0) for rule in model.rules for _, own in rule.points)]
    )
    return ir.ScorecardMethod(budget=budget, event=model.vote.cutoff[0], points=most)


def _with_new_points(model: ir.Classifier, task: Task, is_seen: bool) -> ir.Classifier:
    """The spec's own rules are treated as in training. Any other may change its sign too."""
    spec, method = testable(task.spec), task.spec.method
    assert isinstance(method, ir.WeightedMethod)
    spec = replace(spec, method=replace(method, budget=max(method.budget, spec.comparisons)))
    if fixed_names := [rule.name for rule in spec.rules if rule.has_points]:
        task.runner.reporter.notice(
            f"the points of {name_list(fixed_names)} stay, since the model lists them as `given rules`"
        )
    mining = pose(replace(task, spec=spec))
    given = {rule.name: rule for rule in spec.rules}
    rules = tuple(given.get(rule.name) or _without_points(model, rule) for rule in model.rules)
    kept = replace(spec, rules=rules, vote=replace(spec.vote, cutoff=model.vote.cutoff))
    fixed = replace(mining, task=replace(task, spec=kept), budget=0)

    def terms(problem: Problem, unit: float | None) -> list[WrittenRule]:
        return [
            term if rule.name in given else _loosened(term, is_held=_tests_trend(model, rule))
            for rule, term in zip(rules, written_rules(problem, problem.rows, unit), strict=True)
        ]

    # Only mining again on part of the rows can show how much luck there was in choosing these rules.
    findings = (
        run_pilot(mining, written_rules(mining, mining.rows, None))
        if is_seen
        else run_pilot(fixed, terms(fixed, None))
    )
    fixed = replace(fixed, rows=fixed.all_rows)
    targets, unit = Targets.of(task, fixed.rows), None
    ensemble = Ensemble(targets, findings.ridge, terms(fixed, unit), 0, np.inf)
    if any(rule.has_points for rule in rules):
        unit = unit_for(fixed, ensemble)
        ensemble = Ensemble(targets, findings.ridge, terms(fixed, unit), 0, np.inf)
    new = with_points(fixed, ensemble, {}, unit, findings.confidence)
    settings = replace(model.vote, scale=new.scale, shift=new.shift, cutoff=spec.vote.cutoff or new.cutoff)
    return adjusted(replace(model, base=new.base, rules=new.rules, vote=settings), replace(task, spec=spec))


def _without_points(model: ir.Classifier, rule: ir.Rule) -> ir.Rule:
    labels = [label for label, _ in rule.points]
    if len(model.classes) == 2:
        labels = [model.classes[net_points(rule.points, model.classes[1]) > 0]]
    return replace(rule, points=tuple((label, None) for label in labels))


def _tests_trend(model: ir.Classifier, rule: ir.Rule) -> bool:
    return any(trend.feature == each.feature for trend in model.monotone for each in rule.conditions)


def _loosened(term: WrittenRule, is_held: bool) -> WrittenRule:
    """Its points may be 0, and unless it is held, take either sign."""
    reach, free = term.highest - term.lowest, term._replace(least=np.zeros_like(term.least))
    return free if is_held else free._replace(lowest=-reach, highest=reach)


def _with_new_probabilities(model: ir.Classifier, guide: ir.Classifier | None, task: Task) -> ir.Classifier:
    """The answers stay. With a `guide`, the scale is that which best matches its probabilities."""
    rows, bare = task.observations, replace(model, vote=replace(model.vote, shift=(), smooth=1))
    outcome = vote.decide(bare, rows.table, task.runner)
    weights = rows.weights * vote.has_probabilities(model, outcome.reasons)[rows.rows]
    masses = np.zeros((len(rows), len(model.classes)))
    masses[np.arange(len(rows)), rows.labels] = weights
    if np.count_nonzero(masses.sum(axis=0)) < 2:
        raise KoraError("the rows that the points decide hold fewer than two classes")
    scores, followed = outcome.scores[rows.rows] - np.array(bare.shifts), masses
    if guide is not None:
        guided = vote.decide(with_smooth(guide, 1), rows.table, task.runner)
        followed = vote.softmax(guide, guided.scores[rows.rows]) * weights[:, None]
    spread = np.ptp(scores, axis=0).max()
    scale = as_scale(calibrate(scores, followed)[0]) if spread else 1.0
    if spread and scale * spread < _LEAST_EFFECT:
        raise KoraError(
            "on these rows, more points do not make a class more likely",
            hint="check the target, or fit the points too",
        )
    shift = as_shift(model.classes, -calibrate(scores, masses, scale)[1] / scale)
    return replace(model, vote=replace(model.vote, scale=scale, shift=shift))
