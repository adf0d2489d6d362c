"""The tables that `kora evaluate` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from kora_dsl import ir
from kora_dsl.audit.evaluate import Evaluation
from kora_dsl.audit.figure_text import amount, decimal, percent, percent_range
from kora_dsl.audit.intervals import Interval
from kora_dsl.audit.metrics import Figures
from kora_dsl.audit.stability import Stability
from kora_dsl.cli.console import format_table
from kora_dsl.diagnostics import printable
from kora_dsl.language.printer import format_conditions

_MOST_NAMED_COLUMNS = 8
_MOST_GROUPS = 30

Row = tuple[str, ...]


def sections(classifier: ir.Classifier, result: Evaluation, by: str | None) -> Iterator[str]:
    figures = result.figures
    if _has_only_normal_rows(classifier, figures):
        alarms = "false alarms", percent(figures.false_alarms), _within(figures.false_alarms_interval)
        yield format_table([alarms, ("abstained", percent(figures.abstained), "")], "<><")
    else:
        yield format_table(list(_headlines(classifier, figures)), "<><")
        yield _class_table(figures)
        yield _confusion_table(classifier.classes, figures)
    if figures.calibration:
        yield _calibration_table(figures)
    if figures.cutoffs:
        yield _cutoff_table(classifier, figures)
    if figures.thresholds:
        yield _threshold_table(figures, classifier.threshold)
    if result.groups:
        yield _group_table(classifier, result)
    if result.subgroups:
        yield _titled(
            f"By {by}", _comparison(by or "", {one.name: one.figures for one in result.subgroups}, rows=True)
        )
    if result.smoothings:
        yield _smoothing_table(classifier, result)


def variant_table(setting: str, results: Mapping[int, Evaluation]) -> str:
    """For each budget, or each length of window."""
    rows = _comparison(setting, {str(value): result.figures for value, result in results.items()}, rows=False)
    sizes = [
        ("comparisons", "rules"),
        *((amount(one.comparisons), amount(one.rules)) for one in results.values()),
    ]
    rows = [(name, *size, *others) for (name, *others), size in zip(rows, sizes, strict=True)]
    if setting == "window":
        steadiness = [("false changes", "delay")] + [
            (amount(one.false_changes), _time(one.delay, result.models[0]))
            for result in results.values()
            for one in result.smoothings
            if one.smooth == result.models[0].vote.smooth
        ]
        rows = [row + more for row, more in zip(rows, steadiness, strict=True)]
    return _titled(f"What each {setting} gives", rows)


def stability_record(stability: Stability) -> dict[str, object]:
    rules = [{"rule": text, "returns": count} for text, count in _rule_returns(stability)]
    features = [{"feature": name, "returns": count} for name, count in stability.features.items()]
    return {"resamples": stability.resamples, "features": features, "rules": rules}


def stability_table(stability: Stability) -> str:
    features = [("feature", "returns"), *stability.features.items()]
    rules = [("rule of the model trained on all rows", "returns"), *_rule_returns(stability)]
    title = f"How often each feature and rule returns in {stability.resamples} resamples"
    return f"{title}\n{format_table(features)}\n\n{format_table(rules)}"


def _rule_returns(stability: Stability) -> list[tuple[str, int]]:
    rules = (rule for rule in stability.model.rules if rule.name in stability.rules)
    return [
        (f"{rule.name}: {format_conditions(rule.conditions)}", stability.rules[rule.name]) for rule in rules
    ]


def _has_only_normal_rows(classifier: ir.Classifier, figures: Figures) -> bool:
    return isinstance(classifier.method, ir.NormalMethod) and not figures.classes[1].rows


def _titled(title: str, rows: Sequence[Row]) -> str:
    """Less the columns in which no figure is defined."""
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {"-"}]
    return f"{printable(title)}\n{format_table(list(zip(*columns, strict=True)))}"


def _within(interval: Interval | None) -> str:
    return f"95% interval {percent_range(interval)}" if interval else ""


def _headlines(classifier: ir.Classifier, figures: Figures) -> Iterator[Row]:
    positive, area = figures.positive_class, figures.roc_auc_interval
    ranked = "mean over the classes" if positive is None else f"of {positive}"
    yield "accuracy", percent(figures.accuracy), _within(figures.accuracy_interval)
    yield "balanced accuracy", percent(figures.balanced_accuracy), ""
    yield "abstained", percent(figures.abstained), "counted as errors" if figures.abstained else ""
    yield "majority baseline", percent(figures.majority_baseline), f"always {figures.majority_class}"
    if isinstance(classifier.method, ir.NormalMethod):
        yield "false alarms", percent(figures.false_alarms), _within(figures.false_alarms_interval)
    within = f"95% interval {decimal(area[0])} to {decimal(area[1])}; " if area else ""
    yield "ROC AUC", decimal(figures.roc_auc), within + ranked
    yield "average precision", decimal(figures.average_precision), ranked
    if figures.log_loss is not None:
        yield "log loss", decimal(figures.log_loss), ""
        yield "Brier score", decimal(figures.brier_score), ""
        yield "calibration slope", decimal(figures.calibration_slope), "1 is right; under 1 is overconfident"
        yield "mean confidence", percent(figures.mean_confidence), ""


def _class_table(figures: Figures) -> str:
    rows: list[Row] = [
        ("class", "rows", "precision", "recall", "specificity", "ROC AUC", "average precision")
    ]
    for one in figures.classes:
        shares = map(percent, (one.precision, one.recall, one.specificity))
        rows.append(
            (one.label, amount(one.rows), *shares, decimal(one.roc_auc), decimal(one.average_precision))
        )
    return format_table(rows)


def _confusion_table(classes: Sequence[str], figures: Figures) -> str:
    lines, columns = list(classes), list(classes)
    if len(classes) > _MOST_NAMED_COLUMNS:
        columns = [f"[{number}]" for number in range(1, len(classes) + 1)]
        lines = [f"{number} {label}" for number, label in zip(columns, classes, strict=True)]
    counts = [(line, *map(amount, row)) for line, row in zip(lines, figures.confusion, strict=True)]
    title = "Confusion matrix: a line for each true class, a column for each prediction"
    return _titled(title, [("", *columns, "(abstained)"), *counts])


def _calibration_table(figures: Figures) -> str:
    rows: list[Row] = [("probability", "rows", "predicted", "observed", "95% interval")]
    for band in figures.calibration:
        spread = percent_range(band.interval) if band.interval else "-"
        shares = percent(band.predicted), percent(band.observed)
        ends = " to ".join(dict.fromkeys(map(percent, (band.low, band.high))))
        rows.append((ends, amount(band.rows), *shares, spread))
    return _titled(f"Calibration of {figures.positive_class or 'the likeliest class'}", rows)


def _cutoff_table(classifier: ir.Classifier, figures: Figures) -> str:
    in_use = classifier.vote.cutoff[1] if classifier.is_model and classifier.vote.cutoff else None
    is_normal = isinstance(classifier.method, ir.NormalMethod)
    scores = (
        "score" if classifier.is_model else "points past the model's own" if is_normal else "lead in points"
    )
    rows: list[Row] = [
        (scores, "risk", "sensitivity", "false alarms" if is_normal else "specificity", "precision")
    ]
    for one in figures.cutoffs:
        score = "-" if one.score is None else f"{one.score}{' (in use)' * (one.score == in_use)}"
        spared = 1 - one.specificity if is_normal and one.specificity is not None else one.specificity
        precision = None if one.sensitivity is None else one.precision
        rows.append((score, *map(percent, (one.risk, one.sensitivity, spared, precision))))
    return _titled(f"Answering {figures.positive_class} at each cut-off or above", rows)


def _threshold_table(figures: Figures, in_use: int) -> str:
    rows = [("threshold", "coverage", "accuracy on those")]
    for one in figures.thresholds:
        mark = " (in use)" if one.threshold == in_use else ""
        rows.append((f"{one.threshold}{mark}", percent(one.coverage), percent(one.accuracy)))
    return _titled("What each vote threshold trades", rows)


def _group_table(classifier: ir.Classifier, result: Evaluation) -> str:
    kind, groups = classifier.group or "recording", result.groups
    rows = [(group.name, amount(group.rows), percent(group.accuracy)) for group in groups[:_MOST_GROUPS]]
    table = _titled(f"Each {kind}, the worst first", [(kind, "rows", "accuracy"), *rows])
    if len(groups) <= _MOST_GROUPS:
        return table
    rest = percent_range((groups[_MOST_GROUPS].accuracy, groups[-1].accuracy))
    return f"{table}\nand {len(groups) - _MOST_GROUPS:,} more at {rest}, which --json lists"


def _comparison(name: str, parts: Mapping[str, Figures], rows: bool) -> list[Row]:
    """A line for each subgroup, with its `rows`, or for each variant of the spec."""

    def cells(figures: Figures) -> dict[str, str]:
        interval, total = figures.accuracy_interval, sum(one.rows for one in figures.classes)
        line = {"rows": amount(total)} if rows else {}
        line |= {
            "accuracy": percent(figures.accuracy),
            "95% interval": percent_range(interval) if interval else "-",
        }
        line |= {"balanced": percent(figures.balanced_accuracy), "ROC AUC": decimal(figures.roc_auc)}
        for one in figures.classes:
            if one.label == figures.positive_class and rows:
                line |= {"sensitivity": percent(one.recall), "specificity": percent(one.specificity)}
                bands = figures.calibration
                weight = sum(band.rows for band in bands)
                line["predicted"] = percent(
                    sum(b.rows * b.predicted for b in bands) / weight if bands else None
                )
                line["observed"] = percent(
                    sum(b.rows * b.observed for b in bands) / weight if bands else one.rows / total
                )
        return line | (
            {"slope": decimal(figures.calibration_slope)} if rows else {"log loss": decimal(figures.log_loss)}
        )

    lines = {value: cells(figures) for value, figures in parts.items()}
    return [(name, *next(iter(lines.values()))), *((value, *line.values()) for value, line in lines.items())]


def _smoothing_table(classifier: ir.Classifier, result: Evaluation) -> str:
    assert classifier.window is not None
    unit = "a minute" if classifier.window.rate else "in 1,000 samples"
    rows = [("smooth", "looks back", "accuracy", f"false changes {unit}", "delay")]
    for one in result.smoothings:
        smooth = f"{one.smooth}{' (in use)' * (one.smooth == classifier.vote.smooth)}"
        span, delay = (_time(value, classifier) for value in (one.span, one.delay))
        rows.append((smooth, span, percent(one.accuracy), amount(one.false_changes), delay))
    table = _titled("What each `smooth` trades", rows)
    is_steady = result.smoothings[0].delay is None
    return (
        f"{table}\nNo recording changes its class, so there is no delay to measure." if is_steady else table
    )


def _time(value: float | None, classifier: ir.Classifier) -> str:
    if value is None:
        return "-"
    return f"{value:.3g} s" if classifier.window and classifier.window.rate else f"{value:,.0f} samples"
