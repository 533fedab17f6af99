// The built-in queues. Their rows have buttons, so a page keeps its rows until the reader asks for others.

import { call, caller, queryString } from "../api.js";
import { countQueue } from "../bus.js";
import { capital, number, plural, shortened } from "../format.js";
import { useQuery, useSteady } from "../hooks.js";
import { Assign, TeamName, assign, teamOf } from "../parts/assign.js";
import { Action, Ask, Button, Check, Field, Filters, ShowNew } from "../parts/controls.js";
import { ArtifactLink, Card, Loaded, Page, Pager, SubscriptionLink, Table, Tabs, Time, cursorOf } from "../parts/layout.js";
import { href } from "../route.js";
import { html, useRef, useState } from "../view.js";

const PAGE = 50;
const RETRIED_AT_ONCE = 200;
const QUEUES = {
  unmatched: { about: "Messages that no subscription took.", empty: "No message is waiting for a team." },
  dead: { about: "Deliveries that their handler gave up on.", empty: "No delivery has failed." },
  rejected: { about: "What the bus could not read or route.", empty: "Nothing has been rejected." },
};

const entriesOf = async (call, { queue, ...query }) =>
  (await call(`queues/${queue}?${queryString({ limit: PAGE, newest_first: true, ...query })}`)).entries;

function sentBack(count, asked) {
  const rest = count < asked ? ` ${number(asked - count)} had been handled already, or the subscription has ended.` : "";
  return `Sent back ${plural(count, "delivery", "deliveries")}.${rest}`;
}

const retry = async (sequences) => sentBack((await call("retry", { sequences })).count, sequences.length);
const discard = async (selection) => `Discarded ${plural((await call("discard", selection)).count, "entry", "entries")}.`;

// Newest first, so that what fails again meanwhile is not met again.
async function retryAll(selection) {
  let [count, asked, before] = [0, 0, undefined];
  for (;;) {
    const sequences = (await entriesOf(call, { ...selection, before, limit: RETRIED_AT_ONCE })).map(({ sequence }) => sequence);
    if (!sequences.length) return sentBack(count, asked);
    count += (await call("retry", { sequences })).count;
    [asked, before] = [asked + sequences.length, sequences.at(-1)];
  }
}

function Message({ artifact, members, body, subject, reason, queue }) {
  return html`
    ${artifact
      ? html`<${ArtifactLink} artifact=${artifact} />`
      : html`<span class="text">${body ?? `A join or batch of ${plural(members.length, "message")}`}</span><span class="meta">${subject}</span>`}
    ${queue !== "unmatched" && (reason.length > 160
      ? html`<details class="reason"><summary>${shortened(reason, 160)}</summary><pre>${reason}</pre></details>`
      : html`<div class="reason">${reason}</div>`)}`;
}

function SendTo({ artifact, near_misses, gone, resolved }) {
  const off = gone || resolved;
  const near = (team) => html`<${Action} off=${off} run=${() => assign(artifact, team)}><${TeamName} ...${team} /><//>`;
  return artifact && html`
    <div class="row nowrap">
      ${near_misses.slice(0, 2).map(teamOf).map(near)}
      <${Assign} label="Other…" off=${off} artifact=${artifact} near=${near_misses} />
    </div>`;
}

// Its key closes an open dialog when the last selected entry goes, so that it never turns into one about all.
function Bulk({ selection, picked, total }) {
  const count = picked.length || total;
  const which = picked.length ? `${number(count)} selected` : `all ${number(count)}`;
  const chosen = picked.length ? { queue: selection.queue, sequences: picked } : selection;
  return html`
    ${selection.queue === "dead" && html`
      <${Ask} label="Retry ${which}" off=${!count} title="Retry ${which}?" verb="Retry" run=${() => (picked.length ? retry(picked) : retryAll(selection))}>
        <p>Each goes back to its subscription.</p>
      <//>`}
    <${Ask} label="Discard ${which}" off=${!count} title="Discard ${which}?" verb="Discard" danger run=${() => discard(chosen)}>
      <p>They leave this queue for everyone, and that cannot be undone. The messages themselves stay on the bus.</p>
    <//>`;
}

function Entries({ route, selection, refresh }) {
  const { queue } = selection;
  const [newest, [ticked, setTicked]] = [useRef(), useState([])];
  const total = useQuery((call) => countQueue(call, selection));
  const query = useQuery(async (call) => {
    const latest = await entriesOf(call, { ...selection, before: cursorOf(route) });
    newest.current ??= latest[0]?.sequence;
    const fresh = latest.filter(({ sequence }) => sequence > newest.current).length;
    return { fresh, entries: fresh ? await entriesOf(call, { ...selection, before: newest.current + 1 }) : latest };
  });
  const { rows } = useSteady(query.data?.entries ?? [], ({ sequence }) => sequence);
  const open = rows.filter(({ gone }) => !gone).map(({ sequence }) => sequence);
  const picked = open.filter((sequence) => ticked.includes(sequence));
  const tick = (sequence) => setTicked(picked.includes(sequence) ? picked.filter((each) => each !== sequence) : [...picked, sequence]);
  const columns = {
    Select: ({ sequence, gone }) => html`
      <input type="checkbox" aria-label="Entry ${sequence}" disabled=${gone} checked=${picked.includes(sequence)} onChange=${() => tick(sequence)} />`,
    Message,
    "Failed in": queue === "dead" && (({ agent, subscription }) => html`<${SubscriptionLink} agent=${agent} name=${subscription} />`),
    Time: ({ time, gone, resolved, assigned_to }) => html`
      <${Time} at=${time} /><span class="meta state">${gone ? "✓ done" : resolved ? `✓ sent to ${assigned_to}` : "open"}</span>`,
    "Send to": queue === "unmatched" && SendTo,
    Again: queue === "dead" && (({ sequence, gone }) => html`<${Action} off=${gone} run=${() => retry([sequence])}>Retry<//>`),
  };
  const actions = query.data?.fresh
    ? html`<${ShowNew} count=${query.data.fresh === PAGE ? `${PAGE}+` : query.data.fresh} onClick=${refresh} />`
    : open.length < rows.length && html`<${Button} onClick=${refresh}>Hide done<//>`;
  const filtered = selection.type || selection.agent || selection.subscription;
  const whole = open.length > 0 && picked.length === open.length;
  return html`
    <${Card} id="entries" title=${capital(queue)} note=${total.data != null && plural(total.data, "entry", "entries")} actions=${actions}>
      ${rows.length > 0 && html`
        <div class="row bulk">
          <${Check} label="Select this page" checked=${whole} onChange=${() => setTicked(whole ? [] : open)} />
          <${Bulk} key=${picked.length > 0} selection=${selection} picked=${picked} total=${total.data} />
        </div>`}
      <${Loaded} query=${query}>${() => html`
        <${Table} rows=${rows} columns=${columns} keyOf=${({ sequence }) => sequence} wide="Message"
          empty=${filtered ? "No entry passes this filter." : cursorOf(route) ? "There are no older entries." : QUEUES[queue].empty} />`}
      <//>
      <${Pager} route=${route} next=${rows.length === PAGE ? rows.at(-1).sequence : null} />
    <//>`;
}

export function Queue({ route }) {
  const queue = Object.hasOwn(QUEUES, route.path[1]) ? route.path[1] : "unmatched";
  const { type, agent, subscription, show } = route.query;
  const selection = { queue, type, agent, subscription, unresolved: !show };
  const [round, setRound] = useState(0);
  const names = Object.keys(QUEUES);
  const counts = useQuery((call) => Promise.all(names.map((name) => countQueue(call, { queue: name, unresolved: true }))), [], 3);
  const tabs = names.map((name, index) => ({
    name: capital(name),
    address: href(["queues", name]),
    current: name === queue,
    count: counts.data?.[index],
  }));
  const review = queue === "unmatched" && html`<a class="button" href="#/review">Review by keyboard</a>`;
  return html`
    <${Page} title="Queues" note=${QUEUES[queue].about} actions=${review}>
      <${Tabs} label="Queue" tabs=${tabs} />
      <${Filters} route=${route}>
        <${Field} label="Type" name="type" value=${type} />
        ${caller.operator && html`<${Field} label=${queue === "dead" ? "Owner" : "Producer"} name="agent" value=${agent} />`}
        ${queue === "dead" && html`<${Field} label="Subscription" name="subscription" value=${subscription} />`}
        ${queue === "unmatched" && html`<${Field} label="Show" name="show" value=${show} options=${{ "": "Open", all: "Also those sent on" }} />`}
      <//>
      <${Entries} key=${JSON.stringify([route.query, round])} route=${route} selection=${selection} refresh=${() => setRound(round + 1)} />
    <//>`;
}
