import { caller } from "../api.js";
import { keyOf, ownerOf, subscriptions } from "../bus.js";
import { duration, number, shortened } from "../format.js";
import { useQuery } from "../hooks.js";
import { Ask } from "../parts/controls.js";
import { Card, Loaded, More, Page, SubscriptionLink, Table, Time } from "../parts/layout.js";
import { href } from "../route.js";
import { html } from "../view.js";

const scheduleColumns = {
  Name: ({ name }) => html`<div>${name}</div>`,
  Owner: ({ agent }) => html`<div>${agent}</div>`,
  Publishes: ({ agent, spec: { artifact } }) => html`
    <a href=${href(["artifacts"], { type: artifact.type, producer: agent })}>${artifact.type}</a>
    <span class="meta">${shortened(JSON.stringify(artifact.payload), 200)}</span>`,
  When: ({ spec }) => (spec.cron ? html`<div><code>${spec.cron}</code> ${spec.timezone}</div>` : html`<div>every ${duration(spec.every)}</div>`),
  "Last tick": ({ last_tick }) => html`<${Time} at=${last_tick} />`,
  "Next tick": ({ next_tick }) => html`<${Time} at=${next_tick} />`,
  End: ({ agent, name, gone }) => html`
    <${Ask} label="End…" off=${gone} title="End ${agent}/${name}?" verb="End it" danger
      run=${async (call) => (await call("unschedule", { name, ...ownerOf(agent) })) && `Ended ${name}.`}>
      <p>It publishes no more ticks.</p>
    <//>`,
};

function gathers({ spec: { join, batch, type } }) {
  const by = (join ?? batch).by;
  const key = by && `by ${typeof by === "string" ? by : Object.values(by).join(", ")}`;
  const limit = join ? join.within && `within ${duration(join.within)}` : batch.wait && `or after ${duration(batch.wait)}`;
  return [join ? `One each of ${type.join(", ")}` : `${number(batch.size)} at a time`, limit, key].filter(Boolean).join(", ");
}

const gatheringColumns = {
  Subscription: (info) => html`<${SubscriptionLink} ...${info} />`,
  Gathers: gathers,
  Open: ({ open }) => number(open),
};

const List = ({ query, ...table }) => html`
  <${Loaded} query=${query}>${(all) => html`
    <${More} rows=${all} step=${50}>${(rows) => html`<${Table} rows=${rows} keyOf=${keyOf} steady ...${table} />`}<//>`}
  <//>`;

export function Schedules() {
  const schedules = useQuery(async (call) => (await call("schedules", { all_agents: caller.operator })).schedules);
  const gathering = useQuery(async (call) => (await subscriptions(call, { counts: true })).filter(({ spec }) => spec.join || spec.batch), [], 3);
  return html`
    <${Page} title="Schedules" note="What the bus publishes by the clock, and what it is gathering.">
      <${Card} id="schedules" title="Schedules">
        <${List} query=${schedules} columns=${scheduleColumns} wide="Publishes" empty=${html`There are none. Add one with <code>sembus schedule</code>.`} />
      <//>
      <${Card} id="gathering" title="Open joins and batches">
        <${List} query=${gathering} columns=${gatheringColumns} wide="Gathers" empty="No subscription has a join or a batch." />
      <//>
    <//>`;
}
