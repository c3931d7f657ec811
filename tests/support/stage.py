"""Run YAML through the public API, against the scripted model and a real store."""

import json
from dataclasses import dataclass
from itertools import count
from textwrap import dedent

import callsheet


@dataclass
class Played:
    result: callsheet.RunResult
    events: list
    files: dict

    def __getattr__(self, name):
        return getattr(self.result, name)

    @property
    def code(self):
        return self.error and self.error.code

    @property
    def types(self):
        return [event.type for event in self.events]

    def payloads(self, kind):
        return [event.payload for event in self.events if event.type == kind]

    @property
    def tool_errors(self):
        return [payload["error"]["code"] for payload in self.payloads("tool_call_failed")]


class Stage:
    def __init__(self, folder, model):
        self.folder, self.model, self.home = folder, model, folder / "home"
        self._numbers = count(1)

    def file(self, text):
        """YAML that begins with no `kind` is the body of a Plan."""
        text = dedent(text).strip()
        if not text.startswith("kind:"):
            text = f"kind: Plan\nid: scene\n{text}"
        path = self.folder / f"spec{next(self._numbers)}.yaml"
        path.write_text(text + "\n", encoding="utf-8")
        return path

    def compile(self, spec):
        is_yaml = isinstance(spec, str) and ":" in spec
        return callsheet.compile(self.file(spec) if is_yaml else spec)

    def host(self, chats=None, tools=(), **config):
        return callsheet.Host(
            self.home, config=self.model.config(**config), chats=chats, tools=tools
        )

    async def play(self, spec, *replies, config=None, **options):
        self.model.says(*replies)
        async with self.host(**(config or {})) as host:
            return await self.watch(host, await host.start(self.compile(spec), **options))

    async def watch(self, host, run):
        result = await run.result()
        assert await host.result(run.id) == result, "the stored journal must fold to the same"
        return Played(result, await host.events(run.id), await host.files(run.id))

    async def chat(self, name):
        """The stored messages, as SillyTavern lines."""
        async with self.host() as host:
            return [json.loads(line) async for line in host.export_chat(name)][1:]
