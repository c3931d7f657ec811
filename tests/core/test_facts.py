from callsheet.core.facts import FACTS

PUBLIC = """
run_created status_changed run_committed rollback_completed
run_completed run_partial_success run_cancelled run_failed
context_assembled context_component_skipped context_tool_result_hydrated summary_created
model_request_created model_completed model_failed direct_output_captured
tool_call_requested tool_call_awaiting_approval tool_call_approved tool_call_denied
tool_call_completed tool_call_failed
workspace_file_written workspace_patch_applied checkpoint_created artifact_assembled
plan_node_started plan_node_completed plan_updated plan_policy_violation
profile_switched profile_switch_denied
"""


def test_renaming_a_class_does_not_rename_an_event_that_hosts_listen_for():
    assert set(PUBLIC.split()) - FACTS.keys() == set()
