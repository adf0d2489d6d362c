"""The SQL target: one SELECT, in what SQLite, DuckDB and PostgreSQL have in common.

They share no way to drop a column from `*`, so the working is a chain of one-row tables inside a subquery.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kora_dsl.codegen.checks import clauses_of
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.literals import sql_name, sql_string
from kora_dsl.codegen.names import Scope, short_words
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.codegen.sql.expressions import (
    NEW_LINE,
    any_of,
    case,
    chained,
    comparison,
    groups,
    one_if,
    summed,
)
from kora_dsl.codegen.sql.reading import fault_of, text_of, value_of
from kora_dsl.ir import AnyRule, Classifier, Rule
from kora_dsl.language.printer import format_feature, format_rule, format_vote

_OWN_NAMES = ("has_types", "infinity", "invalid", "gap", "forced", "true", "false")
"""SQLite renames a column that is called by one of the last two."""

_RULE_COLUMNS = 1_500
"""PostgreSQL allows 1,664 columns. With more rules than this, each is tested where its points are added."""

_PAIRED_CLASSES = 12
"""The vote sets each class against every other. With more classes than this, it finds the top score first."""

_HEAT = 8
"""How many scores are compared at a time in finding the top one."""


def emit(program, heading: Heading) -> dict[str, str]:
    return {"sql": _Query(program.model).text(heading)}


class _Query:
    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.names = _column_names([feature.name for feature in model.needed_features])
        self.has_rule_columns = len(model.rules) <= _RULE_COLUMNS
        self.rule_names = _column_names([rule.name for rule in model.rules] if self.has_rule_columns else [])
        ranked = [model.classes[code] for code in model.tie_order]
        self.scores = Scope().claim_all(ranked, lambda label: f"score_{short_words(label)}")
        """Each class's column, the winner of a tie first."""
        self.heats = list(_heats(list(self.scores.values()))) if len(ranked) > _PAIRED_CLASSES else []

    def text(self, heading: Heading) -> str:
        model, gaps = self.model, gaps_of(self.model)
        columns = [model.target, model.id, model.group, model.weight, *(f.column for f in model.features)]
        inputs = [(feature, self.names[feature.name]) for feature in model.needed_features]
        overrides = self._overrides()
        return render(
            template_text("query.sql"),
            heading=heading.commented("--"),
            table=sql_name(model.name),
            prediction=Scope(column.lower() for column in columns if column).claim("prediction"),
            texts="".join(f",\n      {text_of(f)} AS {name}" for f, name in inputs if not f.kind.is_numeric),
            inputs=_listed(
                [
                    _column(name, value_of(f, name, gaps), format_feature(replace(f, grades=None)))
                    for f, name in inputs
                ]
                or ["infinity"]
            ),
            rules=_listed([*overrides.values(), *self._rules()]),
            scores=_listed([", ".join(overrides), *self._scores()]),
            heats=[_listed(heat) for heat in self.heats],
            vote_comment=format_vote(model),
            vote="\n    ".join(self._vote(has_gap="gap" in overrides)),
        )

    def _overrides(self) -> dict[str, str]:
        """The columns that come before the vote, by name."""
        model = self.model
        faults = [fault for f in model.needed_features if (fault := fault_of(f, self.names[f.name]))]
        comment = "A value that its type cannot hold. A word is unequal to every number."
        columns = {"invalid": _column("invalid", one_if(chained(faults, "OR")) if faults else "0", comment)}
        gaps = [f"{self.names[feature.name]} IS NULL" for feature in model.features if feature.required]
        if gaps and model.vote.otherwise != "best":
            columns["gap"] = _column("gap", one_if(chained(gaps, "OR")), "A required feature is missing.")
        if model.always:
            branches = (
                f"-- {format_rule(rule)}{NEW_LINE}WHEN {self._test(rule)} THEN {sql_string(rule.label)}"
                for rule in model.always
            )
            columns["forced"] = f"{case(branches)} AS forced"
        return columns

    def _rules(self) -> list[str]:
        if not self.has_rule_columns:
            return ["inputs.*"]
        return [
            _column(self.rule_names[rule.name], one_if(self._test(rule)), format_rule(rule))
            for rule in self.model.rules
        ]

    def _test(self, rule: AnyRule) -> str:
        clauses = clauses_of(rule.conditions, self.model.feature_named)
        tests = (
            [comparison(self.names[check.feature.name], check) for check in clause] for clause in clauses
        )
        return chained(list(map(any_of, tests)), "AND")

    def _fired(self, rule: Rule) -> str:
        if self.has_rule_columns:
            return self.rule_names[rule.name]
        return f"-- {format_rule(rule)}{NEW_LINE}  {one_if(self._test(rule))}"

    def _scores(self) -> Iterator[str]:
        awards: dict[str, list[tuple[int, str]]] = {label: [] for label in self.model.classes}
        for rule in self.model.rules:
            fired = self._fired(rule)
            for label, points in rule.points:
                awards[label].append((points or 0, fired))
        for (label, own), base in zip(awards.items(), self.model.base_scores, strict=True):
            if self.model.vote.strongest and own:
                branches = [f"WHEN {fired} THEN {points}" for points, fired in sorted(own, reverse=True)]
                terms = [f"+ {case([*branches, 'ELSE 0'], '1')}"]
            else:
                terms = [f"{'-' if points < 0 else '+'} {abs(points)} * {fired}" for points, fired in own]
            yield f"{summed(base, terms)} AS {self.scores[label]}"

    def _vote(self, has_gap: bool) -> Iterator[str]:
        vote = self.model.vote
        fallback = "NULL" if vote.fallback is None else sql_string(vote.fallback)
        threshold = None if vote.otherwise == "best" else vote.threshold
        yield "WHEN invalid = 1 THEN NULL"
        if self.model.always:
            yield "WHEN forced IS NOT NULL THEN forced"
        if has_gap:
            yield f"WHEN gap = 1 THEN {fallback}"
        scores = list(self.scores.values())
        if self.heats and threshold is not None:
            close = [f"+ {one_if(f'{score} + {threshold} >= top')}" for score in scores]
            yield f"WHEN {summed(0, close)} > 1 THEN {fallback}"
        for rank, (label, score) in enumerate(self.scores.items()):
            wins = f"{score} = top" if self.heats else _beats(scores, rank, threshold)
            yield f"WHEN {wins} THEN {sql_string(label)}" if wins else f"ELSE {sql_string(label)}"
        if not self.heats and threshold is not None:
            yield f"ELSE {fallback}"


def _beats(scores: Sequence[str], rank: int, threshold: int | None = None) -> str:
    """Holds if this score wins, given that no earlier one has. Empty if it then must."""
    score, earlier, later = scores[rank], scores[:rank], scores[rank + 1 :]
    if threshold is None:
        return chained([f"{score} >= {rival}" for rival in later], "AND")
    lead = f" + {threshold}" if threshold else ""
    return chained([f"{score} > {rival}{lead}" for rival in (*earlier, *later)], "AND")


def _heats(scores: list[str]) -> Iterator[list[str]]:
    """Rounds of columns that end in `top`. SQLite has no GREATEST, and in the others MAX takes one value."""
    while len(scores) > 1:
        heats = groups(scores, _HEAT)
        scores = [f"top_{len(heats)}_{index}" for index in range(len(heats))] if len(heats) > 1 else ["top"]
        yield [f"{_greatest(heat)} AS {name}" for heat, name in zip(heats, scores, strict=True)]


def _greatest(scores: Sequence[str]) -> str:
    branches = [f"WHEN {_beats(scores, rank)} THEN {score}" for rank, score in enumerate(scores[:-1])]
    return case([*branches, f"ELSE {scores[-1]}"]) if branches else scores[0]


def _column_names(names: Sequence[str]) -> dict[str, str]:
    return {name: sql_name(column) for name, column in Scope(_OWN_NAMES).claim_all(names).items()}


def _column(name: str, expression: str, comment: str) -> str:
    return f"-- {comment}\n      {expression} AS {name}"


def _listed(columns: Sequence[str]) -> str:
    return ",\n      ".join(columns)
