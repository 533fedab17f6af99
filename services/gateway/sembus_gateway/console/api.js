// Calls to the gateway, and who makes them.

export const caller = { agent: "", operator: false, trusting: false };

// "changed" after any action, "notice" with something to tell, and "refused" when the token no longer counts.
export const events = new EventTarget();
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

const failure = (code, message) => Object.assign(new Error(message), { code });

// A payload's long integers would otherwise be shown, and a filter's saved, rounded.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);

export async function call(path, body, options = {}) {
  const { method = body ? "POST" : "GET", token = sessionStorage.token, agent = sessionStorage.agent } = options;
  const headers = { "Content-Type": "application/json" };
  if (agent) headers["Sembus-Agent"] = agent;
  if (token) headers.Authorization = `Bearer ${token}`;
  const signal = AbortSignal.any([AbortSignal.timeout(1000 * (options.seconds ?? 60)), options.signal].filter(Boolean));
  let response, answer;
  try {
    const request = { method, headers, signal, cache: "no-store", keepalive: options.keepalive };
    response = await fetch(`v1/${path}`, { ...request, body: JSON.stringify(body) });
    answer = parse(await response.text());
  } catch {
    throw failure("unavailable", "The gateway does not answer.");
  }
  if (response.ok) return answer;
  if (response.status === 401 && token === sessionStorage.token) emit("refused", answer.message);
  throw failure(answer.code, answer.message);
}

export const queryString = (values) =>
  String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")));
