"""A frame asks of each component only what it can do, and names prompts and tools that exist."""

from collections.abc import Iterator

from callsheet.compiler.graph import Profile
from callsheet.compiler.open_tools import may_name_a_tool
from callsheet.compiler.rules.subject import Finding, Placed, Subject
from callsheet.compiler.rules.tool_policies import unmatched_pattern
from callsheet.core.chat import CARD_PROMPTS
from callsheet.core.spelling import choices_help
from callsheet.spec.settings import Frame


def check(subject: Subject) -> Iterator[Finding]:
    for frame in subject.frames:
        yield from _history(frame)
        for index, part in enumerate(frame.it.components):
            for place, pattern in enumerate(part.tools if part.type == "ToolResults" else ()):
                if not may_name_a_tool(pattern, subject.tools):
                    where = frame.at("components", index, "tools", place)
                    yield unmatched_pattern(where, pattern, subject.tools, is_harmless=False)
    for profile in subject.profiles:
        yield from _repeated_prompts(profile)
    for frame, owner in subject.owned_frames:
        if owner.it.names_preset and not owner.doubtful:
            yield from _unknown_prompts(frame, owner.it)


def _history(frame: Placed[Frame]) -> Iterator[Finding]:
    is_placed = False
    for index, part in enumerate(frame.it.components):
        where = frame.at("components", index)
        if part.type != "ChatHistory":
            if part.overflow == "summarize":
                message, help = "Only ChatHistory can be summarized.", "Use `truncate` or `drop`."
                yield Finding((*where, "overflow"), "invalid-component", message, help)
            continue
        for key in ("role", "depth"):
            if getattr(part, key) is not None:
                help = "Remove it: each message keeps its own speaker and place."
                message = f"ChatHistory takes no `{key}`."
                yield Finding((*where, key), "invalid-component", message, help, at_key=True)
        if is_placed:
            help = "To put something between its messages, give that a `depth`."
            message = "The frame already has a ChatHistory."
            yield Finding((*where, "type"), "invalid-component", message, help)
        is_placed = True


def _repeated_prompts(profile: Placed[Profile]) -> Iterator[Finding]:
    seen = set()
    for index, prompt in enumerate(profile.it.prompts):
        if prompt.id in seen:
            message = f"The preset already has a prompt `{prompt.id}`."
            yield Finding(profile.at("prompts", index, "id"), "duplicate-id", message)
        seen.add(prompt.id)


def _unknown_prompts(frame: Placed[Frame], profile: Profile) -> Iterator[Finding]:
    known = dict.fromkeys((*(prompt.id for prompt in profile.prompts), *CARD_PROMPTS))
    for index, part in enumerate(frame.it.components):
        if part.type == "PresetInstructions" and part.prompt and part.prompt not in known:
            message = f"The preset of `{profile.id}` has no prompt `{part.prompt}`."
            where = frame.at("components", index, "prompt")
            yield Finding(where, "unknown-id", message, choices_help(part.prompt, known))
