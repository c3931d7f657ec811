// What a person can do to a run. Each is asked first, with what it will and will not change.

import { goTo } from "./address.js";
import { post, runPath } from "./api.js";
import { ask, checkbox } from "./dialogs.js";
import { el, field, notify, options } from "./dom.js";
import { inputFields } from "./inputs.js";
import { counted } from "./words.js";

export async function send(run, action, body) {
  const answer = await post(`${runPath(run.id)}/${action}`, body);
  if (answer.runId && answer.runId !== run.id) goTo(answer.runId);
  else run.refresh();
  return answer;
}

export function askToCancel(run) {
  ask({
    title: "Cancel this run?",
    body: el("p", "It stops at once. A reply that it has already sent stays."),
    confirm: "Cancel the run",
    dismiss: "Let it go on",
    look: "danger",
    act: () => send(run, "cancel"),
  });
}

export function askToResume(run, isRetry) {
  ask({
    title: isRetry ? "Try this run again?" : "Resume this run?",
    body: el("p", `${isRetry ? "A new run" : "It"} goes on from where this stopped. No finished model call is paid for twice.`),
    confirm: isRetry ? "Try again" : "Resume",
    act: () => send(run, "resume"),
  });
}

export function askToFork(run, chosen) {
  const within = (boxes) => boxes.flatMap((box) => [box, ...within(box.nodes ?? [])]);
  const steps = new Map(within(run.view.nodes).filter((box) => box.first).map((box) => [box.first, box.label]));
  if (chosen && !steps.has(chosen)) steps.set(chosen, chosen);
  const step = el("select", { required: true }, options([...steps]));
  if (chosen) step.value = chosen;
  const [fields, read] = inputFields(run.view.inputSchemas, run.view.inputs);
  const [save, saveField] = checkbox("Save the new reply to the chat", true);
  ask({
    title: "Fork this run",
    body: [
      el("p", "A new run keeps all that came before a step, and does the rest again. This run stays as it is."),
      field("Run again from", step),
      fields,
      run.view.run.chat && saveField,
    ],
    confirm: "Start the fork",
    act: () => send(run, "fork", { node: step.value, inputs: read(), save: save.checked }),
  });
}

export function askToRollBack(run, to, label) {
  const [takeBack, takeBackField] = checkbox("Also take the reply out of the chat");
  ask({
    title: "Roll the files back?",
    body: [
      el("p", `The files go back to how they were at “${label}”. No step runs again, and you can undo this by rolling back once more.`),
      run.view.run.chat && run.view.result.reply && takeBackField,
    ],
    confirm: "Roll back",
    async act() {
      const done = await send(run, "rollback", { to, takeBackReply: takeBack.checked });
      const files = `Rolled back ${counted(done.restored.length + done.removed.length, "file")}.`;
      notify(done.replyTakenBack ? `${files} The reply was taken back.` : files);
    },
  });
}
