"""The query that gives scores, probabilities and reasons beside the prediction."""

from __future__ import annotations

from collections.abc import Mapping

from kora_dsl.codegen.literals import sql_double, sql_name, sql_string, wrapped
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.names import short_words
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.codegen.risk import Cost, Reasons, Total, reasons_of, single_score
from kora_dsl.codegen.sql.chain import RENAMED_BY_SQLITE, Chain, named
from kora_dsl.codegen.sql.expressions import (
    as_double,
    case,
    extreme,
    from_list,
    holds,
    lookup,
    one_if,
    summed,
)
from kora_dsl.codegen.sql.reading import read_features
from kora_dsl.codegen.sql.vote import Vote, add_vote

_MOST_REASONS = 10
_LEAST_EXPONENT = -700
"""Below this, EXP may underflow, which is an error in PostgreSQL."""


def scores_query(program: Program, heading: Heading) -> str:
    model = program.model
    chain = Chain(model, is_numbered=True)
    table = sql_name(model.name)
    added = [f"ROW_NUMBER() OVER () AS {chain.row}"]
    for column in (source.feature.column for source in program.inputs):
        if column.lower() in RENAMED_BY_SQLITE:
            chain.aliases[column] = chain.output(f"kora_{column.lower()}")
            added.append(f"{table}.{sql_name(column)} AS {chain.aliases[column]}")
    source = chain.define("source", "", f"SELECT *, {', '.join(added)} FROM {table}")
    names = read_features(chain, program)
    reasons = reasons_of(model)
    words = _add_reasons(chain, reasons, names) if reasons and reasons.costs else {}
    outputs = _results(chain, program, add_vote(chain, program, names, program.required, list(words)))
    voted = ["invalid = 0", *["forced IS NULL"] * bool(program.always), *["gap = 0"] * bool(program.required)]
    for nth, value in enumerate(words.values(), 1):
        outputs[f"reason_{nth}"] = case([(" AND ".join(voted), value)])
    columns = {chain.output(name): value for name, value in outputs.items()}
    # If the table has a column with the row number's name, this is ambiguous, and no engine joins on that.
    blanks = wrapped([chain.row, *["NULL"] * len(columns)], 6)
    nothing = f"SELECT {blanks} FROM {table}, {chain.last} WHERE 1 = 0"
    comment = "The UNION adds no row. Without it SQLite may expect just one, and so join in quadratic time."
    results = chain.select([named(name, value) for name, value in columns.items()])
    chain.define("results", comment, f"{results}\n    UNION ALL {nothing}")
    return render(
        template_text("sql/scores.sql"),
        heading=heading.commented("--"),
        chain=chain,
        source=source,
        columns=wrapped((f"{chain.last}.{name}" for name in columns), 2),
    )


def _results(chain: Chain, program: Program, vote: Vote) -> dict[str, str]:
    """The value of each column of the result but the reasons, by its name."""
    outputs = {
        "prediction": f"-- {program.vote.text}\n      {case((e.test, e.answer) for e in vote.endings)}"
    }
    outputs |= {score: f"CASE WHEN invalid = 0 THEN {score} END" for score in vote.scores}
    if single := single_score(program.model):
        score = summed(single.even, [(1, vote.scores[single.event]), (-1, vote.scores[single.rival])])
        outputs["score"] = f"CASE WHEN invalid = 0 THEN {score} END"
    if program.model.scale is None:
        return outputs
    stands, odds = _add_odds(chain, program, vote)
    total = chain.column("total")
    chain.add("totals", "", ["*", named(total, summed(0, [(1, own) for own in odds]))])
    shares = {
        score.replace("score", "probability", 1): f"{own} / {total}"
        for score, own in zip(vote.scores, odds, strict=True)
    }
    if single and single.scaling:
        start, per_point = (as_double(sql_double(number)) for number in single.scaling)
        shares["scaled_score"] = f"CAST(ROUND({start} - {per_point} * ({score})) AS BIGINT)"
    return outputs | {name: f"CASE WHEN {stands} = 1 THEN {value} END" for name, value in shares.items()}


def _add_odds(chain: Chain, program: Program, vote: Vote) -> tuple[str, list[str]]:
    """odds = exp(scale * (score - shift - the greatest such difference))"""
    assert program.model.scale is not None
    shifted = [
        as_double(score) + f" - ({sql_double(shift)})" * bool(shift)
        for score, shift in zip(vote.scores, program.model.shifts, strict=True)
    ]
    stands, peak = chain.column("has_probabilities"), chain.column("peak")
    allowed = ((e.test, str(int(e.reason in program.vote.with_probabilities))) for e in vote.endings)
    comment = "A row has probabilities only where they cannot contradict its answer."
    chain.add("peaks", comment, ["*", named(stands, case(allowed)), named(peak, extreme("MAX", shifted))])
    odds = [chain.column(score.replace("score", "odds", 1)) for score in vote.scores]
    logits = (f"({own} - {peak}) * {sql_double(program.model.scale)}" for own in shifted)
    values = (case([(f"{logit} > {_LEAST_EXPONENT}", f"EXP({logit})"), ("", "0")]) for logit in logits)
    chain.add("odds", "", ["*", *map(named, odds, values)])
    return stands, odds


def _add_reasons(chain: Chain, reasons: Reasons, names: Mapping[str, str]) -> dict[str, str]:
    """Add a column for each reason, from the costliest. Gives the expression for its words, by its name."""
    tests = [chain.column(f"holds_{number}") for number in range(len(reasons.tests))]
    held = (f"CAST({one_if(holds(test, names))} AS BIGINT)" for test in reasons.tests)
    chain.add("holds", "", ["*", *map(named, tests, held)])
    totals: list[str] = []

    def total(terms: Total, cost: Cost) -> str:
        name = chain.column("points")
        points = summed(terms.constant, [(points, tests[test]) for points, test in terms.terms])
        totals.append(named(name, f"{tests[cost.when]} * ({points})"))
        return name

    def saving(cost: Cost) -> str:
        own, *others = (total(terms, cost) for terms in (cost.own, *cost.alternatives))
        return f"{own} - {extreme('MIN', [own, *(others or ['0'])])}"

    count, keys, columns, words_at = len(reasons.costs), [], [], {}
    for place, (words, costs) in zip(range(count - 1, -1, -1), reasons.costs.items(), strict=True):
        keys.append(chain.column(f"cost_{short_words(words)}"))
        columns.append(named(keys[-1], f"({' + '.join(map(saving, costs))}) * {count} + {place}"))
        words_at[str(place)] = sql_string(words)
    chain.add("points", "Each feature's points, and those of its other values.", [*names.values(), *totals])
    comment = (
        "A cost is a feature's points, less the fewest that it could get. The remainder names the reason."
    )
    chain.add("costs", comment, ["*", *columns])
    ranked: dict[str, str] = {}
    is_left = ""
    for _ in range(min(count, _MOST_REASONS)):
        top = chain.column("costliest")
        chain.add("ranks", "", ["*", named(top, from_list("MAX(item)", keys, is_left))])
        ranked[top] = case([(f"{top} >= {count}", lookup(f"{top} % {count}", words_at, "NULL"))])
        is_left = f"item < {top}"
    return ranked
