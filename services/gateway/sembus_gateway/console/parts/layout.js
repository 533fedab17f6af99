// What every page is made of.

import { caller } from "../api.js";
import { moment, number, shortened, textOf } from "../format.js";
import { useSteady } from "../hooks.js";
import { artifactHref, groupHref, href, subscriptionHref } from "../route.js";
import { html, useEffect, useRef, useState } from "../view.js";

export function Page({ title, above, note, actions, children }) {
  useEffect(() => {
    document.title = `${title} · sembus`;
    return () => void (document.title = "sembus");
  }, [title]);
  return html`
    <header class="page">
      <div>${above && html`<div class="soft">${above}</div>`}<h1>${title}</h1>${note && html`<p class="soft">${note}</p>`}</div>
      <div class="row">${actions}</div>
    </header>
    ${children}`;
}

// A card shows recorded fact, unless it is `predicted`.
export const Card = ({ title, note, actions, predicted, children, ...rest }) => html`
  <section class="card" ...${rest}>
    <header>
      <h2>${title}</h2>${predicted && html`<${Predicted} />`}<span class="soft">${note}</span><div class="row">${actions}</div>
    </header>
    ${children}
  </section>`;

export const Predicted = () => html`<span class="badge predicted" title="Worked out now. It is not what happened.">prediction</span>`;
export const Badge = ({ tone = "", children }) => html`<span class="badge ${tone}">${children}</span>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Time = ({ at }) => at && html`<time datetime=${at} title=${at}>${moment(at)}</time>`;

// The bus's messages put commands between backticks.
export const Prose = ({ text }) => text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
export const Problem = ({ error }) => error && html`<p class="problem" role="alert"><${Prose} text=${error.message} /></p>`;

// What was loaded before stays while a service is away. The reason goes below it, where it moves no row.
export const Loaded = ({ query: { data, error, time }, children }) => html`
  ${data !== undefined ? children(data) : !error && html`<${Empty}>Loading…<//>`}
  <${Problem} error=${error && time ? { message: `Stale since ${moment(time)}. ${error.message}` } : error} />`;

// `columns` maps each heading to what draws its cell. The column named `wide` takes the spare room.
// With `steady`, no row comes, goes or moves while the pointer is on the table.
export function Table({ rows: latest, columns, keyOf = () => {}, wide, empty, steady }) {
  const node = useRef();
  const { rows } = useSteady(latest, keyOf, Boolean(steady && node.current?.matches(":hover")));
  if (!rows.length) return html`<${Empty}>${empty}<//>`;
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  return html`
    <table ref=${node}>
      <thead><tr>${shown.map(([name]) => html`<th scope="col" class=${name === wide ? "wide" : ""}>${name}</th>`)}</tr></thead>
      <tbody>
        ${rows.map((row, index) => html`
          <tr key=${keyOf(row) ?? index} class=${steady && row.gone ? "gone" : ""}>
            ${shown.map(([name, cell]) => html`<td class=${name === wide ? "wide" : ""} data-label=${name}>${cell(row)}</td>`)}
          </tr>`)}
      </tbody>
    </table>`;
}

export const Facts = ({ of }) => html`
  <dl>${Object.entries(of).map(([name, value]) => (value || value === 0) && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;

export const Tabs = ({ label, tabs }) => html`
  <nav class="tabs" aria-label=${label}>
    ${tabs.map(({ name, address, current, count }) => html`
      <a href=${address} aria-current=${current ? "page" : null}>${name}${count != null && html` <${Badge}>${number(count)}<//>`}</a>`)}
  </nav>`;

// `at` in the address lists the cursor of each page up to this one, so that one can go back.
const trailOf = ({ query }) => query.at?.split(" ") ?? [];
export const cursorOf = (route) => trailOf(route).at(-1);

export function Pager({ route, next }) {
  const trail = trailOf(route);
  const link = (label, cursors) => html`<a class="button" href=${href(route.path, { ...route.query, at: cursors.join(" ") })}>${label}</a>`;
  return (trail.length > 0 || next != null) && html`
    <nav class="pager" aria-label="Pages">
      ${trail.length > 1 && link("First", [])}${trail.length > 0 && link("Previous", trail.slice(0, -1))}
      <span class="soft">Page ${trail.length + 1}</span>
      ${next != null && link("Next", [...trail, next])}
    </nav>`;
}

// A list that is whole in the browser, shown a part at a time.
export function More({ rows, step = 20, children }) {
  const [limit, setLimit] = useState(step);
  return html`
    ${children(rows.slice(0, limit))}
    ${rows.length > limit && html`
      <p><button type="button" onClick=${() => setLimit(limit + 5 * step)}>Show more (${number(rows.length - limit)} left)</button></p>`}`;
}

export const ArtifactLink = ({ artifact }) => html`
  <a class="gist" dir="auto" href=${artifactHref(artifact)}>${shortened(textOf(artifact), 400)}</a>
  <span class="meta">${artifact.type} · ${artifact.producer}/${shortened(artifact.id, 40)}</span>`;

export const TeamName = ({ agent, name }) => html`<span><span class="owner">${agent}/</span>${name}</span>`;

// Only an operator may open another agent's.
export const SubscriptionLink = ({ agent, name }) => caller.operator || agent === caller.agent
  ? html`<a href=${subscriptionHref(agent, name)}><${TeamName} agent=${agent} name=${name} /></a>`
  : html`<${TeamName} agent=${agent} name=${name} />`;

export const GroupLink = ({ name }) => name && html`<a href=${groupHref(name)}>${name}</a>`;
