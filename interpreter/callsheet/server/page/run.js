// One run, kept up to date. The server says how it stands; its events only say when to ask again.

import { approvalsOf } from "./approvals.js";
import { get, runPath, stream } from "./api.js";
import { changesOf } from "./changes.js";
import { el, fill } from "./dom.js";
import { entriesOf } from "./entries.js";
import { filesOf } from "./files.js";
import { pictureOf } from "./picture.js";
import { headingOf, outcomeOf } from "./summary.js";
import { tabsOf } from "./tabs.js";
import { watch } from "./watching.js";
import { statusWord } from "./words.js";

export function showRun(parent, runId, signal, onStatus) {
  // What the parts share: the latest view, which entries are wanted, and how to ask again.
  const run = { id: runId, view: null, wanted: {}, refresh: () => wake() };
  const entries = entriesOf(run);
  const tabs = tabsOf({ Timeline: entries, Files: filesOf(run), Changes: changesOf(run) });
  const picture = pictureOf(run, (box) => {
    entries.narrowTo(box);
    tabs.choose("Timeline");
  });
  const above = [headingOf(run), approvalsOf(run), outcomeOf(run)];
  const spoken = el("p.unseen", { role: "status" });
  const page = el("article.run", above.map((part) => part.node), el("div.work", picture.node, tabs.node), spoken);
  let isListening = false;

  async function listen() {
    isListening = true;
    try {
      for await (const event of stream(run.id, run.view.seq, signal)) {
        entries.hear(event.payload);
        if (event.type !== "model_delta") wake();
        // A browser has six connections for all its tabs, and a run may wait for days.
        if (event.payload.status === "waiting") break;
      }
    } catch {
      // The next look finds out what is wrong, says so, and listens again.
    }
    isListening = false;
  }

  async function look() {
    const before = run.view?.run.status;
    run.view = await get(`${runPath(run.id)}/timeline`, run.wanted, signal);
    const { status, planId } = run.view.run;
    run.id = run.view.run.runId; // The address may say `last`, which the next run would take over.
    if (!page.isConnected) fill(parent, page);
    await Promise.all([...above, picture, tabs].map((part) => part.update(run.view)));
    if (status !== before) {
      document.title = `${statusWord(status)} · ${planId} · Callsheet`;
      spoken.textContent = `${planId}: ${statusWord(status)}`;
      onStatus();
    }
    if (["running", "queued"].includes(status) && !isListening) listen();
  }

  fill(parent, el("p.welcome.faint", "Opening the run…"));
  const wake = watch(look, signal, (error) => {
    const back = el("a", { href: "#" }, "All runs");
    fill(parent, el("div.welcome", el("h1", "This run cannot be shown"), el("p", error.message), back));
  });
}
