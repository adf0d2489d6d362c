"""Builds the IR of the `signals` and `features` blocks, formulas included."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from lark import Token

from kora_dsl import ir, limits
from kora_dsl.diagnostics import did_you_mean, suggest
from kora_dsl.ir import formulas, statistics
from kora_dsl.ir.regions import to_float32
from kora_dsl.language.options import OptionReader, first_token
from kora_dsl.language.syntax import Node
from kora_dsl.language.tokens import Placed
from kora_dsl.language.words import SPACES_HINT, is_number

_ZERO = ir.Constant("0")  # stands in for a faulty term
_EVERY_FEATURE = {"grades", "required", "optional", "input", "reason", "unit"}
_OPTIONS = {
    "a signal": {"unit", "step", "missing"},
    "a computed feature": _EVERY_FEATURE,
    "a numeric feature": _EVERY_FEATURE | {"missing", "special"},
    "a nominal": _EVERY_FEATURE | {"missing", "open"},
    "a flag or an ordinal": _EVERY_FEATURE | {"missing"},
}


class DeclarationReader(OptionReader):
    def signals(self, lines: Sequence[Placed]) -> list[ir.Feature]:
        signals: list[ir.Feature] = []
        for line in self.each(lines):
            declared = [] if line.data == "computed" else self._columns(*line.children, is_signal=True)
            if not (declared and declared[0].bounds) and (token := first_token(line)):
                hint = "write it as in ax: integer -8000..8000; for decimal readings, add step 0.001"
                self.fault(token, "a signal must be an integer with a range", hint)
            signals += declared
        return signals

    def features(
        self, lines: Sequence[Placed], signals: Sequence[ir.Feature], window: ir.Window | None
    ) -> list[ir.Feature]:
        """A formula may name any column, and the computed features above it."""
        declared = [
            [] if line.data == "computed" else self._columns(*line.children) for line in self.each(lines)
        ]
        known = {feature.name: feature for features in declared for feature in features}
        formula_reader = _FormulaReader(self, known, {signal.name: signal for signal in signals}, window)
        for line, features in zip(self.each(lines), declared, strict=True):
            if line.data == "computed":
                name, term, *options = list[Any](line.children)
                marks = self._options(name, "a computed feature", options)
                features.append(replace(formula_reader.feature(name, term), **marks))
                known.setdefault(features[0].name, features[0])
        return [feature for features in declared for feature in features]

    def _columns(
        self, names: Any, column: Any, kind: Any, *options: Any, is_signal: bool = False
    ) -> list[ir.Feature]:
        tokens, details = names.children, kind.children
        parts: dict[str, Any] = {"kind": ir.Kind(kind.data)}
        if column is not None:
            parts["renamed_from"] = self.word(column)
        if kind.data == "integer" and details:
            least, greatest = limits.INTEGER_RANGE
            low = self.whole(details[0], "the start of this range", least, greatest)
            parts["bounds"] = low, self.whole(details[1], "the end of this range", low, greatest)
        else:
            parts["values"] = self.words(details)
        sort = "a nominal" if kind.data == "nominal" else "a flag or an ordinal"
        sort = "a signal" if is_signal else "a numeric feature" if parts["kind"].is_numeric else sort
        parts |= self._options(tokens[0], sort, options)
        return [ir.Feature(name, **parts) for name in self.words(tokens)]

    def _options(self, name: Token, sort: str, options: Sequence[Node]) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for keyword, arguments in self.once_each(options):
            match keyword:
                case _ if keyword not in _OPTIONS[sort]:
                    self.fault(name, f"{sort} takes no `{keyword}`", "remove it")
                case "grades":
                    parts[keyword] = self.policy(*arguments)
                case "missing" | "special":
                    parts[keyword] = self.words(arguments)
                case "step":
                    self.number(arguments[0], "`step`", 1e-30, 1e30)
                    parts[keyword] = self.word(arguments[0])
                case "reason" | "unit":
                    parts[keyword] = self.word(arguments[0])
                case "open" | "input":
                    parts["open" if keyword == "open" else "input_only"] = True
                case _ if parts.setdefault("required", keyword == "required") != (keyword == "required"):
                    self.fault(name, "a feature cannot be both required and optional", "keep one of them")
        return parts


class _FormulaReader:
    def __init__(
        self,
        reader: OptionReader,
        known: Mapping[str, ir.Feature],
        signals: Mapping[str, ir.Feature],
        window: ir.Window | None,
    ) -> None:
        self._reader, self._known, self._signals = reader, known, signals
        self._length, self._hop = (window.length, window.hop) if window else (2, 2)

    def feature(self, name: Token, term: Node | Token) -> ir.Feature:
        faults = len(self._reader.faults)
        size = 0 if isinstance(term, Token) else sum(len(node.children) for node in term.iter_subtrees())
        if size > limits.FORMULA_SIZE:
            message = f"this formula is too long: the limit is {limits.FORMULA_SIZE} terms and operators"
            self._reader.fault(name, message, "split it into several features")
        formula = _ZERO if size > limits.FORMULA_SIZE else self._term(term)
        scope = {**self._signals, **self._known} if self._signals else self._known
        feature = formulas.computed(self._reader.word(name), formula, scope, self._length)
        if len(self._reader.faults) == faults:
            for message, hint in _constant_faults(feature):
                self._reader.fault(name, message, hint)
        return feature

    def _term(self, term: Node | Token) -> ir.Formula:
        if isinstance(term, Token):
            return self._operand(term)
        parts: list[Any] = term.children
        match term.data:
            case "brackets":
                return self._term(parts[0])
            case "negation":
                return ir.Operation("neg", (self._term(parts[1]),))
            case "operation":
                return ir.Operation(parts[1].value, (self._term(parts[0]), self._term(parts[2])))
        call = self._call(parts[0], parts[0].removeprefix("-"), parts[1:])
        return ir.Operation("neg", (call,)) if parts[0].startswith("-") else call

    def _operand(self, token: Token) -> ir.Formula:
        word, is_bare = self._reader.word(token), token.type == "WORD"
        if is_bare and is_number(word):
            return ir.Constant(word)
        name = self._reader.placed(word.removeprefix("-") if is_bare else word, token)
        feature = self._known.get(name)
        if feature is None:
            self._reader.fault(token, *self._unknown(name))
        elif not feature.kind.is_numeric and feature.kind is not ir.Kind.FLAG:
            self._reader.fault(
                token, f'the {feature.kind} "{name}" is no number', "formulas take numbers and flags"
            )
        else:
            return ir.Name(name) if name == word else ir.Operation("neg", (ir.Name(name),))
        return _ZERO

    def _unknown(self, name: str) -> tuple[str, str]:
        if name in self._signals:
            return (
                f'"{name}" is a signal, with many values in a window',
                f"use a statistic such as mean({name})",
            )
        if any(part in self._known or is_number(part) for part in name.split("-")):
            return f'no feature "{name}"', SPACES_HINT
        hint = did_you_mean(name, self._known) or "declare it; a computed feature must come before its use"
        return f'no feature "{name}"', hint

    def _call(self, token: Token, function: Any, arguments: list[Any]) -> ir.Formula:
        if function in statistics.STATISTICS:
            words = [self._reader.word(a) if isinstance(a, Token) else "" for a in arguments]
            return self._statistic(token, function, words)
        if function not in formulas.FUNCTIONS:
            known = [*formulas.FUNCTIONS, *(statistics.STATISTICS if self._signals else ())]
            hint = SPACES_HINT if "-" in function else suggest(function, known)
            self._reader.fault(token, f'no function "{function}"', hint)
        elif (len(arguments) == 1) != (function == "abs"):
            count = "one value" if function == "abs" else "two or more values"
            hint = "the extremes of a window are lowest(x) and highest(x)" if self._signals else ""
            self._reader.fault(token, f"`{function}` takes {count}", hint)
        elif function == "abs":
            return ir.Operation("abs", (self._term(arguments[0]),))
        else:
            return reduce(lambda a, b: ir.Operation(function, (a, b)), map(self._term, arguments))
        return _ZERO

    def _statistic(self, token: Token, name: str, words: list[str]) -> ir.Formula:
        count = next((i for i, word in enumerate(words) if word not in self._signals), len(words))
        if not self._signals:
            self._reader.fault(token, f"`{name}` is a statistic of signals", "add a `signals` block")
        elif stray := [word for word in words[count:] if not (word.isdecimal() and len(word) < 10)]:
            hint = suggest(stray[0], self._signals)
            self._reader.fault(token, f"`{name}` takes signals, and then any whole numbers", hint)
        else:
            parameters = tuple(map(int, words[count:]))
            ranges = [self._signals[word].bounds or (0, 1) for word in words[:count]]
            fault = (
                statistics.fault(name, count, parameters, self._length)
                or statistics.hop_fault(name, parameters, self._hop)
                or statistics.range_fault(name, ranges, parameters, self._length)
            )
            if not fault:
                return ir.Statistic(name, tuple(words[:count]), parameters)
            self._reader.fault(token, fault)
        return _ZERO


def _constant_faults(feature: ir.Feature) -> Iterator[tuple[str, str]]:
    assert feature.formula is not None
    nodes = list(formulas.nodes(feature.formula))
    if not any(isinstance(node, ir.Name | ir.Statistic) for node in nodes):
        yield (
            f'"{feature.name}" is the same in every row',
            'a column with a number for its name needs quotes: "400"',
        )
    for node in nodes:
        if isinstance(node, ir.Constant):
            value = to_float32(float(node.text)) if node.kind is ir.Kind.FLOAT32 else float(node.text)
            if math.isinf(value):
                yield f"{node.text} is too large for a {node.kind}", "a formula takes finite numbers"
