"""A host for one test: a home of its own, no configuration, and a script behind its ports."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from callsheet.compiler.graph import CompiledPlan
from callsheet.core.chat import Speaker
from callsheet.core.exact_json import dump
from callsheet.core.inputs import Memory, memory_key
from callsheet.core.model import Delta, ModelBinding, ModelRequest, ModelResponse, Price
from callsheet.core.paths import clean_path, is_read_only
from callsheet.core.ports import Memo, ModelChannel
from callsheet.core.tools import Catalogue
from callsheet.engine.approvals import questions
from callsheet.engine.state import RunState
from callsheet.gateway import Gateway
from callsheet.host.host import Host
from callsheet.host.runs import LiveRun
from callsheet.host.starting.linking import Rehearsal
from callsheet.host.testing.scripts import Script
from callsheet.spec.test_documents import TestDocument, Turn
from callsheet.store.lines import new_header, new_line

_CHAT = "test"


class Stage(Host):
    def __init__(
        self, home: Path, test: TestDocument, plan: CompiledPlan, tools: Catalogue
    ) -> None:
        super().__init__(home, config={})
        # It is told of the tools, and not given their functions.
        self._services.catalogue = tools
        self._test = test
        self._plan = _with_character(plan, test.char) if test.char else plan
        self._script = Script(test.turns[0], 0)
        items = (item for turn in test.turns for each in turn.script.values() for item in each)
        called = [call.tool for item in items for call in item.calls if not call.invented]
        files = {clean_path(path): text for path, text in test.files.items()}
        served = {path: text for path, text in files.items() if is_read_only(path)}
        self._remembered = {path: text for path, text in files.items() if path not in served}
        self._launcher.rehearsal = Rehearsal(called, served)
        self._services.rehearse(
            _ScriptedGateway(self._answer), lambda state, at: self._script.outcome(state, at)
        )

    async def set_scene(self) -> None:
        test, store = self._test, self._store
        said: list[tuple[Speaker, str]] = [("user", "Go on."), ("assistant", "It goes on.")]
        said *= test.earlier_turns
        said += [
            ("assistant", each.assistant or "") if each.user is None else ("user", each.user)
            for each in test.history
        ]
        names = {"user": test.user or "User", "assistant": test.char or "Assistant"}
        lines = (new_line(role, names[role], text) for role, text in said)
        await store.shelf.add(_CHAT, new_header(_CHAT), ((dump(line), line) for line in lines))
        info = await store.chats.open(_CHAT)
        memory = Memory(self._remembered, test.state)
        await store.memos.put(info.workspace_id, [Memo(memory_key(""), memory)])

    async def play(self, turn: Turn, script: Script) -> RunState:
        """Run the turn to its end, answering each request for approval."""
        self._script = script
        run = await self.start(
            self._plan,
            chat=_CHAT,
            message=turn.message,
            swipe=turn.swipe,
            generation=turn.generation,
            inputs=self._test.inputs | turn.inputs,
            user=self._test.user,
        )
        while True:
            assert isinstance(run, LiveRun)
            if (await run.result()).status != "waiting":
                return run.state
            command = script.decision(run.state, questions(run.state)[0])
            run = await self._launcher.steer(run.state, command)

    def _answer(self, key: str) -> ModelResponse:
        (run,) = self._launcher.live.values()
        return ModelResponse(self._script.reply(run.state, run.state.active[key]), None)


class _ScriptedGateway(Gateway):
    """It has no connection, so there is nothing that it could reach."""

    def __init__(self, answer: Callable[[str], ModelResponse]) -> None:
        super().__init__({}, {}, ())
        self._answer = answer

    async def bind(self, role: str, dearest: bool = False) -> ModelBinding:
        return ModelBinding("script", role, price=Price(0, 0))

    async def prepare(self, model: ModelBinding) -> ModelBinding:
        return model

    def open_channel(self, model: ModelBinding, node_id: str = "") -> ModelChannel:
        return _ScriptedChannel(lambda: self._answer(node_id))


class _ScriptedChannel:
    def __init__(self, answer: Callable[[], ModelResponse]) -> None:
        self._answer = answer

    async def ask(self, request: ModelRequest, on_delta: Callable[[Delta], None]) -> ModelResponse:
        return self._answer()

    async def aclose(self) -> None:
        """A script holds nothing open."""


def _with_character(plan: CompiledPlan, name: str) -> CompiledPlan:
    """The pack's card stays if it is that character's. Otherwise a bare card stands in."""
    from callsheet.host.starting.cast import Cast

    if plan.card and Cast(plan, {}).scene.char == name:
        return plan
    card = {"spec": "chara_card_v2", "data": {"name": name}}
    return plan.model_copy(update={"card": msgspec.json.encode(card)})
