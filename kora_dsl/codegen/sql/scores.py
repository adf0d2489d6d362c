"""The query that gives scores, probabilities and reasons beside the prediction."""

from __future__ import annotations

from collections.abc import Mapping

from kora_dsl.codegen.literals import sql_double, sql_name, sql_string, wrapped
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.codegen.risk import Cost, Reasons, Total, reasons_of, single_score
from kora_dsl.codegen.sql.chain import Chain, named
from kora_dsl.codegen.sql.expressions import as_double, case, extreme, holds, one_if, summed
from kora_dsl.codegen.sql.reading import read_features
from kora_dsl.codegen.sql.vote import Vote, add_vote

_MOST_REASONS = 10
_LEAST_EXPONENT = -700
"""Below this, EXP may underflow, which is an error in PostgreSQL."""


def scores_query(program: Program, heading: Heading) -> str:
    model = program.model
    chain = Chain(model, is_numbered=True)
    numbered = f"SELECT *, ROW_NUMBER() OVER () AS {chain.row} FROM {sql_name(model.name)}"
    source = chain.define("source", "", numbered)
    names, features = read_features(chain, program), chain.last
    required = [feature for feature in model.needed_features if feature.required]
    vote = add_vote(chain, program, names, required)
    outputs = _results(chain, program, vote)
    joined = chain.last
    if (reasons := reasons_of(model)) and reasons.costs:
        voted = ["invalid = 0", *["forced IS NULL"] * bool(program.always), *["gap = 0"] * bool(required)]
        ranks = _add_reasons(chain, reasons, features, names)
        outputs |= {rank: f"CASE WHEN {' AND '.join(voted)} THEN {chain.last}.{rank} END" for rank in ranks}
        joined += f" LEFT JOIN {chain.last} USING ({chain.row})"
    columns = {chain.output(name): value for name, value in outputs.items()}
    chain.add("results", "", [named(name, value) for name, value in columns.items()], joined)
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
    single, scaled = single_score(program.model), {}
    if single:
        score = summed(single.even, [(1, vote.scores[single.event]), (-1, vote.scores[single.rival])])
        outputs["score"] = f"CASE WHEN invalid = 0 THEN {score} END"
    if program.model.scale is None:
        return outputs
    stands, odds = _add_odds(chain, program, vote)
    if single and single.scaling:
        start, per_point = (as_double(sql_double(number)) for number in single.scaling)
        scaled["scaled_score"] = f"CAST(ROUND({start} - {per_point} * ({score})) AS BIGINT)"
    total = chain.column("total")
    chain.add("totals", "", ["*", named(total, summed(0, [(1, own) for own in odds]))])
    shares = {
        score.replace("score", "probability", 1): f"{own} / {total}"
        for score, own in zip(vote.scores, odds, strict=True)
    }
    return outputs | {name: f"CASE WHEN {stands} = 1 THEN {v} END" for name, v in (shares | scaled).items()}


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


def _add_reasons(chain: Chain, reasons: Reasons, features: str, names: Mapping[str, str]) -> list[str]:
    """Gives the columns of the reasons, from the costliest."""

    def total(terms: Total) -> str:
        return summed(terms.constant, [(points, f"holds_{test}") for points, test in terms.terms])

    def saving(cost: Cost) -> str:
        least = extreme("MIN", list(map(total, cost.alternatives)))
        return f"holds_{cost.when} * ({total(cost.own)} - ({least}))"

    tests = (f"CAST({one_if(holds(test, names))} AS BIGINT)" for test in reasons.tests)
    held = chain.add("holds", "", [named(f"holds_{n}", test) for n, test in enumerate(tests)], features)
    costs = [(place, words, cost) for place, (words, own) in enumerate(reasons.costs.items()) for cost in own]
    rows = (f"({code}, {place}, {sql_string(words)})" for code, (place, words, _) in enumerate(costs))
    chain.define("codes", "", f"VALUES {wrapped(rows, 6)}", is_stored=False, header="(code, place, words)")
    savings = case((f"code = {code}", saving(cost)) for code, (_, _, cost) in enumerate(costs))
    comment = "A feature's cost is its points, less the fewest that another value of it would get."
    chain.add("costs", comment, ["place, words", named("cost", savings)], f"{held} CROSS JOIN {chain.last}")
    order = f"ROW_NUMBER() OVER (PARTITION BY {chain.row} ORDER BY SUM(cost) DESC, place)"
    grouped = f"{chain.last} WHERE cost > 0 GROUP BY {chain.row}, place, words"
    chain.add("ranked", "", ["words", named("nth", order)], grouped)
    ranks = {f"reason_{nth}": nth for nth in range(1, min(len(reasons.costs), _MOST_REASONS) + 1)}
    columns = [named(name, f"MAX(CASE nth WHEN {nth} THEN words END)") for name, nth in ranks.items()]
    chain.add("reasons", "", columns, f"{chain.last} GROUP BY {chain.row}")
    return list(ranks)
