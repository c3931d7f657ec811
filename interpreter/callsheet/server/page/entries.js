// The timeline: what happened, oldest first. It opens on the latest entries of a long run.

import { askToFork } from "./actions.js";
import { get, runPath } from "./api.js";
import { drawDetail } from "./details.js";
import { checkbox } from "./dialogs.js";
import { button, el, keyed, loader } from "./dom.js";
import { cacheShare, count, duration, listed, money } from "./words.js";

const PAGE = 100;
const ARRIVING_CHARS = 1200;

export function entriesOf(run) {
  const [list, troubles, none] = [el("ol.entries"), el("span"), el("p.faint", "Nothing to show.")];
  const arriving = new Map(); // By node: the text of the turn that it has open.
  const show = keyed(list, (entry) => entry.seq, (entry, old) => draw(run, entry, old, arriving));
  const [trouble, troubleField] = checkbox(troubles);
  const narrowed = button("", () => narrowTo(null), "chip");
  const earlier = button("", () => want({ last: run.wanted.last * 2 }), "quiet");

  function want(changes) {
    Object.assign(run.wanted, changes);
    run.refresh();
  }

  function narrowTo(box) {
    [narrowed.hidden, narrowed.textContent] = [!box, `Only ${box?.label} ✕`];
    want({ node: box?.name, last: PAGE });
  }

  function update(view) {
    troubles.textContent = `Only errors and recoveries (${count(view.troubles)})`;
    earlier.textContent = `Show earlier entries (${count(view.earlier)} more)`;
    [earlier.hidden, none.hidden] = [!view.earlier, view.entries.length > 0];
    const isLive = view.run.status === "running";
    show(view.entries.map((entry) => ({ ...entry, isOpen: isLive && entry.isOpen })));
  }

  /** Any event of a node but a delta means that the text which was arriving has ended. */
  function hear({ nodeId, delta }) {
    if (!delta) return arriving.get(nodeId)?.replaceChildren();
    const text = arrivingAt(arriving, nodeId);
    if (delta.kind !== "toolCall") text.textContent = (text.textContent + delta.text).slice(-ARRIVING_CHARS);
  }

  [run.wanted.last, narrowed.hidden] = [PAGE, true];
  trouble.addEventListener("change", () => want({ trouble: trouble.checked, last: PAGE }));
  const node = el("div", el("div.controls", troubleField, narrowed), earlier, list, none);
  return { node, update, hear, narrowTo };
}

function arrivingAt(arriving, nodeId) {
  if (!arriving.has(nodeId)) arriving.set(nodeId, el("p.prose.arriving", { dir: "auto" }));
  return arriving.get(nodeId);
}

function draw(run, entry, old, arriving) {
  const item = (...inside) => el("li.entry", { "data-kind": entry.kind, "aria-busy": entry.isOpen && "true" }, inside);
  const time = el("span.time", duration(entry.seconds));
  if (entry.kind === "step") {
    const named = { type: "button", "aria-label": `Fork from ${entry.step}` };
    const fork = el("button.quiet", { ...named, onclick: () => askToFork(run, entry.nodeId) }, "Fork from here");
    return item(el("div.line", el("h3", entry.step), fork, time), entry.text && el("p.said", entry.text));
  }
  const line = [el("span.headline", entry.headline, " ", entry.isAside && el("span.chip", entry.step)), time];
  const said = entry.text && el(entry.kind === "turn" ? "p.said.prose" : "p.said", { dir: "auto" }, entry.text);
  if (!entry.hasDetail) return item(el("div.line", line), said);

  const inside = el("div.detail");
  const load = loader(inside, async () => drawDetail(await get(`${runPath(run.id)}/timeline/entries/${entry.seq}`), entry));
  const ontoggle = (event) => event.target.open && load();
  return item(
    el("details", { ontoggle, open: old?.querySelector("details").open },
      el("summary.line", { id: `entry-${entry.seq}` }, line),
      inside,
    ),
    entry.usage && el("p.spent", spent(entry)),
    entry.isOpen ? arrivingAt(arriving, entry.nodeId) : said,
  );
}

function spent({ usage, cost }) {
  const cached = usage.cachedTokens ? ` (${cacheShare(usage)} from cache)` : "";
  return listed(`${count(usage.inputTokens)} tokens in${cached}`, `${count(usage.outputTokens)} out`, money(cost));
}
