"""The pipeline as data: enough for another program to compute each statistic to the bit."""

from __future__ import annotations

from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.stream.pipeline import Pipeline
from kora_dsl.ir.regions import domain
from kora_dsl.ir.terms import Term, in_order


def describe(program: Program) -> dict[str, object]:
    pipeline, model = Pipeline(program), program.model

    def described(term: Term) -> dict[str, object]:
        operands = [
            part.low if part.operator == "constant" else pipeline.name(part) for part in term.operands
        ]
        members = {"signal": term.signal, "operands": operands, "coefficients": term.coefficients}
        return {
            "name": pipeline.name(term),
            "operator": term.operator,
            **{key: value for key, value in members.items() if value},
            "range": (term.low, term.high),
        }

    return {
        "window": vars(pipeline.window),
        "smooth": model.vote.smooth,
        "signals": [
            {
                "name": signal.name,
                "column": signal.column,
                "range": domain(signal),
                "unit": signal.unit,
                "step": float(signal.step) if signal.step else None,
                "missing": pipeline.gap_codes(signal.name),
                "used": signal.name in pipeline.samples,
            }
            for signal in model.signals
        ],
        "terms": [described(t) for t in in_order(pipeline.results.values()) if t.operator != "constant"],
        "statistics": [
            {
                "feature": feature.name,
                "statistic": node.name,
                "signals": node.signals,
                "parameters": node.parameters,
                "words": pipeline.description(feature.name),
                "term": pipeline.name(pipeline.results[feature.name]),
            }
            for node, feature in program.statistics.items()
        ],
    }
