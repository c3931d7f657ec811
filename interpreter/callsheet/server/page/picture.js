// The plan as a picture: steps from top to bottom, and side by side where they run at once.

import { el, keyed } from "./dom.js";
import { counted, duration, listed, money, statusWord } from "./words.js";

const KINDS = { parallel: "At the same time", loop: "Repeats", plan: "Another plan" };

export function pictureOf(run, onChoose) {
  const flow = el("ol.flow");
  const show = keyed(flow, (box) => box.name, (box) => draw(box, onChoose));
  const marked = (boxes = []) => boxes.map((box) => {
    return { ...box, isChosen: box.name === run.wanted.node, nodes: marked(box.nodes) };
  });
  return {
    node: el("section.card.picture", { "aria-label": "Plan" }, el("h2.eyebrow", "Plan"), flow),
    update: (view) => show(marked(view.nodes)),
  };
}

function draw(box, onChoose) {
  const figures = listed(
    box.times > 1 && `${box.times} times`,
    box.seconds >= 0.05 && duration(box.seconds),
    box.tokens && counted(box.tokens, "token"),
    money(box.cost),
  );
  const state = { id: `box-${box.name}`, "aria-pressed": String(box.isChosen), disabled: !box.first };
  const face = el("button.face", { type: "button", ...state, onclick: () => onChoose(box.isChosen ? null : box) },
    el("span.sign", { "aria-hidden": "true" }),
    el("strong", box.label),
    el("small", listed(statusWord(box.status), KINDS[box.kind], figures)),
    box.notes && el("small.notes", box.notes.join("; ")),
  );
  const inside = box.nodes.map((each) => draw(each, onChoose));
  return el("li.box", { "data-status": box.status, "data-kind": box.kind },
    face,
    inside.length > 0 && el("ol.flow", inside),
  );
}
