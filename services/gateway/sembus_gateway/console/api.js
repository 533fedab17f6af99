// Calls to the gateway, and who makes them.

import { inPlainWords } from "./errors.js";
import { parse } from "./json.js";

const CALL_SECONDS = 60;

export const caller = { agent: "", operator: false, trusting: false };

// "changed" after any action, "notice" with something to tell, and "refused" when the token no longer counts.
export const events = new EventTarget();
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

const failure = ({ code, message }) => Object.assign(new Error(inPlainWords(message)), { code });
const silence = () => failure({ code: "unavailable", message: "the gateway does not answer" });

// A proxy's error page is no JSON, and counts as silence.
async function bodyOf(response) {
  try {
    return parse(await response.text());
  } catch {
    throw silence();
  }
}

async function send(path, body, options) {
  const { method = body ? "POST" : "GET", token = sessionStorage.token, agent = sessionStorage.agent, signal } = options;
  const headers = { "Content-Type": "application/json" };
  if (agent) headers["Sembus-Agent"] = agent;
  if (token) headers.Authorization = `Bearer ${token}`;
  const request = { method, headers, signal, cache: "no-store", body: JSON.stringify(body) };
  const response = await fetch(`v1/${path}`, request).catch(() => Promise.reject(silence()));
  if (response.ok) return response;
  const error = failure(await bodyOf(response));
  if (response.status === 401 && token === sessionStorage.token) emit("refused", error.message);
  throw error;
}

export async function call(path, body, options = {}) {
  const timeout = AbortSignal.timeout(1000 * (options.seconds ?? CALL_SECONDS));
  const signal = options.signal ? AbortSignal.any([timeout, options.signal]) : timeout;
  return bodyOf(await send(path, body, { ...options, signal }));
}

// The messages of a route that answers with server-sent events. EventSource can send neither a body nor a token.
export async function* stream(path, body, options = {}) {
  const response = await send(path, body, options);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => Promise.reject(silence()));
    if (done) return;
    const blocks = (unfinished + value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const data = block.split("\n").find((line) => line.startsWith("data: "))?.slice("data: ".length);
      if (block.startsWith("event: error")) throw failure(parse(data));
      if (data) yield parse(data);
    }
  }
}

export const queryString = (values) =>
  String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")));
