import { duration, number, plural } from "../format.js";
import { useQuery } from "../hooks.js";
import { Card, Facts, Loaded, More, Page, Prose, Table } from "../parts/layout.js";
import { artifactHref } from "../route.js";
import { html } from "../view.js";

export function summary({ data, error }) {
  if (error) return { tone: "warn", text: "Stale" };
  const down = data.services.filter(({ ready }) => !ready).map(({ service }) => service);
  if (down.length) return { tone: "bad", text: `Not ready: ${down.join(", ")}` };
  if (data.services.some(({ unreadable }) => unreadable.length)) return { tone: "warn", text: "Unreadable records" };
  return { tone: "good", text: "All services ready" };
}

function Services({ status: { data, error } }) {
  const state = (ready) => (error ? ["", "unknown"] : ready ? ["good", "ready"] : ["bad", "not ready"]);
  const columns = {
    Service: ({ service }) => html`<b>${service}</b>`,
    State: ({ ready }) => html`<div class="dot ${state(ready)[0]}">${state(ready)[1]}</div>`,
    Lag: ({ version, lag }) => version && html`<div>${plural(lag, "record")}</div>`,
    Version: ({ version }) => version,
    Notes: ({ reason, unreadable }) => html`
      ${reason && html`<${Prose} text=${reason} />`}${unreadable.map((record) => html`<div>Cannot read ${record}</div>`)}`,
  };
  return html`<${Card} id="services" title="Services"><${Table} rows=${data.services} columns=${columns} wide="Notes" /><//>`;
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

function Routers({ services }) {
  const routers = [...Map.groupBy(services.flatMap(({ shares }) => shares ?? []), ({ router }) => router)];
  const columns = {
    Router: ([router]) => router ?? "Not held by any",
    Shares: ([, shares]) => shares.length,
    Subscriptions: ([, shares]) => number(shares.reduce((sum, { subscriptions }) => sum + subscriptions, 0)),
    Lag: ([, shares]) => html`<div>${plural(Math.max(...shares.map(({ lag }) => lag)), "record")}</div>`,
  };
  return routers.length > 0 && html`<${Card} id="routers" title="Routers"><${Table} rows=${routers} columns=${columns} wide="Router" /><//>`;
}

export const Health = ({ status }) => html`
  <${Page} title="Health">
    <${Services} status=${status} />
    <div class="halves"><${Index} /><div class="stack"><${Routers} services=${status.data.services} /><${Retention} /></div></div>
  <//>`;
