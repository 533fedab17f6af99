// Values as text.

export const number = (value) => (value ?? 0).toLocaleString("en");
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const tenths = (share) => `${(100 * share).toFixed(1)}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// With as many digits as it takes to tell the value from the one beside it.
export function figure(value, beside) {
  const digits = [3, 4, 5].find((each) => value === beside || value.toFixed(each) !== beside?.toFixed(each));
  return value.toFixed(digits ?? 6);
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each || seconds === each) ?? [1, "s"];
  return seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${+(seconds / size).toFixed(1)} ${unit}`;
}

const DAY = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const THIS_YEAR = new Intl.DateTimeFormat(undefined, { ...DAY, second: "2-digit" });
const ANY_YEAR = new Intl.DateTimeFormat(undefined, { ...DAY, year: "numeric" });

export function moment(time) {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : ANY_YEAR).format(date);
}

function strings(value, path = "") {
  if (typeof value === "string") return [[path, value]];
  if (JSON.isRawJSON?.(value)) return [];
  return Object.entries(value ?? {}).flatMap(([key, item]) => strings(item, Array.isArray(value) ? path : `${path}${key}.`));
}

// The text that routing reads, or else the payload.
export function textOf({ payload, text_fields }) {
  const all = strings(payload);
  const chosen = text_fields?.flatMap((field) => all.filter(([path]) => path.startsWith(`${field}.`))) ?? all;
  return chosen.map(([, text]) => text).join("\n").trim() || JSON.stringify(payload);
}

export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);
export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);

export const randomId = () => [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
