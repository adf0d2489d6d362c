"""The JSON target: the model as data, for other programs. `model.schema.json` describes it."""

from __future__ import annotations

import json

from kora_dsl import ir
from kora_dsl.codegen.inputs import gap_codes, input_of, spellings_of
from kora_dsl.codegen.literals import json_number
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import Heading
from kora_dsl.diagnostics import printable
from kora_dsl.ir.regions import domain, position
from kora_dsl.language.printer import format_rule
from kora_dsl.seal import BLANK_SEAL

Object = dict[str, object]


def emit(program: Program, heading: Heading) -> dict[str, str]:
    model, vote = program.model, program.vote
    needed = {feature.name for feature in program.features}
    document = {
        "seal": BLANK_SEAL,
        "format": ir.FORMAT,
        "rules_hash": heading.rules_hash,
        "edited": heading.edited,
        "notes": heading.notes,
        "name": model.name,
        "target": model.target,
        "classes": model.classes,
        "features": [_feature(feature, model, feature.name in needed) for feature in model.features],
        "missing": _gap_codes(model.data.missing, model),
        "always": [_rule(rule, model) | {"class": model.class_of(rule)} for rule in model.always],
        "base": dict(zip(model.classes, vote.base, strict=True)),
        "rules": [_rule(rule, model) | {"points": dict(rule.points)} for rule in model.rules],
        "vote": {
            "by": "strongest" if vote.strongest else "sum",
            "threshold": vote.threshold,
            "otherwise": model.vote.otherwise,
            "fallback": model.vote.fallback,
            "ties": [model.classes[code] for code in vote.tie_order],
            "scale": model.scale,
            "shift": dict(zip(model.classes, model.shifts, strict=True)),
        },
    }
    if model.window:
        from kora_dsl.codegen.stream.json import describe

        document["stream"] = describe(program)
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


def _feature(feature: ir.Feature, model: ir.Classifier, is_needed: bool) -> Object:
    described: Object = {
        "name": feature.name,
        "column": feature.column,
        "type": feature.kind.value,
        "required": bool(feature.required),
        "used": feature.name in model.used_names,
        "needed": is_needed,
    }
    if feature.kind is ir.Kind.INTEGER:
        described["range"] = domain(feature)
    elif feature.kind in (ir.Kind.NOMINAL, ir.Kind.ORDINAL):
        described["values"] = feature.values
        if aliases := _aliases(feature, model):
            described["aliases"] = aliases
    if feature.kind is ir.Kind.NOMINAL:
        described["closed"] = feature.is_closed
    if feature.missing:
        described["missing"] = _gap_codes(feature.missing, model)
    if feature.special:
        described["special"] = [json_number(float(value)) for value in feature.special]
    if feature.formula:
        described |= {"column": None, "formula": _formula(feature.formula)}
    return described


def _aliases(feature: ir.Feature, model: ir.Classifier) -> list[Object]:
    texts, numbers, booleans = spellings_of(input_of(feature, model))
    aliases: list[Object] = [{"text": text, "value": to} for text, to in texts.items() if text != to]
    aliases += [{"number": json_number(number), "value": to} for number, to in numbers.items()]
    return aliases + [{"boolean": truth, "value": to} for truth, to in booleans.items()]


def _gap_codes(codes: tuple[str, ...], model: ir.Classifier) -> Object:
    texts, numbers = gap_codes(codes, model)
    return {"texts": texts, "numbers": list(map(json_number, numbers))}


def _formula(node: ir.Formula) -> Object:
    described: Object = {"type": node.kind.value}
    match node:
        case ir.Name():
            return described | {"feature": node.name}
        case ir.Constant():
            return described | {"constant": json_number(float(node.text))}
        case ir.Operation():
            return described | {"operator": node.operator, "operands": list(map(_formula, node.operands))}
        case ir.Statistic():
            return described | {
                "statistic": node.name,
                "signals": node.signals,
                "parameters": node.parameters,
            }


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
    return json_number(float(text)) if feature.kind.is_numeric else text
