"""One turn that uses every part of the engine, and what it must come to however it is disturbed."""

import re
import shutil
from collections import Counter
from pathlib import Path

import callsheet
from callsheet import ChatInfo, ChatMessage, SavedReply
from tests.host.plans import sql
from tests.support import on_postgres
from tests.support.model import FINISH, call, text_of, write

PLAN = callsheet.compile(Path(__file__).parent / "pack")
EDITS = {"plan/approved.md": "By a person."}

# Writes append, so that one made twice would show.
ROUNDS = {
    "setting": ["A quay."],
    "left": ["Rain."],
    "right": ["Gulls. " * 2000],
    "draft": [
        call("agent.delegate", profileId="scribe", task="<task_1>") + call("agent.await"),
        write("The reply.", mode="append") + FINISH,
    ],
    "task_1": [
        write("A note.", "persist/notes.md", mode="append") + call("task.return", result="Ok.")
    ],
    "review": [{"gain": 3}],
    "judge": [{"gain": 1}],
}


def node_of(text):
    return re.findall(f"<({'|'.join(ROUNDS)})>", text)[-1]


def answer(request):
    answered = sum("tool_calls" in message for message in request["messages"])
    return ROUNDS[node_of(text_of(request))][answered]


class OwnChats:
    """A host's own store of one chat. `boundary` is told before and after each change."""

    def __init__(self):
        self.messages, self.saved, self.offers = [], {}, 0
        self.boundary = lambda side: None

    async def open(self, name):
        turns = sum(message.role == "user" for message in self.messages)
        return ChatInfo(name, str(len(self.messages)), len(self.messages), turns)

    async def read(self, stable_id, start, stop):
        return self.messages[start:stop]

    async def add(self, stable_id, role, name, text):
        self.boundary("before")
        self.messages.append(ChatMessage(str(len(self.messages)), role, text, name))
        self.boundary("after")

    async def save_reply(self, stable_id, reply):
        self.boundary("before")
        self.offers += 1
        if reply.commit_id not in self.saved:
            if reply.cursor != str(len(self.messages)):
                return None
            name = str(len(self.messages))
            self.messages.append(ChatMessage(name, "assistant", reply.text, reply.name))
            self.saved[reply.commit_id] = SavedReply(name, str(len(self.messages)))
        self.boundary("after")
        return self.saved[reply.commit_id]


class Turn:
    """A turn in a home of its own. It can be sent to another process.

    Its model is named after the home, so a dead process's last request is never another turn's.
    """

    def __init__(self, home, model, chats=None, after=None):
        self.home, self.chats = home, chats
        self.config = model.config(modelId=str(home))
        self.number = after.number + 1 if after else 1
        if after:
            shutil.copytree(after.home, home)
            if on_postgres.is_on():
                on_postgres.clone(after.home, home)

    def host(self):
        return callsheet.Host(self.home, config=self.config, chats=self.chats)

    async def messages(self, host):
        if self.chats:
            return self.chats.messages
        return await host.chat_messages("c", 100) if await host.list_chats() else []

    async def take(self, host, published=None, approve=True):
        """Take the turn from wherever it stands, as a person would."""
        if len(await host.runs()) == self.number:
            run = await host.resume("last")
        else:
            is_said = len(await self.messages(host)) == 2 * self.number - 1
            run = await host.start(PLAN, chat="c", message=None if is_said else "Hi.")
        while True:
            async for event in run.events():
                if published is not None:
                    published[event.seq] = event
            if (result := await run.result()).status != "waiting" or not approve:
                return result
            run = await host.approve(run.id, edits=EDITS)

    async def play(self, **options):
        async with self.host() as host:
            return await self.take(host, **options)

    async def journal(self, host):
        return await host.events("last") if len(await host.runs()) == self.number else []

    async def outcome(self, host):
        result, events = await host.result("last"), await host.events("last")
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert on_postgres.is_on() or sql(self, "PRAGMA integrity_check") == [("ok",)]
        types = Counter(event.type for event in events)
        for each in ("run_resumed", "model_request_created", "model_failed", "status_changed"):
            del types[each]
        memos = sql(self, "SELECT substr(key, 1, 6), version, value FROM memos")
        return {
            "result": (result.status, result.reply, result.outputs, result.error),
            "runs": [run.status for run in await host.runs()],
            "chat": [(message.role, message.text) for message in await self.messages(host)],
            "files": await host.files("last"),
            "state": await host.state("last"),
            "cache and memory": sorted(memos),
            "events": types,
        }

    def prompts(self, model):
        return Counter(text_of(r) for r in model.requests if r["model"] == str(self.home))


def unanswered(events):
    """The nodes whose request is in the journal without an outcome."""
    balance = Counter()
    for event in events:
        if event.type in ("model_request_created", "model_completed", "model_failed"):
            node = re.sub(r".*/|#.*", "", event.payload["nodeId"])
            balance[node] += 1 if event.type == "model_request_created" else -1
    return +balance


class Undisturbed:
    @classmethod
    async def of(cls, turn, model):
        self = cls()
        self.turn, self.model = turn, model
        async with turn.host() as host:
            await turn.take(host)
            self.outcome = await turn.outcome(host)
        self.prompts = turn.prompts(model)
        assert self.outcome["result"] == (
            "completed",
            "The reply.",
            {"trust": 50 + 7 * turn.number},
            None,
        )
        assert self.outcome["chat"] == [("user", "Hi."), ("assistant", "The reply.")] * turn.number
        assert self.outcome["files"]["persist/notes.md"] == "A note." * turn.number
        assert self.outcome["events"]["cache_hit"] == (turn.number > 1)
        return self

    async def recover(self, turn, published=None):
        """Finish the turn in a new host, and hold it to this one. Returns the journal as found."""
        async with turn.host() as host:
            found = await turn.journal(host)
            assert "running" not in [run.status for run in await host.runs()]
            assert all(event in found for event in (published or {}).values())
            asked = Counter(map(node_of, turn.prompts(self.model).elements()))
            assert asked.total() <= sum(event.type == "model_request_created" for event in found)
            await turn.take(host)
            await self.check(turn, host, found)
        return found

    async def check(self, turn, host, found):
        assert await turn.outcome(host) == self.outcome
        assert (await host.events("last"))[: len(found)] == found
        prompts = turn.prompts(self.model)
        assert prompts.keys() == self.prompts.keys()
        assert Counter(map(node_of, (prompts - self.prompts).elements())) <= unanswered(found)
