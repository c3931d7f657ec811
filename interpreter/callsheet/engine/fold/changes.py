"""Changes to the workspace, to `state` and to the chat, and how a skipped node's are undone."""

from collections.abc import Iterator

from callsheet.compiler.graph import FileScope
from callsheet.core import facts
from callsheet.core.paths import root_of
from callsheet.engine.fold.table import Transitions
from callsheet.engine.state import Commit, Execution, Footprint, RunState, Touched
from callsheet.engine.threads import marks_of
from callsheet.workspace.artifacts import assemble

on = Transitions()


@on(facts.WorkspaceFileWritten, facts.WorkspacePatchApplied)
def _file_changed(state: RunState, at: Execution, change: facts.FileChange) -> None:
    workspace, path, talk = state.workspace, change.path, at.conversation
    replaces = isinstance(change, facts.WorkspaceFileWritten) and change.mode == "replace"
    before = workspace.files.get(path)
    sent_whole = before is None or replaces
    knew_it = talk is not None and before is not None and talk.sight.knows(path, before)
    _apply(state, at, change)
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
    _apply(state, at, facts.WorkspaceFileWritten(at.key, path, "replace", text))
    if not (seen := at.grant.visible).covers(path):
        wider = FileScope(roots=(*seen.roots, root_of(path)), globs=(*seen.globs, path))
        at.grant = at.grant.model_copy(update={"visible": wider})


def _apply(state: RunState, at: Execution, change: facts.FileChange) -> None:
    workspace, path = state.workspace, change.path
    for footprint in _footprints(at):
        if (touched := footprint.files.get(path)) is None:
            touched = footprint.files[path] = Touched(workspace.text(path))
        elif (file := workspace.files.get(path)) and file.version != touched.version:
            touched.is_shared = True
        touched.version = workspace.version + 1
        touched.changes.append(change)
    workspace.apply(change)


@on(facts.WorkspaceFileEdited)
def _file_edited(state: RunState, _: Execution, fact: facts.WorkspaceFileEdited) -> None:
    put_by_person(state, fact.path, fact.content)


def put_by_person(state: RunState, path: str, text: str | None) -> None:
    state.workspace.restore(path, text)
    # A person's edit is no node's to undo.
    for at in state.active.values():
        if at.footprint and (touched := at.footprint.files.get(path)):
            touched.before, touched.version = text, state.workspace.version
            touched.is_shared = False
            if not touched.is_appended_to:
                # What is cached of a file that the node wrote is the text as it was corrected.
                touched.changes.append(facts.WorkspaceFileWritten("", path, "replace", text or ""))


@on(facts.StateChanged)
def _state_changed(state: RunState, at: Execution, fact: facts.StateChanged) -> None:
    for footprint in _footprints(at):
        footprint.state = {name: state.values[name] for name in fact.values} | footprint.state
    state.values |= fact.values


def undo(state: RunState, at: Execution) -> None:
    own, *around = _footprints(at)
    workspace = state.workspace
    for path, touched in own.files.items():
        # A file that a concurrent node has changed meanwhile holds that node's work too.
        file = workspace.files.get(path)
        if file is None or file.version != touched.version or touched.is_shared:
            continue
        workspace.restore(path, touched.before)
        undone = set(map(id, touched.changes))
        for footprint in around:
            outer = footprint.files[path]
            outer.version = workspace.version
            outer.changes = [change for change in outer.changes if id(change) not in undone]
            if not outer.changes:
                del footprint.files[path]
    state.values |= own.state
    # A node forgets a change only if those within it have, since they may yet be undone.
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
