import { call, caller } from "../api.js";
import { countQueue, subscriptions } from "../bus.js";
import { number } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Button, Field, submitting } from "../parts/controls.js";
import { Card, Page, Problem } from "../parts/layout.js";
import { Traffic, Verdicts } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html, useRef } from "../view.js";

const randomId = () => [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

function Try() {
  // One id for each text, so that sending it again after a lost answer publishes nothing new.
  const [id, edits] = [useRef(randomId()), useRef(0)];
  const tried = useAction(async ({ text, type }, verb) => {
    const [draft, edit] = [{ type: type.trim(), payload: { text } }, edits.current];
    if (verb === "publish") {
      if (!draft.type) throw new Error("Give the message a type to publish it.");
      return { edit, receipt: await call("publish", { ...draft, id: id.current, idempotency_key: id.current }) };
    }
    return { edit, bare: !draft.type, ...(await call("explain", { ...(draft.type ? { draft } : { text }), all_agents: caller.operator })) };
  });
  const edited = () => {
    id.current = randomId();
    edits.current += 1;
    tried.clear();
  };
  const { receipt, verdicts, bare } = tried.data?.edit === edits.current ? tried.data : {};
  return html`
    <${Card} id="try" title="Who would get this?">
      <form class="stack" onSubmit=${submitting(tried.run)} onInput=${edited}>
        <${Field} label="Message" name="text" rows="3" required />
        <div class="filters">
          <${Field} label="Type" name="type" placeholder="any" />
          <${Button} type="submit" tone="primary" off=${tried.busy}>Explain<//>
          <${Button} type="submit" value="publish" off=${tried.busy || receipt}>Publish<//>
        </div>
      </form>
      <${Problem} error=${tried.error} />
      <div aria-live="polite">
        ${receipt && html`<p class="empty">Published as <a href=${artifactHref(receipt)}>${receipt.id}</a>.</p>`}
        ${bare && verdicts?.length > 0 && html`<p class="empty">Without a type, it is judged on meaning alone.</p>`}
        ${verdicts && html`<${Verdicts} verdicts=${verdicts} empty="There are no subscriptions yet." />`}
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
      <b>${count == null ? (query.error ? "?" : "…") : number(count)}</b>${name}
    </a>`;
}

export function Overview() {
  const messages = useQuery(async (call) => (await call("count", {})).count, [], 3);
  const teams = useQuery((call) => subscriptions(call, { counts: true }), [], 3);
  const unmatched = useQuery((call) => countQueue(call, { queue: "unmatched", unresolved: true }), [], 3);
  const dead = useQuery((call) => countQueue(call, { queue: "dead" }), [], 3);
  const backlog = teams.data?.reduce((sum, { pending }) => sum + (pending ?? 0), 0);
  return html`
    <${Page} title="Overview">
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
          <${Traffic} key="traffic" title="Latest messages" request=${{ limit: 10 }} brief every=${1} empty="Nothing has been published yet." />
        </div>
        <${Try} />
      </div>
    <//>`;
}
