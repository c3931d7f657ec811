# One turn at the inn: write the reply, give it a title, and add the title to the chat's list.
kind: Plan
id: tavern
profileId: innkeeper
inputs: {length: {type: integer, default: 40, minimum: 20, maximum: 300}}
nodes:
  - id: reply
    prompt: ""  # The profile's context ends with the chat, so the model answers its last message.
    writeTo: output/main.md
    checks: [{that: words(result) >= 10, message: Write what she does and then what she says.}]
  - id: name
    profileId: clerk
    prompt: |
      Traveller: {{ chat.lastMessage }}
      {{ nodes.reply.text }}
      What is this scene about? Give it a short title.
    returns: {title: {type: string, maxLength: 80}}
  - id: remember
    tool: workspace.write_file
    args: {path: persist/scenes.md, mode: append, content: "{{ chat.turn }}. {{ nodes.name.title }}\n"}
