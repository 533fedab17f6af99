// Saying whose a message is, and taking that back. The bus records both, and moves and teaches by them.

import { caller } from "./api.js";
import { keyOf, nameOf, ownerOf, tracesOf } from "./bus.js";

const STATES = {
  waiting: (name) => `It now waits for ${name}.`,
  working: (name) => `A worker of ${name} has it now.`,
  acked: (name) => `It is with ${name}, which has finished it.`,
};

export const teamOf = (verdict) => ({ agent: verdict.agent, name: verdict.subscription });
const names = (members) => members.map(({ name }) => name).join(", ");
const caseOf = ({ artifact, group, owner }) => ({ artifact: nameOf(artifact), revision: artifact.revision, group, owner });

// An answer is about one group, or about one agent's subscriptions that are in none.
const scopeOf = ({ agent, group }) => ({ group, owner: group ? null : agent });
export const isIn = (team, { group, owner }) => (group ? team.group === group : !team.group && team.agent === owner);
export const isRecorded = (team) => Boolean(team.group || team.learns);

export async function answersAbout(call, artifact) {
  const { reviews } = await call("reviews", { artifact: nameOf(artifact), all_agents: caller.operator });
  return reviews.filter((review) => review.artifact.revision === artifact.revision);
}

// `team` is null for nobody. `options` are those of the request: `teach`, `deliver`, `sampled` and `replaces`.
export const answer = (call, about, team, options) =>
  call("answer-review", { ...caseOf(about), belongs_to: team && { agent: team.agent, name: team.name }, ...options });

export async function undo(call, review) {
  const { untaught, holders } = await call("undo-review", { ...caseOf(review), sequence: review.sequence });
  const where = holders.map(({ name, state }) => STATES[state]?.(name) ?? `It is ${state} in ${name}.`).join(" ");
  const unlearnt = untaught.length ? ` What it taught ${names(untaught)} is gone.` : "";
  return { holders, text: `Taken back. ${where || "No member has it."}${unlearnt}` };
}

// It replaces an earlier answer only if the person has `seen` that, or if it said nobody.
export async function give(call, artifact, team, { seen = [], ...options }) {
  const about = { artifact, ...scopeOf(team) };
  const standing = (reviews) => reviews.find((review) => isIn(team, review));
  try {
    return await answer(call, about, team, { ...options, replaces: standing(seen)?.sequence });
  } catch (error) {
    const earlier = error.code === "conflict" && standing(await answersAbout(call, artifact));
    if (!earlier || earlier.belongs_to) throw error;
    return answer(call, about, team, { ...options, replaces: earlier.sequence });
  }
}

// From the record, since a delivery that was made is only queued, and the team may have had it before.
async function whereItIs(call, artifact, team) {
  const traces = await tracesOf(call, [artifact]).catch(() => null);
  const delivery = traces?.get(artifact.revision)?.deliveries.findLast((each) => keyOf(teamOf(each)) === keyOf(team));
  return STATES[delivery?.state]?.(team.name) ?? `It was given to ${team.name}.`;
}

// Returns what to tell the person, with a way back where there is one.
export async function sendTo(call, artifact, team, options = {}) {
  if (!isRecorded(team)) {
    await call("assign", { name: team.name, ...ownerOf(team.agent), artifact: nameOf(artifact), revision: artifact.revision });
    return whereItIs(call, artifact, team);
  }
  const review = await give(call, artifact, team, options);
  const taught = review.taught.length ? ` It taught ${names(review.taught)}.` : "";
  return { text: `${await whereItIs(call, artifact, team)}${taught}`, undo: (call) => undo(call, review) };
}
