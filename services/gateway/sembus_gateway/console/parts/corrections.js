// Sending a message to a team, and the record of who did.

import { canHave, keyOf, tracesOf } from "../bus.js";
import { answersAbout, sendTo, teamOf, undo } from "../correcting.js";
import { shortened, textOf } from "../format.js";
import { useQuery } from "../hooks.js";
import { artifactHref } from "../route.js";
import { html, useRef } from "../view.js";
import { Action, Ask, Check } from "./controls.js";
import { Badge, Time } from "./layout.js";
import { TeamChoice, requiredTeam } from "./teams.js";

const CAUTIONS = {
  working: (name) => `A worker of ${name} has begun on it. If it is taken away, the worker is told to stop, but what it has done stays.`,
  acked: (name) => `${name} has finished it already, and that cannot be taken back.`,
};

const whose = ({ belongs_to }) => (belongs_to ? keyOf(belongs_to) : "nobody");

// What the person should know first. It puts the answers that it shows into `seen`.
function Cautions({ artifact, seen }) {
  const answers = useQuery((call) => answersAbout(call, artifact), [], 0);
  const traces = useQuery((call) => tracesOf(call, [artifact]), [], 0);
  seen.current = answers.data ?? [];
  const deliveries = traces.data?.get(artifact.revision)?.deliveries ?? [];
  const cautions = [
    ...deliveries.filter(({ state, check }) => CAUTIONS[state] && check !== "cheap_checks").map((each) => CAUTIONS[each.state](each.subscription)),
    ...seen.current.map((review) => `${review.reviewer} gave it to ${whose(review)}. Your answer replaces that one, and what it taught.`),
  ];
  return cautions.map((text) => html`<p class="caution">${text}</p>`);
}

export function SendTo({ artifact, near = [], label, afterwards, ...rest }) {
  const seen = useRef([]);
  const run = async (call, values) => {
    const told = await sendTo(call, artifact, requiredTeam(values), { teach: Boolean(values.teach), seen: seen.current });
    await afterwards?.(call);
    return told;
  };
  return html`
    <${Ask} label=${label} title="Send it to a team" verb="Send" run=${run} ...${rest}>
      <${TeamChoice} fits=${(team) => canHave(team, artifact)} near=${near.map(teamOf)} />
      <${Check} label="Teach it too, so that similar messages follow" name="teach" defaultChecked />
      <p class="meta">It is taken from the rest of that team's group, or without a group from the owner's other teams that go by meaning.</p>
      <${Cautions} artifact=${artifact} seen=${seen} />
    <//>`;
}

// One recorded answer. With `quoted`, its message too.
export function Answer({ review, quoted, onUndone }) {
  const { artifact, reviewer, time, went_to, sampled, taught } = review;
  const takeBack = async (call) => {
    const { text } = await undo(call, review);
    onUndone?.(review);
    return text;
  };
  const facts = [
    `the bus chose ${went_to.map(({ name }) => name).join(", ") || "nobody"}`,
    taught.length ? `taught ${taught.map(({ name }) => name).join(", ")}` : "taught nothing",
  ];
  return html`
    <li>
      <div>
        ${quoted && html`<a class="gist" dir="auto" href=${artifactHref(artifact)}>${shortened(textOf(artifact), 200)}</a>`}
        <div><b>${reviewer}</b> gave it to ${whose(review)} ${sampled && html`<${Badge}>sample<//>`}</div>
        <span class="meta"><${Time} at=${time} /> · ${facts.join(" · ")}</span>
      </div>
      <${Action} off=${review.gone} run=${takeBack}>${review.gone ? "Taken back" : "Undo"}<//>
    </li>`;
}
