// What a waiting run asks: a preview, the files to edit, approve and reject.

import { send } from "./actions.js";
import { get, readFile, runPath } from "./api.js";
import { drawRedlines } from "./changes.js";
import { ask } from "./dialogs.js";
import { button, el, field, fill, keyed, options } from "./dom.js";
import { pairs } from "./summary.js";
import { listed } from "./words.js";

export function approvalsOf(run) {
  const node = el("div.stack");
  const show = keyed(node, (asked) => asked.seq, (asked, old) => old ?? draw(run, asked));
  let shown = "";
  async function update(view) {
    if (String(view.asking) === shown) return;
    show(view.asking.length ? await get(`${runPath(run.id)}/timeline/approvals`) : []);
    // The keyboard's place was on a question that has now gone.
    if (shown && document.activeElement === document.body) node.closest("main")?.focus({ preventScroll: true });
    shown = String(view.asking);
  }
  return { node, update };
}

function draw(run, asked) {
  const which = { node: asked.nodeId, seq: asked.seq };
  const [problem, preview] = [el("p.problem", { role: "alert" }), el("div.stack", previewOf(asked))];
  const edits = {};
  const trying = (act) => async ({ currentTarget: pressed }) => {
    [pressed.disabled, problem.textContent] = [true, ""];
    await act().catch((error) => {
      [pressed.disabled, problem.textContent] = [false, error.message];
    });
  };
  const approve = button(asked.outcomeUnknown ? "Call it again" : "Approve", trying(() => send(run, "approve", { ...which, edits })), "primary");
  const edit = button("Edit first", trying(async () => {
    const editor = await editorOf(run, edits, () => {
      approve.textContent = Object.keys(edits).length ? "Approve with my edits" : "Approve";
    });
    if (asked.reply == null) preview.append(editor);
    else fill(preview, editor);
    editor.querySelector("textarea").focus();
    edit.remove();
  }));
  const reject = asked.outcomeUnknown
    ? button("Do not call it again", trying(() => send(run, "reject", which)))
    : button("Reject", () => askToReject(run, which), "danger");
  // Edits are made before the call, which would write over them.
  const mayEdit = !asked.writes && !asked.outcomeUnknown && run.view.editable.length > 0;
  return el("section.card.approval", { "aria-label": "Approval" },
    el("div", el("p.eyebrow", listed("Needs you", asked.step !== questionOf(asked) && asked.step)), el("h2", questionOf(asked))),
    preview,
    problem,
    el("div.buttons", approve, mayEdit && edit, reject),
  );
}

function questionOf(asked) {
  if (asked.outcomeUnknown) return `Outcome unknown: call ${asked.tool} again?`;
  if (asked.reply != null) return "Send this reply?";
  return asked.title || (asked.tool ? `Allow ${asked.tool}?` : "Run this step?");
}

function previewOf(asked) {
  const changes = drawRedlines(asked.changes);
  const folded = (label, inside) => el("details", el("summary", label), inside);
  const latest = changes.length > 0 && folded("The latest changes", changes);
  if (asked.reply != null) return [el("div.prose", { dir: "auto" }, asked.reply), latest];
  if (asked.prompt) return [el("p.faint", "The model will be asked:"), el("div.passage", asked.prompt), latest];
  const args = asked.args && pairs(asked.args);
  const doubt = "This call was never answered, and may have taken effect. Check before you repeat it.";
  if (asked.outcomeUnknown) return [el("p", doubt), args];
  return asked.writes ? [changes, folded("The whole call", args)] : [args, latest];
}

async function editorOf(run, edits, onChange) {
  const file = el("select", options(run.view.editable.map((path) => [path, path])));
  const text = el("textarea.prose", { rows: 9, dir: "auto" });
  let [path, original] = [null, null];
  async function open() {
    const wanted = file.value;
    const stored = await readFile(run.id, wanted);
    if (wanted !== file.value) return;
    [path, original, text.value] = [wanted, stored, edits[wanted] ?? stored];
  }
  file.addEventListener("change", open);
  text.addEventListener("input", () => {
    if (text.value === original) delete edits[path];
    else edits[path] = text.value;
    onChange();
  });
  await open();
  return el("div.stack", field("File", file), field("Text", text));
}

function askToReject(run, which) {
  const reason = el("textarea", { rows: 3 });
  ask({
    title: "Reject this?",
    body: [
      el("p", "A rejected step fails, or is skipped if the plan says so. A model whose call you reject is told why, and goes on."),
      field("Reason", reason, "You may leave it empty."),
    ],
    confirm: "Reject it",
    look: "danger",
    act: () => send(run, "reject", { ...which, reason: reason.value }),
  });
}
