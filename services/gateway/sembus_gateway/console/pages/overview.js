import { caller } from "../api.js";
import { countQueue, subscriptions } from "../bus.js";
import { dropDraft, keepDraft, readDraft } from "../drafts.js";
import { number, randomId } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Button, Field, submitting, valuesOf } from "../parts/controls.js";
import { Card, Page, Problem } from "../parts/layout.js";
import { Traffic, Verdicts } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html, useRef, useState } from "../view.js";
import { Outage } from "./health.js";

const DRAFT = "try";

function Try() {
  // One id for each text, so that sending it again after a lost answer publishes nothing new.
  const id = useRef(randomId());
  const [draft] = useState(() => readDraft(DRAFT) ?? {});
  const artifactOf = ({ text, type }) => ({ type: type.trim(), payload: { text } });
  const publishing = useAction(async (call, values) => {
    if (!values.type.trim()) throw new Error("Give the message a type to publish it.");
    const receipt = await call("publish", { ...artifactOf(values), id: id.current, idempotency_key: id.current });
    if (receipt.id === id.current) dropDraft(DRAFT);
    return receipt;
  });
  const explaining = useAction(async (call, values) => {
    const about = { id: id.current, bare: !values.type.trim() };
    const source = about.bare ? { text: values.text } : { draft: artifactOf(values) };
    return { ...about, ...(await call("explain", { ...source, all_agents: caller.operator })) };
  }, { onlyReads: true });
  const clear = () => [publishing, explaining].forEach((action) => action.clear());
  const submit = (values, verb) => {
    clear();
    (verb === "publish" ? publishing : explaining).run(values);
  };
  const edited = (event) => {
    id.current = randomId();
    keepDraft(DRAFT, valuesOf(event.currentTarget));
    clear();
  };
  const receipt = publishing.data?.id === id.current && publishing.data;
  const { verdicts, bare } = explaining.data?.id === id.current ? explaining.data : {};
  const busy = publishing.busy || explaining.busy;
  return html`
    <${Card} id="try" title="Who would get this?" predicted>
      <form class="stack" onSubmit=${submitting(submit)} onInput=${edited}>
        <${Field} label="Message" name="text" rows="3" value=${draft.text} required />
        <div class="filters">
          <${Field} label="Type" name="type" value=${draft.type} placeholder="any" />
          <${Button} type="submit" tone="primary" off=${busy}>Explain<//>
          <${Button} type="submit" value="publish" off=${busy || receipt}>Publish<//>
        </div>
      </form>
      <${Problem} error=${publishing.error ?? explaining.error} />
      <div aria-live="polite">
        ${receipt && html`<p class="empty">Published as <a href=${artifactHref(receipt)}>${receipt.id}</a>.</p>`}
        ${bare && verdicts?.length > 0 && html`<p class="empty">Without a type, it is judged on meaning alone.</p>`}
        ${verdicts && html`<${Verdicts} verdicts=${verdicts} empty=${caller.operator ? "There are no subscriptions yet." : "You have no subscriptions yet."} />`}
      </div>
    <//>`;
}

const FirstSteps = () => html`
  <${Card} id="first" title="Start here">
    <ol class="stack">
      <li><a href="#/subscribe">Create a subscription</a>: a name, and what it is about or a few examples.</li>
      <li>Publish a message: on this page, or with <code>sembus publish FILE --type Ticket</code>.</li>
      <li>Open the message to see who got it and why, and send it to another team if that was wrong.</li>
    </ol>
  <//>`;

function Tile({ name, address, count, query, tone }) {
  return html`
    <a class="card ${count > 0 ? (tone ?? "") : ""}" href=${address} title=${query.error?.message}>
      <b>${query.error ? "?" : count == null ? "…" : number(count)}</b>${name}
    </a>`;
}

export function Overview({ health }) {
  const messages = useQuery(async (call) => (await call("count", {})).count, [], 3);
  const teams = useQuery((call) => subscriptions(call, { counts: true }), [], 3);
  const unmatched = useQuery((call) => countQueue(call, { queue: "unmatched", unresolved: true }), [], 3);
  const dead = useQuery((call) => countQueue(call, { queue: "dead" }), [], 3);
  const backlog = teams.data?.reduce((sum, { pending }) => sum + (pending ?? 0), 0);
  return html`
    <${Page} title="Overview">
      <${Outage} health=${health} />
      <div class="tiles">
        <${Tile} name="Messages" address="#/artifacts" query=${messages} count=${messages.data} />
        <${Tile} name="Subscriptions" address="#/subscriptions" query=${teams} count=${teams.data?.length} />
        <${Tile} name="Backlog" address="#/subscriptions?order=backlog" query=${teams} count=${backlog} />
        <${Tile} name="Unmatched" address="#/queues/unmatched" query=${unmatched} count=${unmatched.data} tone="warn" />
        <${Tile} name="Dead" address="#/queues/dead" query=${dead} count=${dead.data} tone="bad" />
      </div>
      <div class="split">
        <div class="stack">
          ${(messages.data === 0 || teams.data?.length === 0) && html`<${FirstSteps} />`}
          <${Traffic} key="traffic" title="Latest messages" request=${{ limit: 10, newest_first: true }} brief every=${1} empty="Nothing has been published yet." />
        </div>
        <${Try} />
      </div>
    <//>`;
}
