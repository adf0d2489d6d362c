"""Evaluates the JSON target as docs/targets.md describes it, using nothing of Kora's."""

import operator
from contextlib import suppress

import numpy as np

BOUNDS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
OPERATIONS |= {"neg": operator.neg, "abs": abs, "min": min, "max": max}
TYPES = {"integer": int, "float32": np.float32, "number": np.float64}


def evaluate(model, row):
    """The prediction, scores and fired rules, or None for an invalid row."""
    features, values = {f["name"]: f for f in model["features"] if f["needed"]}, {}
    try:
        for name, feature in features.items():
            if "formula" in feature:
                value = _computed(feature["formula"], features, values)
                values[name] = None if value is None else float(value)
            else:
                lists = [owner["missing"] for owner in (model, feature) if "missing" in owner]
                cell = row[name].strip() if isinstance(row[name], str) else row[name]
                is_gap = (
                    cell in (None, "") or cell != cell or any(_is_listed(feature, cell, x) for x in lists)
                )
                values[name] = None if is_gap else _read(feature, cell)
    except ValueError:
        return None

    def firing(rules):
        return [
            rule
            for rule in rules
            if all(_holds(c, features[c["feature"]], values[c["feature"]]) for c in rule["conditions"])
        ]

    always, rules, vote = firing(model["always"]), firing(model["rules"]), model["vote"]
    scores = {}
    for label in model["classes"]:
        points = [rule["points"][label] for rule in rules if label in rule["points"]]
        scores[label] = model["base"][label] + (
            sum(points) if vote["by"] == "sum" else max(points, default=0)
        )
    best, second, *_ = sorted(vote["ties"], key=lambda label: -scores[label])
    has_gap = any(feature["required"] and values[name] is None for name, feature in features.items())
    if always:
        prediction = always[0]["class"]
    elif vote["otherwise"] == "best" or (scores[best] - scores[second] > vote["threshold"] and not has_gap):
        prediction = best
    else:
        prediction = vote["fallback"]
    return {"prediction": prediction, "scores": scores, "fired": [rule["name"] for rule in always + rules]}


def _scaled(feature, value):
    match feature["type"]:
        case "ordinal":
            return feature["values"].index(value)
        case "float32":
            with np.errstate(all="ignore"):
                return float(np.float32(float(value)))
        case "number" | "integer":
            return float(value)
    return value


def _is_listed(feature, value, missing):
    if feature["type"] in ("number", "float32", "integer"):
        return _scaled(feature, value) in [_scaled(feature, number) for number in missing["numbers"]]
    with suppress(ValueError):
        if not isinstance(value, bool) and float(value) in map(float, missing["numbers"]):
            return True
    return value in missing["texts"]


def _read(feature, value):
    if _is_special(feature, value):
        return _scaled(feature, value)
    if "values" in feature:
        value = _category(feature, value)
    if feature.get("closed") and value not in feature["values"]:
        return None
    if feature["type"] == "integer" and not feature["range"][0] <= value <= feature["range"][1]:
        raise ValueError
    if feature["type"] == "integer" and value != int(value):
        raise ValueError
    if feature["type"] == "flag" and value not in (False, True):
        raise ValueError
    return _scaled(feature, value)


def _category(feature, cell):
    kind = "text" if isinstance(cell, str) else "boolean" if isinstance(cell, bool) else "number"
    for alias in feature.get("aliases", ()):
        if kind in alias and cell == (
            float(key) if isinstance(key := alias[kind], str) and kind == "number" else key
        ):
            return alias["value"]
    return cell


def _is_special(feature, value):
    return any(_scaled(feature, value) == _scaled(feature, code) for code in feature.get("special", ()))


@np.errstate(all="ignore")
def _computed(node, features, values):
    as_type = TYPES[node["type"]]
    if "feature" in node:
        result = values[node["feature"]]
        if result is None or _is_special(features[node["feature"]], result):
            return None
    elif "constant" in node:
        result = float(node["constant"])
    else:
        operands = [_computed(operand, features, values) for operand in node["operands"]]
        if any(operand is None for operand in operands):
            return None
        result = OPERATIONS[node["operator"]](*map(as_type, operands))
    result = as_type(result)
    if as_type is int:
        return result if abs(result) <= 2**31 - 1 else None
    if not np.isfinite(result):
        return None
    return result if abs(result) > np.finfo(as_type).smallest_normal else as_type(0)


def _holds(condition, feature, value):
    name = condition["operator"]
    if value is None or name in ("missing", "present"):
        return (value is None) == (name == "missing")
    if not name.endswith("in") and _is_special(feature, value):
        return False
    if name in BOUNDS:
        return BOUNDS[name](value, _scaled(feature, condition["value"]))
    if name.endswith("in"):
        inside = value in [_scaled(feature, listed) for listed in condition["values"]]
    else:
        above = BOUNDS[">=" if condition["low_closed"] else ">"](value, _scaled(feature, condition["low"]))
        below = BOUNDS["<=" if condition["high_closed"] else "<"](value, _scaled(feature, condition["high"]))
        inside = above and below
    return inside != name.startswith("not")
