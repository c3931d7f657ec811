// Inside an entry: a prompt by its components and its messages, or a tool's arguments and result.

import { el } from "./dom.js";
import { count, counted, listed } from "./words.js";

const COMPONENTS = {
  AgentInstructions: "Instructions",
  PresetInstructions: "Preset",
  CharacterInstructions: "Character card",
  UserProfile: "Persona",
  WorldInfo: "Lorebook",
  ChatHistory: "Chat",
  WorkspaceTree: "List of files",
  WorkspaceFile: "Files",
  ToolDefinitions: "List of tools",
  ToolResults: "Tool results",
  DiffSummary: "Changes so far",
  Task: "This step’s task",
  EarlierTurns: "This step’s earlier turns",
};

export function drawDetail({ components, sent, received }, entry) {
  if (entry.kind !== "turn") return [...sent, ...received].map(passage);
  const total = components.reduce((sum, each) => sum + each.tokens, 0);
  return [
    el("table.components",
      el("caption", `What went into the prompt: about ${counted(total, "token")}`),
      el("tbody", components.map((each) => component(each, total))),
    ),
    el("details", el("summary", "Read the whole prompt"), el("div.stack", sent.map(passage))),
    received.map(passage),
  ];
}

function component({ type, tokens, note, items = [] }, total) {
  const name = COMPONENTS[type] ?? type;
  return el("tr", { "data-empty": !tokens },
    el("th", { scope: "row" }, name, el("small", listed(items.join(", "), note))),
    el("td", el("meter", { value: tokens, max: total || 1, "aria-label": `${name}, as a share` })),
    el("td", tokens ? count(tokens) : "left out"),
  );
}

function passage({ label, text }) {
  return el("div", el("p.eyebrow", label), el("div.passage", { dir: "auto", tabindex: 0 }, text));
}
