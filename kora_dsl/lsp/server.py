"""Answers an editor's requests. It never trains."""

from __future__ import annotations

import asyncio
import gc
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from kora_dsl.diagnostics import Diagnostic, KoraError, Source
from kora_dsl.files import data_path
from kora_dsl.language.parser import parse
from kora_dsl.language.symbols import Role, Symbol
from kora_dsl.lsp import advice, editing, structure
from kora_dsl.lsp.document import Document
from kora_dsl.lsp.profile import Profile, profile_of
from kora_dsl.version import __version__

_PAUSE = 0.003
"""Seconds before each step of checking, in which a request or the next keystroke goes first."""
_PAUSE_BEFORE_READING = 0.2
_SECTIONS_IN_A_STEP = 50


@dataclass
class _OpenFile:
    document: Document
    profile: Profile = field(default_factory=Profile)
    diagnostics: list[types.Diagnostic] = field(default_factory=list)
    checking: asyncio.Task[None] | None = None

    def stop_checking(self) -> None:
        if self.checking:
            self.checking.cancel()
        self.checking = None  # the task refers to this file, and old cycles are never collected


class _Server(LanguageServer):
    def __init__(self) -> None:
        # pygls would misplace partial edits after a character such as U+2028, which it takes to end a line.
        super().__init__("kora", __version__, types.TextDocumentSyncKind.Full)
        self.files: dict[str, _OpenFile] = {}
        self._reader: ProcessPoolExecutor | None = None
        self._reading = asyncio.Lock()

    def update(self, uri: str) -> None:
        text, path = self.workspace.get_text_document(uri), to_fs_path(uri)
        earlier = self.files[uri].document if uri in self.files else None
        document = Document(text.source, Path(path) if path else None, text.position_codec, earlier)
        file = self.files.setdefault(uri, _OpenFile(document))
        file.stop_checking()
        file.document = document
        file.checking = asyncio.ensure_future(self._check(uri, text.version, file))

    async def _check(self, uri: str, version: int | None, file: _OpenFile) -> None:
        document = file.document

        def publish(faults: list[Diagnostic]) -> None:
            file.diagnostics = editing.as_diagnostics(document, faults)
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(uri, file.diagnostics, version)
            )

        await asyncio.sleep(_PAUSE)
        publish(findings := document.findings())
        await _prepare(document)
        if document.classifier.data.path is not None and document.path:
            await asyncio.sleep(_PAUSE_BEFORE_READING)
            file.profile = await self._profile(document.source, data_path(document.classifier, document.path))
            if file.profile.faults:
                publish([*findings, *file.profile.faults])

    async def _profile(self, source: Source, path: Path) -> Profile:
        """One read at a time. One that is under way runs on, and those that an edit overtook never start."""
        await self._reading.acquire()
        return await asyncio.shield(self._read(source, path))

    async def _read(self, source: Source, path: Path) -> Profile:
        try:
            self._reader = self._reader or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            return await asyncio.wrap_future(self._reader.submit(profile_of, source, path))
        except (BrokenExecutor, MemoryError):
            self._reader = None
            return Profile(faults=(Diagnostic("the data is too large to read here", severity="warning"),))
        finally:
            self._reading.release()

    def file(self, request: Any) -> _OpenFile:
        return self.files[request.text_document.uri]

    def symbol(self, request: Any) -> Symbol | None:
        document = self.file(request).document
        return document.symbol_at(document.offset(request.position))


async def _prepare(document: Document) -> None:
    """Work out the colours and the layout of each new section, before a request needs them."""
    new = [scanned for scanned in document.sections if scanned.colours is None]
    for first in range(0, len(new), _SECTIONS_IN_A_STEP):
        await asyncio.sleep(_PAUSE)
        for scanned in new[first : first + _SECTIONS_IN_A_STEP]:
            structure.colours_of(document, scanned)
            _ = scanned.lines
        gc.collect(0)


_server = _Server()


def serve() -> None:
    parse("classifier c; target t")  # builds the parser
    gc.freeze()
    gc.disable()  # a full collection walks every open file's tree, so `_prepare` collects only what is new
    try:
        _server.start_io(stdout=open(sys.stdout.fileno(), "wb", closefd=False))  # noqa: SIM115  pygls closes it
    finally:
        for reader in multiprocessing.active_children():
            reader.kill()


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except KoraError as error:
        raise JsonRpcException(error.diagnostics[0].message, types.LSPErrorCodes.RequestFailed) from None


@_server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@_server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@_server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _changed(request: types.DidChangeTextDocumentParams) -> None:
    _server.update(request.text_document.uri)


@_server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(request: types.DidCloseTextDocumentParams) -> None:
    _server.files.pop(request.text_document.uri).stop_checking()
    _server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(request.text_document.uri, []))


@_server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
def _quick_fixes(request: types.CodeActionParams) -> list[types.CodeAction]:
    first, last = request.range.start.line, request.range.end.line
    faults = _server.file(request).diagnostics
    near = (fault for fault in faults if fault.range.start.line <= last and first <= fault.range.end.line)
    return editing.quick_fixes(request.text_document.uri, near)


@_server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[" ", "{", '"']))
def _complete(request: types.CompletionParams) -> types.CompletionList:
    file = _server.file(request)
    return types.CompletionList(
        False, advice.completions(file.document, file.document.offset(request.position), file.profile)
    )


@_server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(request: types.HoverParams) -> types.Hover | None:
    file, symbol = _server.file(request), _server.symbol(request)
    if not (symbol and (text := advice.help_on(file.document, symbol, file.profile))):
        return None
    content = types.MarkupContent(types.MarkupKind.PlainText, text)
    return types.Hover(content, file.document.range(symbol.start, symbol.end))


def _places(request: Any, *, definitions: bool, uses: bool) -> list[types.Location]:
    document, symbol = _server.file(request).document, _server.symbol(request)
    if symbol is None or symbol.slot.role not in (Role.FEATURE, Role.VALUE, Role.CLASS, Role.RULE):
        return []
    return [
        types.Location(request.text_document.uri, document.range(use.start, use.end))
        for use in document.uses(symbol.slot, symbol.name)
        if (definitions if use.slot.defines else uses)
    ]


@_server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(request: types.DefinitionParams) -> list[types.Location]:
    return _places(request, definitions=True, uses=False)


@_server.feature(types.TEXT_DOCUMENT_REFERENCES)
def _references(request: types.ReferenceParams) -> list[types.Location]:
    return _places(request, definitions=request.context.include_declaration, uses=True)


@_server.feature(types.TEXT_DOCUMENT_RENAME)
def _rename(request: types.RenameParams) -> types.WorkspaceEdit:
    with _refusing():
        edits = editing.renaming(_server.file(request).document, _server.symbol(request), request.new_name)
    return types.WorkspaceEdit({request.text_document.uri: edits})


@_server.feature(types.TEXT_DOCUMENT_FORMATTING)
def _format(request: types.DocumentFormattingParams) -> list[types.TextEdit]:
    return editing.formatting(_server.file(request).document)


@_server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(request: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    return structure.outline(_server.file(request).document)


@_server.feature(types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, structure.LEGEND)
def _colours(request: types.SemanticTokensParams) -> types.SemanticTokens:
    return types.SemanticTokens(structure.semantic_tokens(_server.file(request).document))
