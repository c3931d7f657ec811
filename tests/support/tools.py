"""Plans that call a host's own tools."""

_PROFILE = """
---
kind: Profile
id: own
run: {presentation: background}
tools: {allow: ['*'], maxCallsPerRun: 3}
""".rstrip()


def _plan(*nodes):
    return f"kind: Plan\nid: scene\nprofileId: own\nnodes: [{', '.join(nodes)}]{_PROFILE}"


def asking(tools):
    return _plan(f"{{id: act, prompt: Act., allowedTools: [{tools}], writeTo: output/main.md}}")


def calling(tool, args="{}", *more):
    return _plan(f"{{id: act, tool: {tool}, args: {args}}}", *more)


async def play(stage, tools, plan, *replies):
    stage.model.says(*replies)
    async with stage.host(tools=tools) as host:
        return await stage.watch(host, await host.start(stage.file(plan)))
