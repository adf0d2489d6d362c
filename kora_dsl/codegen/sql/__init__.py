"""The SQL target: two queries, each of which runs on SQLite, DuckDB and PostgreSQL.

One adds a prediction to each row and nothing else. The engines share no way to drop a column from `*`, so its
working is a chain of one-row tables in a subquery. The other adds scores, probabilities and reasons. It takes
the same steps on the whole table, and joins the results to it by row number.
"""

from __future__ import annotations

from kora_dsl.codegen.literals import sql_name
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.codegen.sql.chain import Chain, known_columns
from kora_dsl.codegen.sql.expressions import case
from kora_dsl.codegen.sql.reading import read_features
from kora_dsl.codegen.sql.scores import scores_query
from kora_dsl.codegen.sql.vote import add_vote
from kora_dsl.diagnostics import KoraError, span_of


def emit(program: Program, heading: Heading) -> dict[str, str]:
    if program.model.window:
        raise KoraError(
            "SQL cannot run a model on signals, since its filters carry state from sample to sample",
            hint="emit `python` or `c`; or let `kora predict` write a row for each window",
        )
    _check_case(program)
    return {"sql": _prediction_query(program, heading), "scores.sql": scores_query(program, heading)}


def _check_case(program: Program) -> None:
    """DuckDB renames the second of `T` and `t` as it loads a file, and would then read the first for both."""
    read = {source.feature.column for source in program.inputs}
    seen: dict[bytes, str] = {}
    for column in known_columns(program.model):
        other = seen.setdefault(column.encode().lower(), column)  # the engines fold only ASCII letters
        if other != column and read & {other, column}:
            raise KoraError(
                f'SQL cannot tell the columns "{other}" and "{column}" apart, since it ignores case',
                span_of(column),
                "rename one in the table, and give its new name in the spec or model",
            )


def _prediction_query(program: Program, heading: Heading) -> str:
    chain = Chain(program.model)
    vote = add_vote(chain, program, read_features(chain, program), program.voiding)
    return render(
        template_text("sql/prediction.sql"),
        heading=heading.commented("--"),
        table=sql_name(program.model.name),
        chain=chain,
        vote_comment=program.vote.text,
        vote=case((ending.test, ending.answer) for ending in vote.endings),
        prediction=chain.output("prediction"),
    )
