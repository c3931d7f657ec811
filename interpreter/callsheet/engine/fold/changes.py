"""Changes to the workspace, to `state` and to the chat, and how a skipped node's are undone."""

from collections.abc import Iterator

from callsheet.compiler.graph import FileScope
from callsheet.core import facts
from callsheet.core.paths import root_of
from callsheet.engine.fold.table import Transitions
from callsheet.engine.state import Commit, Execution, Footprint, RunState
from callsheet.engine.threads import marks_of
from callsheet.workspace.artifacts import assemble

on = Transitions()


@on(facts.WorkspaceFileWritten, facts.WorkspacePatchApplied)
def _file_changed(state: RunState, at: Execution, change: facts.FileChange) -> None:
    workspace, path, talk = state.workspace, change.path, at.conversation
    mode = change.mode if isinstance(change, facts.WorkspaceFileWritten) else "patch"
    before = workspace.files.get(path)
    sent_whole = before is None or mode == "replace"
    knew_it = talk is not None and before is not None and talk.sight.knows(path, before)
    _note_change(state, at, path, is_append=mode == "append")
    workspace.apply(change)
    at.written.add(path)
    if at.parent and at.is_subagent:
        at.parent.written.add(path)
    if talk is None:
        return
    state.writers[path] = at.role
    if sent_whole or knew_it:
        talk.sight.see(path, workspace.files[path])
    if sent_whole:
        at.to_hydrate.pop(path, None)
    elif at.rounds <= at.profile.run.hydrate_rounds and at.grant.visible.covers(path):
        at.to_hydrate[path] = None


def keep_result(state: RunState, at: Execution, path: str, text: str) -> None:
    """The node that called may read it, however few files it sees otherwise."""
    _note_change(state, at, path, is_append=False)
    state.workspace.restore(path, text)
    if not (seen := at.grant.visible).covers(path):
        wider = FileScope(roots=(*seen.roots, root_of(path)), globs=(*seen.globs, path))
        at.grant = at.grant.model_copy(update={"visible": wider})


def _note_change(state: RunState, at: Execution, path: str, *, is_append: bool) -> None:
    for footprint in _footprints(at):
        if path not in footprint.files:
            footprint.files[path] = state.workspace.text(path)
        footprint.versions[path] = state.workspace.version + 1
        if not is_append:
            footprint.rewritten.add(path)


@on(facts.WorkspaceFileEdited)
def _file_edited(state: RunState, _: Execution, fact: facts.WorkspaceFileEdited) -> None:
    put_by_person(state, fact.path, fact.content)


def put_by_person(state: RunState, path: str, text: str | None) -> None:
    state.workspace.restore(path, text)
    # A person's edit is no node's to undo.
    for at in state.active.values():
        if at.footprint and path in at.footprint.files:
            at.footprint.files[path] = text


@on(facts.StateChanged)
def _state_changed(state: RunState, at: Execution, fact: facts.StateChanged) -> None:
    for footprint in _footprints(at):
        footprint.state = {name: state.values[name] for name in fact.values} | footprint.state
    state.values |= fact.values


def undo(state: RunState, at: Execution) -> None:
    own, *around = _footprints(at)
    workspace = state.workspace
    for path, text in own.files.items():
        # A file that a concurrent node has changed since holds that node's work too.
        if path not in workspace.files or workspace.files[path].version != own.versions[path]:
            continue
        workspace.restore(path, text)
        for footprint in around:
            footprint.versions[path] = workspace.version
        # A node forgets a change only if those within it have, since they may yet be undone.
        for footprint in around:
            if footprint.files[path] != text:
                break
            del footprint.files[path]
            footprint.rewritten.discard(path)
    state.values |= own.state
    for name, value in own.state.items():
        for footprint in around:
            if footprint.state[name] is not value:
                break
            del footprint.state[name]


def _footprints(at: Execution) -> Iterator[Footprint]:
    return (each.footprint for each in at.lineage() if each.footprint is not None)


@on(facts.CheckpointCreated)
def _checkpoint(state: RunState, at: Execution, _: facts.CheckpointCreated) -> None:
    state.checkpoints += 1


@on(facts.CommitRequested)
def _commit_requested(state: RunState, at: Execution, fact: facts.CommitRequested) -> None:
    at.intent, state.is_committing = fact, True


@on(facts.RunCommitted)
def _committed(state: RunState, at: Execution, fact: facts.RunCommitted) -> None:
    state.is_committing = False
    if at is state.root:
        at.intent, assembly = None, state.commits[-1].assembly
    else:
        assembly = assemble(state.plan.profile.artifacts, state.workspace)
    state.commits.append(Commit(assembly, fact.message_id, fact.cursor))
    state.cached += marks_of(state, assembly)


@on(facts.ReplyFinal)
def _reply_final(state: RunState, at: Execution, _: facts.ReplyFinal) -> None:
    state.is_reply_final = True
