"""`kora diff`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

from kora_dsl.audit.diff.rules import Match, RuleChanges, compare_rules
from kora_dsl.audit.diff.settings import Change, compare_settings
from kora_dsl.audit.figure_text import percent
from kora_dsl.cli import console
from kora_dsl.diagnostics import KoraError, counted, printable
from kora_dsl.ir import AnyRule
from kora_dsl.language.hashes import is_edited
from kora_dsl.language.printer import format_rule
from kora_dsl.language.words import quote

if TYPE_CHECKING:
    from kora_dsl.audit.diff.decisions import ChangedRow, DecisionChanges

_ROWS_SHOWN = 50
_HEADINGS = {
    "vote": "The vote",
    "inputs": "The values that the model needs",
    "interface": "The generated interface (programs that call the model may need to change)",
    "training": "How it was trained (this alone changes no decision)",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument("--data", type=Path, metavar="FILE", help="also compare the decisions on these rows")
    parser.add_argument(
        "--all", action="store_true", help=f"list every changed row, not the first {_ROWS_SHOWN}"
    )
    parser.add_argument(
        "--fail-on",
        choices=["interface", "any"],
        help="exit with 1 if the interface changed, or if anything but the training did",
    )
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    old, new = console.load_model(arguments.old), console.load_model(arguments.new)
    rules = compare_rules(old, new)
    settings = compare_settings(old, new, rules)
    decisions = None
    if arguments.data:
        from kora_dsl.audit.diff.decisions import compare_decisions  # loads numpy and the table reader

        decisions = compare_decisions(old, new, arguments.data, console.notice)
    if arguments.json:
        edited = {"old": is_edited(old), "new": is_edited(new)}
        on_rows = decisions and _decisions_json(decisions)
        console.print_json(_model_json(rules, settings) | {"edited": edited, "decisions": on_rows})
    else:
        rows = _decision_paragraphs(decisions, None if arguments.all else _ROWS_SHOWN) if decisions else ()
        print(*_model_paragraphs(rules, settings), *rows, sep="\n\n")
    if arguments.fail_on == "interface" and settings["interface"]:
        raise KoraError(f"the interface changed: {settings['interface'][0]}")
    if arguments.fail_on == "any" and not _is_same(rules, settings):
        raise KoraError("the models differ")
    return 0


def _is_same(rules: RuleChanges, settings: dict[str, list[Change]]) -> bool:
    around = (changes for topic, changes in settings.items() if topic != "training")
    return not any((rules.added, rules.removed, rules.changed, *around))


def _section(heading: str, lines: Iterable[str]) -> Iterator[str]:
    if body := [f"  {printable(line)}" for line in lines]:
        yield "\n".join([heading, *body])


def _model_paragraphs(rules: RuleChanges, settings: dict[str, list[Change]]) -> Iterator[str]:
    if _is_same(rules, settings):
        yield "No difference: the two models mean the same, and give every row the same answer."
    else:
        groups = {"added": rules.added, "removed": rules.removed, "changed": rules.changed}
        counts = [f"{len(group):,} {word}" for word, group in groups.items() if group]
        counts += [f"{len(rules.unchanged):,} the same"] if rules.unchanged else []
        yield f"Rules: {', '.join(counts) or 'none'}."
    yield from _section("Rules added", (f"+ {format_rule(rule)}" for rule in rules.added))
    yield from _section("Rules removed", (f"- {format_rule(rule)}" for rule in rules.removed))
    yield from _section("Rules changed", (line for match in rules.changed for line in _change_lines(match)))
    for topic, changes in settings.items():
        yield from _section(_HEADINGS[topic], map(str, changes))


def _change_lines(match: Match) -> Iterator[str]:
    yield f"was  {format_rule(replace(match.old, covers=()))}"
    yield f"now  {format_rule(match.new)}"
    yield from (f"       {difference}" for difference in match.differences)


def _decision_paragraphs(decisions: DecisionChanges, limit: int | None) -> Iterator[str]:
    changed, total = decisions.changed, decisions.rows
    lines = [f"The answer changes on {len(changed):,} of {counted(total, decisions.case)}."]
    if decisions.right is None:
        lines += ["Without labels, there is no telling whether that is for the better."] * bool(changed)
    elif total:
        verdicts, (was, now) = Counter(row.verdict for row in changed), decisions.right
        if changed:
            lines.append(
                f"{verdicts['better']:,} better (now right), {verdicts['worse']:,} worse (no longer right), "
                f"{verdicts['neither']:,} right in neither model."
            )
        lines.append(
            f"Right answers: {was:,} ({percent(was / total)}) before, {now:,} ({percent(now / total)}) now."
        )
        if flattered := [age for age, seen in zip(("old", "new"), decisions.trained_on, strict=True) if seen]:
            lines.append(
                f"These rows trained the {' and the '.join(flattered)} model, so they flatter the figures."
            )
    yield from _section("Decisions", lines)
    if changed:
        yield indent(_rows_table(changed[:limit], "id" if decisions.case == "row" else "recording"), "  ")
    if limit and len(changed) > limit:
        yield f"  ... and {len(changed) - limit:,} more; --all lists them."


def _rows_table(rows: tuple[ChangedRow, ...], id_heading: str) -> str:
    def answer(label: str | None) -> str:
        return "(abstains)" if label is None else quote(label)

    columns: dict[str, list[str]] = {
        "row": [str(row.number) for row in rows],
        id_heading: [row.id or "" for row in rows],
        "old": [answer(row.old) for row in rows],
        "new": [answer(row.new) for row in rows],
        "true class": [quote(row.label) if row.label else "" for row in rows],
        "change": [row.verdict or "" for row in rows],
    }
    filled = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    return console.format_table(list(zip(*filled, strict=True)), ">" + "<" * (len(filled) - 1))


def _model_json(rules: RuleChanges, settings: dict[str, list[Change]]) -> dict[str, object]:
    def rule_json(rule: AnyRule) -> dict[str, str]:
        return {"name": rule.name, "text": format_rule(rule)}

    return {
        "same": _is_same(rules, settings),
        "added": [rule_json(rule) for rule in rules.added],
        "removed": [rule_json(rule) for rule in rules.removed],
        "changed": [
            {"old": rule_json(m.old), "new": rule_json(m.new), "differences": m.differences}
            for m in rules.changed
        ],
        "unchanged": [{"old": match.old.name, "new": match.new.name} for match in rules.unchanged],
        **{topic: [change._asdict() for change in changes] for topic, changes in settings.items()},
    }


def _decisions_json(decisions: DecisionChanges) -> dict[str, object]:
    verdicts = Counter(row.verdict for row in decisions.changed)
    return {
        "rows": decisions.rows,
        "changed": [
            {
                "row": row.number,
                "id": row.id,
                "old": row.old,
                "new": row.new,
                "label": row.label,
                "verdict": row.verdict,
            }
            for row in decisions.changed
        ],
        **{verdict: decisions.right and verdicts[verdict] for verdict in ("better", "worse", "neither")},
        "right": decisions.right and dict(zip(("old", "new"), decisions.right, strict=True)),
        "trained_on": dict(zip(("old", "new"), decisions.trained_on, strict=True)),
    }
