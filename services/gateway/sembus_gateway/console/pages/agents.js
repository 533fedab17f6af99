import { figure, number, percent } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { AgentMap } from "../parts/charts.js";
import { Button, Field, submitting } from "../parts/controls.js";
import { ArtifactLink, Badge, Card, Empty, Loaded, More, Page, Problem, Table, Time } from "../parts/layout.js";
import { href } from "../route.js";
import { html, useMemo } from "../view.js";

const MAPPED = 100;

const AgentLink = ({ name }) => html`<a href=${href(["artifacts"], { producer: name })}>${name}</a>`;

function State({ state_vector, active, drifting }) {
  if (!state_vector) return html`<${Badge}>no input yet<//>`;
  if (!active) return html`<${Badge}>idle<//>`;
  return drifting ? html`<${Badge} tone="warn">drifting<//>` : html`<${Badge} tone="good">active<//>`;
}

function WhoKnows() {
  const asked = useAction((call, request) => call("cortex/who-knows", request), { onlyReads: true });
  const columns = {
    Agent: ({ agent }) => html`<${AgentLink} name=${agent} />`,
    Similarity: ({ score }) => figure(score),
    "Its closest message": ({ artifact }) => html`<${ArtifactLink} artifact=${artifact} />`,
  };
  return html`
    <${Card} title="Who knows about this?">
      <form class="filters" onSubmit=${submitting(asked.run)}>
        <${Field} label="Subject" name="query" required grow /><${Button} type="submit" off=${asked.busy}>Ask<//>
      </form>
      <${Problem} error=${asked.error} />
      ${asked.data && html`<${Table} rows=${asked.data.experts} columns=${columns} wide="Its closest message" empty="Nobody has published anything like it." />`}
    <//>`;
}

export function Agents() {
  const state = useQuery((call) => call("cortex/state", {}));
  const agents = Object.entries(state.data?.agents ?? {}).map(([name, agent]) => ({ name, ...agent }));
  const placed = agents.filter((agent) => agent.state_vector).sort((a, b) => b.share - a.share).slice(0, MAPPED);
  const map = useMemo(
    () => placed.length > 0 && html`<${AgentMap} agents=${agents.filter((agent) => placed.includes(agent))} />`,
    [state.data?.update_count, agents.length],
  );
  const columns = {
    Agent: AgentLink,
    State,
    Inputs: (agent) => number(agent.interaction_count),
    Share: (agent) => agent.state_vector && percent(agent.share),
    Coherence: (agent) => agent.state_vector && figure(agent.local_coherence),
    "Last input": (agent) => html`<${Time} at=${agent.last_update_time} />`,
  };
  const empty = html`No agent is registered. Add one with <code>sembus cortex register NAME</code>.`;
  return html`
    <${Page} title="Agents" note="The agents of the cortex, and what they are working on.">
      <${Card} id="agents" title="Registered" note=${state.data && number(agents.length)}>
        <${Loaded} query=${state}>${() => html`
          <${More} rows=${agents} step=${50}>${(rows) => html`
            <${Table} rows=${rows} columns=${columns} keyOf=${(agent) => agent.name} wide="Agent" empty=${empty} />`}
          <//>`}
        <//>
      <//>
      <div class="halves">
        <${Card} id="map" title="Map" note="near each other when their work is alike">
          ${map || html`<${Empty}>An agent appears here after its first input.<//>`}
        <//>
        <${WhoKnows} />
      </div>
    <//>`;
}
