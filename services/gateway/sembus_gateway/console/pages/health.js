import { inPlainWords } from "../errors.js";
import { duration, number, plural } from "../format.js";
import { useQuery } from "../hooks.js";
import { Card, Facts, Loaded, More, Page, Prose, Table } from "../parts/layout.js";
import { artifactHref } from "../route.js";
import { html } from "../view.js";

const EFFECTS = {
  nats: "Nothing is stored or delivered, and what this page shows may be old.",
  router: "Messages are stored, and wait to be routed.",
  embedder: "What goes by meaning waits.",
  retrieval: "Search may fail or lag.",
  consensus: "Votes are not counted.",
};

// For each service with a replica that is not ready: what to call the trouble, and why it is so.
function troubles(replicas) {
  return [...Map.groupBy(replicas, ({ service }) => service)].flatMap(([service, all]) => {
    const down = all.filter(({ ready }) => !ready);
    const isOut = down.length === all.length;
    return down.length ? [{ isOut, name: isOut ? service : `${down.length} of ${all.length} ${service} replicas`, reason: down[0].reason }] : [];
  });
}

export function summary({ data, error }) {
  if (error) return { tone: "warn", text: "Stale" };
  if (!data) return { tone: "", text: "Asking the services…" };
  if (data.nats) return { tone: "bad", text: "NATS is not available" };
  const found = troubles(data.replicas);
  if (found.length) return { tone: found.some(({ isOut }) => isOut) ? "bad" : "warn", text: `Not ready: ${found.map(({ name }) => name).join(", ")}` };
  if (data.replicas.some(({ unreadable }) => unreadable.length)) return { tone: "warn", text: "Unreadable records" };
  return { tone: "good", text: "All services ready" };
}

export function Outage({ health: { data, error } }) {
  if (!data || error) return null;
  const notReady = ({ isOut, name, reason }) => [`Not ready: ${name}.`, isOut && EFFECTS[name], reason && inPlainWords(reason)];
  const warnings = data.nats ? [["NATS is not available.", EFFECTS.nats, inPlainWords(data.nats)]] : troubles(data.replicas).map(notReady);
  return warnings.length > 0 && html`
    <div id="outage" class="problem stack" role="alert">
      ${warnings.map(([title, ...rest]) => html`<p><b>${title}</b> <${Prose} text=${rest.filter(Boolean).join(" ")} /></p>`)}
    </div>`;
}

function Services({ health }) {
  const state = (ready) => (health.error ? ["", "unknown"] : ready ? ["good", "ready"] : ["bad", "not ready"]);
  const columns = {
    Service: ({ service, replica }) => html`<b>${service}</b><span class="meta">${replica}</span>`,
    State: ({ ready }) => html`<div class="dot ${state(ready)[0]}">${state(ready)[1]}</div>`,
    Lag: ({ version, lag }) => version && html`<div>${plural(lag, "record")}</div>`,
    Version: ({ version }) => version,
    Notes: ({ reason, unreadable }) => html`
      ${reason && html`<${Prose} text=${inPlainWords(reason)} />`}${unreadable.map((record) => html`<div>Cannot read ${record}</div>`)}`,
  };
  const rowsOf = ({ nats, replicas }) => [{ service: "NATS", ready: !nats, reason: nats, unreadable: [] }, ...replicas];
  return html`
    <${Card} id="services" title="Services" note="every replica that answers">
      <${Loaded} query=${health}>${(data) => html`
        <${Table} rows=${rowsOf(data)} columns=${columns} wide="Notes" />
        ${data.nats && html`<p class="empty">Without NATS the services cannot be asked.</p>`}`}
      <//>
    <//>`;
}

function Index() {
  const query = useQuery((call) => call("index-status"), [], 5);
  const failure = (each) => html`<li><a href=${artifactHref(each)}>${each.producer}/${each.id}</a><span class="soft">${each.error}</span></li>`;
  return html`
    <${Card} id="index" title="Search index">
      <${Loaded} query=${query}>${(index) => html`
        <${Facts} of=${{
          Artifacts: number(index.artifacts),
          Passages: `${number(index.chunks)}, of which ${number(index.vectors)} have a vector`,
          "Waiting for vectors": number(index.pending),
          Failed: number(index.failed),
          Model: index.model,
          Outage: index.outage && html`<${Prose} text=${index.outage} />`,
        }} />
        <${More} rows=${index.failures} step=${5}>${(rows) => html`<ul class="items">${rows.map(failure)}</ul>`}<//>`}
      <//>
    <//>`;
}

function Retention() {
  const query = useQuery((call) => call("retention"), [], 10);
  const columns = {
    Type: ({ type }) => type,
    "Kept for": ({ max_age }) => html`<div>${max_age ? duration(max_age) : "ever"}</div>`,
    Revisions: ({ revisions }) => revisions ?? "all",
    Searchable: ({ searchable }) => (searchable ? "yes" : "no"),
  };
  const empty = html`Nothing expires. Bound a type with <code>sembus retain</code>.`;
  return html`
    <${Card} id="retention" title="Retention">
      <${Loaded} query=${query}>${({ rules }) => html`<${Table} rows=${rules} columns=${columns} wide="Type" empty=${empty} />`}<//>
    <//>`;
}

// Every router reports all shares, so one report is enough.
function Routers({ replicas = [] }) {
  const reporting = replicas.filter(({ shares }) => shares.length);
  const report = reporting.find(({ ready }) => ready) ?? reporting[0];
  const routers = [...Map.groupBy(report?.shares ?? [], ({ router }) => router)];
  const columns = {
    Router: ([router]) => router ?? "Not held by any",
    Shares: ([, shares]) => shares.length,
    Subscriptions: ([, shares]) => number(shares.reduce((sum, { subscriptions }) => sum + subscriptions, 0)),
    Lag: ([, shares]) => html`<div>${plural(Math.max(...shares.map(({ lag }) => lag)), "record")}</div>`,
  };
  return routers.length > 0 && html`<${Card} id="routers" title="Routers"><${Table} rows=${routers} columns=${columns} wide="Router" /><//>`;
}

export const Health = ({ health }) => html`
  <${Page} title="Health">
    <${Services} health=${health} />
    <div class="halves"><${Index} /><div class="stack"><${Routers} replicas=${health.data?.replicas} /><${Retention} /></div></div>
  <//>`;
