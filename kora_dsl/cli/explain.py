"""`kora explain`"""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import numpy as np

from kora_dsl.audit import wording
from kora_dsl.audit.explain import Explanation, Trial, explain
from kora_dsl.audit.figure_text import percent
from kora_dsl.audit.numbering import case_names, row_numbers
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, counted, printable
from kora_dsl.ir import Always, AnyRule, Classifier, Feature, Kind, NormalMethod
from kora_dsl.ir.card import card_of, scaling_of
from kora_dsl.ir.regions import position, special_positions
from kora_dsl.language.hashes import STALE_SCALE
from kora_dsl.language.printer import format_condition, format_rule
from kora_dsl.language.words import quote
from kora_dsl.runner import Runner
from kora_dsl.signals.reading import cases_of
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table
from kora_dsl.vote import Reason

_REASONS = {Reason.VOTE: "vote", Reason.ALWAYS: "always", Reason.CLOSE: "close", Reason.GAP: "missing"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--row", type=int, required=True, metavar="N", help="from 1, not counting the header")
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    source = read_rows(model, arguments.data, console.notice)
    table = cases_of(model, source, Runner(), console.notice)
    explanation = explain(model, table, _case_with(model, table, arguments.row, arguments.data))
    if arguments.json:
        console.print_json(_as_json(model, explanation))
    else:
        print(*_paragraphs(model, explanation, _case_text(model, source, explanation.number)), sep="\n\n")
    return 0


def _case_with(model: Classifier, table: Table, row: int, data: Path) -> int:
    """The row's own index, or that of the first window that holds it."""
    numbers = row_numbers(table)
    if not table.rows:
        raise KoraError(f"{data} has no row {row}", hint="it is empty")
    place = bisect_left(numbers, row)
    if place < table.rows and numbers[place] - row < (model.window.length if model.window else 1):
        return place
    if model.window:
        hint = f"the {'last one before it' if place else 'first'} ends at row {numbers[max(0, place - 1)]}"
        raise KoraError(f"no window of {data} holds row {row}", hint=hint)
    hint = f"its rows are numbered 1 to {table.rows}, not counting the header"
    raise KoraError(f"{data} has no row {row}", hint=hint)


def _case_text(model: Classifier, source: Table, last: int) -> str:
    """Where a person finds the row, or the window that ends on it."""
    length = model.window.length if model.window else 1
    text = f"The window of rows {last + 1 - length} to {last}" if model.window else f"Row {last}"
    for column, names in case_names(model, source).items():
        if name := names[last - 1]:
            own = int(np.count_nonzero(names[:last] == name))
            text += (
                f" ({column} {name}" + f", its rows {own + 1 - length} to {own}" * bool(model.window) + ")"
            )
    return text


def _paragraphs(model: Classifier, explanation: Explanation, case: str) -> Iterator[str]:
    answer = "no answer (the model abstains)" if explanation.decision is None else quote(explanation.decision)
    yield printable(f"{case}: {answer}") + "\n" + printable(_why(model, explanation))
    if explanation.reasons:
        yield _reasons_text(model, explanation)
    if model.needed_computed:
        yield _computed_text(model, explanation)
    fired = [_trial_text(model, trial, explanation) for trial in explanation.fired]
    yield "\n".join(["Rules that fired", *fired]) if fired else "No rule fired."
    yield _tally(model, explanation)
    if nearest := [_trial_text(model, trial, explanation) for trial in explanation.nearest]:
        yield "\n".join(["Nearest rules that did not fire", *nearest])


def _why(model: Classifier, explanation: Explanation) -> str:
    leader, runner_up, *_ = map(quote, explanation.scores)
    margin, threshold = explanation.margin, model.threshold
    lead = f"{leader} leads {runner_up} by {counted(margin, 'point')}"
    match explanation.reason:
        case Reason.VOTE if model.vote.cutoff and explanation.summed == 1:
            event, cutoff = model.vote.cutoff
            score = explanation.scores[event]
            return f"The score is {score}, and {wording.class_words(model, event)} takes {cutoff} or more."
        case Reason.VOTE if model.vote.cutoff:
            return f"{lead}, summed over {explanation.summed} windows."
        case Reason.VOTE:
            return f"{lead}, which is more than the threshold of {threshold}."
        case Reason.ALWAYS:
            rule = explanation.fired[0].rule
            why = f"The first `always` rule to fire, {quote(rule.name)}, decides before any vote: "
            why += f"{wording.conjunction(rule.conditions)}."
            is_added = model.trained and rule.name in model.trained.added_rules
            return why + " Training added this rule, for cases unlike those that it saw." * bool(is_added)
        case Reason.GAP:
            names = explanation.missing_required
            verb = "is" if len(names) == 1 else "are"
            cause = f"{', '.join(map(quote, names))} {verb} required but missing"
            if unlisted := [name for name in names if explanation.values[name] is not None]:
                cause += f" (the model does not list this value of {', '.join(map(quote, unlisted))})"
        case Reason.CLOSE:
            tie = "No rule fired, so " * (not explanation.fired) + f"{leader} and {runner_up} tie"
            cause = lead if margin else tie
            cause += f", and the margin must be more than the threshold of {threshold}"
    consequences = {
        "abstain": "abstains",
        "best": "takes the top score" + f", and gives a tie to {leader}" * (not margin),
        "class": "gives its fail-safe answer",
    }
    return f"{cause}. The model then {consequences[model.vote.otherwise]}."


def _trial_text(model: Classifier, trial: Trial, explanation: Explanation) -> str:
    rule = trial.rule
    heading = f"{quote(rule.name)}: {_effect(model, rule)}"
    if training_rows := sum(count for _, count in rule.covers):
        counts = ", ".join(f"{count:,} {quote(label)}" for label, count in rule.covers)
        when = "in training, before the hand edit" if explanation.edited else "in training"
        heading += f"  ({when}, it fired on {counted(training_rows, 'row')}: {counts})"
    lines = [
        (
            "yes" if check.holds else "NO ",
            format_condition(check.condition),
            f"({_own_value(model, explanation, check.condition.feature)})",
        )
        for check in trial.checks
    ]
    return f"  {heading}\n" + indent(console.format_table(lines, "<<<"), "    ")


def _effect(model: Classifier, rule: AnyRule) -> str:
    if isinstance(rule, Always):
        return f"always {quote(rule.label)}" if rule.label in model.classes else "always no answer"
    return ", ".join(f"{quote(label)} {points:+d}" for label, points in rule.points)


def _own_value(model: Classifier, explanation: Explanation, name: str) -> str:
    value, feature = explanation.values[name], model.feature_named[name]
    if value is None:
        return f"{quote(name)} is missing"
    if feature.kind is Kind.NOMINAL and value not in feature.codes:
        remark = ", which the model does not list" + ", so it counts as missing" * feature.is_closed
    elif feature.special and position(feature, value) in special_positions(feature):
        remark = ", a special value"
    else:
        remark = ""
    return f"{quote(name)} = {quote(value)}{remark}"


def _reasons_text(model: Classifier, explanation: Explanation) -> str:
    """Each reason beside the row's values, and the bands that would have cost nothing."""
    is_normal, card, rows = isinstance(model.method, NormalMethod), card_of(model), []
    joined = {condition.feature for line in card.joint for condition in line.conditions}
    for words, (cost, names) in explanation.reasons.items():
        facts = [_own_value(model, explanation, name) for name in names]
        for at, name in enumerate(names):
            if name not in joined:  # or its best band depends on the other features
                bands = card.bands[name][: -1 - len(model.feature_named[name].special)]
                least = min(band.points[0] or 0 for band in bands)
                best = (
                    wording.card_band(band.conditions[0], model) for band in bands if band.points[0] == least
                )
                facts[at] += f"; {'usual' if is_normal else 'best'} is {', or '.join(best)}"
        rows.append((f"{cost:+d}", words, f"({'; '.join(facts)})"))
    event = wording.class_words(model, card.event or "")
    heading = "What was unusual" if is_normal else f"What counted most towards {event}"
    return printable(heading) + "\n" + indent(console.format_table(rows, "><<"), "  ")


def _computed_text(model: Classifier, explanation: Explanation) -> str:
    rows, values = [], explanation.values
    for feature in model.needed_computed:
        read = [name for name in values if name in model.sources[feature.name] - {feature.name}]
        facts = ", ".join(_own_value(model, explanation, name) for name in read)
        if read and values[feature.name] is None and None not in map(values.get, read):
            facts += ": a special value, a division by 0 or an overflow leaves no result"
        own = _own_value(model, explanation, feature.name)
        rows.append((own, wording.definition(model, feature), f"({facts})" if facts else ""))
    return "Computed features\n" + indent(console.format_table(rows, "<<<"), "  ")


def _tally(model: Classifier, explanation: Explanation) -> str:
    heading = "Tally, which does not decide this row" if explanation.reason is Reason.ALWAYS else "Tally"
    if explanation.summed > 1:
        heading += f", summed over this window and the {explanation.summed - 1} before it"
    cutoff = model.vote.cutoff
    lines = [_one_score(model, explanation, *cutoff) if cutoff else _scores(model, explanation)]
    if model.scale != model.vote.scale:
        lines.append(f"No probabilities: {STALE_SCALE}")
    return heading + "\n" + indent("\n".join(lines), "  ")


def _one_score(model: Classifier, explanation: Explanation, event: str, cutoff: int) -> str:
    score, start = explanation.scores[event], dict(model.base).get(event, 0) * explanation.summed
    columns = {"start": f"{start:+d}", "rules": f"{score - start:+d}", "score": str(score)}
    columns["cut-off"] = str(cutoff * explanation.summed)
    if explanation.probabilities:
        columns[f"risk of {wording.class_words(model, event)}"] = percent(explanation.probabilities[event])
        if scaling := scaling_of(model):
            columns["scaled"] = str(round(scaling[0] - scaling[1] * score / explanation.summed))
    return console.format_table([list(columns), list(columns.values())], ">")


def _scores(model: Classifier, explanation: Explanation) -> str:
    rows = [["class", "base", "strongest rule" if model.vote.strongest else "rules", "score"]]
    for label, score in explanation.scores.items():
        base = model.base_scores[model.class_codes[label]] * explanation.summed
        rows.append([quote(label), f"{base:+d}", f"{score - base:+d}", str(score)])
    if chances := explanation.probabilities:
        texts = ["probability", *(percent(chances[label]) for label in explanation.scores)]
        rows = [[*row, text] for row, text in zip(rows, texts, strict=True)]
    return f"{console.format_table(rows)}\nMargin {explanation.margin}, threshold {model.threshold}"


def _as_json(model: Classifier, explanation: Explanation) -> dict[str, object]:
    values = {name: _json_value(model.feature_named[name], text) for name, text in explanation.values.items()}

    def trial_json(trial: Trial) -> dict[str, object]:
        rule = trial.rule
        effect = (
            {"always": model.class_of(rule)} if isinstance(rule, Always) else {"points": dict(rule.points)}
        )
        conditions = [
            {
                "condition": format_condition(check.condition),
                "feature": check.condition.feature,
                "value": values[check.condition.feature],
                "holds": check.holds,
            }
            for check in trial.checks
        ]
        return {
            "name": rule.name,
            "text": format_rule(rule),
            **effect,
            "covers": dict(rule.covers),
            "conditions": conditions,
        }

    return {
        "row": explanation.number,
        "recording" if model.signals else "id": explanation.name,
        "prediction": explanation.decision,
        "reason": _REASONS[explanation.reason],
        "why": _why(model, explanation),
        "values": values,
        "missing_required": explanation.missing_required,
        "fired": [trial_json(trial) for trial in explanation.fired],
        "base": dict(zip(model.classes, model.base_scores, strict=True)),
        "scores": explanation.scores,
        "margin": explanation.margin,
        "threshold": model.threshold,
        "probabilities": explanation.probabilities,
        "reasons": {words: cost for words, (cost, _) in explanation.reasons.items()},
        "nearest": [trial_json(trial) for trial in explanation.nearest],
        "edited": explanation.edited,
    }


def _json_value(feature: Feature, text: str | None) -> object:
    if text is not None and feature.kind is Kind.FLAG:
        return text == "true"
    if text is not None and feature.kind.is_numeric and math.isfinite(float(text)):
        return int(text) if feature.kind is Kind.INTEGER else float(text)
    return text
