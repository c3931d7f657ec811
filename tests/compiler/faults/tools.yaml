kind: Plan
id: tools
profileId: careful
nodes:
  - id: loop
    prompt: Write.
    allowedTools: [workspace.write_fle, workspace.search_files, workspace.apply_patch, chat.*]
  - {id: long, prompt: Write., maxRounds: 11, allowedTools: [workspace.search_files]}
  - {id: patch, prompt: Write., allowedTools: [workspace.apply_patch]}
  - {id: end, tool: workspace.finish}
  - {id: read, tool: workspace.read_file, args: {pth: output/main.md}}
  - {id: bare, tool: workspace.write_file}
  - id: typed
    tool: workspace.read_file
    args: {path: ../secret, start_line: 0, line_count: "{{ char }}"}
---
kind: Profile
id: careful
tools:
  allow: [workspace.read_file, workspace.write_file, workspace.search_files]
  deny: [workspace.search_files, workspace.list_fils, web.*, workspace.commit]
  maxRounds: 10
  maxCallsPerTool: {workspace_read_file: 1}
  toolDescriptions: {workspace.read_file: {properties: {paht: Which one.}}}
