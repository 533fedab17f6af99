// The built-in queues. Their rows have buttons, so a page keeps its rows until the reader asks for others.

import { caller, queryString } from "../api.js";
import { canHave, countQueue, keyOf, teams, tracesOf } from "../bus.js";
import { sendTo, teamOf } from "../correcting.js";
import { capital, number, plural, shortened } from "../format.js";
import { useQuery, useSteady } from "../hooks.js";
import { Action, Ask, Button, Check, Field, Filters, ShowNew } from "../parts/controls.js";
import { SendTo } from "../parts/corrections.js";
import { ArtifactLink, Card, Loaded, Page, Pager, SubscriptionLink, Table, Tabs, TeamName, Time, cursorOf } from "../parts/layout.js";
import { Recipients } from "../parts/traffic.js";
import { href } from "../route.js";
import { html, useRef, useState } from "../view.js";

const PAGE = 50;
const RETRIED_AT_ONCE = 200;
const QUEUES = {
  unmatched: { about: "Messages that no subscription took.", empty: "No message is waiting for a team." },
  dead: { about: "Deliveries that their handler gave up on, or that an ended subscription left.", empty: "No delivery has failed." },
  rejected: { about: "What the bus could not read or route.", empty: "Nothing has been rejected." },
};

const entriesOf = async (call, { queue, ...query }) =>
  (await call(`queues/${queue}?${queryString({ limit: PAGE, newest_first: true, ...query })}`)).entries;

function sentBack(count, asked) {
  const rest = count < asked ? ` ${number(asked - count)} had been handled already, or the subscription has ended.` : "";
  return `Queued ${plural(count, "delivery", "deliveries")} again.${rest}`;
}

const retry = async (call, sequences) => sentBack((await call("retry", { sequences })).count, sequences.length);
const discard = async (call, selection) => `Discarded ${plural((await call("discard", selection)).count, "entry", "entries")}.`;

// Newest first, so that what fails again meanwhile is not met again.
async function retryAll(call, selection) {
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

// It offers only what can work: a team that exists, takes the type, may see the message, and is the caller's to choose.
function Offers({ entry: { queue, sequence, agent, subscription, artifact, members, near_misses }, known }) {
  if (queue === "dead" && known.has(keyOf({ agent, name: subscription }))) {
    return html`<${Action} run=${(call) => retry(call, [sequence])}>Retry<//>`;
  }
  if (!artifact || members.length) return null;
  if (queue === "dead") {
    return html`<${SendTo} label="Send to…" artifact=${artifact} afterwards=${(call) => discard(call, { queue, sequences: [sequence] })} />`;
  }
  const near = near_misses.map((miss) => known.get(keyOf(teamOf(miss)))).filter((team) => team && canHave(team, artifact));
  const offer = (team) => html`<${Action} key=${keyOf(team)} run=${(call) => sendTo(call, artifact, team)}><${TeamName} ...${team} /><//>`;
  return html`${near.slice(0, 2).map(offer)}<${SendTo} key="other" label=${near.length ? "Other…" : "Send to…"} artifact=${artifact} near=${near_misses} />`;
}

// The buttons keep their room when the entry has left, so that no other row moves.
function Next({ entry, known, trace }) {
  const hasLeft = entry.gone || entry.resolved;
  return html`
    <div class="next nowrap ${hasLeft ? "left" : ""}">
      <div class="row">${known && html`<${Offers} entry=${entry} known=${known} />`}</div>
      ${hasLeft && html`<div><${Recipients} trace=${trace} /></div>`}
    </div>`;
}

// Its key closes an open dialog when the last selected entry goes, so that it never turns into one about all.
function Bulk({ selection, picked, total }) {
  const count = picked.length || total;
  const which = picked.length ? `${number(count)} selected` : `all ${number(count)}`;
  const chosen = picked.length ? { queue: selection.queue, sequences: picked } : { ...selection, all_agents: caller.operator };
  return html`
    ${selection.queue === "dead" && html`
      <${Ask} label="Retry ${which}" off=${!count} title="Retry ${which}?" verb="Retry" run=${(call) => (picked.length ? retry(call, picked) : retryAll(call, selection))}>
        <p>Each goes back to its subscription.</p>
      <//>`}
    <${Ask} label="Discard ${which}" off=${!count} title="Discard ${which}?" verb="Discard" danger run=${(call) => discard(call, chosen)}>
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
  const known = useQuery(async (call) => new Map((await teams(call)).map((team) => [keyOf(team), team])), [], 10).data;
  // That an entry has left the queue does not say what became of its message. Its trace does.
  const left = rows.filter(({ artifact, gone, resolved }) => artifact && (gone || resolved)).map(({ artifact }) => artifact);
  const traces = useQuery((call) => tracesOf(call, left), [left.length]).data;
  const open = rows.filter(({ gone }) => !gone).map(({ sequence }) => sequence);
  const picked = open.filter((sequence) => ticked.includes(sequence));
  const tick = (sequence) => setTicked(picked.includes(sequence) ? picked.filter((each) => each !== sequence) : [...picked, sequence]);
  const columns = {
    Select: ({ sequence, gone }) => html`
      <input type="checkbox" aria-label="Entry ${sequence}" disabled=${gone} checked=${picked.includes(sequence)} onChange=${() => tick(sequence)} />`,
    Message,
    "Failed in": queue === "dead" && (({ agent, subscription }) => html`<${SubscriptionLink} agent=${agent} name=${subscription} />`),
    Time: ({ time, gone, resolved }) => html`<${Time} at=${time} /><span class="meta state">${gone || resolved ? "left the queue" : "open"}</span>`,
    Next: queue !== "rejected" && ((entry) => html`<${Next} entry=${entry} known=${known} trace=${traces?.get(entry.artifact?.revision)} />`),
  };
  const actions = query.data?.fresh
    ? html`<${ShowNew} count=${query.data.fresh === PAGE ? `${PAGE}+` : query.data.fresh} onClick=${refresh} />`
    : open.length < rows.length && html`<${Button} onClick=${refresh}>Hide those that left<//>`;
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
