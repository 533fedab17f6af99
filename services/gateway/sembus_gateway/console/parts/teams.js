// Choosing a subscription in a dialog.

import { keyOf, teams } from "../bus.js";
import { number } from "../format.js";
import { useQuery } from "../hooks.js";
import { html, useState } from "../view.js";
import { Field } from "./controls.js";
import { Empty, Loaded } from "./layout.js";

const CHOICES = 8;

export const chosenTeam = ({ team }) => (team ? JSON.parse(team) : null);

export function requiredTeam(values) {
  if (!values.team) throw new Error("Choose a subscription.");
  return chosenTeam(values);
}

// It offers those for which `fits` holds, the `near` ones first. `none` labels the choice of none of them.
// They are read once, so that the choice stays what it is while the dialog is open.
export function TeamChoice({ legend = "Subscription", fits, near = [], none }) {
  const query = useQuery(teams, [], 0);
  const [filter, setFilter] = useState("");
  const [first] = useState(near.map(keyOf));
  const rank = (team) => (first.includes(keyOf(team)) ? first.indexOf(keyOf(team)) : first.length);
  const radio = (value, label) => html`<label class="check" key=${label}><input type="radio" name="team" value=${value} required /> ${label}</label>`;
  const choices = (all) => {
    const found = all
      .filter((team) => fits(team) && keyOf(team).toLowerCase().includes(filter.trim().toLowerCase()))
      .sort((a, b) => rank(a) - rank(b));
    return html`
      <fieldset>
        <legend>${legend}</legend>
        ${found.slice(0, CHOICES).map((team) => radio(JSON.stringify(team), keyOf(team)))}
        ${found.length > CHOICES && html`<span class="meta">and ${number(found.length - CHOICES)} more; type to narrow the list</span>`}
        ${!found.length && html`<${Empty}>No subscription ${filter && "of that name "}that you may choose can take this.<//>`}
        ${none && radio("", none)}
      </fieldset>`;
  };
  return html`
    <${Field} label="Find" type="search" onInput=${(event) => setFilter(event.target.value)} />
    <${Loaded} query=${query}>${choices}<//>`;
}
