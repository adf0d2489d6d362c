"""The JSON target: the model as data, for other programs. `model.schema.json` describes it."""

from __future__ import annotations

import json
import math

from kora_dsl import ir
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.rendering import Heading
from kora_dsl.diagnostics import printable
from kora_dsl.ir.regions import domain, position
from kora_dsl.language.printer import format_rule
from kora_dsl.seal import BLANK_SEAL

Object = dict[str, object]


def emit(program, heading: Heading) -> dict[str, str]:
    model = program.model
    vote, gaps = model.vote, gaps_of(model)
    document = {
        "seal": BLANK_SEAL,
        "format": ir.FORMAT,
        "rules_hash": heading.rules_hash,
        "edited": heading.edited,
        "notes": heading.notes,
        "name": model.name,
        "target": model.target,
        "classes": model.classes,
        "features": [_feature(feature, model) for feature in model.features],
        "missing": {"texts": gaps.texts, "numbers": [_number(number) for number in gaps.numbers]},
        "always": [_rule(rule, model) | {"class": rule.label} for rule in model.always],
        "base": dict(zip(model.classes, model.base_scores, strict=True)),
        "rules": [_rule(rule, model) | {"points": dict(rule.points)} for rule in model.rules],
        "vote": {
            "by": "strongest" if vote.strongest else "sum",
            "threshold": vote.threshold,
            "otherwise": vote.otherwise,
            "fallback": vote.fallback,
            "ties": [model.classes[code] for code in model.tie_order],
            "scale": vote.scale,
            "shift": dict(zip(model.classes, model.shifts, strict=True)),
        },
    }
    members = (f"  {_dumped(key)}: {_laid_out(value)}" for key, value in document.items())
    return {"json": "{\n" + ",\n".join(members) + "\n}\n"}


def _laid_out(value: object) -> str:
    """One line for each feature and each rule, so that a diff shows which changed."""
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(f"    {_dumped(item)}" for item in value) + "\n  ]"
    return _dumped(value)


def _dumped(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text if printable(text) == text else json.dumps(value)


def _feature(feature: ir.Feature, model: ir.Classifier) -> Object:
    described: Object = {
        "name": feature.name,
        "column": feature.column,
        "type": feature.kind.value,
        "required": bool(feature.required),
        "used": feature.name in model.used_names,
    }
    if feature.kind is ir.Kind.INTEGER:
        described["range"] = domain(feature)
    elif feature.kind in (ir.Kind.NOMINAL, ir.Kind.ORDINAL):
        described["values"] = feature.values
    return described


def _rule(rule: ir.AnyRule, model: ir.Classifier) -> Object:
    conditions = [
        {"feature": condition.feature} | _condition(condition, model.feature_named[condition.feature])
        for condition in rule.conditions
    ]
    return {
        "name": rule.name,
        "text": format_rule(rule),
        "conditions": conditions,
        "covers": dict(rule.covers),
    }


def _condition(condition: ir.Condition, feature: ir.Feature) -> Object:
    if isinstance(condition, ir.Bound):
        return {"operator": condition.operator, "value": _value(feature, condition.cut)}
    negation = "not " if condition.negated else ""
    match condition:
        case ir.Interval():
            return {
                "operator": f"{negation}between",
                "low": _value(feature, condition.low),
                "high": _value(feature, condition.high),
                "low_closed": condition.low_closed,
                "high_closed": condition.high_closed,
            }
        case ir.OneOf():
            return {
                "operator": f"{negation}in",
                "values": [_value(feature, text) for text in condition.values],
            }
        case ir.IsSet():
            return {"operator": "in", "values": [not condition.negated]}
        case ir.IsMissing():
            return {"operator": "present" if condition.negated else "missing"}


def _value(feature: ir.Feature, text: str) -> object:
    if feature.kind is ir.Kind.FLAG:
        return bool(position(feature, text))
    return _number(float(text)) if feature.kind.is_numeric else text


def _number(value: float) -> float | str:
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
