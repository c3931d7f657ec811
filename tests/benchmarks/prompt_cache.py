"""Uncached input tokens over 100 turns of a chat at its context limit, beside a sliding window.

The server bills four characters as a token, and serves from its cache the longest prefix that it
has seen before, in whole blocks of 64 tokens. It prints Markdown, and exits with 1 on a miss.
"""

import asyncio
import json
import sys
from os.path import commonprefix
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import httpx

import callsheet
from callsheet.core.tokens import MESSAGE_OVERHEAD, text_tokens

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.model import Answer, ScriptedModel

TURNS = 100
TARGET = 0.5
BLOCK_CHARS = 256
SYSTEM = "You narrate a long story about a tavern by the sea. " * 10
WORDS = ["rain", "door", "lantern", "harbour", "she", "waits", "and", "the", "of", "tide", "key"]


def prose(seed, low, high):
    random = Random(seed)
    return " ".join(random.choices(WORDS, k=random.randint(low, high)))


class CachingServer:
    def __init__(self):
        self.seen, self.turn, self.sent, self.uncached = [], 0, 0, 0

    def __call__(self, request):
        return Answer(prose(f"reply {self.turn}", 60, 220), usage=(self.bill(request), 100))

    def bill(self, request):
        """Tools come before the messages, as with every provider. Returns the prompt's tokens."""
        prompt = json.dumps(request["tools"]) if "tools" in request else ""
        for message in request["messages"]:
            prompt += f"<{message['role']}>{message.get('content') or ''}"
            for call in message.get("tool_calls", ()):
                prompt += call["function"]["name"] + call["function"]["arguments"]
        if "response_format" in request:
            prompt += json.dumps(request["response_format"])
        pairs = ([prompt, old] for old in self.seen[-20:])
        shared = max(map(len, map(commonprefix, pairs)), default=0)
        self.seen.append(prompt)
        self.sent += len(prompt) // 4
        self.uncached += (len(prompt) - shared // BLOCK_CHARS * BLOCK_CHARS) // 4
        return len(prompt) // 4


async def measure(turn, model, warm_up):
    model.otherwise = server = CachingServer()
    for number in range(warm_up + TURNS):
        if number == warm_up:
            server.sent = server.uncached = 0
        server.turn = number
        await turn(prose(number, 10, 80))
    return server


async def sliding(model, budget, warm_up):
    history = []
    async with httpx.AsyncClient() as client:

        async def turn(message):
            history.append({"role": "user", "content": message})
            room, kept = budget - text_tokens(SYSTEM), []
            for each in reversed(history):
                if (room := room - text_tokens(each["content"]) - MESSAGE_OVERHEAD) < 0:
                    break
                kept.insert(0, each)
            body = {"messages": [{"role": "system", "content": SYSTEM}, *kept]}
            reply = await client.post(f"{model.url}/chat/completions", json=body)
            history.append(reply.json()["choices"][0]["message"])

        return await measure(turn, model, warm_up)


async def ours(model, budget, warm_up, overflow):
    components = [{"type": "Text", "text": SYSTEM}, {"type": "ChatHistory", "overflow": overflow}]
    node = {"id": "reply", "prompt": "", "writeTo": "output/main.md"}
    nodes = [node | {"context": {"budget": budget, "components": components}}]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "plan.yaml"
        path.write_text(json.dumps({"kind": "Plan", "id": "chat", "nodes": nodes}))
        plan = callsheet.compile(path)
        async with callsheet.Host(folder, config=model.config()) as host:

            async def turn(message):
                result = await (await host.start(plan, chat="c", message=message)).result()
                assert result.status == "completed", result.error

            return await measure(turn, model, warm_up)


async def main():
    model, worst = ScriptedModel(), 0
    print("| Budget | History | Tokens sent | Uncached | Of the sliding window's |")
    print("| --- | --- | --- | --- | --- |")
    for budget in (4000, 16000):
        warm_up = budget // 200
        rows = {"sliding window": await sliding(model, budget, warm_up)}
        for overflow in ("truncate", "summarize"):
            rows[f"`{overflow}`"] = await ours(model, budget, warm_up, overflow)
        for name, server in rows.items():
            share = server.uncached / rows["sliding window"].uncached
            worst = max(worst, share if name == "`truncate`" else 0)
            print(f"| {budget:,} | {name} | {server.sent:,} | {server.uncached:,} | {share:.2f} |")
    model.close()
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
