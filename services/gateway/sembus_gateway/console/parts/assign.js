// Giving a message to a team.

import { call } from "../api.js";
import { keyOf, nameOf, ownerOf, subscriptions } from "../bus.js";
import { number } from "../format.js";
import { useQuery } from "../hooks.js";
import { html, useState } from "../view.js";
import { Ask, Check, Field } from "./controls.js";
import { Empty, Loaded } from "./layout.js";

const CHOICES = 8;

export const teamOf = (verdict) => ({ agent: verdict.agent, name: verdict.subscription });
export const TeamName = ({ agent, name }) => html`<span><span class="owner">${agent}/</span>${name}</span>`;

export async function assign(artifact, { agent, name }, teach = true, options = {}) {
  const request = { name, ...ownerOf(agent), artifact: nameOf(artifact), revision: artifact.revision, teach };
  const { delivered, withdrawn, taught } = await call("assign", request, options);
  const taken = withdrawn.length ? ` Taken back from ${withdrawn.join(", ")}.` : "";
  return `${delivered ? `Sent to ${name}.` : `The subscription ${name} already had it.`}${taken}${taught ? " It is taught too." : ""}`;
}

// Read once, so that the choice stays what it is while the dialog is open.
function Teams({ artifact, near }) {
  const query = useQuery((call) => subscriptions(call, { counts: false }), [], 0);
  const [[filter, setFilter], [first]] = [useState(""), useState(near)];
  const choices = (all) => {
    const able = all.filter(({ spec }) => spec.type?.includes(artifact.type) ?? true);
    const keys = [...new Set([...first, ...able].map(keyOf))].filter((key) => key.toLowerCase().includes(filter.toLowerCase()));
    return html`
      <fieldset>
        <legend>Subscription</legend>
        ${keys.slice(0, CHOICES).map((key) => html`
          <label class="check" key=${key}><input type="radio" name="team" value=${key} required /> ${key}</label>`)}
        ${keys.length > CHOICES && html`<span class="meta">and ${number(keys.length - CHOICES)} more; type to narrow the list</span>`}
        ${!keys.length && html`<${Empty}>None of that name takes the type ${artifact.type}.<//>`}
      </fieldset>`;
  };
  return html`
    <${Field} label="Find" type="search" onInput=${(event) => setFilter(event.target.value)} />
    <${Loaded} query=${query}>${choices}<//>`;
}

// `choose(team, teach)` replaces sending it at once.
export function Assign({ artifact, near = [], label, choose, ...rest }) {
  const run = ({ team, teach }) => {
    if (!team) throw new Error("Choose a subscription.");
    const [agent, name] = team.split("/");
    return choose ? choose({ agent, name }, Boolean(teach)) : assign(artifact, { agent, name }, Boolean(teach));
  };
  return html`
    <${Ask} label=${label} title="Send it to a team" verb="Send" run=${run} ...${rest}>
      <${Teams} artifact=${artifact} near=${near.map(teamOf)} />
      <${Check} label="Teach it too, so that similar messages follow" name="teach" defaultChecked />
    <//>`;
}
