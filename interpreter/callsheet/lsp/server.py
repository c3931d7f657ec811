"""The protocol: its messages in, and its units of position out."""

import asyncio
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from callsheet.core import limits
from callsheet.host.toolbox import Tools
from callsheet.lsp.cursor import MARK, find_cursor, split_lines
from callsheet.lsp.desk import Desk, path_of
from callsheet.lsp.place import Place
from callsheet.spec.diagnostics import Diagnostic, Label

_LULL_SECONDS = 0.002
"""Long enough for edits that queued up during one check to be read before the next."""
_SEVERITIES = {"error": lsp.DiagnosticSeverity.Error, "warning": lsp.DiagnosticSeverity.Warning}


def serve(config: Path, tools: Tools = ()) -> None:
    # Whole texts are asked for: pygls applies a partial change by Python's idea of a line.
    server = LanguageServer("callsheet", version("callsheet"), lsp.TextDocumentSyncKind.Full)
    editor = _Editor(server, Desk(config, tools))
    for event in ("Open", "Change", "Save", "Close"):
        server.feature(f"textDocument/did{event}")(
            lambda params: editor.touch(params.text_document.uri)
        )
    # pygls sets attributes on a handler, which a bound method does not allow.
    triggers = lsp.CompletionOptions(trigger_characters=[".", "|"])
    server.feature(lsp.TEXT_DOCUMENT_COMPLETION, triggers)(lambda params: editor.complete(params))
    server.feature(lsp.TEXT_DOCUMENT_HOVER)(lambda params: editor.hover(params))
    server.feature(lsp.TEXT_DOCUMENT_DEFINITION)(lambda params: editor.define(params))
    server.start_io()


def _path(uri: str) -> Path | None:
    return Path(name) if uri.startswith("file:") and (name := to_fs_path(uri)) else None


class _Editor:
    def __init__(self, server: LanguageServer, desk: Desk) -> None:
        self._server = server
        self._desk = desk
        self._uris: dict[Path, str] = {}
        """Of the open files, as the editor spells them."""
        self._units: dict[Path, Path] = {}
        """Of the open files that are ours."""
        self._shown: dict[Path, dict[Path, list[Diagnostic]]] = {}
        """By unit, and then by file."""
        self._touched: set[Path] = set()
        self._timer: asyncio.TimerHandle | None = None

    def touch(self, uri: str) -> None:
        if (path := _path(uri)) is None:
            return
        open_now = self._server.workspace.text_documents.values()
        if document := next((each for each in open_now if _path(each.uri) == path), None):
            self._uris[path], self._desk.buffers[path] = uri, document.source
        else:
            self._desk.buffers.pop(path, None)
        self._touched.add(path)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_LULL_SECONDS, self._publish)

    def _publish(self) -> None:
        touched, self._touched = self._touched, set()
        stale = {self._units.pop(path) for path in touched if path in self._units}
        for path in touched & self._desk.buffers.keys():
            if unit := self._desk.unit_of(path):
                self._units[path] = unit
                stale.add(unit)
        in_use = set(self._units.values())
        # Those that are given up go first: a file may have moved from one of them into a pack.
        for unit in sorted(stale, key=lambda each: each in in_use):
            before, now = self._shown.pop(unit, {}), defaultdict(list)
            for found in self._lint(unit) if unit in in_use else ():
                now[path_of(found.file)].append(found)
            self._shown[unit] = dict(now)
            edited = {path for path in touched if self._units.get(path) == unit}
            for path in sorted({*before, *now, *edited}, key=lambda each: each in edited):
                if path in edited or before.get(path) != now.get(path):
                    self._send(path, now.get(path, []))
        for path in touched - self._desk.buffers.keys():
            self._uris.pop(path, None)

    def _lint(self, unit: Path) -> list[Diagnostic]:
        try:
            return self._desk.lint(unit)
        except Exception as error:  # Nobody waits on a timer, so it would fail unseen.
            message = f"Callsheet could not check {unit}: {error!r}"
            self._server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, message))
            return []

    def _send(self, path: Path, found: list[Diagnostic]) -> None:
        lines = split_lines(self._desk.buffers[path]) if path in self._desk.buffers else []
        diagnostics = []
        for each in found:
            shown = lsp.Diagnostic(
                self._range(each.as_label(), lines),
                f"{each.message}\n{each.help}".strip(),
                severity=_SEVERITIES[each.severity],
                code=each.code,
                source="callsheet",
            )
            if cause := each.cause:
                related = lsp.DiagnosticRelatedInformation(self._location(cause), cause.message)
                shown.related_information = [related]
            diagnostics.append(shown)
        params = lsp.PublishDiagnosticsParams(self._uri(path), diagnostics)
        self._server.text_document_publish_diagnostics(params)

    def _location(self, label: Label) -> lsp.Location:
        return lsp.Location(self._uri(path_of(label.file)), self._range(label, []))

    def _uri(self, path: Path) -> str:
        return self._uris.get(path) or path.as_uri()

    def _width(self, text: str) -> int:
        width: int = self._server.workspace.position_codec.client_num_units(text)
        return width

    def _range(self, found: Label, lines: list[str]) -> lsp.Range:
        row, start = found.line - 1, found.column - 1
        line = lines[row] if row < len(lines) else found.source_line
        start += line.startswith("\ufeff") and not found.source_line.startswith("\ufeff")
        ends = (self._width(line[:end].replace(MARK, "")) for end in (start, start + found.length))
        return lsp.Range(*(lsp.Position(row, end) for end in ends))

    def _place(self, uri: str, position: lsp.Position) -> Place | None:
        path = _path(uri)
        if path not in self._desk.buffers or not (schema := self._desk.schema_of(path)):
            return None
        lines = split_lines(text := self._desk.buffers[path])
        if position.line >= len(lines) or len(text) > limits.DOCUMENT_BYTES:
            return None
        column = width = 0
        for character in lines[position.line]:
            if (width := width + self._width(character)) > position.character:
                break
            column += 1
        cursor = find_cursor(str(path), lines, position.line, column)
        return Place(self._desk, path, schema, cursor) if cursor else None

    def complete(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        if (place := self._place(params.text_document.uri, params.position)) is None:
            return []
        row, head, items = params.position.line, place.cursor.line_before, []
        for offer in (each for each in place.offers() if each.is_usable):
            length, text = place.edit_for(offer)
            kept = head[: max(0, len(head) - length)]
            span = lsp.Range(lsp.Position(row, self._width(kept)), params.position)
            item = lsp.CompletionItem(offer.label, kind=offer.kind, documentation=offer.about)
            item.text_edit = lsp.TextEdit(span, text)
            if text.startswith("["):
                item.filter_text = f".{offer.label}"
            items.append(item)
        return items

    def hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        place = self._place(params.text_document.uri, params.position)
        if not place or not (offer := place.meant()) or not offer.about:
            return None
        is_value = place.code and offer.kind != lsp.CompletionItemKind.Function
        text = f"{place.code.source}: {offer.about}" if place.code and is_value else offer.about
        # Plain, since ids, choices and descriptions are a pack's own text.
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text))

    def define(self, params: lsp.DefinitionParams) -> lsp.Location | None:
        place = self._place(params.text_document.uri, params.position)
        if not place or not (offer := place.meant()) or not (written := offer.definition):
            return None
        return self._location(written.label("", at_key=True))
