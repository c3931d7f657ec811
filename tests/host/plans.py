"""Plans and small helpers that the host's and the store's tests share."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

import callsheet
from tests.support import on_postgres

REPLY = "nodes: [{id: say, prompt: Reply., writeTo: output/main.md}]"
REPLY_THEN_MORE = """
nodes:
  - {id: say, prompt: Reply., writeTo: output/main.md}
  - {id: publish, tool: workspace.commit}
  - {id: more, prompt: Reflect., writeTo: scratch/more.md}
"""


def background(plan):
    return "profileId: {extends: writer, run: {presentation: background}}\n" + plan.strip()


async def asked(held):
    assert await asyncio.to_thread(held.asked.wait, 30)


async def said(stage, chat="c"):
    return [line["mes"] for line in await stage.chat(chat)]


async def refusal(awaitable):
    with pytest.raises(callsheet.CallsheetError) as caught:
        await awaitable
    return caught.value


def sql(stage, statement):
    if on_postgres.is_on():
        return on_postgres.sql(stage.home, statement)
    with closing(sqlite3.connect(stage.home / "store.sqlite")) as database, database:
        return database.execute(statement).fetchall()


def card_file(stage, **fields):
    path = stage.folder / "card.json"
    path.write_text(json.dumps({"name": "Ines", **fields}))
    return path
