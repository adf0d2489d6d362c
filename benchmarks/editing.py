"""Times the language server through a real client, on a model of 1,000 rules, straight after a keystroke."""

import asyncio
import random
import statistics
import sys
import time

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.common import print_table

URI = "untitled:large.kora"
KEYSTROKES = 9


def model_text(rules=1000):
    draw = random.Random(0)
    lines = ["format 2", "classifier large", "target y {a, b, c}", "features {"]
    lines += [*(f"  x{k}: float32" for k in range(50)), "}"]
    for number in range(rules):
        tests = " and ".join(f"x{k} > {draw.random():.3f}" for k in draw.sample(range(50), 3))
        lines.append(f"rule r{number}: if {tests} then {draw.choice('abc')} +2 covers {{a 5, b 7}}")
    return "\n".join([*lines, ""])


async def measure():
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda found: published.put_nowait(found))
    await client.start_io(sys.executable, "-m", "kora_dsl", "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    file, text = types.TextDocumentIdentifier(URI), model_text()
    cursor = types.Position(555, text.splitlines()[555].index("if x") + 4)
    digit = text.index("> 0.", text.index("rule r500:")) + 4
    requests = {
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
        "warnings": None,
        "errors": None,
    }
    start = time.perf_counter()
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(URI, "kora", 0, text))
    )
    await published.get()
    times, version = {"opening the file": [time.perf_counter() - start]}, 0
    for name, request in requests.items():
        text = text.replace("rule r900: if x", "rule r900: if z") if name == "errors" else text
        for _ in range(KEYSTROKES):
            version, text, start = version + 1, f"{text[:digit]}1{text[digit:]}", time.perf_counter()
            typed = types.TextDocumentContentChangeWholeDocument(text)
            edited = types.VersionedTextDocumentIdentifier(version, URI)
            client.text_document_did_change(types.DidChangeTextDocumentParams(edited, [typed]))
            await (client.protocol.send_request_async(*request) if request else published.get())
            times.setdefault(name, []).append(time.perf_counter() - start)
            if request:
                await published.get()
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return times


def main():
    rows = (
        (name, f"{1000 * statistics.median(times):.0f}", f"{1000 * max(times):.0f}")
        for name, times in asyncio.run(measure()).items()
    )
    print_table("The language server", ["Request", "Median, ms", "Slowest, ms"], rows)


if __name__ == "__main__":
    main()
