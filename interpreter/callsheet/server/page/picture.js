// The plan as a picture: steps from top to bottom, and side by side where they run at once.

import { button, el, keyed } from "./dom.js";
import { counted, duration, money, statusWord } from "./words.js";

const KINDS = { parallel: "At the same time", loop: "Repeats", plan: "Another plan" };
const BOXES_AT_FIRST = 40;

export function pictureOf(run, onChoose) {
  const flow = el("ol.flow");
  const show = keyed(flow, (box) => box.name, (box) => draw(box, onChoose));
  const whole = button("", () => update(run.view, (showsAll = true)), "quiet");
  let [showsAll, leftOut] = [false, 0];

  /** Of a very long list, only the steps around the one that the run has reached. */
  function drawn(boxes = []) {
    const reached = boxes.findLastIndex((box) => box.first);
    const end = Math.min(Math.max(reached + BOXES_AT_FIRST / 2, BOXES_AT_FIRST), boxes.length);
    const some = showsAll ? boxes : boxes.slice(Math.max(end - BOXES_AT_FIRST, 0), end);
    leftOut += boxes.length - some.length;
    return some.map((box) => ({ ...box, isChosen: box.name === run.wanted.node, nodes: drawn(box.nodes) }));
  }

  function update(view) {
    leftOut = 0;
    show(drawn(view.nodes));
    [whole.hidden, whole.textContent] = [!leftOut, `Show ${counted(leftOut, "more step")}`];
  }

  const node = el("section.card.picture", { "aria-label": "Plan" }, el("h2.eyebrow", "Plan"), whole, flow);
  return { node, update };
}

function draw(box, onChoose) {
  const figures = [
    KINDS[box.kind],
    box.times > 1 && `${box.times} times`,
    box.seconds >= 0.05 && duration(box.seconds),
    box.tokens && counted(box.tokens, "token"),
    money(box.cost),
  ];
  const state = { id: `box-${box.name}`, "aria-pressed": String(box.isChosen), disabled: !box.first };
  const face = el("button.face", { type: "button", ...state, onclick: () => onChoose(box.isChosen ? null : box) },
    el("span.sign", { "aria-hidden": "true" }),
    el("strong", box.label),
    el("small.facts", [statusWord(box.status), ...figures].map((each) => each && el("span", each))),
    box.notes && el("small.notes", box.notes.join("; ")),
  );
  const inside = box.nodes.map((each) => draw(each, onChoose));
  return el("li.box", { "data-status": box.status, "data-kind": box.kind },
    face,
    inside.length > 0 && el("ol.flow", inside),
  );
}
