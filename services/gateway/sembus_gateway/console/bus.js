// Requests that several pages make, each with the `call` of the query that it is part of.

import { caller, queryString } from "./api.js";

export const keyOf = ({ agent, name }) => `${agent}/${name}`;
export const nameOf = ({ producer, id }) => ({ producer, id });

// Only an operator may name an owner.
export const ownerOf = (agent) => (agent === caller.agent ? {} : { owner: agent });

// On the wire, the newer parts of a declaration travel beside it.
async function listed(call, query) {
  const found = (await call(`subscriptions?${queryString(query)}`)).subscriptions;
  return found;
}

export const subscriptions = (call, { counts }) => listed(call, { all_agents: caller.operator, counts });
export const subscription = async (call, agent, name) => (await listed(call, { name, ...ownerOf(agent) }))[0];

export async function tracesOf(call, named) {
  const revisions = [...new Set(named.map(({ revision }) => revision))];
  const { traces } = revisions.length ? await call("traces", { revisions }) : { traces: [] };
  return new Map(traces.map((trace) => [trace.artifact.revision, trace]));
}

export const backtest = (call, agent, draft, last) => call("backtest", { draft, last, limit: last, ...ownerOf(agent) });

export const countQueue = async (call, selection) => (await call("count-queue", selection)).count;
