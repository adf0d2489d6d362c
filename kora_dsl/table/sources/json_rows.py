"""JSON Lines, or a JSON list, with an object for each row."""

from __future__ import annotations

import json
import os
from itertools import chain
from typing import Any

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.sources.files import read_text
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.header import Header

_HINT = 'give each row a line, as in {"size": 2.5, "colour": "red"}'


def json_grid(path: FilePath, request: Request) -> Grid:
    name, text = os.fspath(path), read_text(path, request.spec.data.encoding)
    if text.lstrip().startswith("["):
        rows = {f"row {number}": row for number, row in enumerate(_parsed(text, name, 1), 1)}
    else:
        lines = enumerate(text.split("\n"), 1)
        rows = {f"line {number}": _parsed(line, name, number) for number, line in lines if line.strip()}
    for place, row in rows.items():
        if not isinstance(row, dict):
            raise KoraError(f"{name}, {place}: the row is not a JSON object", hint=_HINT)
        if len(rows) == 1 and row and all(isinstance(value, dict | list) for value in row.values()):
            hint = f'{_HINT}; in pandas, `to_json(orient="records", lines=True)`'
            raise KoraError(f"{name} holds an object of columns, not of rows", hint=hint)
    keys = list(dict.fromkeys(chain.from_iterable(rows.values())))
    return Grid(
        Header([key.strip() for key in keys], name),
        len(rows),
        lambda position: [row.get(keys[position]) for row in rows.values()],
        list(rows).__getitem__,
        decimal=".",
        is_sheet=True,
    )


def _parsed(text: str, name: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, character {error.colno}"
        raise KoraError(f"{name}, {place}: not valid JSON: {error.msg}", hint=_HINT) from None
    except (ValueError, RecursionError):
        raise KoraError(
            f"{name}, line {line}: a value is too long or too deeply nested", hint=_HINT
        ) from None
