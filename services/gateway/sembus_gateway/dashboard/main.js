import { call, caller } from "./api.js";
import { attempt, byId, el, figure, notify, show, soft, table } from "./dom.js";
import { panels } from "./panels.js";

const PAUSE = 1000;

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    attempt(() => action(Object.fromEntries(new FormData(event.target)), event.submitter?.value));
  };
}

onSubmit("login", ({ token }) => void (sessionStorage.token = token));

onSubmit("try", async ({ text, type }, action) => {
  const draft = { type, payload: { text } };
  if (action === "publish" && !type) throw new Error("Give the message a type to publish it.");
  const { verdicts } = await call("explain", { ...(type ? { draft } : { text }), all_agents: caller.operator });
  const rows = verdicts.map((verdict) => [
    el("span", { class: verdict.matched ? "good" : "" }, `${verdict.matched ? "✓ " : ""}${verdict.subscription}`),
    figure(verdict.score),
    verdict.reason,
  ]);
  show("verdicts", verdicts, () => table(["Subscription", "Score", "Why"], rows, "There are no subscriptions.", 2));
  if (action === "publish") return `Published as ${(await call("publish", draft)).id}.`;
});

// Highlights count code points, which is how a string is spread.
function marked({ passage, highlights }) {
  const points = [...passage.text];
  const cuts = [0, ...highlights.flat(), points.length];
  return cuts.slice(1).map((end, index) => el(index % 2 ? "mark" : "span", {}, points.slice(cuts[index], end).join("")));
}

onSubmit("search", async ({ query }) => {
  const modes = ["hybrid", "semantic", "lexical"];
  const results = await Promise.all(modes.map((mode) => call("search", { query, mode })));
  const column = ({ hits, degraded }, index) => el("div", {}, el("h3", {}, modes[index] + (degraded ? " (by word only)" : "")),
    hits.length ? el("ol", {}, hits.map((hit) => el("li", {}, marked(hit), " ", soft(figure(hit.score))))) : soft("No hits."));
  show("hits", results, () => el("div", { class: "cards" }, results.map(column)));
});

async function refresh() {
  const { services, ...who } = await call("status");
  Object.assign(caller, who);
  if (!byId("login").hidden || byId("notice").dataset.lost) notify("");
  byId("login").hidden = true;
  delete byId("notice").dataset.lost;
  show("health", services, () => services.map(({ service, ready, lag, reason }) =>
    el("li", {}, el("span", { class: ready ? "good" : "bad" }, `● ${service} `), soft(ready ? `lag ${lag}` : reason))));
  for (const [id, update] of Object.entries(panels)) {
    await update().catch((error) => show(id, error.message, () => el("span", { class: "bad" }, error.message)));
  }
}

for (;;) {
  if (!document.hidden) {
    await refresh().catch((error) => {
      byId("login").hidden = error.code !== "unauthenticated";
      byId("notice").dataset.lost = "yes";
      notify(error.code ? error.message : "The gateway does not answer.", true);
    });
  }
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
}
