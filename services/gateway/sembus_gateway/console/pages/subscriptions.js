import { keyOf, subscriptions } from "../bus.js";
import { number, plural, shortened } from "../format.js";
import { useQuery } from "../hooks.js";
import { Field, Filters } from "../parts/controls.js";
import { Badge, Card, GroupLink, Loaded, Page, Pager, Table, cursorOf } from "../parts/layout.js";
import { subscriptionHref } from "../route.js";
import { html } from "../view.js";

const PAGE = 50;

export const openOf = ({ spec, open }) => open != null && (spec.join ? plural(open, "open join") : plural(open, "open batch", "open batches"));

function takes({ spec, taught }) {
  const about = spec.semantic_match?.map(({ query }) => `“${shortened(query, 80)}”`).join(" and ");
  const described = spec.description && `“${shortened(spec.description, 80)}”`;
  const parts = [described, about && `about ${about}`, spec.examples.length && plural(spec.examples.length, "example"), taught && `${number(taught)} taught`];
  const filtered = spec.where || spec.tags || spec.from_agents || spec.semantic_exclude;
  return [spec.type?.join(", ") ?? "Every type", ...parts, filtered && "filtered", spec.join && "joined", spec.batch && "in batches"].filter(Boolean).join(" · ");
}

function SubscriptionTable({ rows, empty }) {
  const columns = {
    Name: ({ agent, name, paused }) => html`<div><a href=${subscriptionHref(agent, name)}>${name}</a> ${paused && html`<${Badge} tone="warn">paused<//>`}</div>`,
    Owner: ({ agent }) => html`<div>${agent}</div>`,
    Group: ({ spec }) => html`<${GroupLink} name=${spec.group} />`,
    Takes: (info) => html`<span class="soft">${takes(info)}</span>`,
    Backlog: (info) => html`${info.pending != null && number(info.pending)}<span class="meta">${openOf(info)}</span>`,
  };
  return html`<${Table} rows=${rows} columns=${columns} keyOf=${keyOf} wide="Takes" empty=${empty} steady />`;
}

export function Subscriptions({ route }) {
  // Backlogs take the router a request each, so the list is drawn before they come.
  const quick = useQuery((call) => subscriptions(call, { counts: false }), [], 0);
  const counted = useQuery((call) => subscriptions(call, { counts: true }), [], 3);
  const query = counted.data || counted.error ? counted : quick;
  const { find = "", order } = route.query;
  const all = query.data ?? [];
  const found = all
    .filter((info) => [keyOf(info), info.spec.group, info.spec.type].join(" ").toLowerCase().includes(find.trim().toLowerCase()))
    .sort((a, b) => (order && b.pending - a.pending) || a.name.localeCompare(b.name) || a.agent.localeCompare(b.agent));
  const start = Number(cursorOf(route) ?? 0);
  const empty = all.length ? "No subscription has that in its name, owner, group or types." : html`There are none yet. <a href="#/subscribe">Create the first</a>.`;
  return html`
    <${Page} title="Subscriptions" actions=${html`<a class="button primary" href="#/subscribe">New subscription</a>`}>
      <${Filters} route=${route}>
        <${Field} label="Name, owner, group or type" name="find" type="search" value=${find} grow />
        <${Field} label="Order" name="order" value=${order} options=${{ "": "By name", backlog: "By backlog" }} />
      <//>
      <${Card} id="subscriptions" title=${find ? "Found" : "All"} note=${query.data && plural(found.length, "subscription")}>
        <${Loaded} query=${query}>${() => html`
          <${SubscriptionTable} key=${JSON.stringify(route.query)} rows=${found.slice(start, start + PAGE)} empty=${empty} />`}
        <//>
        <${Pager} route=${route} next=${start + PAGE < found.length ? start + PAGE : null} />
      <//>
    <//>`;
}
