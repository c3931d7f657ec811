async def test_a_tool_node_calls_a_server(stage, library):
    plan = """
    commit: false
    profileId: {tools: {allow: [mcp.lib.*]}}
    nodes:
      - {id: look, tool: mcp.lib.search, args: {query: owls}}
    outputs: {found: nodes.look.text}
    """
    played = await stage.play(plan, config=library.config())
    assert played.outputs == {"found": "found owls"}
