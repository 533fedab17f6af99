// What an edit of a subscription would do to the latest messages.

import { backtest, fallbackOf, groupNamed, tracesOf } from "../bus.js";
import { KEYS, differing, formOf } from "../declaration.js";
import { number, plural } from "../format.js";
import { useQuery } from "../hooks.js";
import { html } from "../view.js";
import { Score } from "./charts.js";
import { Differences } from "./editing.js";
import { ArtifactLink, More, Table } from "./layout.js";
import { Recipients } from "./traffic.js";

const PREVIEWED = 500;
const SHOWN = 5;

const byRevision = (rows) => new Map(rows.map((row) => [row.artifact.revision, row]));

// `before` is null for a new subscription.
export async function preview(call, agent, before, after) {
  const had = byRevision(before ? (await backtest(call, agent, before, PREVIEWED)).matches : []);
  const next = await backtest(call, agent, after, PREVIEWED, [...had.keys()]);
  const [has, missed] = [byRevision(next.matches), byRevision(next.near_misses)];
  const fallback = before?.group && fallbackOf(await groupNamed(call, before.group));
  const untaken = before?.group ? (fallback ? `${fallback}, the fallback` : "no member of the group") : "no team in its place";
  const lostRow = ([revision, { artifact }]) => ({ artifact, ...missed.get(revision), to: next.elsewhere[revision]?.join(", ") || untaken });
  return {
    taken: next.matched,
    gained: [...has.values()].filter(({ artifact }) => !had.has(artifact.revision)),
    lost: [...had].filter(([revision]) => !has.has(revision)).map(lostRow),
  };
}

function Moved({ rows }) {
  const traces = useQuery((call) => tracesOf(call, rows.map(({ artifact }) => artifact)), [rows.length], 0).data;
  const columns = {
    Message: ({ artifact, verdict }) => html`
      <${ArtifactLink} artifact=${artifact} />
      ${verdict?.matched ? html`<${Score} ...${verdict} />` : html`<span class="meta">${verdict?.reason}</span>`}`,
    "Went to": !rows[0].to && (({ artifact }) => html`<${Recipients} trace=${traces?.get(artifact.revision)} />`),
    "Would go to": rows[0].to && (({ to }) => html`<span>${to}</span>`),
  };
  return html`<${Table} rows=${rows} columns=${columns} wide="Message" />`;
}

export function Preview({ base, form, taken, gained, lost }) {
  const before = formOf(KEYS, base);
  const moved = (title, rows, summary) => rows.length > 0 && html`
    <div>
      <h3>${title} ${number(rows.length)}</h3>${summary && html`<p>${summary}</p>`}
      <${More} rows=${rows} step=${SHOWN}>${(some) => html`<${Moved} rows=${some} />`}<//>
    </div>`;
  const destinations = [...Map.groupBy(lost, ({ to }) => to)].map(([to, rows]) => `${number(rows.length)} to ${to}`);
  const isSame = !gained.length && !lost.length && taken > 0;
  return html`
    <div class="stack">
      <${Differences} keys=${KEYS} names=${differing(KEYS, before, form)} before=${before} after=${form} />
      <p>Of the log's last ${PREVIEWED} records it would take ${plural(taken, "message")}${isSame && ", the same as now"}.</p>
      ${moved("It would gain", gained)}${moved("It would lose", lost, `They would go: ${destinations.join("; ")}.`)}
    </div>`;
}
