// What the address says: `#run=ID`, and once, `#token=...`.

import { keepToken } from "./api.js";

export const linkTo = (runId) => `#${new URLSearchParams({ run: runId })}`;
export const goTo = (runId) => location.assign(linkTo(runId));

/** Gives the run to show. A token is taken out, so that it stays out of bookmarks and screenshots. */
export function readAddress() {
  const said = new URLSearchParams(location.hash.slice(1));
  if (said.has("token")) {
    keepToken(said.get("token"));
    said.delete("token");
    history.replaceState(null, "", location.pathname + (said.size ? `#${said}` : ""));
  }
  return said.get("run");
}
