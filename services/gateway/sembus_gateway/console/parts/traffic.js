// Messages with who really got them, and verdicts on who would.

import { caller } from "../api.js";
import { tracesOf } from "../bus.js";
import { number, shortened } from "../format.js";
import { useQuery, useSteady } from "../hooks.js";
import { html, useRef } from "../view.js";
import { Score } from "./charts.js";
import { ShowNew } from "./controls.js";
import { ArtifactLink, Badge, Card, Loaded, More, SubscriptionLink, Table, Time } from "./layout.js";

const RECIPIENTS = 3;
const TONES = { waiting: "info", working: "info", acked: "good", dead: "bad", rejected: "bad", expired: "warn", unmatched: "warn" };
const WITHDRAWN = ["rerouted", "discarded", "declined", "cancelled"];

export const State = ({ state }) => html`<${Badge} tone=${TONES[state]}>${state}<//>`;

// Only what is routed can be sent elsewhere.
export const isRouted = ({ status }) => ["routed", "unmatched"].includes(status);

// A trace shows an agent its own subscriptions' deliveries, and all only to the producer and to operators.
export const seesAll = ({ producer }) => caller.operator || producer === caller.agent;

// Of a routed message for which the trace shows no delivery. An answer counts as routed without any.
export function unseenRecipient({ artifact, complete }) {
  if (!complete) return "not recorded";
  if (artifact.reply_to) return "the asker";
  return seesAll(artifact) ? "nobody" : "another agent";
}

export function Recipients({ trace }) {
  if (!trace) return null;
  const all = trace.deliveries.toSorted((a, b) => WITHDRAWN.includes(a.state) - WITHDRAWN.includes(b.state));
  if (!all.length && trace.status === "routed") return html`<span class="soft">${unseenRecipient(trace)}</span>`;
  if (!all.length) return html`<${State} state=${trace.status} />`;
  const one = ({ agent, subscription, state }) => html`
    <li><${SubscriptionLink} agent=${agent} name=${subscription} /> <${State} state=${state} /></li>`;
  return html`
    <ul class="recipients">
      ${all.slice(0, RECIPIENTS).map(one)}
      ${all.length > RECIPIENTS && html`<li class="soft">and ${number(all.length - RECIPIENTS)} more</li>`}
    </ul>`;
}

export function TrafficTable({ artifacts, traces, empty, brief }) {
  const traceOf = ({ revision }) => traces.get(revision);
  const columns = {
    Message: (artifact) =>
      artifact.gone && !traceOf(artifact) ? html`<span class="soft">Removed.</span>` : html`<${ArtifactLink} artifact=${artifact} />`,
    "Went to": (artifact) => html`<${Recipients} trace=${traceOf(artifact)} />`,
    Time: !brief && ((artifact) => html`<${Time} at=${artifact.created_at} />`),
  };
  return html`<${Table} rows=${artifacts} columns=${columns} keyOf=${({ revision }) => revision} wide="Message" empty=${empty} />`;
}

// With a rare filter a page can be empty and not the last.
export async function firstPage(call, path, request) {
  const page = await call(path, request);
  return page.artifacts.length || !page.cursor ? page : firstPage(call, path, { ...request, cursor: page.cursor });
}

// It follows the log, but stands still under the pointer or the keyboard. `children(cursor)` draws what is below it.
export function Traffic({ path = "list", request, title, note, empty, brief, every, children }) {
  const [node, shown, cursors] = [useRef(), useRef([]), useRef(new Map())];
  const query = useQuery(async (call) => {
    const { artifacts, cursor } = await firstPage(call, path, request);
    const traces = await tracesOf(call, [...artifacts, ...shown.current]);
    const kept = shown.current.at(-1)?.revision;
    cursors.current = new Map([[kept, cursors.current.get(kept)], [artifacts.at(-1)?.revision, cursor]]);
    return { artifacts, traces };
  }, [], every);
  const held = Boolean(node.current?.matches(":hover, :focus-within"));
  const { rows, waiting, release } = useSteady(query.data?.artifacts ?? [], ({ revision }) => revision, held);
  shown.current = rows;
  return html`
    <${Card} id="traffic" title=${title} note=${note} actions=${html`<${ShowNew} count=${waiting.length} onClick=${release} />`}>
      <div ref=${node}>
        <${Loaded} query=${query}>${({ traces }) => html`
          <${TrafficTable} artifacts=${rows} traces=${traces} empty=${empty} brief=${brief} />`}
        <//>
        ${children?.(cursors.current.get(rows.at(-1)?.revision))}
      </div>
    <//>`;
}

export const Evidence = ({ evidence }) => html`
  ${evidence?.words.length > 0 && html`<span class="meta">Words: ${evidence.words.join(", ")}</span>`}
  ${evidence?.examples.length > 0 && html`<span class="meta">Like: ${evidence.examples.map((text) => `“${shortened(text, 120)}”`).join(", ")}</span>`}`;

export function Verdicts({ verdicts, empty }) {
  const one = (verdict) => html`
    <li>
      <div class="row">
        <${SubscriptionLink} agent=${verdict.agent} name=${verdict.subscription} />
        ${verdict.matched && html`<${Badge} tone="good">would take it<//>`}
        <span class="last"><${Score} ...${verdict} /></span>
      </div>
      <span class="meta">${verdict.reason}</span>
      ${verdict.matched && html`<${Evidence} evidence=${verdict.evidence} />`}
      ${verdict.differs && html`<${Badge} tone="warn">${verdict.differs.replace("; see `trace`", "")}<//>`}
    </li>`;
  if (!verdicts.length) return html`<p class="empty">${empty}</p>`;
  return html`<${More} rows=${verdicts} step=${6}>${(rows) => html`<ul class="verdicts">${rows.map(one)}</ul>`}<//>`;
}
