"""Builds the IR from a parse tree."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from lark import Token

from kora_dsl import ir, limits
from kora_dsl.diagnostics import Diagnostic, Source, Span
from kora_dsl.language.declarations import DeclarationReader
from kora_dsl.language.options import first_token
from kora_dsl.language.syntax import Node, Section
from kora_dsl.language.tokens import Placed

_RULES = ("always", "rule")
_REPEATABLE = ("signals", "features", "ignore", "forbid", "monotone", "base", "require")


class Builder(DeclarationReader):
    """Builds each rule as it comes, so that a large model's syntax tree is never in memory all at once."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.keywords: list[str] = []
        """Of the statements so far."""
        self._rules: list[ir.AnyRule] = []
        self._settings: list[Placed] = []

    def add(self, section: Section) -> None:
        self.origin, rules = section.origin, section.rules
        for node in section.statements:
            if node.data == "format" and self.keywords and (token := first_token(node)):
                self.fault(token, "`format` must be the first statement", "it marks a model; a spec has none")
            if node.data not in _RULES:
                self._settings.append((section.origin, node))
            self.keywords.append(node.data)
        if rules is None:
            faults = len(self.faults)
            nodes = (node for node in section.statements if node.data in _RULES)
            rules = [self._rule(*list[Any](node.children)) for node in nodes]
            section.rules = rules if len(self.faults) == faults else None
        self._rules += rules

    def classifier(self) -> ir.Classifier:
        parts: dict[str, Any] = {"name": "unnamed", "target": ""}
        lists: dict[str, list[Any]] = defaultdict(list)
        for rule in self._rules:
            lists["rules" if isinstance(rule, ir.Rule) else "always"].append(rule)
        vote_options: list[Placed] = []
        for keyword, arguments in self.once_each(self.each(self._settings), _REPEATABLE):
            if keyword == "vote":
                vote_options = [(self.origin, option) for option in arguments]
            elif keyword in _REPEATABLE:
                lists["requirements" if keyword == "require" else keyword] += self._items(keyword, arguments)
            else:
                parts |= self._setting(keyword, arguments)
        if "format" not in parts:
            parts.setdefault("method", ir.WeightedMethod())
        parts["vote"] = self.vote(
            self.each(vote_options), strongest=isinstance(parts.get("method"), ir.CoralMethod)
        )
        is_normal = isinstance(parts.get("method"), ir.NormalMethod)
        self._check_layout(needs_target=not is_normal)
        if is_normal and not parts.get("classes"):
            parts["classes"] = ir.NormalMethod.classes
        lists["signals"] = self.signals(lists["signals"])
        lists["features"] = self.features(lists["features"], lists["signals"], parts.get("window"))
        parts |= {name: tuple(items) for name, items in lists.items()}
        classifier = ir.Classifier(**parts)
        return _with_named_categories(classifier) if classifier.is_model else classifier

    def _check_layout(self, needs_target: bool) -> None:
        keywords, length = self.keywords, len(self.source.text.rstrip())
        start, end = Span(self.source, 0, 0), Span(self.source, length, length)
        for keyword, example in (("classifier", "classifier NAME"), ("target", "target COLUMN")):
            if keyword not in keywords and (needs_target or keyword != "target"):
                self.faults.append(Diagnostic(f"no `{keyword}` statement", start, f"add a line `{example}`"))
        if keywords[:1] == ["format"] and "trained" in keywords and "vote" not in keywords:
            hint = "a trained model ends with its `vote` block; restore the file or train it again"
            self.faults.append(Diagnostic("this model is truncated", end, hint))

    def _setting(self, keyword: str, arguments: list[Any]) -> dict[str, Any]:
        match keyword:
            case "format":
                return {"format": self.whole(arguments[0], "`format`", 1, ir.FORMAT)}
            case "classifier":
                return {"name": self.word(arguments[0])}
            case "target":
                return {"target": self.word(arguments[0]), "classes": self.words(arguments[1:])}
            case "balance" | "independent":
                return {keyword: True}
            case "weight" if len(arguments) > 1:
                kind = self.choice(arguments[1], "kind of weight", "counts", "importance")
                return {"weight": self.word(arguments[0]), "weight_kind": kind}
            case "window":
                return {"window": self.window(*arguments)}
            case "data":
                return {"data": self.data(*arguments)}
            case "grades":
                return {"grades": self.policy(*arguments)}
            case "method":
                return {"method": self.method(*arguments)}
            case "emit":
                return {"emit": self.words(arguments)}
            case "trained":
                return {"trained": self.trained(*arguments)}
        return {keyword: self.word(arguments[0])}

    def _items(self, keyword: str, arguments: list[Any]) -> list[Any]:
        match keyword:
            case "signals" | "features":
                return [(self.origin, line) for line in arguments]  # formulas need all the names first
            case "require":
                return [self.requirement(*line.children) for line in arguments]
            case "ignore":
                return list(self.words(arguments))
            case "forbid":
                return [self.words(arguments)]
            case "monotone":
                *features, direction, label = arguments
                increasing = self.choice(direction, "direction", "increasing", "decreasing") == "increasing"
                return [ir.Monotone(name, increasing, self.word(label)) for name in self.words(features)]
        return [self._points(*pair) for pair in self.pairs(arguments, "its points")]  # `base`

    def _rule(self, name: Token, conjunction: Any, result: Any, covers: Any) -> ir.AnyRule:
        conditions = tuple(map(self._condition, conjunction.children))
        counts = self.counts(covers.children if covers else ())
        if isinstance(result, Token):
            return ir.Always(self.word(name), conditions, self.word(result), counts)
        points = tuple(self._points(*pair.children) for pair in result.children)
        return ir.Rule(self.word(name), conditions, points, counts)

    def _points(self, label: Token, points: Token | None = None) -> tuple[str, int | None]:
        amount = self.whole(points, "points", -limits.POINTS, limits.POINTS) if points else None
        return self.word(label), amount

    def _condition(self, node: Node) -> ir.Condition:
        tokens: list[Any] = node.children
        if node.data == "is_set":
            return ir.IsSet(self.word(tokens[1]), negated=tokens[0] is not None)
        feature, operator, *rest = self.word(tokens[0]), *tokens[1:]
        match node.data:
            case "comparison" if operator in ("==", "!="):
                return ir.OneOf(feature, self.words(rest), negated=operator == "!=")
            case "comparison":
                return ir.Bound(feature, operator.value, self.word(rest[0]))
            case "membership":
                return ir.OneOf(feature, self.words(rest), negated=operator is not None)
            case "interval":
                opening, low, high, closing = rest
                ends = self.word(low), self.word(high)
                return ir.Interval(feature, *ends, opening == "[", closing == "]", operator is not None)
        return ir.IsMissing(feature, self.choice(operator, "test", "missing", "present") == "present")


def _with_named_categories(model: ir.Classifier) -> ir.Classifier:
    """A model written by hand need not list a nominal's categories: they are those that its rules name."""
    features = tuple(
        replace(f, values=tuple(model.named_values(f.name)), open=True)
        if f.kind is ir.Kind.NOMINAL and not f.values and model.named_values(f.name)
        else f
        for f in model.features
    )
    return replace(model, features=features)
