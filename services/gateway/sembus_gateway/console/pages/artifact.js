// One message: what it says, who got it and why, and what it led to.

import { caller } from "../api.js";
import { nameOf, tracesOf } from "../bus.js";
import { answersAbout } from "../correcting.js";
import { capital, duration, number, percent, plural, shortened } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Score } from "../parts/charts.js";
import { Button } from "../parts/controls.js";
import { Answer, SendTo } from "../parts/corrections.js";
import { Badge, Card, Facts, Loaded, More, Page, Pager, Problem, SubscriptionLink, Time, cursorOf } from "../parts/layout.js";
import { Evidence, State, TrafficTable, Verdicts, isRouted, seesAll, unseenRecipient } from "../parts/traffic.js";
import { artifactHref, href, threadHref } from "../route.js";
import { html, useMemo, useState } from "../view.js";

const RELATED = 20;
const REVISIONS = 20;
const VIA = { replay: "by replay", assign: "assigned", escalation: "escalated", to: "addressed", fallback: "as the fallback", decline: "passed on" };
const STATUS = {
  delayed: "It is stored, and will be routed when it is due.",
  cancelled: "It was replaced before it was due, and never routed.",
  routing: "It is still being routed.",
  unmatched: "No subscription took it.",
  rejected: "It could not be routed. The rejected queue says why.",
};

const Named = ({ artifact }) => html`<a href=${artifactHref(artifact)}>${artifact.producer}/${artifact.id}</a>`;

function Payload({ artifact: { payload, revision } }) {
  const [raw, setRaw] = useState(false);
  const field = ([name, value]) => html`
    <div>
      <span class="meta">${name}</span>
      ${typeof value === "string" ? html`<p class="text" dir="auto">${value}</p>` : html`<pre>${JSON.stringify(value, null, 2)}</pre>`}
    </div>`;
  const body = useMemo(() => raw
    ? html`<pre>${JSON.stringify(payload, null, 2)}</pre>`
    : html`<${More} rows=${Object.entries(payload)} step=${50}>${(rows) => html`<div class="stack">${rows.map(field)}</div>`}<//>`,
  [raw, revision]);
  return html`
    <${Card} id="payload" title="Payload" actions=${html`<${Button} onClick=${() => setRaw(!raw)}>${raw ? "As fields" : "As JSON"}<//>`}>
      ${body}
    <//>`;
}

function Delivery({ delivery, artifact }) {
  const { agent, subscription, state, passage, probability, attempts, delivered_at, finished_at, waits_for } = delivery;
  const facts = [
    probability != null && `${percent(probability)} likely in its group`,
    attempts > 0 && plural(attempts, "attempt"),
    finished_at && delivered_at && `${state} after ${duration(Math.max(new Date(finished_at) - new Date(delivered_at), 0) / 1000)}`,
  ];
  const cited = passage && !Object.values(artifact.payload).includes(passage.text);
  return html`
    <li>
      <div class="row">
        <b><${SubscriptionLink} agent=${agent} name=${subscription} /></b>
        <${State} state=${state} />${VIA[delivery.via] && html`<${Badge}>${VIA[delivery.via]}<//>`}
        <span class="last soft"><${Time} at=${delivered_at} /></span>
      </div>
      <p>${capital(delivery.reason)}</p>
      <${Score} ...${delivery} />
      ${cited && html`<blockquote dir="auto">${shortened(passage.text, 400)}</blockquote>`}
      <${Evidence} evidence=${delivery.evidence} />
      ${waits_for.length > 0 && html`<p>Its join still waits for ${waits_for.join(", ")}.</p>`}
      ${delivery.detail && html`<p class=${state === "dead" ? "problem text" : "soft"}>${delivery.detail}</p>`}
      <span class="meta">${facts.filter(Boolean).join(" · ")}</span>
    </li>`;
}

function Timeline({ trace }) {
  const { artifact, status, deliveries, complete } = trace;
  const isUnseen = status === "routed" && complete && !deliveries.length && !artifact.reply_to;
  const inOrder = deliveries.toSorted((a, b) => new Date(a.delivered_at ?? 8e15) - new Date(b.delivered_at ?? 8e15));
  return html`
    <${Card} id="timeline" title="What happened" note="as recorded">
      <${More} rows=${inOrder}>${(rows) => html`
        <ol class="timeline">
          <li>
            <div class="row"><b>Published by ${artifact.producer}</b><span class="last soft"><${Time} at=${artifact.created_at} /></span></div>
          </li>
          ${STATUS[status] && html`<li><div class="row"><${State} state=${status} />${STATUS[status]}</div></li>`}
          ${isUnseen && html`<li><div class="row">It went to ${unseenRecipient(trace)}.</div></li>`}
          ${rows.map((delivery) => html`<${Delivery} delivery=${delivery} artifact=${artifact} />`)}
        </ol>`}
      <//>
      ${!seesAll(artifact) && html`<p class="empty">You see only your own subscriptions' deliveries.</p>`}
      ${!complete && html`<p class="empty">Some of its history has expired, or was never kept.</p>`}
    <//>`;
}

function Corrections({ artifact }) {
  const reviews = useQuery((call) => answersAbout(call, artifact), [], 5).data;
  return reviews?.length > 0 && html`
    <${Card} id="corrections" title="What people said">
      <ul class="items">${reviews.map((review) => html`<${Answer} key=${review.sequence} review=${review} />`)}</ul>
    <//>`;
}

function Related({ id, title, receipts }) {
  const [count, setCount] = useState(RELATED);
  const query = useQuery((call) => tracesOf(call, receipts.slice(count - RELATED, count)), [count], 5);
  const more = receipts.length > RELATED && html`
    <${Button} onClick=${() => setCount(count < receipts.length ? count + RELATED : RELATED)}>${count < receipts.length ? "Next" : "First"} ${RELATED}<//>`;
  return html`
    <${Card} id=${id} title=${title} note=${number(receipts.length)} actions=${more}>
      <${Loaded} query=${query}>${(traces) => html`
        <${TrafficTable} artifacts=${[...traces.values()].map(({ artifact }) => artifact)} traces=${traces} brief
          empty="They have been removed, or are not yours to see." />`}
      <//>
    <//>`;
}

function Revisions({ route, artifact }) {
  const request = { ...nameOf(artifact), before: cursorOf(route), limit: REVISIONS };
  const query = useQuery((call) => call("revisions", request), [request], 10);
  const one = ({ revision, stored_at }) => html`
    <li>
      ${revision === artifact.revision ? html`<b>Revision ${revision} (shown)</b>` : html`<a href=${artifactHref(artifact, { revision })}>Revision ${revision}</a>`}
      <span class="soft"><${Time} at=${stored_at} /></span>
    </li>`;
  return html`
    <${Card} id="revisions" title="Revisions" note="newest first">
      <${Loaded} query=${query}>${({ revisions }) => html`
        <ul class="items">${revisions.map(one)}</ul>
        <${Pager} route=${route} next=${revisions.length === REVISIONS ? revisions.at(-1).revision : null} />`}
      <//>
    <//>`;
}

function Now({ artifact }) {
  const asked = useAction((call) => call("explain", { stored: nameOf(artifact), all_agents: caller.operator }), { onlyReads: true });
  return html`
    <${Card} id="now" title="Who would get it now?" predicted actions=${html`<${Button} off=${asked.busy} onClick=${asked.run}>Explain<//>`}>
      <${Problem} error=${asked.error} />
      ${asked.data && html`<${Verdicts} verdicts=${asked.data.verdicts} empty=${caller.operator ? "There are no subscriptions." : "You have no subscriptions."} />`}
    <//>`;
}

const Envelope = ({ artifact }) => html`
  <${Card} title="Envelope">
    <${Facts} of=${{
      Type: html`<a href=${href(["artifacts"], { type: artifact.type })}>${artifact.type}</a>`,
      Producer: html`<a href=${href(["artifacts"], { producer: artifact.producer })}>${artifact.producer}</a>`,
      Thread: artifact.thread && html`<a href=${threadHref(artifact)}>${artifact.thread}</a>`,
      To: artifact.to,
      Due: artifact.deliver_at && html`<${Time} at=${artifact.deliver_at} />`,
      "Visible to": artifact.visible_to ? [...new Set([artifact.producer, ...artifact.visible_to])].join(", ") : "everyone",
      Tags: artifact.tags.join(", "),
      Confidence: artifact.confidence,
      "Text fields": artifact.text_fields?.join(", "),
      "Correlation id": artifact.correlation_id,
      Answers: artifact.reply_to && html`<${Named} artifact=${artifact.reply_to} />`,
      Supersedes: artifact.supersedes?.map((each) => html`<div><${Named} artifact=${each} /></div>`),
      Traceparent: artifact.traceparent,
    }} />
  <//>`;

export function Artifact({ route }) {
  const [, producer, ...parts] = route.path;
  const request = { artifact: { producer, id: parts.join("/") }, revision: route.query.revision };
  const query = useQuery((call) => call("trace", request), [request]);
  const { artifact, near_misses, caused } = query.data ?? {};
  const send = artifact && html`<${SendTo} label="Send to a team…" off=${!isRouted(query.data)} artifact=${artifact} near=${near_misses} />`;
  return html`
    <${Page} title=${shortened(request.artifact.id, 200)} above=${html`<a href="#/artifacts">Messages</a> / ${producer}`} actions=${send}>
      <${Loaded} query=${query}>${(trace) => html`
        <div class="split" key=${artifact.revision}>
          <div class="stack">
            <${Payload} artifact=${artifact} />
            <${Timeline} trace=${trace} />
            <${Corrections} artifact=${artifact} />
            ${artifact.caused_by?.length > 0 && html`<${Related} id="causes" title="Caused by" receipts=${artifact.caused_by} />`}
            ${caused.length > 0 && html`<${Related} id="caused" title="It led to" receipts=${caused} />`}
          </div>
          <div class="stack">
            <${Envelope} artifact=${artifact} />
            ${near_misses.length > 0 && html`<${Card} id="misses" title="Near misses" note="as recorded"><${Verdicts} verdicts=${near_misses} /><//>`}
            <${Now} artifact=${artifact} />
            <${Revisions} route=${route} artifact=${artifact} />
          </div>
        </div>`}
      <//>
    <//>`;
}
