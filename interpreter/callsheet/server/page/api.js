// Requests to the server, with the token.

const TOKEN = "callsheet.token";

/** Asking again would not help. */
export class Refusal extends Error {}

export const hasToken = () => Boolean(localStorage.getItem(TOKEN));
export const keepToken = (token) => localStorage.setItem(TOKEN, token);
export const runPath = (runId) => `runs/${encodeURIComponent(runId)}`;

async function request(path, query = {}, init = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  if (init.body) headers["Content-Type"] = "application/json";
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, { ...init, headers });
  if (response.ok) return response;
  if (response.status === 401) {
    localStorage.removeItem(TOKEN);
    dispatchEvent(new Event("tokenrefused"));
  }
  const { error } = await response.json();
  throw new (response.status < 500 ? Refusal : Error)([error.message, error.details?.hint].filter(Boolean).join(" "));
}

export const get = async (path, query, signal) => (await request(path, query, { signal })).json();

export async function post(path, body = {}) {
  return (await request(path, {}, { method: "POST", body: JSON.stringify(body) })).json();
}

export function readFile(runId, path, at) {
  const escaped = path.split("/").map(encodeURIComponent).join("/");
  return get(`${runPath(runId)}/files/${escaped}`, { at }).then((file) => file.text);
}

/** A run's events as they happen. An EventSource could not send the token. */
export async function* stream(runId, after, signal) {
  const response = await request(`${runPath(runId)}/stream`, { after, deltas: true }, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
    }
  } finally {
    await reader.cancel();
  }
}
