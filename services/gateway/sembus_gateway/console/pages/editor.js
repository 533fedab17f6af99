// Creating or changing a subscription.

import { caller } from "../api.js";
import { ownerOf, subscription } from "../bus.js";
import { KEYS, changed, changesOf } from "../declaration.js";
import { useAction, useQuery } from "../hooks.js";
import { Button, Field, notify, submitting } from "../parts/controls.js";
import { Clash, Restored, fieldsOf, useEditing } from "../parts/editing.js";
import { Card, Empty, Loaded, Page, Problem } from "../parts/layout.js";
import { Preview, preview } from "../parts/preview.js";
import { go, subscriptionHref } from "../route.js";
import { html, useRef } from "../view.js";

const STARTS = { "": "New messages", beginning: "Also all earlier ones" };
export const NAME_FIELD = { required: true, pattern: "\\s*[A-Za-z0-9_\\-]{1,64}\\s*", title: "Letters, digits, _ and -" };

// Declaring a name again would replace that subscription, so the write is conditional on there being none.
export async function create(call, agent, spec) {
  try {
    await call("subscribe-for", { spec: { ...spec, if_revision: 0 }, agent });
  } catch (error) {
    if (error.code !== "conflict") throw error;
    throw new Error(`There is already a subscription ${agent}/${spec.name}. Choose another name, or edit that one.`);
  }
}

// The write is conditional on the revision that was compared, so no change can slip in between.
async function update(call, { agent, name }, editing, form) {
  const { spec, revision } = await subscription(call, agent, name);
  const changes = editing.changesTo(spec, form);
  if (!Object.keys(changes).length) return;
  try {
    await call("update", { name, ...ownerOf(agent), changes, if_revision: revision });
  } catch (error) {
    if (error.code !== "conflict") throw error;
    await update(call, { agent, name }, editing, form);
  }
}

function Form({ info }) {
  const editing = useEditing(KEYS, info ? `subscription ${info.agent}/${info.name}` : "subscription", info?.spec ?? {});
  const { base, form: initial } = editing;
  const edits = useRef(0);
  const agentOf = (form) => info?.agent ?? form.owner?.trim() ?? caller.agent;
  const draftOf = (form) => changed(info ? base : { name: form.name.trim(), start: form.start || null }, changesOf(KEYS, base, form));
  const trying = useAction(async (call, form) => {
    const edit = edits.current;
    return { edit, form, ...(await preview(call, agentOf(form), info && base, draftOf(form))) };
  }, { onlyReads: true });
  const saving = useAction(async (call, form) => {
    const draft = draftOf(form);
    await (info ? update(call, info, editing, form) : create(call, agentOf(form), draft));
    editing.done();
    notify(`Saved ${draft.name}.`);
    go(subscriptionHref(agentOf(form), draft.name));
  });
  const clear = () => [trying, saving].forEach((action) => action.clear());
  const submit = (form, verb) => {
    clear();
    (verb === "save" ? saving : trying).run(form);
  };
  const edited = (event) => {
    edits.current += 1;
    editing.keep(event);
    clear();
  };
  const busy = trying.busy || saving.busy;
  return html`
    <div class="halves">
      <form key=${editing.round} class="card stack" autocomplete="off" onSubmit=${submitting(submit)} onInput=${edited}>
        <${Restored} editing=${editing} />
        ${!info && html`<${Field} label="Name" name="name" value=${initial.name} ...${NAME_FIELD} />`}
        ${!info && caller.operator && html`
          <${Field} label="Owner" name="owner" value=${initial.owner ?? caller.agent} ...${NAME_FIELD} hint="The agent that will receive it." />`}
        ${fieldsOf(KEYS, initial, ({ rare }) => !rare)}
        ${!info && html`<${Field} label="Starts with" name="start" value=${initial.start} options=${STARTS} />`}
        <details>
          <summary>Filters, time limits, joins and batches</summary>
          <div class="stack">${fieldsOf(KEYS, initial, ({ rare }) => rare)}</div>
        </details>
        <${Problem} error=${saving.error ?? trying.error} />
        <${Clash} editing=${editing} saving=${saving} />
        <div class="row">
          <${Button} type="submit" off=${busy}>Preview<//>
          <${Button} type="submit" value="save" tone="primary" off=${busy}>Save<//>
        </div>
      </form>
      <${Card} id="preview" title="What would change" predicted aria-live="polite">
        ${trying.data?.edit === edits.current
          ? html`<${Preview} base=${base} ...${trying.data} />`
          : html`<${Empty}>${trying.busy ? "Working…" : "Preview tries your edit on the latest messages, and delivers nothing."}<//>`}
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
