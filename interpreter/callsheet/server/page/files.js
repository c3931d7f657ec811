// The run's files at any point, and the way back to that point.

import { askToRollBack } from "./actions.js";
import { get, readFile, runPath } from "./api.js";
import { button, el, field, loader } from "./dom.js";
import { followPoints, pointSelect } from "./points.js";

export function filesOf(run) {
  const [list, opened] = [el("div.stack"), new Set()];
  const point = pointSelect("end", () => redraw());
  const rollBack = button("Roll back to here", () => askToRollBack(run, point.value, point.selectedOptions[0].text));

  const redraw = loader(list, async () => {
    const at = point.value;
    rollBack.disabled = at === "end" || run.view.run.status === "running";
    const files = await get(`${runPath(run.id)}/files`, { at });
    const paths = files.map((file) => file.path);
    if (!opened.size) opened.add(run.view.editable[0]);
    return paths.length ? paths.map((path) => draw(path, at)) : el("p.faint", "There are no files at this point.");
  });

  function draw(path, at) {
    const inside = el("div");
    const load = loader(inside, async () => el("div.prose.file", { dir: "auto" }, await readFile(run.id, path, at)));
    const ontoggle = ({ target }) => (target.open ? opened.add(path) && load() : opened.delete(path));
    return el("details.sheet", { ontoggle, open: opened.has(path) }, el("summary", path), inside);
  }

  const node = el("div", el("div.controls", field("Files as they were at", point), rollBack), list);
  return { node, update: followPoints(run, [point], redraw) };
}
