"""`kora card`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from kora_dsl.audit import wording
from kora_dsl.audit.risk_table import risk_table
from kora_dsl.cli import console
from kora_dsl.diagnostics import printable
from kora_dsl.ir import Classifier
from kora_dsl.ir.card import Card, Line, Points, card_of
from kora_dsl.language.printer import format_conditions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    console.notice_stale_scale(model)
    if arguments.json:
        console.print_json(_as_json(model))
    else:
        print(card_text(model))
    return 0


def card_text(model: Classifier) -> str:
    card = card_of(model)
    steps = (printable(f"{at}. {step}") for at, step in enumerate(wording.card_steps(model, card.event), 1))
    tables = []
    if model.always:
        rules = [(wording.conjunction(r.conditions), wording.answer(model, r.label)) for r in model.always]
        tables.append(console.format_table([("Overriding rule", "answer"), *rules], "<<"))
    tables += (console.format_table(rows) for rows in _point_tables(model, card))
    if card.event is not None:
        tables.append(_risk_text(model, card))
    defined = [(f.name, text) for f in model.needed_values if (text := wording.definition(model, f))]
    if defined:
        tables.insert(0, console.format_table([("Feature", "what it is"), *defined], "<<"))
    return "\n\n".join([printable(f"The card of {model.name}") + "\n" + "\n".join(steps), *tables])


def _point_tables(model: Classifier, card: Card) -> Iterator[list[list[str]]]:
    heads = model.classes if card.event is None else ("points",)

    def row(text: str, points: Points = ()) -> list[str]:
        return [text, *(map(wording.signed, points) if points else [""] * len(heads))]

    rows = [["", *heads], row("Start", card.start)]
    for name, bands in card.bands.items():
        rows.append(row(name))
        rows += (row(f"  {wording.card_band(line.conditions[0], model)}", line.points) for line in bands)
    yield rows
    if card.joint:
        rows = [row(f"  {wording.conjunction(line.conditions)}", line.points) for line in card.joint]
        yield [["Joint rules", *heads], *rows]


def _risk_text(model: Classifier, card: Card) -> str:
    lines = risk_table(model, card)
    if model.scale is None:
        runs = (list(run) for _, run in groupby(lines, key=lambda line: line.answer))
        lines = [run[0]._replace(high=run[-1].high) for run in runs]
    columns = {"Score": [wording.span(line.low, line.high) for line in lines]}
    if any(line.scaled for line in lines):
        columns["scaled"] = [wording.span(*line.scaled) if line.scaled else "-" for line in lines]
    if model.scale is not None:
        columns[f"risk of {wording.class_words(model, card.event or '')}"] = [
            wording.risk_span(line.risks) for line in lines
        ]
    columns["answer"] = [wording.answer(model, line.answer) for line in lines]
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return console.format_table(rows, ">" * (len(columns) - 1) + "<")


def _as_json(model: Classifier) -> dict[str, object]:
    card = card_of(model)
    heads = model.classes if card.event is None else (card.event,)

    def line_json(line: Line, words: str) -> dict[str, object]:
        points = dict(zip(heads, line.points, strict=True))
        return {"words": words, "condition": format_conditions(line.conditions), "points": points}

    return {
        "event": card.event,
        "always": [
            {"condition": format_conditions(r.conditions), "answer": model.class_of(r)} for r in model.always
        ],
        "start": dict(zip(heads, card.start, strict=True)),
        "bands": {
            name: [line_json(line, wording.card_band(line.conditions[0], model)) for line in bands]
            for name, bands in card.bands.items()
        },
        "joint": [line_json(line, wording.conjunction(line.conditions)) for line in card.joint],
        "scores": [line._asdict() for line in risk_table(model, card)],
    }
