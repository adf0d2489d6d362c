"""Builds the IR of grade policies and of the blocks of options, such as `data`, `rules` and `vote`."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import fields
from typing import Any

from lark import Token

from kora_dsl import ir, limits
from kora_dsl.diagnostics import suggest
from kora_dsl.language.syntax import Node
from kora_dsl.language.tokens import TokenReader

MAX_COUNT = 2**53  # a float holds every whole number up to this


def first_token(node: Node) -> Token | None:
    return next(node.scan_values(lambda value: isinstance(value, Token)), None)


class OptionReader(TokenReader):
    def once_each(
        self, nodes: Iterable[Node], repeatable: Container[str] = ()
    ) -> Iterator[tuple[str, list[Any]]]:
        """Each node's keyword and arguments. A second of the same keyword would silently undo the first."""
        seen: set[str] = set()
        for node in nodes:
            keyword = str(node.data)
            if keyword not in seen or keyword in repeatable:
                seen.add(keyword)
                yield keyword, node.children
            elif token := first_token(node):  # an empty one adds nothing
                name = "rules" if keyword == "method" else re.sub("(?<=given|added)_", " ", keyword)
                self.fault(token, f"`{name}` is given twice", "keep one of them")

    def policy(self, node: Node) -> ir.GradePolicy:
        name, *arguments = node.children
        assert isinstance(name, Token)
        parts: list[list[Any]] = [argument.children for argument in arguments]
        kind = self.choice(name, "grade policy", "entropy", "quantiles", "uniform", "cuts")
        if kind == "entropy":
            return self._entropy(parts) if kind == name else ir.Entropy()
        if any(len(part) > 1 for part in parts) or (kind != "cuts" and len(parts) != 1):
            example = "cuts(36.6, 38)" if kind == "cuts" else f"{kind}(4)"
            self.fault(name, f"wrong arguments for `{kind}`", f"write it as in {example}")
            return ir.Entropy()
        if kind == "cuts":
            return ir.Cuts(self.words([part[0] for part in parts]))
        count = self.whole(parts[0][0], "the number of grades", 2, limits.GRADES)
        return ir.Quantiles(count) if kind == "quantiles" else ir.Uniform(count)

    def _entropy(self, parts: list[list[Token]]) -> ir.Entropy:
        options: dict[str, Any] = {}
        for name, *value in parts:
            if not value or name in options:
                self.fault(
                    name, "wrong arguments for `entropy`", "write it as in entropy(start = 32, loss = 0.05)"
                )
            elif name == "loss":
                options["loss"] = self.number(value[0], "`loss`", 0, 1)
            elif self.choice(name, "option of `entropy`", "start", "loss") == name:
                options["start"] = self.whole(value[0], "`start`", 2, limits.GRADES)
        return ir.Entropy(**options)

    def data(self, path: Token | None, *nodes: Node) -> ir.DataSource:
        options: dict[str, Any] = {}
        for name, tokens in self.once_each(nodes):
            options[name] = self.words(tokens) if name in ("missing", "columns") else self.word(tokens[0])
            if hint := _data_option_hint(name, options[name]):
                self.fault(tokens[0], f'`{name}` cannot be "{options[name]}"', hint)
        if path and "\0" in self.word(path):
            self.fault(path, "a path cannot hold a null character")
            path = None
        return ir.DataSource(None if path is None else self.word(path), **options)

    def window(self, *nodes: Node) -> ir.Window | None:
        tokens = {name: arguments[0] for name, arguments in self.once_each(nodes)}
        if "length" not in tokens:
            for token in list(tokens.values())[:1]:
                self.fault(token, "the window has no `length`", "give it in samples, as in length 128")
            return None
        length = self.whole(tokens["length"], "the window's `length`", 2, limits.WINDOW)
        hop = self.whole(tokens["hop"], "`hop`", 1, length) if "hop" in tokens else length
        if length % hop:
            nearest = min((n for n in range(1, length + 1) if length % n == 0), key=lambda n: abs(n - hop))
            self.fault(tokens["hop"], f"`hop` must divide the length of {length}", f"try hop {nearest}")
        rate = self.number(tokens["rate"], "`rate`", 1e-9, 1e9) if "rate" in tokens else None
        return ir.Window(length, hop, rate)

    def requirement(
        self, figure: Token, label: Token | None, operator: Any, limit: Token, percent: Token | None = None
    ) -> ir.Requirement:
        if operator in ("==", "!="):
            self.fault(operator, f"a requirement cannot use {operator}", "write >= or <=")
        value = self.number(limit, "this limit", *((0, 100) if percent else (-1e15, 1e15)))
        amount = ir.Amount(value, percent is not None)
        return ir.Requirement(self.word(figure), label and self.word(label), operator.value, amount)

    def method(self, name: Token, *nodes: Node) -> ir.Method:
        if name not in ir.METHODS:
            self.fault(name, f'unknown method "{name}"', suggest(name, ir.METHODS))
            return ir.KoraMethod()
        known = [field.name for field in fields(ir.METHODS[name])]
        options = {}
        for option, tokens in self.once_each(nodes):
            if option in known:
                options[option] = self._method_option(option, *tokens)
            else:
                self.fault(tokens[0], f"`rules {name}` has no `{option}`", f"it takes {', '.join(known)}")
        return ir.METHODS[name](**options)

    def _method_option(self, option: str, first: Token, second: Any = None, third: Any = None) -> Any:
        what = f"`{option}`"
        match option:
            case "length":
                shortest = self.whole(first, what, 1, limits.RULE_LENGTH)
                longest = self.whole(second, what, shortest, limits.RULE_LENGTH) if second else shortest
                return shortest, longest
            case "select":
                return self.choice(first, "selection", "cover", "all")
            case "coding":
                return self.choice(first, "coding", "thresholds", "grades")
            case "support" | "errors" if second:
                return ir.Amount(self.number(first, what, 0, 100), percent=True)
            case "support" | "errors":
                return ir.Amount(self.whole(first, what, int(option == "support"), MAX_COUNT))
            case "own" | "foreign":
                strict = self.number(first, what, 0, 100)
                allowed = (0, strict) if option == "own" else (strict, 100)
                relaxed = self.number(second, f"the relaxed end of {what}", *allowed) if second else strict
                return strict, relaxed
            case "seed":
                return self.whole(first, what, 0, 2**32 - 1)
            case "event" | "normal":
                return self.word(first)
            case "false_alarms":
                return self.number(first, what, 1e-6, 50)
            case "points":
                return self.whole(first, what, 1, 100)
            case "scaling":
                score = self.whole(first, "the score of `scaling`", -10_000, 10_000)
                return ir.Scaling(
                    score, self.number(second, "`odds`", 1e-6, 1e6), self.number(third, "`double`", 1, 1000)
                )
        return self.whole(first, what, 1, limits.METHOD_COUNT)

    def vote(self, nodes: Iterable[Node], strongest: bool) -> ir.Vote:
        options: dict[str, Any] = {"strongest": strongest, "recall": (), "cost": ()}
        for name, arguments in self.once_each(nodes, repeatable=("cost",)):
            first = arguments[0]
            match name:
                case "cutoff":
                    score = self.whole(arguments[1], "`cutoff`", -limits.POINTS, limits.POINTS)
                    options[name] = self.word(first), score
                case "smooth":
                    options[name] = self.whole(first, "`smooth`", 1, limits.SMOOTH)
                case "unfamiliar":
                    options[name] = self.number(first, "`unfamiliar`", 1e-6, 50)
                case "threshold":
                    options[name] = self.whole(first, "`threshold`", -1, limits.POINTS)
                case "otherwise":
                    options |= self._otherwise(*arguments)
                case "ties":
                    options[name] = self.words(arguments)
                case "by":
                    options["strongest"] = self.choice(first, "way to score", "sum", "strongest") != "sum"
                case "recall":
                    options[name] = ((self.word(first), self.number(arguments[1], "`recall`", 1, 100)),)
                case "cost":
                    options[name] += ((self.word(first), self.number(arguments[1], "`cost`", 1e-6, 1e6)),)
                case "scale":
                    options[name] = self.number(first, "`scale`", 0, 1e6)
                case "shift":
                    options[name] = tuple(
                        (self.word(label), self.number(amount, "`shift`", -limits.POINTS, limits.POINTS))
                        for label, amount in self.pairs(arguments, "its shift")
                    )
        return ir.Vote(**options)

    def _otherwise(self, action: Token, label: Token | None = None) -> dict[str, Any]:
        if action in ("abstain", "best") and label is None:
            return {"otherwise": str(action)}
        if action == "class" and label is not None:
            return {"otherwise": "class", "fallback": self.word(label)}
        self.fault(action, "`otherwise` cannot be that", "write abstain, best, or class and a label")
        return {}

    def pairs(self, nodes: Iterable[Node], what: str) -> Iterator[tuple[Token, Token]]:
        """Labels, each with the number that must follow it."""
        for node in nodes:
            label, *amount = list[Any](node.children)
            if amount:
                yield label, amount[0]
            else:
                self.fault(label, f"{label} lacks {what}", "write a number after it, with a space between")

    def counts(self, nodes: Iterable[Node]) -> tuple[tuple[str, int], ...]:
        return tuple(
            (self.word(name), self.whole(count, "a count of rows", 0, MAX_COUNT))
            for name, count in self.pairs(nodes, "its count")
        )

    def trained(self, *nodes: Node) -> ir.Trained:
        records: dict[str, Any] = {"given_grades": ()}
        for name, arguments in self.once_each(nodes, repeatable=("given_grades",)):
            match name:
                case "rows":
                    records[name] = self.whole(arguments[0], "`rows`", 0, MAX_COUNT)
                case "observations":
                    records[name] = self.number(arguments[0], "`observations`", 0, sys.float_info.max)
                case "gaps" | "answers":
                    records[name] = self.counts(arguments)
                case "given_grades":
                    records[name] += ((self.word(arguments[0]), self.policy(arguments[1])),)
                case "given_cutoff":
                    records[name] = True
                case _ if name.startswith(("given", "added")):
                    records[name] = self.words(arguments)
                case _:
                    records[name] = self.word(arguments[0])
        return ir.Trained(**records)


def _data_option_hint(name: str, value: str) -> str:
    """What is wrong with an option of `data`, if anything."""
    if name == "separator" and (len(value) != 1 or value in '"\r\n\0'):
        return r'write one character, such as ";" or "\t"'
    if name == "decimal" and value not in (".", ","):
        return 'write "." or ","'
    if name == "labels" and value not in ("folder", "name"):
        return "write folder, for the subfolder that a file is in, or name, for the file's own name"
    if name == "encoding":
        try:
            "".encode(codecs.lookup(value).name)
        except (LookupError, ValueError):
            return 'name a text encoding, such as "cp1252" or "shift_jis"'
    return ""
