"""What a `Host` does with stored runs and with the store itself: undo, thin out, copy."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from os import PathLike
from pathlib import Path

from callsheet.core import facts
from callsheet.core.errors import UsageError
from callsheet.core.events import Event, Fact
from callsheet.core.inputs import memory_key
from callsheet.core.ports import RetractableChats
from callsheet.core.records import Record
from callsheet.engine.fold import fold, replay
from callsheet.engine.rollbacks import rollback
from callsheet.engine.state import RunState, checkpoint_id
from callsheet.host.base import HostBase
from callsheet.host.views.points import standing_at
from callsheet.store.amendments import run_busy
from callsheet.store.backups import back_up
from callsheet.store.pruning import Pruned
from callsheet.store.store import STORE_FILE

_DAY_SECONDS = 86_400


class RolledBack(Record, frozen=True, omit_defaults=False):
    run_id: str
    restored: list[str]
    removed: list[str]
    checkpoint_id: str | None
    """The one that it made. None if no file had to change."""
    reopened: list[str]
    """The nodes whose conversations will start afresh."""
    reply_taken_back: bool


class Upkeep(HostBase):
    async def rollback(
        self, run: str, to: str | int = "end", *, take_back_reply: bool = False
    ) -> RolledBack:
        """Put the files back as they were at a point: for a node, as it left them.

        The chat is left alone, unless `take_back_reply` is set.
        """
        info = await self._store.runs.find(run)
        if info.status == "running":
            raise run_busy(info.run_id)
        events = await self.events(info.run_id)
        state = await asyncio.to_thread(replay, events)
        files, _ = await asyncio.to_thread(standing_at, events, to, "after")
        decided = rollback(state, str(to), files)
        if take_back_reply:
            await self._take_back(state, events)
        if decided:
            await self._amend(state, decided)
        changed = next((f.files for f in decided if isinstance(f, facts.RollbackCompleted)), {})
        return RolledBack(
            info.run_id,
            [path for path, text in changed.items() if text is not None],
            [path for path, text in changed.items() if text is None],
            checkpoint_id(state.checkpoints) if changed else None,
            [fact.node_id for fact in decided if isinstance(fact, facts.ContextReopened)],
            take_back_reply,
        )

    async def prune(
        self, *, older_than: float = 30, keep: int = 100, dry_run: bool = False
    ) -> Pruned:
        """Remove ended runs that are both `older_than` days old and not among the newest `keep`."""
        if not (older_than >= 0 and 0 <= keep < 2**62):
            message = "The age in days and the count of runs to keep must be numbers from 0 up."
            raise UsageError("call.invalid_option", message)
        idle_since = time.time() - older_than * _DAY_SECONDS
        return await self._store.pruner(dry_run).prune(idle_since, keep)

    async def backup(self, file: str | PathLike[str]) -> int:
        """Copy the store to a new file, even while runs are active. Returns its size in bytes."""
        if self._services.store_settings:
            message = "This store is in PostgreSQL. Back it up with pg_dump."
            raise UsageError("backup.not_sqlite", message)
        if not (self.home / STORE_FILE).exists():
            # A mistyped home would otherwise give an empty backup that passes for a real one.
            raise UsageError("backup.no_store", f"There is no store in {self.home} to back up.")
        return await asyncio.to_thread(back_up, self._store.path, Path(file))

    async def copy_store(self) -> dict[str, int]:
        """Copy the home folder's SQLite store into the configured one. Counts the rows by table."""
        if not (settings := self._services.store_settings):
            message = "There is no PostgreSQL to copy to. Add `store` to config.yaml."
            raise UsageError("store.not_configured", message)
        if not (source := self.home / STORE_FILE).exists():
            raise UsageError("store.not_found", f"There is no store in {self.home} to copy.")
        async with aclosing(settings.database()) as target:
            from callsheet.store.postgres.copying import copy_store

            return await asyncio.to_thread(copy_store, source, target.server)

    async def _amend(
        self, state: RunState, decided: Sequence[Fact], forgetting: Sequence[str] = ()
    ) -> None:
        now = time.time()
        events = [Event(seq, state.run_id, now, f) for seq, f in enumerate(decided, state.seq + 1)]
        await self._store.amendments.append(events, forgetting)
        for event in events:
            fold(state, event)

    async def _take_back(self, state: RunState, events: Sequence[Event]) -> None:
        chats, chat, saved = self._services.chats, state.created.chat, _reply_of(state, events)
        assert chat and saved.message_id is not None and saved.cursor is not None
        if not isinstance(chats, RetractableChats):
            message = "This host's chat store has no `take_back`, so the reply stays."
            raise UsageError("chat.cannot_take_back", message)
        async with self._services.hold_chat(state.created.workspace_id):
            await self._amend(state, [facts.TakeBackRequested(saved.commit_id)])
            if not await chats.take_back(chat.info.stable_id, saved.message_id, saved.cursor):
                await self._amend(state, [facts.TakeBackRefused(saved.commit_id)])
                message = "The chat has changed since the reply was saved, so nothing was undone."
                raise UsageError("chat.cursor_conflict", message)
            # The next swipe may get the same id, and must not inherit this one's memory.
            taken = facts.ReplyTakenBack(saved.commit_id, saved.message_id)
            await self._amend(state, [taken], [memory_key(saved.message_id)])


def _reply_of(state: RunState, events: Sequence[Event]) -> facts.RunCommitted:
    """The run's last commit, if what it saved can be taken back."""
    commits = [e.fact for e in events if isinstance(e.fact, facts.RunCommitted)]
    # A fork's journal begins with its parent's, whose reply is not the fork's to take back.
    if not state.commits or state.commits[-1].message_id is None:
        reason = "saved no reply to a chat"
    elif any(isinstance(event.fact, facts.ReplyTakenBack) for event in events):
        reason = "has had its reply taken back already"
    elif state.status in ("running", "waiting"):
        reason = "has not ended, and may save again. Cancel it first"
    elif state.created.scene.generation_type == "continue":
        reason = "continued an earlier reply, which would be lost with it"
    else:
        return commits[-1]
    raise UsageError("chat.cannot_take_back", f"Nothing was undone: {state.run_id} {reason}.")
