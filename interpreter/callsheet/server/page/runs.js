// The list of runs, newest first.

import { linkTo } from "./address.js";
import { get } from "./api.js";
import { button, el, fill, keyed, notify } from "./dom.js";
import { watch } from "./watching.js";
import { badge, listed, when } from "./words.js";

const PAGE = 40;

export function showRuns(parent) {
  const [items, life] = [el("ol"), new AbortController()];
  const show = keyed(items, (run) => run.runId, draw);
  const none = el("p.faint", { hidden: true }, "No runs yet.");
  const more = button("Show older runs", () => refresh((pages += 1)), "quiet");
  let [runs, pages, chosen] = [[], 1, null];
  const redraw = () => show(runs.map((run) => ({ ...run, isChosen: run.runId === chosen })));

  async function look() {
    const found = [];
    for (let page = 0; page < pages && found.length === page * PAGE; page++) {
      found.push(...(await get("runs", { limit: PAGE, before: found.at(-1)?.runId }, life.signal)));
    }
    runs = found;
    [none.hidden, more.hidden] = [runs.length > 0, runs.length < pages * PAGE];
    redraw();
  }

  more.hidden = true;
  fill(parent, el("h2.eyebrow", "Runs"), items, none, more);
  const refresh = watch(look, life.signal, (error) => notify(error.message));
  return { refresh, close: () => life.abort(), choose: (runId) => redraw((chosen = runId)) };
}

function draw(run) {
  const link = { href: linkTo(run.runId), id: `link-${run.runId}`, "aria-current": run.isChosen && "page" };
  return el("li", el("a", link,
    el("strong", run.planId),
    badge(run.status),
    el("small", listed(run.chat, run.parent && "second take", when(run.createdAt))),
  ));
}
