"""The model as the "try a case" form needs it: regions on each feature's scale, and the vote."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kora_dsl.codegen.inputs import input_of
from kora_dsl.codegen.literals import json_number
from kora_dsl.diagnostics import printable
from kora_dsl.ir import Always, AnyRule, Classifier, Feature, Kind
from kora_dsl.ir.card import scaling_of
from kora_dsl.ir.formulas import Constant, Formula, Name, Operation, Statistic, nodes
from kora_dsl.ir.regions import Region, box_of, domain, special_positions
from kora_dsl.table.spelling import GAP_WORDS

_MOST_CHOICES = 50


def fields(model: Classifier) -> list[Feature]:
    """What a person fills in: the inputs, and in place of a window's samples the features made of them."""
    on_windows = [
        feature
        for feature in model.needed_computed
        if feature.formula and any(isinstance(node, Statistic) for node in nodes(feature.formula))
    ]
    return [*model.needed_inputs, *on_windows]


def choices(model: Classifier) -> dict[str, list[tuple[int, str]]]:
    """The (position, text) to offer for each input that is not a number."""

    def offered(feature: Feature) -> list[tuple[int, str]]:
        if feature.kind is Kind.FLAG:
            return [(1, "yes"), (0, "no")]
        listed = list(enumerate(feature.values))
        if feature.kind is Kind.ORDINAL:
            return listed
        if len(listed) > _MOST_CHOICES and not feature.is_closed:
            named = set(model.named_values(feature.name))  # the others decide as any other value does
            listed = [(code, value) for code, value in listed if value in named]
        return [*listed, (len(feature.values), "(any other value)")]

    return {feature.name: offered(feature) for feature in model.needed_inputs if not feature.kind.is_numeric}


def form_model(model: Classifier) -> dict[str, Any]:
    """Features are positions in `features`, boxes hold positions in `tests`, and classes are codes."""
    filled = fields(model)
    features = [*filled, *(feature for feature in model.needed_computed if feature not in filled)]
    places = {feature.name: place for place, feature in enumerate(features)}
    tests: dict[tuple[str, Region], int] = {}  # mined rules share most of theirs

    def described(rule: AnyRule) -> dict[str, Any]:
        box = [
            tests.setdefault(test, len(tests))
            for test in box_of(rule.conditions, model.feature_named).items()
        ]
        if isinstance(rule, Always):
            return {"name": printable(rule.name), "box": box, "label": model.class_codes.get(rule.label)}
        points = [[model.class_codes[label], points or 0] for label, points in rule.points]
        return {"name": printable(rule.name), "box": box, "points": points}

    vote, always, rules = model.vote, list(map(described, model.always)), list(map(described, model.rules))
    return {
        "classes": list(map(printable, model.classes)),
        "features": [_feature(model, feature) for feature in features],
        "formulas": [_formula(f.formula, places) for f in features[len(filled) :] if f.formula],
        "gapWords": sorted(GAP_WORDS),
        "tests": [
            [places[name], region.missing, [list(map(json_number, ends)) for ends in region.ranges]]
            for name, region in tests
        ],
        "always": always,
        "rules": rules,
        "base": model.base_scores,
        "strongest": vote.strongest,
        "threshold": model.threshold,
        "cutoff": vote.cutoff and [model.class_codes[vote.cutoff[0]], vote.cutoff[1]],
        "tieOrder": model.tie_order,
        "otherwiseBest": vote.otherwise == "best",
        "fallback": None if vote.fallback is None else model.class_codes[vote.fallback],
        "scale": model.scale,
        "shift": model.shifts,
        "scaling": scaling_of(model),
    }


def _feature(model: Classifier, feature: Feature) -> dict[str, Any]:
    source = input_of(feature, model)
    return {
        "name": printable(feature.name),
        "kind": feature.kind.value,
        "domain": list(map(json_number, domain(feature))),
        "required": bool(feature.required),
        "gapTexts": source.gap_texts,
        "gapPositions": list(map(json_number, source.gap_positions)),
        "special": list(map(json_number, special_positions(feature))),
    }


def _formula(node: Formula, places: Mapping[str, int]) -> dict[str, Any]:
    if isinstance(node, Operation):
        operands = [_formula(operand, places) for operand in node.operands]
        return {"kind": node.kind.value, "operator": node.operator, "operands": operands}
    if isinstance(node, Name):
        return {"kind": node.kind.value, "place": places[node.name]}
    assert isinstance(node, Constant)
    return {"kind": node.kind.value, "constant": json_number(float(node.text))}
