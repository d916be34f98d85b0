/** The client of the service's HTTP API. */

import { getToken, promptForToken } from "./token.js";

const UNAUTHORIZED = 401;

export class ApiError extends Error {
  /** `type` is the service's error type, or "connection_error". `retryAfter` is in seconds. */
  constructor({ type, message }, retryAfter = null) {
    super(message);
    Object.assign(this, { type, retryAfter });
  }
}

export const fetchCapabilities = (job) => fetchJson("v1/capabilities", undefined, job);

/** Parse a `File`, or pasted text, into documents. */
export function fetchDocuments(input, job) {
  if (typeof input === "string") return fetchEvents("v1/documents", { document: input }, job);
  const form = new FormData();
  form.append("file", input);
  return fetchEvents("v1/documents", form, job);
}

export const fetchSummary = (request, job) => fetchEvents("v1/summaries", request, job);

export const fetchRevision = (revision) => fetchJson("v1/revisions", revision);

export async function fetchExport(revision, format) {
  return convertNetworkError((await sendRequest("v1/exports", { ...revision, format })).blob());
}

async function fetchJson(path, body, job) {
  return convertNetworkError((await sendRequest(path, body, job)).json());
}

/** Pass each server-sent event to `job.onEvent`, and return the data of the `result` event. */
async function fetchEvents(path, body, job) {
  const response = await sendRequest(path, body, { signal: job.signal, accept: "text/event-stream" });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [name, pendingLine] = ["", ""];
  for (;;) {
    const { value: chunk, done } = await convertNetworkError(reader.read());
    if (done) throw createConnectionError();
    const lines = chunk.split("\n");
    lines[0] = pendingLine + lines[0];
    pendingLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice("event:".length).trim();
      if (!line.startsWith("data:")) continue;
      const data = JSON.parse(line.slice("data:".length));
      if (name === "result") return data;
      if (name === "error") throw new ApiError(data.error);
      job.onEvent(name, data);
    }
  }
}

/** GET `path`, or POST `body` to it. After a 401 it asks for a token and retries. */
async function sendRequest(path, body, { signal, accept = "*/*" } = {}) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const options = { method: body ? "POST" : "GET", body: isJson ? JSON.stringify(body) : body, signal };
  for (;;) {
    const headers = { Accept: accept };
    if (isJson) headers["Content-Type"] = "application/json";
    if (getToken()) headers.Authorization = `Bearer ${getToken()}`;
    const response = await convertNetworkError(fetch(path, { ...options, headers }));
    if (response.ok) return response;
    if (response.status === UNAUTHORIZED && (await promptForToken())) continue;
    // A proxy's error page is not JSON.
    const { error } = await response.json().catch(() => ({}));
    const fallback = { type: "internal_error", message: `The service responded with status ${response.status}.` };
    throw new ApiError(error?.message ? error : fallback, Number(response.headers.get("Retry-After")) || null);
  }
}

function convertNetworkError(promise) {
  return promise.catch((error) => {
    throw error instanceof TypeError ? createConnectionError() : error;
  });
}

function createConnectionError() {
  const message = "Check that ctrl-run serve is still running. Nothing on this page is lost.";
  return new ApiError({ type: "connection_error", message });
}
