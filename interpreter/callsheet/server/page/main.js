// Show what the address asks for, once there is a token.

import { readAddress } from "./address.js";
import { hasToken, keepToken } from "./api.js";
import { button, el, field, fill } from "./dom.js";
import { showRun } from "./run.js";
import { showRuns } from "./runs.js";
import { askToStart } from "./start.js";

const THEME = "callsheet.theme";
const [main, root] = [document.getElementById("main"), document.documentElement];
let visit = new AbortController();
let list = null;

function show(wasRefused = false) {
  const runId = readAddress();
  visit.abort();
  visit = new AbortController();
  document.title = "Callsheet";
  root.dataset.showing = !hasToken() ? "door" : runId ? "run" : "runs";
  if (!hasToken()) {
    list?.close();
    list = null;
    return showDoor(wasRefused);
  }
  list ??= showRuns(document.getElementById("runs"));
  list.choose(runId);
  if (runId) showRun(main, runId, visit.signal, list.refresh);
  else fill(main, welcome());
}

function showDoor(wasRefused) {
  const token = el("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  function onsubmit(event) {
    event.preventDefault();
    keepToken(token.value.trim());
    show();
  }
  const hint = "Or open the link that “callsheet serve” printed when it started.";
  fill(main, el("form.card.door", { onsubmit },
    el("h1", "Enter your token"),
    wasRefused && el("p.problem", { role: "alert" }, "The server did not accept that token."),
    field("Token", token, hint),
    el("button.primary", "Open"),
  ));
  token.focus();
}

function welcome() {
  return el("div.welcome",
    el("h1", "See how each reply was made"),
    el("p", "Choose a run to follow its steps, read its prompts and compare its drafts."),
    button("Start a run", askToStart, "primary"),
  );
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme === system ? "" : root.dataset.theme);
}

root.dataset.theme = localStorage.getItem(THEME) ?? "";
document.getElementById("theme").addEventListener("click", switchTheme);
document.getElementById("new-run").addEventListener("click", askToStart);
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("tokenrefused", () => show(true));
addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
  if (hasToken()) main.focus({ preventScroll: true });
});
show();
