"""The audit report: one HTML file that needs no network and holds no row of the data unless asked to."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from kora_dsl import ir
from kora_dsl.audit import figure_text, wording
from kora_dsl.audit.lint import lint
from kora_dsl.audit.numbering import case_word
from kora_dsl.audit.origin import Origin
from kora_dsl.audit.report.figure_plots import calibration_plot, confusion_plot, is_miscalibrated, trade_plot
from kora_dsl.audit.report.findings import findings
from kora_dsl.audit.report.form import choices, fields, form_model
from kora_dsl.diagnostics import KoraError, printable
from kora_dsl.ir.figures import FIGURES
from kora_dsl.ir.informative import informative_features, unused_features
from kora_dsl.language.hashes import rules_hash, spec_hash
from kora_dsl.language.printer import format_classifier, format_method, format_requirement
from kora_dsl.runner import Runner
from kora_dsl.seal import BLANK_SEAL, sealed
from kora_dsl.table.reading import read_rows
from kora_dsl.table.table import Table
from kora_dsl.version import __version__

_LONGEST_SOURCE = 100_000


@np.errstate(under="ignore")  # as in `train_table`
def report_on(
    model: ir.Classifier, data: Any, runner: Runner, *, include_rows: bool = False, by: str | None = None
) -> str:
    """The report on a file, folder or frame."""
    notify, extra = runner.reporter.notice, [by] if by else []
    labelled = None if model.target else True  # with no target, this reads the groups and times
    table = read_rows(
        model,
        data,
        notify,
        labelled=labelled,
        every_feature=True,
        jobs=runner.jobs,
        extra=extra,
        names=include_rows,
    )
    if by and (table.labels is None or not model.target):
        raise KoraError(f'figures by "{by}" need the true classes, and the data has none')
    if table.labels is None:
        notify(f'the data has no labels in a column "{model.target}", so the report gives no accuracy')
    return render_report(model, table, runner, include_rows=include_rows, by=by)


def render_report(
    model: ir.Classifier, table: Table, runner: Runner, *, include_rows: bool = False, by: str | None = None
) -> str:
    """The table is as `read_rows` gives it with `every_feature`. It may have labels, and the column `by`."""
    found = findings(model, table, runner, include_rows, by)
    evaluation = found.judgement.headline if found.judgement else None
    headline = evaluation.figures if evaluation else None
    source, script = format_classifier(model), _asset("form.js")
    on_rows = f"on the {'new' if found.origin is Origin.NEW else 'training'} {case_word(model)}s"
    page = _environment().get_template("page.html.j2")
    html = page.render(
        model=model,
        found=found,
        case=case_word(model),
        evaluation=evaluation,
        headline=headline,
        include_rows=include_rows,
        by=by,
        figures=FIGURES,
        calibration=headline and calibration_plot(headline),
        on_rows=on_rows,
        basis="cross-validated" if found.retraining.validation else on_rows,
        card_steps=wording.card_steps(model, found.card.card.event),
        rule_numbers={rule.name: number for number, rule in enumerate(model.all_rules, 1)},
        confusion=headline and confusion_plot(headline),
        trade=headline and trade_plot(headline, model.threshold),
        method=model.method and model.trained and model.method.keyword,
        informative=informative_features(model),
        unused=unused_features(model),
        settings=model.method and format_method(model.method),
        settings_edited=model.trained is not None and model.trained.spec_hash != spec_hash(model),
        rules_hash=rules_hash(model),
        faults=[fault.message for fault in lint(model)],
        source=source.splitlines() if len(source) <= _LONGEST_SOURCE else None,
        fields=fields(model),
        choices=choices(model),
        definitions={f.name: wording.definition(model, f) for f in model.needed_values},
        form_model=form_model(model),
        style=_asset("style.css"),
        script=script,
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        seal=BLANK_SEAL,
        version=__version__,
    )
    return sealed(html)


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # each template renders once, so folding its constants costs more than it saves
        finalize=_as_text,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "card_band": wording.card_band,
        "classes_named": wording.classes_named,
        "conjunction": wording.conjunction,
        "requirement": format_requirement,
        "measured": figure_text.measured,
        "risk_span": wording.risk_span,
        "span": wording.span,
        "large": wording.large,
        "error_bound": wording.error_bound,
        "amount": figure_text.amount,
        "decimal": figure_text.decimal,
        "percent": figure_text.percent,
        "percent_range": figure_text.percent_range,
        "predicate": wording.predicate,
        "signed": wording.signed,
    }
    environment.globals["class_words"] = wording.class_words
    environment.tests["miscalibrated"] = is_miscalibrated
    return environment


def _as_text(value: object) -> object:
    """Escaping stops markup, but not a direction mark that would reorder what the reader sees."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
