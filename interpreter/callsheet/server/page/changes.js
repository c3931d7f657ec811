// How the files and the state differ between two points, marked word by word.

import { get, runPath } from "./api.js";
import { el, field, loader } from "./dom.js";
import { followPoints, pointSelect } from "./points.js";
import { asText } from "./words.js";

const TAGS = { kept: "span", removed: "del", added: "ins" };

export function changesOf(run) {
  const list = el("div.stack");
  const [start, end] = ["start", "end"].map((first) => pointSelect(first, () => redraw()));
  const redraw = loader(list, async () => {
    const between = { start: start.value, end: end.value };
    const { files, state } = await get(`${runPath(run.id)}/timeline/changes`, between);
    if (!files.length && !state.length) return el("p.faint", "Nothing differs between these points.");
    return [drawRedlines(files), state.length > 0 && sheet("State", state.map(drawField))];
  });
  const node = el("div", el("div.controls", field("From", start), field("To", end)), list);
  return { node, update: followPoints(run, [start, end], redraw) };
}

export function drawRedlines(files) {
  return files.map(({ path, passages }) => sheet(path, passages.map((marks) => {
    return el("div.prose.file", { dir: "auto" }, marks.map(([change, text]) => el(TAGS[change], text)));
  })));
}

function drawField({ field: name, before, after }) {
  return el("p.file", `${name}: `, el("del", asText(before)), " ", el("ins", asText(after)));
}

function sheet(name, inside) {
  return el("section.sheet", el("h3", name), inside);
}
