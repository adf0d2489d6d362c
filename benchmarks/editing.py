"""Times the language server through a real client, on models of 1,000 rules, straight after a keystroke."""

import argparse
import asyncio
import gc
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.common import print_table

KEYSTROKES = 5
READING_SECONDS = 1  # between opening a file and the first keystroke
NUMBERS = [f"x{k}" for k in range(50)]
NOMINALS = [f"c{k}" for k in range(10)]
CATEGORIES = [f"v{k}" for k in range(100)]


def bound(draw, name):
    return f"{name} {draw.choice(['>', '<='])} {draw.random():.3f}"


def interval(draw, name):
    return f"{name} in ({draw.uniform(0, 0.5):.3f}, {draw.uniform(0.5, 1):.3f}]"


def membership(draw, name):
    return f"{name} {draw.choice(['in', 'not in'])} {{{', '.join(draw.sample(CATEGORIES, 8))}}}"


def model_text(
    condition=bound, names=NUMBERS, length=3, classes=3, awards=1, keyword="rule", setting="", rules=1000
):
    numbers = NUMBERS if names is NOMINALS else names
    draw, labels = random.Random(0), [f"k{k}" for k in range(classes)]
    lines = ["format 2", "classifier large", f"target y {{{', '.join(labels)}}}", setting, "features {"]
    lines += [f"  {name}: float32 required" for name in numbers]
    lines += [f"  {name}: nominal {{{', '.join(CATEGORIES)}}} required" for name in NOMINALS]
    lines.append("}")
    for number in range(rules):
        tests = " and ".join(condition(draw, name) for name in draw.sample(names, length))
        points = ", ".join(f"{label} {draw.randint(-9, 30):+d}" for label in draw.sample(labels, awards))
        covers = ", ".join(f"{label} {draw.randrange(500)}" for label in draw.sample(labels, awards + 1))
        result = points if keyword == "rule" else draw.choice(labels)
        lines.append(f"{keyword} r{number}: if {tests} then {result} covers {{{covers}}}")
    return "\n".join([*lines, ""])


MODELS = {
    "3 bounds": {},
    "6 bounds": {"length": 6},
    "intervals": {"condition": interval, "setting": "vote { by strongest }"},
    "sets": {"condition": membership, "names": NOMINALS},
    "30 classes": {"classes": 30, "awards": 6},
    "1,000 features": {"names": [f"x{k}" for k in range(1000)]},
    "`always`": {"keyword": "always"},
    "with data": {"setting": 'data "rows.csv"'},
}
# What the nth keystroke puts in place of what.
EDITS = {
    "diagnostics: a rule changed": (" r500:", " r500_{}:"),
    "diagnostics: a feature changed": ("x7: float32", 'x7: float32 unit "{}"'),
    "diagnostics: an unknown name": ("r500: if ", "r500: if z{}"),
    "diagnostics: a syntax error": ("r500: if ", "r500: if {{ {}"),
}


def requests(file, text):
    line = text[: text.index(" r555: ")].count("\n")
    cursor = types.Position(line, text.splitlines()[line].index(" if ") + 5)
    return {
        "completion": (types.TEXT_DOCUMENT_COMPLETION, types.CompletionParams(file, cursor)),
        "hover": (types.TEXT_DOCUMENT_HOVER, types.HoverParams(file, cursor)),
        "definition": (types.TEXT_DOCUMENT_DEFINITION, types.DefinitionParams(file, cursor)),
        "rename": (types.TEXT_DOCUMENT_RENAME, types.RenameParams(file, cursor, "other")),
        "outline": (types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, types.DocumentSymbolParams(file)),
        "colours": (types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, types.SemanticTokensParams(file)),
        "formatting": (
            types.TEXT_DOCUMENT_FORMATTING,
            types.DocumentFormattingParams(file, types.FormattingOptions(2, True)),
        ),
    }


def write_rows(path):
    draw = random.Random(0)
    rows = (
        [*(f"{draw.random():.3f}" for _ in NUMBERS), *draw.choices(CATEGORIES, k=len(NOMINALS)), f"k{k % 3}"]
        for k in range(5000)
    )
    path.write_text("\n".join(map(",".join, [[*NUMBERS, *NOMINALS, "y"], *rows])))


async def measure(text, uri):
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda found: published.put_nowait(found))
    times, version = {}, 0

    async def diagnostics():
        while (await published.get()).version != version:
            pass

    async def timed(name, answer):
        start = time.perf_counter()
        await answer
        times.setdefault(name, []).append(time.perf_counter() - start)

    async def opening():
        item = types.TextDocumentItem(uri, "kora", version, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await diagnostics()

    async def keystroke(old, new, request=None):
        nonlocal version
        version += 1
        typed = types.TextDocumentContentChangeWholeDocument(text.replace(old, new.format(version)))
        edited = types.VersionedTextDocumentIdentifier(version, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(edited, [typed]))
        await (client.protocol.send_request_async(*request) if request else diagnostics())

    await client.start_io(sys.executable, "-m", "kora_dsl", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    await timed("diagnostics: opening the file", opening())
    await asyncio.sleep(READING_SECONDS)
    for name, request in requests(types.TextDocumentIdentifier(uri), text).items():
        for _ in range(KEYSTROKES):
            await timed(name, keystroke(" r500:", " r500_{}:", request))
            await diagnostics()
    for name, edit in EDITS.items():
        for _ in range(KEYSTROKES):
            await timed(name, keystroke(*edit))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="", help="only the models whose names contain this")
    wanted = parser.parse_args().models
    gc.disable()  # the client's pauses are not the server's
    with tempfile.TemporaryDirectory() as folder:
        write_rows(Path(folder, "rows.csv"))
        uri = Path(folder, "large.kora").as_uri()
        columns = {
            name: asyncio.run(measure(model_text(**form), uri))
            for name, form in MODELS.items()
            if wanted in name
        }

    def cell(times):
        return f"{1000 * statistics.median(times):.0f}" + f" ({1000 * max(times):.0f})" * (len(times) > 1)

    works = next(iter(columns.values()), ())
    rows = ([work, *(cell(column[work]) for column in columns.values())] for work in works)
    print_table("The language server: median ms (slowest)", ["Answer", *columns], rows)


if __name__ == "__main__":
    main()
