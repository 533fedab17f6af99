// A subscription's keys, each with its label and the way it is written in a form.

import { parse } from "./api.js";
import { lines, words } from "./format.js";

const oneLine = (text) => text.trim().replace(/\r?\n|\r/g, "⏎");

const text = { write: (value) => value, read: (typed) => typed };
const names = { write: (value) => value.join(", "), read: words };
const tags = { ...names, read: (typed) => lines(typed.replaceAll(",", "\n")) };
const amount = { write: String, read: (typed) => (Number.isNaN(Number(typed)) ? typed : Number(typed)) };
const json = { write: (value) => JSON.stringify(value), read: parse };
const flag = { write: (value) => (value ? "yes" : ""), read: () => true };

// One to a line. A line that is left alone keeps what it stands for: line breaks, or a query's threshold and field.
const listOf = (textOf) => ({
  write: (items) => items.map((item) => oneLine(textOf(item))).join("\n"),
  read: (typed, old) => lines(typed).map((line) => old?.find((item) => oneLine(textOf(item)) === line) ?? line.replaceAll("⏎", "\n")),
});
const examples = listOf((example) => example);
const queries = listOf(({ query }) => query);

export const KEYS = {
  type: { label: "Types", ...names, hint: "With commas. Empty takes every type." },
  group: { label: "Group", ...text, hint: "In a group, only the best member gets a message." },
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
  deadline: { label: "Deadline", ...amount, rare: true, hint: "Seconds in which a delivery must be acknowledged, or 90s, 4h, 30d." },
  escalate_to: { label: "Escalate to", ...text, rare: true, hint: "After the deadline: a subscription, or AGENT/NAME." },
  join: { label: "Join", ...json, rare: true, placeholder: '{"by": "bug_id", "within": 3600}' },
  batch: { label: "Batch", ...json, rare: true, placeholder: '{"size": 20, "wait": 60}' },
  on_degraded: { label: "Without the embedder", ...text, write: (value) => (value === "wait" ? "" : value), rare: true, options: { "": "Wait", deliver: "Deliver" } },
  self_trigger: { label: "Takes its own output", ...flag, rare: true, options: { "": "No", yes: "Yes" } },
};

export const written = (spec, key) => (spec[key] == null ? "" : KEYS[key].write(spec[key]));

// Only what was edited, so that saving keeps the rest, and others' changes to it. Null clears a key.
export function changesOf(spec, form) {
  const edited = Object.keys(KEYS).filter((key) => form[key].trim() !== written(spec, key));
  return Object.fromEntries(edited.map((key) => {
    try {
      return [key, form[key].trim() ? KEYS[key].read(form[key].trim(), spec[key]) : null];
    } catch (error) {
      throw new Error(`${KEYS[key].label} is not valid JSON (${error.message}).`);
    }
  }));
}

export const changed = (spec, changes) => Object.fromEntries(Object.entries({ ...spec, ...changes }).filter(([, value]) => value != null));
