// Creating or changing a subscription, with a preview of what that would do.

import { call, caller } from "../api.js";
import { backtest, ownerOf, subscription } from "../bus.js";
import { KEYS, changed, changesOf, written } from "../declaration.js";
import { lines, number, plural } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Score } from "../parts/charts.js";
import { Button, Field, notify, submitting } from "../parts/controls.js";
import { ArtifactLink, Card, Empty, Facts, Loaded, More, Page, Problem, Table } from "../parts/layout.js";
import { go, subscriptionHref } from "../route.js";
import { html, useRef } from "../view.js";

const PREVIEWED = 500;
const STARTS = { "": "New messages", beginning: "Also all earlier ones" };

async function preview(agent, before, after) {
  const [old, next] = await Promise.all([before && backtest(call, agent, before, PREVIEWED), backtest(call, agent, after, PREVIEWED)]);
  const revisions = (rows) => new Map(rows.map((row) => [row.artifact.revision, row]));
  const [had, has, missed] = [old?.matches ?? [], next.matches, next.near_misses].map(revisions);
  return {
    taken: next.matched,
    gained: [...has.values()].filter(({ artifact }) => !had.has(artifact.revision)),
    lost: [...had].filter(([revision]) => !has.has(revision)).map(([revision, { artifact }]) => missed.get(revision) ?? { artifact }),
  };
}

// Declaring a name again would replace that subscription.
async function create(agent, spec) {
  const taken = await subscription(call, agent, spec.name).catch((error) => error.code !== "not_found" && Promise.reject(error));
  if (taken) throw new Error(`There is already a subscription ${agent}/${spec.name}. Choose another name, or edit that one.`);
  await call("subscriptions", spec, { agent });
}

function Difference({ before, after }) {
  const [old, next] = [lines(before), lines(after)];
  return html`
    ${old.filter((line) => !next.includes(line)).map((line) => html`<del>${line}</del>`)}
    ${next.filter((line) => !old.includes(line)).map((line) => html`<ins>${line}</ins>`)}`;
}

function Preview({ spec, form, keys, taken, gained, lost }) {
  const columns = {
    Message: ({ artifact }) => html`<${ArtifactLink} artifact=${artifact} />`,
    Score: ({ verdict }) => html`<${Score} ...${verdict} />`,
  };
  const moved = (title, rows) => rows.length > 0 && html`
    <div>
      <h3>${title} ${number(rows.length)}</h3>
      <${More} rows=${rows} step=${5}>${(some) => html`<${Table} rows=${some} columns=${columns} wide="Message" />`}<//>
    </div>`;
  const edits = keys.map((key) => [KEYS[key].label, html`<${Difference} before=${written(spec, key)} after=${form[key]} />`]);
  return html`
    <div class="stack">
      <${Facts} of=${Object.fromEntries(edits)} />
      <p>Of the log's last ${PREVIEWED} records it would take ${plural(taken, "message")}${!gained.length && !lost.length && taken > 0 && ", the same as now"}.</p>
      ${moved("It would gain", gained)}${moved("It would lose", lost)}
    </div>`;
}

function Form({ info }) {
  const spec = info?.spec ?? {};
  const edits = useRef(0);
  const action = useAction(async (form, verb) => {
    const [agent, changes, edit] = [info?.agent ?? form.owner?.trim() ?? caller.agent, changesOf(spec, form), edits.current];
    const draft = changed(info?.spec ?? { name: form.name.trim(), start: form.start || null }, changes);
    if (verb !== "save") return { edit, form, keys: Object.keys(changes), ...(await preview(agent, info?.spec, draft)) };
    if (!info) await create(agent, draft);
    else if (Object.keys(changes).length) await call("update", { name: info.name, ...ownerOf(agent), changes });
    notify(`Saved ${draft.name}.`);
    go(subscriptionHref(agent, draft.name));
  });
  const edited = () => {
    edits.current += 1;
    action.clear();
  };
  const fields = (rare) => Object.entries(KEYS).filter(([, key]) => Boolean(key.rare) === rare).map(([name, key]) => html`
    <${Field} name=${name} value=${written(spec, name)} label=${key.label} hint=${key.hint} rows=${key.rows} options=${key.options} placeholder=${key.placeholder} />`);
  const name = { required: true, pattern: "\\s*[A-Za-z0-9_\\-]{1,64}\\s*", title: "Letters, digits, _ and -" };
  return html`
    <div class="halves">
      <form class="card stack" autocomplete="off" onSubmit=${submitting(action.run)} onInput=${edited}>
        ${!info && html`<${Field} label="Name" name="name" ...${name} />`}
        ${!info && caller.trusting && html`<${Field} label="Owner" name="owner" value=${caller.agent} ...${name} hint="The agent that will receive it." />`}
        ${fields(false)}
        ${!info && html`<${Field} label="Starts with" name="start" options=${STARTS} />`}
        <details><summary>Filters, time limits, joins and batches</summary><div class="stack">${fields(true)}</div></details>
        <${Problem} error=${action.error} />
        <div class="row">
          <${Button} type="submit" off=${action.busy}>Preview<//>
          <${Button} type="submit" value="save" tone="primary" off=${action.busy}>Save<//>
        </div>
      </form>
      <${Card} id="preview" title="What would change" aria-live="polite">
        ${action.data?.edit === edits.current
          ? html`<${Preview} spec=${spec} ...${action.data} />`
          : html`<${Empty}>${action.busy ? "Working…" : "Preview tries your edit on the latest messages, and delivers nothing."}<//>`}
      <//>
    </div>`;
}

export function Editor({ route }) {
  const [, agent, name] = route.path;
  const query = useQuery(async (call) => (name ? subscription(call, agent, name) : null), [], 0);
  const above = html`<a href="#/subscriptions">Subscriptions</a>${name && html` / <a href=${subscriptionHref(agent, name)}>${agent}/${name}</a>`}`;
  return html`
    <${Page} title=${name ? `Edit ${name}` : "New subscription"} above=${above}>
      <${Loaded} query=${query}>${(info) => html`<${Form} info=${info} />`}<//>
    <//>`;
}
