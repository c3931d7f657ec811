"""For a client that keeps its own chat, a run marks its reply, and says when that is final."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from callsheet.compiler.graph import GroupNode, ModelNode, Node, ToolNode
from callsheet.core.events import Fact
from callsheet.core.facts import ReplyFinal
from callsheet.core.ports import Memo
from callsheet.core.threads import mark_prefix
from callsheet.core.tools import COMMIT
from callsheet.engine.state import RunState
from callsheet.workspace.artifacts import Assembly

_SPEAKER = re.compile(r"[^:\n]{1,64}:(?=\s*\S)")


def marks_of(state: RunState, reply: Assembly) -> Iterator[Memo]:
    """One for each form in which the reply may come back."""
    if (thread := state.created.thread) is None or not state.remembers:
        return
    forms = {reply.shown: reply.body, reply.body: reply.body}
    if named := _SPEAKER.match(reply.shown):
        # SillyTavern takes the character's name off the front of what it is given.
        forms[reply.shown[named.end() :]] = reply.body.removeprefix(named[0]).lstrip()
    if thread.continued:
        old_shown, old_body = thread.continued
        forms[old_shown + reply.shown] = f"{old_body} {reply.body}"
    for shown, body in forms.items():
        prefix = mark_prefix(shown)
        mark = replace(thread.mark, body=None if mark_prefix(body) == prefix else body)
        yield Memo(prefix + mark.reply_id, mark)


def announce_final(state: RunState) -> list[Fact]:
    if state.created.thread is None or not state.commits or state.is_reply_final:
        return []
    ahead = state.plan.in_order(tuple(_still_to_run(state)))
    acting = (node for node in ahead if isinstance(node, ModelNode | ToolNode))
    return [] if any(COMMIT in node.grant.tools for node in acting) else [ReplyFinal()]


def _still_to_run(state: RunState) -> Iterator[Node]:
    for at in state.active.values():
        yield from at.pending
        node = at.node
        if isinstance(node, GroupNode):
            if node.repeat or node.for_each:
                yield node
        elif node.kind != "plan" or at.inner is None:
            yield node
