// What fits no member of a group well, by topic. A topic can become a new member, or go to one.

import { caller } from "../api.js";
import { canHave, tracesOf } from "../bus.js";
import { give } from "../correcting.js";
import { lines, number, plural } from "../format.js";
import { useQuery } from "../hooks.js";
import { NAME_FIELD, create } from "../pages/editor.js";
import { html, useState } from "../view.js";
import { Ask, Button, Field } from "./controls.js";
import { Card, Empty, Loaded, TeamName } from "./layout.js";
import { REPORTED_DAYS, Samples } from "./quality.js";
import { TeamChoice, requiredTeam } from "./teams.js";

const READ_AT_ONCE = 100;
const BEGUN = ["working", "acked"];
const TAUGHT = 5; // of a cluster's most typical messages; those at its edge may well be about something else

// A message that a worker has begun would be handled twice. Where the caller cannot see that, it stays too.
function isFree({ status, deliveries }, group) {
  const inGroup = deliveries.filter((each) => each.group === group || each.via === "fallback");
  if (!inGroup.length) return status === "unmatched";
  return !inGroup.some(({ state }) => BEGUN.includes(state));
}

// Each message gets a recorded answer, which Review can take back. The first `taught` of them teach.
async function giveAll(call, { revisions }, team, taught, onProgress) {
  let given = 0;
  for (let start = 0; start < revisions.length; start += READ_AT_ONCE) {
    const some = revisions.slice(start, start + READ_AT_ONCE);
    const traces = await tracesOf(call, some.map((revision) => ({ revision })));
    for (const [index, revision] of some.entries()) {
      const trace = traces.get(revision);
      if (!trace || !canHave(team, trace.artifact)) continue;
      const options = { deliver: isFree(trace, team.group), teach: start + index < taught };
      if (!options.deliver && !options.teach) continue;
      try {
        await give(call, trace.artifact, team, options);
        given += Number(options.deliver);
        onProgress(given);
      } catch (error) {
        if (error.code !== "conflict") throw error;
      }
    }
  }
  const left = revisions.length - given;
  const rest = left ? ` ${number(left)} stayed: begun by a worker, answered for, or not for that member to take.` : "";
  return `Queued ${plural(given, "message")} for ${team.name}.${rest}`;
}

function Cluster({ cluster, group, refresh }) {
  const { size, refused, words, nearest, examples } = cluster;
  const [given, setGiven] = useState(0);
  const finish = async (call, team, taught) => {
    const told = await giveAll(call, cluster, team, taught, setGiven);
    refresh();
    return told;
  };
  const [created, setCreated] = useState(); // so that a second try goes on with the messages
  const addMember = async (call, values) => {
    const name = values.name.trim();
    const agent = group.members.some((member) => member.agent === caller.agent) ? caller.agent : group.creator;
    const spec = { name, group: group.name, type: group.types, description: values.description.trim() || null, examples: lines(values.examples) };
    if (created !== name) await create(call, agent, spec);
    setCreated(name);
    return `Created ${name}. ${await finish(call, { agent, name, group: group.name }, 0)}`;
  };
  const progress = given > 0 && html`<p role="status">${number(given)} of ${number(size)} are queued. They stay so if you cancel.</p>`;
  const isMember = (team) => team.group === group.name && team.learns;
  return html`
    <li>
      <div class="row"><b dir="auto">${words.join(", ")}</b><span class="last soft">${plural(size, "message")}, ${number(refused)} untaken</span></div>
      <${Samples} samples=${examples} />
      <div class="row">
        <${Ask} label="New member…" title="A new member of ${group.name}" verb="Create" run=${addMember}>
          <${Field} label="Name" name="name" ...${NAME_FIELD} />
          <${Field} label="Description" name="description" rows="2" hint="What it does, in a sentence." />
          <${Field} label="Examples" name="examples" rows="6" value=${examples.map(({ text }) => text.replace(/\s+/g, " ")).join("\n")}
            hint="One to a line. They become part of the declaration, and stay when their messages are forgotten." />
          <p>Of these ${plural(size, "message")} it gets those that no worker has begun. They wait for its first worker.</p>${progress}
        <//>
        <${Ask} label="Give to…" title="Give ${plural(size, "message")} to a member" verb="Give" run=${(call, values) => finish(call, requiredTeam(values), TAUGHT)}>
          <${TeamChoice} fits=${isMember} near=${nearest ? [nearest] : []} />
          <p>It gets those that no worker has begun, and learns from the ${Math.min(TAUGHT, size)} most typical.</p>${progress}
        <//>
        ${nearest && html`<span class="soft">nearest: <${TeamName} ...${nearest} /></span>`}
      </div>
    </li>`;
}

// Clustering takes the embedder, and may come out differently each time, so it is not repeated by itself.
export function Clusters({ group }) {
  const [round, setRound] = useState(0);
  const refresh = () => setRound(round + 1);
  const query = useQuery((call) => call("quality", { group: group.name, days: REPORTED_DAYS }), [round], 0);
  const list = ({ clusters, clustered }) => {
    if (!clusters.length) return html`<${Empty}>${clustered ? `No topic recurs among ${plural(clustered, "ill-fitting message")}.` : "Every message fits a member."}<//>`;
    return html`
      <p class="soft">The model's grouping of the newest ${plural(clustered, "message")} that no member took, or that one took with a poor score.</p>
      <ul class="clusters">${clusters.map((cluster) => html`<${Cluster} cluster=${cluster} group=${group} refresh=${refresh} />`)}</ul>`;
  };
  return html`
    <${Card} id="clusters" title="What fits no member" predicted actions=${html`<${Button} onClick=${refresh}>Refresh<//>`}>
      <${Loaded} query=${query}>${list}<//>
    <//>`;
}
