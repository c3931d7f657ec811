// A question in a modal form. It stays open, with all that was typed, if the server refuses.

import { button, el } from "./dom.js";

export function ask({ title, body, confirm, act, dismiss = "Not now", look = "primary" }) {
  const problem = el("p.problem", { role: "alert" });
  const submit = el(`button.${look}`, confirm);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act();
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    submit.disabled = false;
  }
  const buttons = el("div.buttons", button(dismiss, () => dialog.close()), submit);
  const form = el("form", { onsubmit }, el("h2", title), body, problem, buttons);
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

export function checkbox(label, checked = false) {
  const box = el("input", { type: "checkbox", checked });
  return [box, el("label.check", box, label)];
}
