// The parts of the page that refresh by themselves, by the id of their element.

import { call, caller, mayActAs } from "./api.js";
import { histogram, map } from "./charts.js";
import { button, el, figure, gist, show, soft, table } from "./dom.js";

const ROWS = 20;
const CHARTS_PER_ROUND = 6;
const charts = new Map();
const taught = new Map();
let known = [];
let position = 0;

const teachable = ({ agent, spec }) => mayActAs(agent) && (spec.semantic_match || spec.examples.length);

async function traffic() {
  const recent = await call("recent", { limit: ROWS, all_agents: caller.operator });
  position = recent.position;
  const rows = recent.routed.reverse().map(({ artifact, matches }) => [
    gist(artifact),
    soft(artifact.type),
    matches.map((match) => `${match.subscription} ${figure(match.score)}`).join(", ") || soft("nobody"),
  ]);
  show("traffic", recent.routed, () => table(["Message", "Type", "Goes to"], rows, "Nothing has been published lately."));
}

async function subscriptions() {
  known = (await call(`subscriptions?all_agents=${caller.operator}`)).subscriptions;
  const key = (info) => `${info.agent}/${info.name}`;
  const age = (info) => charts.get(key(info))?.position ?? -1;
  const due = known.filter((info) => teachable(info) && age(info) < position).sort((a, b) => age(a) - age(b));
  for (const info of due.slice(0, CHARTS_PER_ROUND)) {
    const result = await call("backtest", { draft: info.spec, last: 300, limit: 1 }, info.agent);
    const threshold = [...result.matches, ...result.near_misses][0]?.verdict.threshold;
    charts.set(key(info), { position, counts: result.histogram, threshold });
  }
  const card = (info) => {
    const chart = charts.get(key(info));
    const facts = [info.agent, info.spec.group && `group ${info.spec.group}`, `${info.pending ?? 0} pending`,
      info.taught && `${info.taught} taught`];
    return el("div", {}, el("h3", {}, info.name), el("div", { class: "soft" }, facts.filter(Boolean).join(" · ")),
      chart?.threshold == null ? soft("no scores") : histogram(chart.counts, chart.threshold));
  };
  show("subscriptions", [known, [...charts]], () =>
    known.length ? el("div", { class: "cards" }, known.map(card)) : soft("None yet; add one with `sembus subscribe`."));
}

function teachers({ artifact, near_misses, sequence }) {
  if (taught.has(sequence)) return soft(`taught to ${taught.get(sequence)}`);
  const teach = async ({ agent, name }) => {
    await call("teach", { name, artifact: { producer: artifact.producer, id: artifact.id }, revision: artifact.revision }, agent);
    taught.set(sequence, name);
    return `Taught ${name}.`;
  };
  const candidates = known.filter((info) => teachable(info) && (info.spec.type?.includes(artifact.type) ?? true));
  const near = near_misses.flatMap((miss) => candidates.filter((info) => info.agent === miss.agent && info.name === miss.subscription));
  const controls = near.map((info) => button(info.name, `${sequence}/${info.agent}/${info.name}`, () => teach(info)));
  const others = candidates.filter((info) => !near.includes(info));
  if (!others.length) return controls;
  const choice = el("select", { "aria-label": "Another subscription" }, others.map((info) => el("option", {}, info.name)));
  return [...controls, choice, button("Teach", `${sequence}`, () => teach(others[choice.selectedIndex]))];
}

async function unmatched() {
  const { entries } = await call("queues/unmatched?last=200&limit=200");
  const latest = entries.filter((entry) => entry.artifact).slice(-ROWS).reverse();
  show("unmatched", [latest, [...taught], known.map((info) => info.name)], () =>
    table(["Message", "Belongs to"], latest.map((entry) => [gist(entry.artifact), teachers(entry)]), "Every message found a subscriber."));
}

async function dead() {
  const { entries } = await call(`queues/dead?limit=${ROWS}`);
  const retry = async ({ agent, subscription, delivery_id }) =>
    `Sent back ${(await call("retry", { agent, subscription, delivery_id })).count}.`;
  const rows = entries.map((entry) => [
    [gist(entry.artifact), el("div", { class: "bad" }, entry.reason)],
    entry.subscription,
    button("Retry", entry.delivery_id, () => retry(entry)),
  ]);
  show("dead", entries, () => table(["Message", "Failed in", ""], rows, "No handler has given up."));
}

async function agents() {
  const placed = Object.entries((await call("cortex/state", {})).agents).filter(([, agent]) => agent.state_vector);
  show("agents", placed, () => (placed.length ? map(placed) : soft("None yet; add one with `sembus cortex register`.")));
}

async function votes() {
  const { proposals } = await call("consensus/list", { status: "open", limit: ROWS });
  const ballot = (proposal, approve) => button(approve ? "Yes" : "No", `${proposal.id}/${approve}`, async () =>
    (await call("consensus/vote", { id: proposal.id, approve })).counted ? "Counted." : "Too late to count.");
  const rows = proposals.map((proposal) => [
    `${proposal.kind}: ${proposal.rationale}`,
    `${figure(proposal.ratio)} of ${figure(proposal.threshold)}`,
    new Date(proposal.deadline).toLocaleTimeString(),
    caller.agent in proposal.pool && !(caller.agent in proposal.votes) ? [ballot(proposal, true), ballot(proposal, false)] : "",
  ]);
  show("votes", proposals, () => table(["Proposal", "Yes", "Until", ""], rows, "Nothing is up for a vote."));
}

export const panels = { traffic, subscriptions, unmatched, dead, agents, votes };
