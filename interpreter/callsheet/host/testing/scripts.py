"""One turn's script, as it is used up: it answers for models, outside tools and the approver."""

from collections import Counter, deque
from collections.abc import Iterator
from random import Random

import msgspec

from callsheet.compiler.script_names import name_of
from callsheet.core.errors import CallsheetError, ModelError, ToolError
from callsheet.core.model import Message, Part, Text, ToolCall, Usage
from callsheet.core.ports import Command
from callsheet.core.records import Json
from callsheet.core.tools import DICE, is_mcp
from callsheet.engine.approvals import Question, checked_edits
from callsheet.engine.state import Execution, RunState
from callsheet.host.testing.placeholders import placeholder_reply, placeholder_value
from callsheet.spec.located import Where
from callsheet.spec.test_documents import Scripted, Turn
from callsheet.tools.dice import rolled
from callsheet.tools.outcome import Outcome

_FAILS = "The test's script makes this call fail."


class Script:
    def __init__(self, turn: Turn, seed: int) -> None:
        self._turn = turn
        self._left = {name: deque(enumerate(items)) for name, items in turn.script.items()}
        self._seed = seed
        self._rolls: Counter[str] = Counter()
        self._asked: Counter[str] = Counter()
        self._decided: set[str] = set()
        self._calls = 0
        self.placeholders: dict[str, None] = {}
        self.faults: list[tuple[Where, str]] = []
        """What was scripted and could not happen."""

    def reply(self, state: RunState, at: Execution) -> Message:
        _, item = self._take(at, "text", "fields", "calls", "error")
        if item is None:
            self.placeholders[name_of(at.key)] = None
            item = placeholder_reply(state, at)
        if item.error is not None:
            error = ModelError(item.error, _FAILS, retryable=item.retryable)
            error.retry_after, error.usage = 0.0, Usage()
            raise error
        text = item.text if item.fields is None else _as_text(item.fields)
        parts: list[Part] = [Text(text)] if text else []
        for call in item.calls:
            self._calls += 1
            spec = state.tools.get(call.tool)
            alias = spec.alias if spec else call.tool.replace(".", "_")
            parts.append(ToolCall(f"call_{self._calls}", alias, _as_text(call.args)))
        return Message("assistant", tuple(parts))

    def outcome(self, state: RunState, at: Execution) -> Outcome | None:
        """None lets a built-in tool read the test's own chat, lore or skills."""
        call, name = at.calls[0], name_of(at.key)
        keys = ["result", *["dice"] * (call.tool == DICE), *["error"] * (at.conversation is None)]
        where, item = self._take(at, *keys)
        if item is not None:
            if item.error is not None:
                raise ToolError(item.error, _FAILS)
            if item.dice is not None:
                return self._loaded(where, call.args["formula"], item.dice)
            if is_mcp(call.tool) and isinstance(item.result, str):
                return Outcome(item.result, {"text": item.result, "structured": None, "file": ""})
            return Outcome(_as_text(item.result), item.result)
        spec = state.tools[call.tool]
        if call.tool != DICE and spec.source == "builtin":
            return None
        self.placeholders[name] = None
        if call.tool == DICE:
            self._rolls[name] += 1
            return rolled(call.args["formula"], Random(f"{self._seed} {name} {self._rolls[name]}"))
        value = placeholder_value(spec.output_schema or {})
        return Outcome(_as_text(value), value)

    def decision(self, state: RunState, question: Question) -> Command:
        name = name_of(question.node_id)
        self._asked[name] += 1
        names = (f"{name}#{self._asked[name]}", name)
        if refusal := next((each for each in names if each in self._turn.reject), None):
            self._decided.add(refusal)
            return Command("reject", question.seq)
        edited = next((each for each in names if each in self._turn.edits), "")
        self._decided.add(edited)
        edits = checked_edits(state, self._turn.edits.get(edited, {}))
        return Command("approve", question.seq, edits=edits)

    def unused(self) -> Iterator[tuple[Where, str]]:
        for name, left in self._left.items():
            if left:
                total = len(self._turn.script[name])
                message = f"`{name}` used {total - len(left)} of the {total} scripted for it."
                yield ("script", name, left[0][0]), message
        places: list[tuple[Where, str]] = [(("edits", name), name) for name in self._turn.edits]
        places += [(("reject", index), name) for index, name in enumerate(self._turn.reject)]
        for where, name in places:
            if name not in self._decided:
                yield where, f"No approval was asked for `{name}`."

    def _take(self, at: Execution, *keys: str) -> tuple[Where, Scripted | None]:
        """The node's next item of one of those kinds."""
        left = self._left.get(name := name_of(at.key), deque())
        for position, (index, item) in enumerate(left):
            if item.model_fields_set.intersection(keys):
                del left[position]
                return ("script", name, index), item
        return (), None

    def _loaded(self, where: Where, formula: str, faces: tuple[int, ...]) -> Outcome:
        dice = _LoadedDice(faces)
        outcome = rolled(formula, dice)
        if outcome.value["rolls"] != list(faces):
            self.faults.append((where, message := f"{formula} cannot fall as {list(faces)}."))
            raise CallsheetError("test.invalid_dice", message)
        return outcome


class _LoadedDice(Random):
    def __init__(self, faces: tuple[int, ...]) -> None:
        super().__init__(0)
        self._faces = iter(faces)

    def randint(self, a: int, b: int) -> int:
        return min(next(self._faces, a), b)


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
