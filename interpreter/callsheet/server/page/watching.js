// Keep something up to date with the server, through outages, until it is closed.

import { Refusal } from "./api.js";

const REST_MS = 2500;

/**
 * Calls `look` again and again, one call at a time. Gives `wake`, which cuts a rest short; however
 * often it is called, the server gets as long a pause as `look` took. A refusal ends the watch.
 */
export function watch(look, signal, onRefusal) {
  let alarm;
  const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
  const wake = () => alarm();
  document.addEventListener("visibilitychange", wake, { signal });
  (async () => {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      const [woken, began] = [new Promise((done) => (alarm = done)), performance.now()];
      try {
        if (isFirst || !document.hidden) await look();
        document.getElementById("offline").hidden = true;
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof Refusal) return onRefusal(error);
        document.getElementById("offline").hidden = false;
        console.error(error);
      }
      await sleep(Math.min(Math.max(performance.now() - began, 60), REST_MS));
      await Promise.race([woken, sleep(REST_MS)]);
    }
  })();
  return wake;
}
