// What was typed and not yet sent. It stays with the tab, for its agent alone, and goes at sign-out.

import { caller, emit } from "./api.js";
import { parse } from "./json.js";

const keyOf = (name) => `draft ${caller.agent} ${name}`;

export const readDraft = (name) => parse(sessionStorage.getItem(keyOf(name)) ?? "null");
export const dropDraft = (name) => sessionStorage.removeItem(keyOf(name));

export function keepDraft(name, draft) {
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(draft));
  } catch {
    emit("notice", { text: "The browser has no room for this draft. Save it before you leave the page.", failed: true });
  }
}
