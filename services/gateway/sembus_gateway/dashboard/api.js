// Calls to the gateway.

export const caller = { agent: "local", operator: false, trusting: false };

// Where names are taken on trust, the page acts as whichever agent owns what was clicked.
export const mayActAs = (agent) => caller.trusting || agent === caller.agent;

export async function call(path, body, agent = caller.agent) {
  const headers = { "Content-Type": "application/json", "Sembus-Agent": agent };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(`v1/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), { code: answer.code });
  return answer;
}
