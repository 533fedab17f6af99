// Requests that several pages make, each with the `call` of the query or the action that it is part of.

import { caller, queryString } from "./api.js";

export const keyOf = ({ agent, name }) => `${agent}/${name}`;
export const nameOf = ({ producer, id }) => ({ producer, id });

// Only an operator may name an owner.
export const ownerOf = (agent) => (agent === caller.agent ? {} : { owner: agent });

const listed = async (call, query) => (await call(`subscriptions?${queryString(query)}`)).subscriptions;

export const subscriptions = (call, { counts }) => listed(call, { all_agents: caller.operator, counts });
export const subscription = async (call, agent, name) => (await listed(call, { name, ...ownerOf(agent) }))[0];

export async function tracesOf(call, named) {
  const revisions = [...new Set(named.map(({ revision }) => revision))];
  const { traces } = revisions.length ? await call("traces", { revisions }) : { traces: [] };
  return new Map(traces.map((trace) => [trace.artifact.revision, trace]));
}

export const backtest = (call, agent, draft, last, follow) => call("backtest", { draft, last, limit: last, follow, ...ownerOf(agent) });

export const groupNamed = async (call, name) => (await call("groups", { name })).groups[0];
export const fallbackOf = ({ fallback, creator }) => fallback && (fallback.includes("/") ? fallback : `${creator}/${fallback}`);
export const learns = (spec) => Boolean(spec.semantic_match || spec.examples.length || spec.description);

// The subscriptions that the caller may give a message to. A group's fallback counts as in the group.
export async function teams(call) {
  const [own, { groups }] = await Promise.all([subscriptions(call, { counts: false }), call("groups", {})]);
  const joined = groups.filter(({ members }) => caller.operator || members.some(({ agent }) => agent === caller.agent));
  const fallbacks = new Map(joined.map((group) => [fallbackOf(group), group.name]));
  const mates = joined.flatMap(({ name: group, members }) => members.map(({ agent, name, types }) => ({ agent, name, types, group, learns: true })));
  const others = own.filter(({ spec }) => !spec.group).map(({ agent, name, spec }) => (
    { agent, name, types: spec.type, group: fallbacks.get(keyOf({ agent, name })) ?? null, learns: learns(spec) }));
  return [...mates, ...others];
}

export function canHave({ agent, types }, { type, producer, visible_to }) {
  const maySee = !visible_to || agent === producer || visible_to.includes(agent);
  return maySee && (types?.includes(type) ?? true);
}

export const countQueue = async (call, selection) => (await call("count-queue", selection)).count;
