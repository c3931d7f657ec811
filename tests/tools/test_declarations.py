READING = """
chat.search chat.read_messages worldinfo.read_activated skill.list skill.search skill.read
workspace.list_files workspace.search_files workspace.read_file
"""
PERMISSIONS = (
    dict.fromkeys(READING.split(), "read")
    | dict.fromkeys(["workspace.write_file", "workspace.apply_patch"], "write")
    | dict.fromkeys(["workspace.commit", "workspace.finish"], "control")
)


async def test_built_in_tools_keep_their_names_and_declare_themselves(stage):
    async with stage.host() as host:
        tools = {tool.name: tool for tool in await host.tools()}
    assert {name: tools[name].permission for name in PERMISSIONS} == PERMISSIONS
    for name, tool in tools.items():
        assert (tool.alias, tool.source) == (name.replace(".", "_"), "builtin")
        assert tool.title and tool.description and tool.input_schema["type"] == "object"
        assert bool(tool.output_schema) == (tool.visibility == "everywhere"), "tool nodes read it"
