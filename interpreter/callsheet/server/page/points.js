// A choice among the moments at which a run's files were saved.

import { get, runPath } from "./api.js";
import { el, fill, options } from "./dom.js";

/** Gives an `update` that refills the selects, and calls `redraw`, when the run has moved on. */
export function followPoints(run, selects, redraw) {
  let shown = null;
  return async (view) => {
    const stage = `${view.checkpoints} ${view.run.status}`;
    if (stage === shown) return;
    const checkpoints = await get(`${runPath(run.id)}/checkpoints`);
    shown = stage;
    const points = [["start", "The start"], ...checkpoints.map(named), ["end", "Now"]];
    for (const select of selects) {
      const chosen = select.value;
      fill(select, options(points)).value = chosen;
    }
    await redraw();
  };
}

export function pointSelect(first, onchange) {
  return el("select", { onchange }, options([[first, ""]]));
}

function named({ checkpointId, nodeId, paths }, index) {
  return [checkpointId, `${index + 1}. ${nodeId ?? "Rollback"}: ${paths.join(", ")}`];
}
