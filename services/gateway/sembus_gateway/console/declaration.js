// A subscription's keys and a group's settings, each with its label and the way it is written in a form.

import { lines, words } from "./format.js";
import { parseTyped } from "./json.js";

const oneLine = (text) => text.trim().replace(/\r?\n|\r/g, "⏎");

const text = { write: (value) => value, read: (typed) => typed };
const names = { write: (value) => value.join(", "), read: words };
const tags = { ...names, read: (typed) => lines(typed.replaceAll(",", "\n")) };
const amount = { write: String, read: (typed) => (Number.isNaN(Number(typed)) ? typed : Number(typed)) };
const json = { write: (value) => JSON.stringify(value), read: (typed, _, key) => parseTyped(typed, key.label, key.placeholder) };
const flag = { write: (value) => (value ? "yes" : ""), read: () => true };

// One to a line. A line that is left alone keeps what it stands for: line breaks, or a query's threshold and field.
const listOf = (textOf) => ({
  isList: true,
  write: (items) => items.map((item) => oneLine(textOf(item))).join("\n"),
  read: (typed, old) => lines(typed).map((line) => old?.find((item) => oneLine(textOf(item)) === line) ?? line.replaceAll("⏎", "\n")),
});
const examples = listOf((example) => example);
const queries = listOf(({ query }) => query);

export const KEYS = {
  type: { label: "Types", ...names, hint: "With commas. Empty takes every type." },
  group: { label: "Group", ...text, hint: "In a group, only the best member gets a message." },
  description: { label: "Description", ...text, rows: 2, hint: "What it does, in a sentence or a page. That is enough for routing." },
  semantic_match: { label: "About", ...queries, rows: 2, hint: "What messages must be about. Each line must match." },
  examples: { label: "Examples", ...examples, rows: 6, hint: "Messages that belong here, one to a line." },
  counter_examples: { label: "Counter-examples", ...examples, rows: 2, hint: "Messages that do not." },
  semantic_threshold: { label: "Threshold", ...amount, hint: "From 0 to 1. Empty lets the bus choose." },
  semantic_exclude: { label: "Not about", ...queries, rows: 2, rare: true },
  examples_field: { label: "Field that examples read", ...text, rare: true, placeholder: "title" },
  where: { label: "Where", ...json, rows: 2, rare: true, placeholder: '{"total": {"$gt": 100}}' },
  from_agents: { label: "From agents", ...names, rare: true },
  tags: { label: "Tags", ...tags, rare: true },
  ack_wait: { label: "Repeat after", ...amount, rare: true, hint: "Seconds without an acknowledgement, or 90s, 4h, 30d." },
  max_attempts: { label: "Attempts", ...amount, rare: true, hint: "After so many failures a delivery is dead." },
  backoff: { label: "Backoff", ...amount, rare: true, hint: "Seconds before a retry, doubled each time." },
  rate_limit: { label: "Rate limit", ...text, rare: true, placeholder: "60/min" },
  max_in_flight: { label: "Most in flight", ...amount, rare: true, hint: "How many deliveries all its workers together may hold." },
  deadline: { label: "Deadline", ...amount, rare: true, hint: "Seconds in which a delivery must be acknowledged, or 90s, 4h, 30d." },
  escalate_to: { label: "Escalate to", ...text, rare: true, hint: "After the deadline: a subscription, or AGENT/NAME." },
  join: { label: "Join", ...json, rare: true, placeholder: '{"by": "bug_id", "within": 3600}' },
  batch: { label: "Batch", ...json, rare: true, placeholder: '{"size": 20, "wait": 60}' },
  on_degraded: { label: "Without the embedder", ...text, write: (value) => (value === "wait" ? "" : value), rare: true, options: { "": "Wait", deliver: "Deliver" } },
  self_trigger: { label: "Takes its own output", ...flag, rare: true, options: { "": "No", yes: "Yes" } },
};

export const SETTINGS = {
  fallback: { label: "Fallback", ...text, hint: "The subscription that gets what no member takes." },
  winners: { label: "Winners", ...amount, hint: "How many members a message with several requests may reach." },
  judge: { label: "Judge", ...text, hint: "The subscription that is asked when the group is unsure." },
  judge_share: { label: "Judge's share", ...amount, hint: "The most of the traffic that it is asked about, from 0 to 1." },
  judge_timeout: { label: "Judge's timeout", ...amount, hint: "Seconds after which the group's own choice stands." },
  thread_idle: { label: "Thread idle", ...amount, hint: "Seconds after which a thread starts afresh, or 90s, 4h, 30d." },
};

// The form that shows a declaration as it is. `keys` is KEYS or SETTINGS.
export const formOf = (keys, spec) =>
  Object.fromEntries(Object.entries(keys).map(([key, { write }]) => [key, spec[key] == null ? "" : write(spec[key])]));

const comparable = (typed) => typed.replace(/\r\n?/g, "\n").trim();
export const differing = (keys, one, other) => Object.keys(keys).filter((key) => comparable(one[key]) !== comparable(other[key]));

// Only what was edited, so that saving keeps the rest, and others' changes to it. Null clears a key.
export function changesOf(keys, spec, form) {
  const valueOf = (key) => (form[key].trim() ? keys[key].read(form[key].trim(), spec[key], keys[key]) : null);
  return Object.fromEntries(differing(keys, formOf(keys, spec), form).map((key) => [key, valueOf(key)]));
}

// The keys that two people changed from the same form, each in a way of their own.
export function clashes(keys, base, mine, theirs) {
  const [myEdits, theirEdits] = [differing(keys, base, mine), differing(keys, base, theirs)];
  return differing(keys, mine, theirs).filter((key) => myEdits.includes(key) && theirEdits.includes(key));
}

// Their form with my edits made again. A list keeps the lines that either added, and elsewhere mine stands.
export function merged(keys, base, mine, theirs) {
  const mergedLines = (key) => {
    const [before, after] = [new Set(lines(base[key])), new Set(lines(mine[key]))];
    const kept = lines(theirs[key]).filter((line) => after.has(line) || !before.has(line));
    const added = [...after].filter((line) => !before.has(line));
    return [...new Set([...kept, ...added])].join("\n");
  };
  const edits = differing(keys, base, mine).map((key) => [key, keys[key].isList ? mergedLines(key) : mine[key]]);
  return { ...theirs, ...Object.fromEntries(edits) };
}

export const changed = (spec, changes) => Object.fromEntries(Object.entries({ ...spec, ...changes }).filter(([, value]) => value != null));
