import { call } from "../api.js";
import { subscriptions } from "../bus.js";
import { capital, number, plural } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { Ask, Button, Field } from "../parts/controls.js";
import { Card, Facts, Loaded, More, Page, Problem } from "../parts/layout.js";
import { html } from "../view.js";
import { SubscriptionTable } from "./subscriptions.js";

const LEARN_SECONDS = 3600;

const share = (value) => value != null && `${(100 * value).toFixed(1)}%`;

function Learning({ group }) {
  const learning = useAction(() => call("learn", { group }, { seconds: LEARN_SECONDS }));
  const { stage, done, total } = useQuery((call) => call("learn-progress", { group }), [], learning.busy ? 0.5 : 3).data ?? {};
  const report = learning.data;
  const unlearn = async () => {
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
          "Right before": share(report.before),
          "Right after": share(report.after),
          Teacher: report.teacher,
        }} />`}
      </div>
    <//>`;
}

const Admission = ({ group, verb, path, done, children }) => html`
  <${Ask} label="${verb}…" title="${verb} an agent" verb=${verb} run=${({ agent }) => call(path, { group, agent: agent.trim() }).then(() => done)}>
    <${Field} label="Agent" name="agent" required hint=${children} />
  <//>`;

export function Group({ route }) {
  const [, group] = route.path;
  const query = useQuery(async (call) => (await subscriptions(call, { counts: true })).filter(({ spec }) => spec.group === group), [], 3);
  const actions = html`
    <${Admission} group=${group} verb="Admit" path="admit" done="Admitted.">It may then add subscriptions to this group.<//>
    <${Admission} group=${group} verb="Expel" path="expel" done="Expelled.">Its subscriptions leave the group, and are paused.<//>`;
  return html`
    <${Page} title=${group} above=${html`<a href="#/subscriptions">Subscriptions</a> / groups`} actions=${actions}>
      <${Learning} group=${group} />
      <${Card} id="members" title="Members" note=${query.data && plural(query.data.length, "subscription")}>
        <${Loaded} query=${query}>${(members) => html`
          <${More} rows=${members} step=${50}>${(rows) => html`<${SubscriptionTable} rows=${rows} grouped empty="You have no subscription in a group of this name." />`}<//>`}
        <//>
      <//>
    <//>`;
}
