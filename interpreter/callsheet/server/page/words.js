// Figures and states, as people say them.

import { el } from "./dom.js";

const STATUSES = {
  pending: "Not started",
  queued: "Queued",
  running: "Running",
  waiting: "Needs you",
  completed: "Done",
  partial_success: "Partly done",
  failed: "Failed",
  cancelled: "Cancelled",
  interrupted: "Interrupted",
  stopped: "Stopped",
  skipped: "Skipped",
};
const NUMBERS = new Intl.NumberFormat("en");
const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const count = (number) => NUMBERS.format(number ?? 0);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const money = (cost) => (cost ? `$${cost.toFixed(4)}` : "");
export const when = (timestamp) => DATES.format(new Date(timestamp));
export const shortId = (runId) => runId.split("-")[0];
export const listed = (...parts) => parts.filter(Boolean).join(" · ");
export const statusWord = (status) => STATUSES[status] ?? status;
export const badge = (status) => el("span.badge", { "data-status": status }, statusWord(status));
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function duration(seconds = 0) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function cacheShare({ inputTokens, cachedTokens = 0 }) {
  return `${inputTokens ? Math.round((100 * cachedTokens) / inputTokens) : 0}%`;
}
