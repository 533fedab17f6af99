// The bus words its errors for programmers. Here they become sentences that name a form's fields.

import { KEYS, SETTINGS } from "./declaration.js";
import { capital } from "./format.js";

const LABELS = new Map(Object.entries({
  ...Object.fromEntries(Object.entries({ ...KEYS, ...SETTINGS }).map(([key, { label }]) => [key, label])),
  agent: "Agent",
  group: "Group",
  name: "Name",
  owner: "Owner",
  query: "Search",
  subscription: "Subscription",
  text: "Message",
  thread: "Conversation",
  type: "Type",
  went_to: "Went to",
}));
// A validator's error starts with the path to the value, such as `draft.type.0: `.
const PATH = /(^|; )([a-z_][^\s:]*): (Input should|String should|List should|Field required)?/g;
const OPENINGS = { "Input should": " must", "String should": " must", "List should": " must", "Field required": " is missing" };

function labelled(whole, separator, path, opening) {
  const key = path.split(".").find((part) => LABELS.has(part));
  if (!key) return whole;
  return `${separator && ". "}${LABELS.get(key)}${OPENINGS[opening] ?? ": "}`;
}

export function inPlainWords(message = "the request failed") {
  const text = message
    .replace(PATH, labelled)
    .replace(/a valid (number|integer), [^.;]*/g, (_, kind) => (kind === "number" ? "a number" : "a whole number"))
    .replaceAll("a valid dictionary", "a JSON object");
  // Only a word that is surely no agent's or subscription's name may change its case.
  const sentence = /^(the|there|an?|it|only|no|nobody|give|name|unknown|without)\b /.test(text) ? capital(text) : text;
  return sentence.endsWith(".") ? sentence : `${sentence}.`;
}

// Without an answer nobody knows how far a write came, unless the bus says that nothing heard it.
export function asOutcomeOfWrite(error) {
  if (error.code !== "unavailable" || error.message.includes("is not running")) return error;
  const message = `${error.message} It is not known whether this happened; look before you repeat it.`;
  return Object.assign(new Error(message), { code: error.code });
}
