// Start a run of one of the served plans.

import { goTo } from "./address.js";
import { get, post } from "./api.js";
import { ask, checkbox } from "./dialogs.js";
import { el, field, fill, notify, options } from "./dom.js";
import { inputFields } from "./inputs.js";

export function askToStart() {
  Promise.all([get("plans"), get("chats")]).then(showForm, (error) => notify(error.message));
}

function showForm([plans, chats]) {
  const plan = el("select", { onchange: showPlan }, options(plans.map((each) => [each.name, each.title])));
  const chat = el("input", { list: "chats", autocomplete: "off", oninput: showChat });
  const message = el("textarea", { rows: 3, dir: "auto" });
  const messageField = field("Your message", message);
  const [swipe, swipeField] = checkbox("Write another version of the last reply");
  const own = el("div.stack");
  let readInputs;

  function showPlan() {
    const { inputs, diagnostics } = plans[plan.selectedIndex];
    const [fields, read] = inputFields(inputs);
    readInputs = read;
    fill(own, fields, diagnostics.map((each) => el("p.problem", `${each.file}, line ${each.line}: ${each.message}`)));
  }

  function showChat() {
    swipeField.hidden = !chats.some((each) => each.name === chat.value);
    swipe.checked &&= !swipeField.hidden;
    messageField.hidden = swipe.checked;
  }

  async function start() {
    const said = swipe.checked ? { generation: "swipe" } : { message: message.value || null };
    const run = await post("runs", { plan: plan.value, chat: chat.value || null, inputs: readInputs(), ...said });
    goTo(run.runId);
  }

  swipe.addEventListener("change", showChat);
  showPlan();
  showChat();
  const known = el("datalist", { id: "chats" }, options(chats.map((each) => [each.name])));
  const hint = "A new name starts a new chat. With none, the reply is saved to no chat.";
  const body = [field("Plan", plan), field("Chat", chat, hint), known, swipeField, messageField, own];
  ask({ title: "New run", body, confirm: "Start", act: start });
}
