// The top of a run: its name, what can be done with it, what it spent, and what came of it.

import { askToCancel, askToFork, askToResume } from "./actions.js";
import { linkTo } from "./address.js";
import { button, el, slot } from "./dom.js";
import { asText, badge, cacheShare, count, duration, listed, money, shortId, when } from "./words.js";

export function headingOf(run) {
  const [name, figures] = [el("div"), el("div")];
  const showName = slot(name, (info) => el("div.heading",
    el("div",
      el("h1", info.planId, badge(info.status)),
      el("p.faint",
        listed(info.chat && `Chat: ${info.chat}`, when(info.createdAt), shortId(info.runId)),
        info.parent && [" · from ", el("a", { href: linkTo(info.parent) }, shortId(info.parent))],
      ),
    ),
    el("div.buttons", buttonsFor(run, info.status)),
  ));
  const showFigures = slot(figures, drawFigures);
  return {
    node: el("header", el("a.back", { href: "#" }, "‹ All runs"), name, figures),
    update(view) {
      showName(view.run);
      showFigures(view.result.usage);
    },
  };
}

function buttonsFor(run, status) {
  const isOver = !["queued", "running", "waiting", "interrupted"].includes(status);
  return [
    status === "interrupted" && button("Resume", () => askToResume(run, false), "primary"),
    isOver && status !== "completed" && button("Try again", () => askToResume(run, true), "primary"),
    !["queued", "running"].includes(status) && button("Fork", () => askToFork(run)),
    !isOver && button("Cancel run", () => askToCancel(run), "danger"),
  ];
}

function drawFigures(usage) {
  const figures = {
    Time: duration(usage.seconds),
    "Model calls": count(usage.modelCalls),
    "Tokens in": count(usage.inputTokens),
    "From cache": cacheShare(usage),
    "Tokens out": count(usage.outputTokens),
    Cost: usage.cost == null ? "Unknown" : money(usage.cost) || "$0",
  };
  const shown = Object.entries(figures).map(([name, figure]) => el("div", el("dt", name), el("dd", figure)));
  const inherited = usage.inherited?.modelCalls;
  return el("div",
    el("dl.figures", shown),
    inherited && el("p.faint", `Not counted: ${count(inherited)} of the earlier run’s model calls, which this one took over.`),
  );
}

export function outcomeOf() {
  const node = el("div");
  const show = slot(node, ({ reply, error, outputs, state }) => el("section.card.outcome",
    error && el("div.failure", el("h2.eyebrow", "What went wrong"), el("p", listed(error.message, error.details?.hint))),
    reply && el("div", el("h2.eyebrow", "Reply"), el("div.prose.reply", { dir: "auto", tabindex: 0 }, reply)),
    outputs && el("div", el("h2.eyebrow", "Results"), pairs(outputs)),
    state && el("div", el("h2.eyebrow", "State"), pairs(state)),
  ));
  function update({ result: { reply, error, outputs }, state }) {
    [outputs, state] = [outputs, state].map((values) => (Object.keys(values).length ? values : null));
    show((reply || error || outputs || state) && { reply, error, outputs, state });
  }
  return { node, update };
}

export function pairs(values) {
  return el("dl.pairs", Object.entries(values).map(([name, value]) => [el("dt", name), el("dd", asText(value))]));
}
