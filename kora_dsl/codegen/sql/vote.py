"""The steps that test the rules and add up the scores, and the ways in which the vote can end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kora_dsl.codegen.literals import sql_name, sql_string
from kora_dsl.codegen.lowering import Branch, Program
from kora_dsl.codegen.names import short_words
from kora_dsl.codegen.sql.chain import MOST_COLUMNS, Chain, named
from kora_dsl.codegen.sql.expressions import NEW_LINE, case, chained, extreme, holds, one_if, summed
from kora_dsl.codegen.sql.reading import fault_of
from kora_dsl.ir import ABSTAIN, Feature

_PAIRED_CLASSES = 12
"""The vote sets each class against every other. With more classes than this, it finds the top score first."""


class Ending(NamedTuple):
    test: str
    """It holds if no earlier one has. The last may be empty."""
    reason: str
    """`invalid`, `always`, `gap`, `close` or `vote`"""
    answer: str


class Vote(NamedTuple):
    scores: list[str]
    """Each class's column, by its code."""
    endings: list[Ending]


def add_vote(
    chain: Chain,
    program: Program,
    names: Mapping[str, str],
    required: Sequence[Feature],
    carried: Sequence[str] = (),
) -> Vote:
    """`carried` names earlier columns that later steps need."""
    overrides = _overrides(program, names, required)
    tests = [one_if(holds(rule.clauses, names)) for rule in program.rules]
    if len(tests) <= MOST_COLUMNS:
        fired = list(map(sql_name, chain.columns.claim_all([rule.name for rule in program.rules]).values()))
        columns = list(map(named, fired, tests, (rule.text for rule in program.rules)))
    else:  # each is tested where its points are added
        fired = [f"-- {rule.text}{NEW_LINE}  {test}" for rule, test in zip(program.rules, tests, strict=True)]
        columns = ["*"]
    comment = "1 where a rule fires, else 0. A float32 cut appears as the last double that rounds to it."
    chain.add("rules", comment, [*carried, *overrides.values(), *columns])
    labels = program.model.classes
    scores = list(chain.columns.claim_all(labels, lambda label: f"score_{short_words(label)}").values())
    chain.add("scores", "", [", ".join([*carried, *overrides]), *map(named, scores, _scores(program, fired))])
    if len(scores) > _PAIRED_CLASSES:
        chain.add("tops", "", ["*", named("top", extreme("MAX", scores))])
    return Vote(scores, list(_endings(program, scores, has_gap="gap" in overrides)))


def _overrides(program: Program, names: Mapping[str, str], required: Sequence[Feature]) -> dict[str, str]:
    """The columns that come before the vote, by name."""
    faults = [fault for s in program.inputs if (fault := fault_of(s.feature, names[s.feature.name]))]
    comment = "A value that its type cannot hold. A word is unequal to every number."
    columns = {"invalid": named("invalid", one_if(chained(faults, "OR")) if faults else "0", comment)}
    if gaps := [f"{names[feature.name]} IS NULL" for feature in required]:
        columns["gap"] = named("gap", one_if(chained(gaps, "OR")), "A required feature is missing.")

    def forces(rule: Branch) -> tuple[str, str]:
        test = f"-- {rule.text}{NEW_LINE}  {holds(rule.clauses, names)}"
        return test, "''" if rule.answer == ABSTAIN else _label(program, rule.answer)

    if program.always:
        comment = "The answer of the first `always` that fires, which is empty if it abstains."
        columns["forced"] = named("forced", case(map(forces, program.always)), comment)
    return columns


def _scores(program: Program, fired: Sequence[str]) -> Iterator[str]:
    awards: list[list[tuple[int, str]]] = [[] for _ in program.vote.base]
    for rule, fires in zip(program.rules, fired, strict=True):
        for code, points in rule.awards:
            awards[code].append((points, fires))
    for base, own in zip(program.vote.base, awards, strict=True):
        if program.vote.strongest and own:
            branches = [(f"{fires} = 1", str(points)) for points, fires in sorted(own, reverse=True)]
            yield f"{base} + {case([*branches, ('', '0')])}"
        else:
            yield summed(base, own)


def _endings(program: Program, scores: Sequence[str], has_gap: bool) -> Iterator[Ending]:
    vote = program.vote
    otherwise = _label(program, vote.otherwise)
    yield Ending("invalid = 1", "invalid", "NULL")
    if program.always:
        yield Ending("forced IS NOT NULL", "always", "NULLIF(forced, '')")
    if has_gap and vote.otherwise is not None:
        yield Ending("gap = 1", "gap", otherwise)
    ranked, has_top = [scores[code] for code in vote.tie_order], len(scores) > _PAIRED_CLASSES
    if has_top and vote.can_be_close:
        close = [(1, one_if(f"{score} + {vote.threshold} >= top")) for score in scores]
        yield Ending(f"{summed(0, close)} > 1", "close", otherwise)
    for rank, (code, score) in enumerate(zip(vote.tie_order, ranked, strict=True)):
        if has_top:
            wins = [f"{score} = top"]
        elif vote.can_be_close:
            lead = f" + {vote.threshold}" * bool(vote.threshold)
            wins = [f"{score} > {rival}{lead}" for rival in ranked if rival != score]
        else:
            wins = [f"{score} >= {rival}" for rival in ranked[rank + 1 :]]
        yield Ending(chained(wins, "AND"), "vote", _label(program, code))
    if vote.can_be_close and not has_top:
        yield Ending("", "close", otherwise)


def _label(program: Program, answer: int | None) -> str:
    return "NULL" if answer is None or answer == ABSTAIN else sql_string(program.model.classes[answer])
