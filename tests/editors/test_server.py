"""The language server, through a real client."""

import asyncio
import json
import re
import sys

import psutil
import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException

import kora_dsl
from kora_dsl.cli.main import main
from kora_dsl.ir.statistics import STATISTICS

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROWS = "temp,site name,colour,state\n" + "".join(
    f"{'' if k == 3 else 20.5 + k},{'north' if k % 3 else 'south'},{'red' if k % 2 else 'blue'},"
    f"{'fault' if k > 29 else 'ok'}\n"
    for k in range(40)
)
HEAD = 'classifier pump\ndata "rows.csv"\ntarget state\n'
SPEC = f"""{HEAD}features {{
  temp: float32  # 😀\u2028°C
  colour: nominal
  twice = temp + temp
}}
rule hot: if temp > 50 and colour == red then fault +2
monotone twice increasing fault
"""


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig([sys.executable, "-m", "kora_dsl", "lsp"]),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    abilities = pytest_lsp.client_capabilities("visual-studio-code")
    server = await lsp_client.initialize_session(types.InitializeParams(abilities))
    assert server.capabilities.text_document_sync.change == types.TextDocumentSyncKind.Full
    yield
    await lsp_client.shutdown_session()


def units(text):
    return len(text.encode("utf-16-le")) // 2


class File:
    """An open file. A `|` in a piece of its text marks the cursor."""

    def __init__(self, client, folder, text):
        (folder / "rows.csv").write_text(ROWS)
        self.client, self.text, self.version = client, text, 1
        self.id = types.TextDocumentIdentifier((folder / "s.kora").as_uri())
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(self.id.uri, "kora", 1, text))
        )

    def at(self, piece):
        before = self.text[: self.text.index(piece.replace("|", "")) + piece.index("|")]
        return types.Position(before.count("\n"), units(before.rpartition("\n")[2]))

    def offset(self, position):
        *above, line = self.text.split("\n")[: position.line + 1]
        start = line.encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
        return len("\n".join([*above, start]))

    def marked(self, place):
        return self.text[self.offset(place.start) : self.offset(place.end)]

    def apply(self, edits):
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = self.offset(edit.range.start), self.offset(edit.range.end)
            self.text, self.version = self.text[:start] + edit.new_text + self.text[end:], self.version + 1
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(
                    types.VersionedTextDocumentIdentifier(self.version, self.id.uri),
                    [types.TextDocumentContentChangeWholeDocument(self.text)],
                )
            )

    async def faults(self, count):
        async def published():
            found = self.client.diagnostics.get(self.id.uri)
            return [found] if found is not None and len(found) == count else None

        return (await eventually(published))[0]

    async def hover(self, piece):
        answer = await self.client.text_document_hover_async(types.HoverParams(self.id, self.at(piece)))
        return answer.contents.value if answer else ""

    async def hover_with(self, piece, words):
        async def holding():
            return words in (text := await self.hover(piece)) and text

        return await eventually(holding)

    async def offers(self, piece):
        request = types.CompletionParams(self.id, self.at(piece))
        items = (await self.client.text_document_completion_async(request)).items
        return {item.text_edit.new_text for item in items}

    async def rename(self, piece, name):
        edit = await self.client.text_document_rename_async(types.RenameParams(self.id, self.at(piece), name))
        self.apply(edit.changes[self.id.uri])


async def eventually(probe):
    async with asyncio.timeout(30):
        while not (found := await probe()):
            await asyncio.sleep(0.02)
    return found


@pytest.fixture
def opened(client, tmp_path):
    return lambda text: File(client, tmp_path, text)


async def test_quick_fixes_correct_each_misspelling(opened):
    file = opened(SPEC.replace("if temp", "if tmep").replace("monotone", "monotnoe"))
    faults = await file.faults(2)
    assert {file.marked(fault.range) for fault in faults} == {"tmep", "monotnoe"}
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    request = types.CodeActionParams(file.id, whole, types.CodeActionContext(faults))
    actions = await file.client.text_document_code_action_async(request)
    file.apply([edit for action in actions for edit in action.edit.changes[file.id.uri]])
    assert file.text == SPEC
    await file.faults(0)


@pytest.mark.parametrize(
    ("right", "wrong"), [("target state", "target stat"), ("== red", "== rde"), ("then fault", "then falt")]
)
async def test_names_are_held_against_the_data(opened, right, wrong):
    file = opened(SPEC.replace(right, wrong))
    (fault,) = await file.faults(1)
    assert (file.marked(fault.range), fault.data) == (wrong.split()[1], right.split()[1])


async def test_a_missing_data_file_is_marked_at_its_path(opened):
    file = opened(SPEC.replace("rows.csv", "gone.csv"))
    (fault,) = await file.faults(1)
    assert "gone.csv" in file.marked(fault.range)


async def test_a_rule_that_cannot_fire_is_a_warning(opened):
    file = opened(
        "format 2; classifier m; target y {a, b}; features { x: float32 }\n"
        "base a +1\nrule fine: if x > 0 then b +2\nrule never: if x > 2 and x < 1 then a +1"
    )
    (fault,) = await file.faults(1)
    assert (fault.severity, file.marked(fault.range)) == (types.DiagnosticSeverity.Warning, "never")


async def test_each_edit_gives_what_kora_check_gives(opened, tmp_path, capsys):
    file = opened(
        "format 1\nclassifier m\ntarget y {a, b}\n"
        "features {\n  x: integer 0..9\n  c: nominal {u} required\n}\n"
        "base a +1\nrule high: if x > 8 then b +2\nrule other: if c != u and x > 5 then a +1\n"
    )
    for old, new, count in [
        ("0..9", "0..8", 2),
        ("format 1", "format 2\n\n# moved down", 3),
        ("  x:", "  xx:", 2),
        ("x > 8", "xx > 7 {", 2),
        (" { then", " then", 1),
        ("x > 5", "xx > 5 and xx > 4", 1),
        ("format 2", "format 3", 1),
    ]:
        first = file.text.index(old)
        place = types.Range(file.at(file.text[:first] + "|"), file.at(file.text[: first + len(old)] + "|"))
        file.apply([types.TextEdit(place, new)])
        (tmp_path / "saved.kora").write_text(file.text)
        main(["check", "--json", str(tmp_path / "saved.kora")])
        findings = json.loads(capsys.readouterr().out)["findings"]
        expected = sorted((f["line"], f["column"], f["message"]) for f in findings)
        assert len(expected) == count, expected

        async def agrees(expected=expected):
            shown = file.client.diagnostics.get(file.id.uri, ())
            starts = ((d.range.start, d.message.partition("\n")[0]) for d in shown)
            return sorted((at.line + 1, at.character + 1, text) for at, text in starts) == expected

        await eventually(agrees)


async def test_completion_offers_what_can_stand_there(opened):
    file = opened(SPEC + "ignore \nrules scorecard {  }\nvote { otherwise  }\nrule cold: if  \nem")
    await file.hover_with("  te|mp:", "In the data")
    assert await file.offers("ignore |") == {"temp", '"site name"', "colour", "state"}
    assert await file.offers("== |red") == {"red", "blue"}
    assert await file.offers("then |fault") == {"ok", "fault"}
    assert await file.offers("otherwise |") == {"abstain", "best", "class"}
    assert await file.offers("cold: if |") == {"temp", "colour", "twice"}
    assert {"event", "points"} <= await file.offers("scorecard { |")
    assert "coverings" not in await file.offers("scorecard { |")
    assert "emit" in await file.offers("\nem|")
    assert await file.offers("# 😀|") == set()


async def test_hover_tells_a_columns_range_and_a_rules_coverage(opened):
    file = opened(SPEC)
    assert "from 20.5 to 59.5; 1 gap in 40 rows" in await file.hover_with("if te|mp", "In the data")
    assert "Fires on 5 training rows: 5 fault" in await file.hover_with("rule h|ot", "Fires")
    assert "never counts against" in await file.hover("mono|tone")


async def test_hover_explains_every_statistic(opened):
    file = opened("features {\n" + "".join(f"  f = {name}(x)\n" for name in STATISTICS) + "}")
    helps = {name: await file.hover(f"= |{name}(") for name in STATISTICS}
    assert len(set(helps.values())) == len(STATISTICS)
    assert helps["repeats"] == "The time that x repeats its previous sample"


async def test_a_use_leads_to_its_definition(opened):
    file = opened(SPEC)
    request = types.DefinitionParams(file.id, file.at("monotone tw|ice"))
    (place,) = await file.client.text_document_definition_async(request)
    assert place.range.start == file.at("|twice =")


@pytest.mark.parametrize(
    "declaration", ["temp: number; other: number", "temp, other: number", "other, temp, last: number"]
)
@pytest.mark.parametrize("name", ["heat", "oil °C", "400"])
async def test_a_renamed_feature_reads_the_same_column(opened, declaration, name):
    text = (
        f"format 2; classifier m; target y {{temp, b}}; features {{ {declaration}; d = -temp * other }}\n"
        'rule "😀": if temp > 1 and d < 0 then b +2  # temp\nbase temp +1'
    )
    file = opened(text)
    await file.rename("if t|emp", name)
    renamed, rows = kora_dsl.parse(file.text), {"temp": [0, 2, 2], "other": [1, 1, -1]}
    order = kora_dsl.parse(text).ir.feature_named
    assert list(renamed.ir.feature_named) == [name if old == "temp" else old for old in order]
    assert renamed.predict(rows) == ["temp", "b", "temp"]
    assert "# temp" in file.text


@pytest.mark.parametrize(("piece", "says"), [("if t|emp", "taken"), ("then f|ault", "must match the data")])
async def test_a_rename_that_would_change_the_meaning_is_refused(opened, piece, says):
    with pytest.raises(JsonRpcException, match=says):
        await opened(SPEC).rename(piece, "colour")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_formatting_keeps_comments_and_line_ends(opened, newline):
    file = opened(SPEC.replace("  colour: ", "colour :").replace("\n", newline))
    request = types.DocumentFormattingParams(file.id, types.FormattingOptions(2, True))
    file.apply(await file.client.text_document_formatting_async(request))
    assert file.text == SPEC.replace("\n", newline)


async def test_the_outline_and_the_colours_survive_an_error(opened):
    file = opened(SPEC.replace("target state", "target ("))
    outline = await file.client.text_document_document_symbol_async(types.DocumentSymbolParams(file.id))
    assert [entry.name for entry in outline] == ["classifier", "data", "features", "hot", "monotone"]
    assert [entry.name for entry in outline[2].children] == ["temp", "colour", "twice"]

    from kora_dsl.lsp.structure import LEGEND

    tokens = await file.client.text_document_semantic_tokens_full_async(types.SemanticTokensParams(file.id))
    colours, line, column = {}, 0, 0
    for down, right, length, kind, _ in zip(*[iter(tokens.data)] * 5, strict=True):
        line, column = line + down, right + column * (not down)
        place = types.Range(types.Position(line, column), types.Position(line, column + length))
        colours[file.marked(place)] = LEGEND.token_types[kind]
    expected = {
        "# 😀\u2028°C": "comment",
        "temp": "variable",
        "red": "enumMember",
        "fault": "class",
        "50": "number",
    }
    assert colours.items() >= expected.items()


async def test_every_request_is_answered_at_every_stage_of_typing(opened):
    file = opened("")
    for piece in re.findall(r"\s+|\w+|.", SPEC):
        end = file.at(file.text + "|")
        file.apply([types.TextEdit(types.Range(end, end), piece)])
        await file.offers(file.text + "|")
        await file.hover(file.text + "|")
        await file.client.text_document_document_symbol_async(types.DocumentSymbolParams(file.id))
    assert "Fires on 5" in await file.hover_with("rule h|ot", "Fires")


async def test_requests_are_answered_while_a_large_file_is_read(opened, tmp_path):
    (tmp_path / "large.csv").write_text(ROWS + ROWS.partition("\n")[2] * 49_999)
    file = opened(SPEC.replace("rows.csv", "large.csv"))
    await file.faults(0)  # the read starts once these are out
    assert await file.hover("if te|mp") == "temp: float32"
    await file.hover_with("if te|mp", "in 2,000,000 rows")


async def test_the_data_is_read_again_after_its_reader_dies(opened):
    file = opened(SPEC)
    await file.hover_with("if te|mp", "in 40 rows")
    (server,) = (child for child in psutil.Process().children() if "lsp" in child.cmdline())
    (reader,) = (child for child in server.children() if "--multiprocessing-fork" in child.cmdline())
    reader.kill()
    reader.wait(30)
    retyped = [types.TextEdit(types.Range(file.at("|classifier"), file.at("|classifier")), "\n")]
    file.apply(retyped)
    assert "too large" in (await file.faults(1))[0].message
    file.apply(retyped)
    await file.hover_with("if te|mp", "in 40 rows")
