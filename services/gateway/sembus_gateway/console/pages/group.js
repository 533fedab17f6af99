// One group: its members, its settings, and how well it routes.

import { caller } from "../api.js";
import { groupNamed, keyOf, subscriptions } from "../bus.js";
import { SETTINGS } from "../declaration.js";
import { capital, duration, number, percent, plural, shortened, tenths } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Clusters } from "../parts/clusters.js";
import { Ask, Button, Field, notify, submitting } from "../parts/controls.js";
import { Clash, Restored, fieldsOf, useEditing } from "../parts/editing.js";
import { Badge, Card, Empty, Facts, Loaded, More, Page, Problem, SubscriptionLink, Table } from "../parts/layout.js";
import { Quality } from "../parts/quality.js";
import { href } from "../route.js";
import { html, useState } from "../view.js";
import { newConversationHref } from "./conversations.js";

const LEARN_SECONDS = 3600;

const mayConfigure = ({ creator }) => caller.operator || creator === caller.agent;
const mayLookInto = (group) => mayConfigure(group) || group.members.some(({ agent }) => agent === caller.agent);

function Members({ group }) {
  const own = useQuery(async (call) => new Map((await subscriptions(call, { counts: true })).map((info) => [keyOf(info), info])), [], 5).data;
  const columns = {
    Member: (member) => html`<div><${SubscriptionLink} ...${member} /> ${own?.get(keyOf(member))?.paused && html`<${Badge} tone="warn">paused<//>`}</div>`,
    Does: ({ description, examples }) => html`
      ${description ? html`<span dir="auto">${shortened(description, 400)}</span>` : html`<span class="soft">No description.</span>`}
      ${examples.length > 0 && html`<span class="meta" dir="auto">Like: ${examples.slice(0, 3).map((text) => `“${shortened(text, 80)}”`).join(", ")}</span>`}`,
    Backlog: (member) => own?.has(keyOf(member)) && number(own.get(keyOf(member)).pending),
  };
  return html`
    <${Card} id="members" title="Members" note=${plural(group.members.length, "subscription")}>
      <${More} rows=${group.members}>${(rows) => html`<${Table} rows=${rows} columns=${columns} keyOf=${keyOf} wide="Does" empty="It has none." />`}<//>
    <//>`;
}

// Settings have no revision, so they are compared just before they are written.
function SettingsForm({ group, editing, close }) {
  const saving = useAction(async (call, form) => {
    const changes = editing.changesTo(await groupNamed(call, group.name), form);
    if (Object.keys(changes).length) await call("configure-group", { name: group.name, ...changes });
    notify("Saved the settings.");
    close();
  });
  const edited = (event) => {
    editing.keep(event);
    saving.clear();
  };
  return html`
    <form key=${editing.round} class="stack" autocomplete="off" onSubmit=${submitting(saving.run)} onInput=${edited}>
      <${Restored} editing=${editing} />
      ${fieldsOf(SETTINGS, editing.form)}
      <${Problem} error=${saving.error} />
      <${Clash} editing=${editing} saving=${saving} />
      <div class="row"><${Button} onClick=${close}>Cancel<//><${Button} type="submit" tone="primary" off=${saving.busy}>Save<//></div>
    </form>`;
}

function Settings({ group }) {
  const editing = useEditing(SETTINGS, `group ${group.name}`, group);
  const [open, setOpen] = useState(editing.restored);
  const show = (form) => () => {
    editing.discard();
    setOpen(form);
  };
  const facts = {
    Creator: group.creator,
    Types: group.types?.join(", ") ?? "Every type",
    Fallback: group.fallback ?? "None: what no member takes is unmatched",
    Winners: group.winners,
    Judge: group.judge ? `${group.judge}, for up to ${percent(group.judge_share)} of the traffic, within ${duration(group.judge_timeout)}` : "None",
    "Thread idle": duration(group.thread_idle),
  };
  return html`
    <${Card} id="settings" title="Settings" actions=${mayConfigure(group) && !open && html`<${Button} onClick=${show(true)}>Edit<//>`}>
      ${open ? html`<${SettingsForm} group=${group} editing=${editing} close=${show(false)} />` : html`<${Facts} of=${facts} />`}
    <//>`;
}

function Learning({ group }) {
  const learning = useAction((call) => call("learn", { group }, { seconds: LEARN_SECONDS }));
  const { stage, done, total } = useQuery((call) => call("learn-progress", { group }), [], learning.busy ? 0.5 : 3).data ?? {};
  const report = learning.data;
  const unlearn = async (call) => {
    await call("unlearn", { group });
    learning.clear();
    return "The group goes by its examples and teachings alone.";
  };
  return html`
    <${Card} id="learning" title="Learn from traffic">
      <p class="soft">The group improves from the messages that the bus already holds. Routing goes on meanwhile, and a clearly worse result is not adopted.</p>
      <div class="row spaced">
        <${Button} tone="primary" off=${learning.busy || stage} onClick=${learning.run}>Learn<//>
        <${Ask} label="Unlearn…" title="Drop what ${group} learnt from traffic?" verb="Unlearn" danger run=${unlearn}><p>Its examples and teachings stay.</p><//>
        ${stage && html`<label class="check">${capital(stage)} <progress value=${done} max=${total || 1} /> ${total > 0 && `${number(done)} of ${number(total)}`}</label>`}
      </div>
      <${Problem} error=${learning.error} />
      <div aria-live="polite">
        ${report && html`<${Facts} of=${{
          Outcome: report.adopted ? "Adopted" : "Not adopted",
          Why: report.reason,
          Messages: `${number(report.rows)} read, ${number(report.used)} used`,
          "Right before": report.before != null && tenths(report.before),
          "Right after": report.after != null && tenths(report.after),
          Teacher: report.teacher,
        }} />`}
      </div>
    <//>`;
}

const Admission = ({ group, verb, path, done, children }) => html`
  <${Ask} label="${verb}…" title="${verb} an agent" verb=${verb} run=${(call, { agent }) => call(path, { group, agent: agent.trim() }).then(() => done)}>
    <${Field} label="Agent" name="agent" required hint=${children} />
  <//>`;

const Actions = ({ group }) => html`
  <a class="button" href=${newConversationHref(group.name)}>Talk to it</a>
  ${mayLookInto(group) && html`<a class="button" href=${href(["review"], { group: group.name })}>Review</a>`}
  ${mayConfigure(group) && html`
    <${Admission} group=${group.name} verb="Admit" path="admit" done="Admitted.">It may then add subscriptions to this group.<//>
    <${Admission} group=${group.name} verb="Expel" path="expel" done="Expelled.">Its subscriptions leave the group, and are paused.<//>`}`;

export function Group({ route }) {
  const [, name] = route.path;
  const query = useQuery((call) => groupNamed(call, name), [], 3);
  return html`
    <${Page} title=${name} above=${html`<a href="#/groups">Groups</a>`} actions=${query.data && html`<${Actions} group=${query.data} />`}>
      <${Loaded} query=${query}>${(group) => html`
        <div class="split">
          <div class="stack">
            <${Members} group=${group} />
            ${mayLookInto(group)
              ? html`<${Quality} group=${name} />`
              : html`<${Empty}>Only the group's agents and operators see how it routes.<//>`}
          </div>
          <div class="stack">
            <${Settings} group=${group} />
            ${mayLookInto(group) && html`<${Clusters} group=${group} /><${Learning} group=${name} />`}
          </div>
        </div>`}
      <//>
    <//>`;
}
