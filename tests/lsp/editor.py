"""An editor: pygls' client, talking to `callsheet lsp` over its stdin and stdout."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

CURSOR = "‸"


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, span):
    """What a range holds, counted in UTF-16."""
    line = re.split(r"\r?\n", text)[span.start.line].encode("utf-16-le")
    return line[2 * span.start.character : 2 * span.end.character].decode("utf-16-le")


class Editor:
    def __init__(self):
        self.client = LanguageClient("tests", "1")
        self.shown = {}
        self._versions = {}
        self._published = asyncio.Queue()

        @self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def keep(params):
            self.shown[params.uri] = list(params.diagnostics)
            self._published.put_nowait(params.uri)

    def send(self, path, text):
        uri = path.as_uri()
        self._versions[uri] = version = self._versions.get(uri, 0) + 1
        if version == 1:
            item = lsp.TextDocumentItem(uri, "yaml", version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        else:
            document = lsp.VersionedTextDocumentIdentifier(version, uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            params = lsp.DidChangeTextDocumentParams(document, [change])
            self.client.text_document_did_change(params)

    async def published(self, path):
        async with asyncio.timeout(15):
            while await self._published.get() != path.as_uri():
                pass
        return self.shown[path.as_uri()]

    async def type(self, path, text):
        """Gives the file's diagnostics, which come after those of the pack's other files."""
        self.send(path, text)
        return await self.published(path)

    def close(self, path):
        del self._versions[path.as_uri()]
        params = lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(path.as_uri()))
        self.client.text_document_did_close(params)

    async def point(self, path, marked):
        await self.type(path, marked.replace(CURSOR, ""))
        return self.place(path, marked)

    def place(self, path, marked):
        lines = marked.partition(CURSOR)[0].split("\n")
        position = lsp.Position(len(lines) - 1, units(lines[-1]))
        return {"text_document": lsp.TextDocumentIdentifier(path.as_uri()), "position": position}

    async def complete(self, path, marked):
        return await self.complete_at(await self.point(path, marked))

    async def complete_at(self, place):
        items = await self.client.text_document_completion_async(lsp.CompletionParams(**place))
        return {item.label: item for item in items}

    async def hover(self, path, marked):
        params = lsp.HoverParams(**await self.point(path, marked))
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    async def define(self, path, marked):
        params = lsp.DefinitionParams(**await self.point(path, marked))
        return await self.client.text_document_definition_async(params)


@asynccontextmanager
async def started(home, *options):
    editor = Editor()
    main = "from callsheet.cli import main; main()"
    arguments = "lsp", "--stdio", "--home", str(home), *options
    await editor.client.start_io(sys.executable, "-c", main, *arguments)
    await editor.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    editor.client.initialized(lsp.InitializedParams())
    try:
        yield editor
    finally:
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()
