// Addresses. All that a page shows follows from the part after `#`, so any page can be shared.

import { queryString } from "./api.js";
import { useEffect, useState } from "./view.js";

export function href(path, query = {}) {
  const search = queryString(query);
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

export const artifactHref = ({ producer, id }, query) => href(["artifacts", producer, id], query);
export const subscriptionHref = (agent, name, ...rest) => href(["subscriptions", agent, name, ...rest]);
export const groupHref = (name) => href(["groups", name]);
export const threadHref = ({ thread, thread_owner, producer }) => href(["conversations", thread_owner ?? producer, thread]);
export const go = (address) => void (location.hash = address);

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // typed by hand, with a bare %
  }
}

// The tab's history holds what was searched for, so each entry is marked, and opens only for its own agent.
function current(agent) {
  if ((history.state?.agent ?? agent) !== agent) history.replaceState(null, "", "#/");
  history.replaceState({ agent }, "");
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { path: path.split("/").map(decoded), query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(agent) {
  const [route, setRoute] = useState(() => current(agent));
  useEffect(() => {
    const follow = () => setRoute(current(agent));
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, [agent]);
  return route;
}
