// Panels, one at a time. Only the one that is showing is kept up to date.

import { el } from "./dom.js";

export function tabsOf(parts) {
  const names = Object.keys(parts);
  let [chosen, latest] = [null, null];
  const tabs = names.map((name) => {
    const links = { id: `tab-${name}`, "aria-controls": `panel-${name}` };
    return el("button", { type: "button", role: "tab", ...links, onclick: () => choose(name) }, name);
  });
  const panels = names.map((name) => {
    const links = { id: `panel-${name}`, "aria-labelledby": `tab-${name}` };
    return el("div.panel", { role: "tabpanel", ...links }, parts[name].node);
  });

  function choose(name) {
    chosen = name;
    names.forEach((each, index) => {
      tabs[index].setAttribute("aria-selected", each === name);
      tabs[index].tabIndex = each === name ? 0 : -1;
      panels[index].hidden = each !== name;
    });
    if (latest) parts[name].update(latest);
  }

  function onkeydown(event) {
    const at = names.indexOf(chosen);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    choose(names.at(to % names.length));
    tabs.at(to % names.length).focus();
  }

  choose(names[0]);
  const node = el("section.card.tabs", el("div", { role: "tablist", onkeydown }, tabs), panels);
  return { node, choose, update: (view) => parts[chosen].update((latest = view)) };
}
