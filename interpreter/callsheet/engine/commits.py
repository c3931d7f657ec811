"""The committer: the one way from a workspace to a chat."""

import re

from msgspec.structs import replace

from callsheet.compiler.graph import IMPLICIT_COMMIT
from callsheet.core.chat import ChatMessage, Reply, SavedReply
from callsheet.core.errors import CallsheetError
from callsheet.core.events import Fact, iso_time
from callsheet.core.facts import (
    ArtifactAssembled,
    CommitRequested,
    RunCommitted,
    ToolCallCompleted,
)
from callsheet.core.inputs import memory_key
from callsheet.core.paths import PERSIST_ROOT
from callsheet.core.ports import ChatStore, Memo
from callsheet.core.records import JsonObject
from callsheet.core.tools import COMMIT
from callsheet.engine.conversation import Call
from callsheet.engine.fields import remember
from callsheet.engine.state import Execution, RunState, checkpoint_id
from callsheet.workspace.artifacts import Assembly, assemble, require_complete

# A space already; Chinese or Japanese, or their punctuation; or a closing mark that comes second.
_NEEDS_NO_SPACE = r"[\s\u3000-\u9fff\uff00-\uffef]|.[.,;:!?)…]"
# SillyTavern's names for the providers of our connections.
_SOURCES = {
    "anthropic": "claude",
    "gemini": "makersuite",
    "openai": "openai",
    "openrouter": "openrouter",
}


def commit(state: RunState, at: Execution, call: Call) -> list[Fact]:
    assembly = _assembled(state)
    require_complete(assembly, state.plan.profile.artifacts)
    intent = CommitRequested(at.key, _next_id(state, "commit"))
    assembled = ArtifactAssembled(at.key, _next_id(state, "artifacts"), assembly.listing)
    return [assembled, intent] if state.saves else [assembled, *_done(state, intent, None)]


def commit_inherited(state: RunState) -> list[Fact]:
    """A fork from after a commit first saves that reply as its own. No node asks for this."""
    is_unsaved = state.saves and state.commits and state.commits[-1].cursor is None
    return [CommitRequested("", _next_id(state, "commit"))] if is_unsaved else []


async def save(state: RunState, intent: CommitRequested, chats: ChatStore) -> list[Fact]:
    chat, destination = state.created.chat, state.destination
    assert chat and destination
    assembly = _assembled(state) if intent.node_id else state.commits[-1].assembly
    earlier = state.commits[-1].cursor if state.commits else None
    text, shown = _texts(assembly, chat.continued)
    reply = Reply(
        intent.commit_id,
        destination.cursor if earlier is None else earlier,
        destination.placement if earlier is None else "update",
        state.created.scene.char,
        text,
        _extra(state, intent, assembly) | ({"display_text": shown} if shown != text else {}),
        iso_time(state.started),
        state.run_id,
    )
    saved = await chats.save_reply(chat.info.stable_id, reply)
    if saved is None:
        raise CallsheetError(
            "chat.cursor_conflict",
            f"The chat `{chat.name}` changed during the run, so the reply was not saved. "
            "It is still in the run's workspace.",
            fixer="user",
            retryable=True,
        )
    return _done(state, intent, saved)


def promoted_memory(state: RunState) -> list[Memo]:
    """What a completed run hands on: to its own reply, or else to the one it started from."""
    chat, before = state.created.chat, state.created.memory
    if not (state.remembers and state.plan.plan.commit):
        return []
    memory = remember(state.plan.state_fields, before, state.values)
    memory = replace(memory, files=state.workspace.under(PERSIST_ROOT), variables=state.variables)
    if thread := state.created.thread:
        return [Memo(memory_key(thread.mark.reply_id), memory)] if state.commits else []
    assert chat
    if state.commits and (message_id := state.commits[-1].message_id) is not None:
        # Even if empty: a background run's notes on this reply must not reach its swipes.
        return [Memo(memory_key(message_id), memory)]
    is_changed = (memory.files, state.values) != (before.files, state.created.state)
    if state.plan.profile.run.presentation == "background" and is_changed:
        return [Memo(chat.memory_key, memory, chat.memory_version)]
    return []


def reply_of(state: RunState) -> str | None:
    if state.commits:
        return state.commits[-1].assembly.shown
    is_returned = state.status == "completed" and not state.plan.plan.commit
    return (_assembled(state).shown or None) if is_returned else None


def _assembled(state: RunState) -> Assembly:
    return assemble(state.plan.profile.artifacts, state.workspace)


def _next_id(state: RunState, kind: str) -> str:
    return f"{kind}_{state.run_id.removeprefix('run_')}_{len(state.commits) + 1}"


def _done(state: RunState, intent: CommitRequested, saved: SavedReply | None) -> list[Fact]:
    at = state.active[intent.node_id]
    where = (saved.message_id, saved.cursor) if saved else ()
    if at is state.root:
        return [RunCommitted(at.key, intent.commit_id, *where)]
    # The text is journaled again only where an expression could read it.
    is_readable = at.conversation is None and at.node.id != IMPLICIT_COMMIT
    value = {"text": _assembled(state).shown} if is_readable else None
    return [
        RunCommitted(at.key, intent.commit_id, *where),
        ToolCallCompleted(at.key, COMMIT, at.calls[0].id, "Committed.", value),
    ]


def _extra(state: RunState, intent: CommitRequested, assembly: Assembly) -> JsonObject:
    assert state.created.chat
    artifacts = [
        {"id": listed.id, "path": listed.path, "target": listed.target, "sha256": listed.sha256}
        | ({"text": text} if listed.target == "extra" else {})
        for listed, (_, text) in zip(assembly.listing, assembly.parts, strict=True)
        if listed.target != "hidden"
    ]
    agent = {
        "runId": state.run_id,
        "workspaceId": state.created.workspace_id,
        "stableChatId": state.created.chat.info.stable_id,
        "checkpointId": checkpoint_id(state.checkpoints),
        "profileId": state.plan.profile_id,
        "commitId": intent.commit_id,
        "artifactSetId": _next_id(state, "artifacts"),
        "artifacts": artifacts,
    }
    return {**_author(state, assembly), "tauritavern": {"agent": agent}}


def _author(state: RunState, assembly: Assembly) -> JsonObject:
    """The model that wrote the message's text, or failing that one that wrote another file."""
    paths = [artifact.path for artifact, _ in assembly.parts if artifact.target == "messageBody"]
    for path in [*paths, *reversed(state.writers)]:
        if model := state.created.models.get(state.writers.get(path, "")):
            return {"api": _SOURCES.get(model.connection, "custom"), "model": model.model_id}
    return {}


def _texts(assembly: Assembly, old: ChatMessage | None) -> tuple[str, str]:
    """The message's text, and what a reader is shown."""
    if old is None:
        return assembly.body, assembly.shown
    text = _continuing(old.text, assembly.body)
    if assembly.shown == assembly.body:
        # Nothing new is displayed, so what stood around the old text stays around the whole.
        if old.text and old.text in old.display:
            return text, old.display.replace(old.text, text, 1)
        return text, _continuing(old.display or old.text, assembly.body)
    parts = list(assembly.parts)
    for index, (artifact, new) in enumerate(parts):
        if artifact.target == "messageBody":
            parts[index] = artifact, _continuing(old.text, new)
            return text, Assembly(tuple(parts)).shown
    return text, f"{text}\n\n{assembly.shown}"


def _continuing(old: str, new: str) -> str:
    """Models seldom begin with the space that a language with spaces needs there."""
    is_joined = re.search(_NEEDS_NO_SPACE, old[-1:] + new[:1])
    return f"{old} {new}" if old and new and not is_joined else old + new
