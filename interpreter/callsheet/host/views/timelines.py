"""A run as a person follows it: its plan, its figures, and what happened, one entry at a time.

It is folded as the journal grows, so looking again costs only the events that are new.
"""

import time
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from callsheet.compiler.graph import Node
from callsheet.compiler.script_names import name_of
from callsheet.core import facts
from callsheet.core.errors import UsageError
from callsheet.core.events import Event
from callsheet.core.model import Message, Reasoning, Text, ToolCall, ToolResult, Usage
from callsheet.core.paths import is_read_only
from callsheet.core.records import JsonObject, Record
from callsheet.core.tokens import message_tokens
from callsheet.engine.fold import fold, replay
from callsheet.host.runs import RunResult
from callsheet.host.views.moments import Kind, Saying, as_text, deed, gist, saying
from callsheet.host.views.outlines import Box, Outline, label_of
from callsheet.host.views.reports import Report
from callsheet.store.runs import RunInfo

_EXCERPT_CHARS = 280
_TROUBLE = ("setback", "recovery", "error")


class Entry(Record, frozen=True):
    seq: int
    seconds: float
    """On the run's own clock."""
    node_id: str
    step: str
    kind: Kind
    headline: str
    text: str
    """Cut short, if the entry has a detail."""
    has_detail: bool = False
    is_open: bool = False
    """A turn with no answer yet."""
    is_aside: bool = False
    """It is not of the step that began last, so it needs its step's name."""
    usage: Usage | None = None
    cost: float | None = None


class Passage(Record, frozen=True):
    label: str
    text: str


class Detail(Record, frozen=True, omit_defaults=False):
    components: list[facts.ComponentUse]
    """One that was left out has no tokens, and a note that says why."""
    sent: list[Passage]
    received: list[Passage]


class View(Record, frozen=True, omit_defaults=False):
    run: RunInfo
    result: RunResult
    seq: int
    state: JsonObject
    inputs: JsonObject
    input_schemas: dict[str, JsonObject]
    nodes: list[Box]
    asking: list[int]
    """The events that asked a person, and have no answer yet."""
    editable: list[str]
    """The files that an approval may change, those of the reply first."""
    checkpoints: int
    entries: list[Entry]
    earlier: int
    """How many more entries come before these."""
    troubles: int


class _Turn(Struct):
    components: list[facts.ComponentUse]
    messages: list[Message]
    """The conversation's own list, which only grows."""
    opening: int
    length: int
    reply: Message | None = None

    def detail(self) -> Detail:
        since = sum(map(message_tokens, self.messages[self.opening : self.length]))
        later = [facts.ComponentUse("EarlierTurns", since)] if since else []
        sent = [each for message in self.messages[: self.length] for each in _passages(message)]
        return Detail(self.components + later, sent, [*_passages(self.reply)] if self.reply else [])


class _Call(Struct):
    args: object
    outcome: str
    seconds: float | None = None
    """How long a tool from outside the run took."""

    def detail(self) -> Detail:
        args = self.args if isinstance(self.args, dict) else {"arguments": self.args}
        sent = [Passage(name, as_text(value)) for name, value in args.items()]
        took = [] if self.seconds is None else [Passage("took", f"{self.seconds:.2f} s")]
        return Detail([], sent, [Passage("result", self.outcome), *took])


class Timeline:
    def __init__(self, first: Event) -> None:
        self._state, self._report = replay([first]), Report([first])
        self._entries: dict[int, Entry] = {}
        self._details: dict[int, _Turn | _Call] = {}
        self._started: dict[str, Node] = {}
        self._components: dict[str, list[facts.ComponentUse]] = {}
        self._left_out: dict[str, list[facts.ComponentUse]] = {}
        self._latest_step = ""
        self._asked: dict[str, tuple[int, _Turn]] = {}
        self._calls_began: dict[str, float] = {}

    @property
    def seq(self) -> int:
        return self._state.seq

    def extend(self, events: Sequence[Event]) -> None:
        """Those that it has already are passed over, so readers may overlap."""
        for event in events:
            if event.seq > self.seq:
                self._add(event)

    def view(self, run: RunInfo, last: int, node: str | None, only_trouble: bool) -> View:
        state, result = self._state, RunResult.of(self._state)
        if result.status not in facts.ENDED and run.status in ("interrupted", "queued"):
            result = replace(result, status=run.status)
        elif result.status == "running":
            seconds = result.usage.seconds + max(time.time() - state.time, 0.0)
            result = replace(result, usage=replace(result.usage, seconds=seconds))
        entries = list(self._entries.values())
        if node is not None:
            entries = [each for each in entries if name_of(each.node_id) == node]
        troubles = [each for each in entries if each.kind in _TROUBLE]
        entries = troubles if only_trouble else entries
        shown = [
            replace(e, is_aside=bool(e.node_id)) if only_trouble else e for e in entries[-last:]
        ]
        own = sorted(path for path in state.workspace.files if not is_read_only(path))
        reply = [each.path for each in state.plan.profile.artifacts if each.path in own]
        return View(
            replace(run, status=result.status),
            result,
            state.seq,
            state.values,
            state.created.inputs,
            state.plan.plan.inputs,
            Outline(state, self._started, result.status).inside([self._report.total]),
            [at.awaiting for at in state.active.values() if at.awaiting],
            list(dict.fromkeys(reply + own)),
            state.checkpoints,
            shown,
            max(len(entries) - last, 0),
            len(troubles),
        )

    def detail(self, seq: int) -> Detail:
        if seq not in self._details:
            message = f"Event {seq} is neither a model turn nor a tool call."
            raise UsageError("timeline.not_found", message)
        return self._details[seq].detail()

    def _add(self, event: Event) -> None:
        fact = event.fact
        key = fact.node_id if isinstance(fact, facts.NodeFact) else ""
        # A worker takes even a new run over, which is no news.
        is_first_taken = type(fact) is facts.RunResumed and not self._started
        said = None if fact.level == "debug" or is_first_taken else saying(fact)
        if isinstance(fact, facts.ToolCallCompleted | facts.ToolCallFailed):
            said = self._called(event, fact, said)
        fold(self._state, event)
        row = self._report.add(event)
        match fact:
            case facts.PlanNodeStarted():
                self._started[key] = self._state.active[key].node
            case facts.ToolCallStarted():
                self._calls_began[key] = event.time
            case facts.RunResumed() | facts.RunForked():
                self._calls_began.clear()
            case facts.ContextAssembled():
                self._components[key] = [*fact.components, *self._left_out.pop(key, [])]
            case facts.ContextComponentSkipped():
                left_out = facts.ComponentUse(fact.component, 0, fact.reason)
                self._left_out.setdefault(key, []).append(left_out)
            case facts.ModelRequestCreated():
                talk = self._state.active[key].conversation
                assert talk
                turn = _Turn(self._components[key], talk.messages, talk.opening, len(talk.messages))
                self._details[event.seq], self._asked[key] = turn, (event.seq, turn)
            case facts.ModelCompleted() | facts.ModelFailed():
                price = row.model.price if row and row.model else None
                self._answered(fact, price.of(fact.usage) if price and fact.usage else None)
        if said:
            has_detail = event.seq in self._details
            self._latest_step = key if said.kind == "step" else self._latest_step
            self._entries[event.seq] = Entry(
                event.seq,
                round(self._state.elapsed, 3),
                key,
                label_of(key, row.title if row else ""),
                said.kind,
                said.headline,
                _excerpt(said.text) if has_detail else said.text,
                has_detail,
                is_open=said.kind == "turn",
                is_aside=key not in ("", self._latest_step),
            )

    def _called(
        self,
        event: Event,
        fact: facts.ToolCallCompleted | facts.ToolCallFailed,
        failure: Saying | None,
    ) -> Saying:
        """Before the fold, which drops the call. Its arguments are whole only there."""
        calls = self._state.active[fact.node_id].calls
        args = calls[0].args if calls else {}
        began = self._calls_began.pop(fact.node_id, None)
        seconds = None if began is None else max(event.time - began, 0.0)
        if isinstance(fact, facts.ToolCallCompleted):
            self._details[event.seq] = _Call(args, fact.text, seconds)
            return Saying("tool", deed(fact.tool, args))
        assert failure
        self._details[event.seq] = _Call(args, failure.text, seconds)
        return failure

    def _answered(self, fact: facts.ModelCompleted | facts.ModelFailed, cost: float | None) -> None:
        seq, turn = self._asked.pop(fact.node_id)
        turn.reply = fact.message if isinstance(fact, facts.ModelCompleted) else None
        text = _excerpt(gist(turn.reply.text)) if turn.reply else ""
        entry = self._entries[seq]
        self._entries[seq] = replace(entry, is_open=False, text=text, usage=fact.usage, cost=cost)


def _passages(message: Message) -> Iterator[Passage]:
    """A provider's native data is never shown."""
    for part in message.parts:
        match part:
            case Text(text=text) if text:
                yield Passage(message.role, text)
            case Reasoning():
                yield Passage("thinking", part.text)
            case ToolCall():
                yield Passage(f"calls {part.name}", part.arguments)
            case ToolResult():
                yield Passage(f"result of {part.name}", part.text)


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARS else f"{text[:_EXCERPT_CHARS].rstrip()}…"
