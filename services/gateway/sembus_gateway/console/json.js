// Reading JSON.

// A payload's long integers would otherwise be shown, and a filter's saved, rounded.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);

// What a person typed into a field. The parser's own complaint differs by browser, and helps few.
export function parseTyped(text, label, example) {
  try {
    return parse(text);
  } catch {
    const quotes = /[“”‘’„']/.test(text) ? ", with straight double quotes" : "";
    throw new Error(`${label} must be JSON${quotes}, such as \`${example}\`.`);
  }
}
