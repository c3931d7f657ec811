def test_a_packs_own_policy_does_not_change_the_standard_profile_that_names_that_id(stage):
    plan = stage.compile("""
    kind: Plan
    id: scene
    nodes:
      - {id: draft, profileId: {tools: read-only}, prompt: Go., writeTo: output/main.md}
      - {id: judge, profileId: critic, prompt: Judge.}
    ---
    kind: ToolPolicy
    id: read-only
    allow: [workspace.*]
    """)
    draft, judge = (plan.profiles[node.profile_id].tools.allow for node in plan.model_nodes)
    assert draft == ("workspace.*",)
    assert "workspace.read_file" in judge and "workspace.*" not in judge


async def test_standard_profiles_need_one_role_and_only_the_plain_writer_echoes_files(stage):
    async with stage.host() as host:
        profiles = {each.id: each.settings for each in await host.profiles()}
    assert {settings["model"] for settings in profiles.values()} == {"default"}
    runs = {name: settings["run"] for name, settings in profiles.items()}
    echoing = {name: run["hydrateRounds"] for name, run in runs.items() if run["hydrateRounds"]}
    assert echoing == {"default-writer": 5}
    assert runs["default-writer"]["modelRetry"] == {"maxRetries": 3, "intervalMs": 3000}
