// One subscription: what it takes, what it has been taught, and what waits for it.

import { caller, queryString } from "../api.js";
import { backtest, keyOf, learns, ownerOf, subscription } from "../bus.js";
import { KEYS, formOf } from "../declaration.js";
import { duration, number, plural, shortened } from "../format.js";
import { useQuery } from "../hooks.js";
import { Histogram, Score } from "../parts/charts.js";
import { Action, Ask, Field } from "../parts/controls.js";
import { ArtifactLink, Badge, Card, Empty, Facts, GroupLink, Loaded, More, Page, Table } from "../parts/layout.js";
import { TeamChoice, chosenTeam } from "../parts/teams.js";
import { go, href, subscriptionHref } from "../route.js";
import { html } from "../view.js";
import { openOf } from "./subscriptions.js";

const PEEKED = 10;
const SCORED = 300;
const CLOSEST = 5;
const ENDING_SECONDS = 600;

const namedBy = ({ agent, name }) => ({ name, ...ownerOf(agent) });
const Kind = ({ belongs }) => html`<${Badge} tone=${belongs ? "good" : "bad"}>${belongs ? "belongs" : "does not"}<//>`;
const scoredColumns = (scoreOf) => ({
  Message: ({ artifact, artifacts }) => html`
    <${ArtifactLink} artifact=${artifact} />${artifacts?.length > 1 && html`<${Badge}>with ${number(artifacts.length - 1)} more<//>`}`,
  Score: (row) => html`<${Score} ...${scoreOf(row)} />`,
});

function Declaration({ info: { agent, spec } }) {
  const queries = (all) => all?.map(({ query, threshold, field }) => html`
    <div>${query} <span class="soft">${field && `in ${field}`} ${threshold != null && `from ${threshold}`}</span></div>`);
  const shown = {
    ...formOf(KEYS, spec),
    type: spec.type?.join(", ") ?? "Every type",
    group: spec.group && html`<${GroupLink} name=${spec.group} />`,
    semantic_match: queries(spec.semantic_match),
    semantic_exclude: queries(spec.semantic_exclude),
    ack_wait: duration(spec.ack_wait),
    backoff: duration(spec.backoff),
    deadline: spec.deadline && duration(spec.deadline),
    examples: null,
    counter_examples: null,
  };
  const facts = Object.entries(shown).map(([key, value]) => [KEYS[key].label, value]);
  return html`<${Card} id="declaration" title="What it takes"><${Facts} of=${{ Owner: agent, ...Object.fromEntries(facts) }} /><//>`;
}

function Examples({ info }) {
  const query = useQuery(async (call) => (await call("taught", namedBy(info))).teachings.toReversed(), [info.agent], 10);
  const declared = [
    ...info.spec.examples.map((text) => ({ text, belongs: true, declared: true })),
    ...info.spec.counter_examples.map((text) => ({ text, belongs: false, declared: true })),
  ];
  const teach = async (call, { text, kind }) => (await call("teach", { ...namedBy(info), text, belongs: !kind })) && "Taught.";
  const unteach = async (call, { text }) => (await call("unteach", { ...namedBy(info), text })) && "It is no longer taught.";
  const columns = {
    Text: ({ text }) => (text == null ? html`<span class="soft">Not yours to see.</span>` : html`<span dir="auto">${shortened(text, 300)}</span>`),
    Kind,
    Source: (row) => row.declared ? html`<span class="soft">declared</span>` : row.text != null && html`
      <${Ask} label="Unteach" off=${row.gone} title="Take this teaching back?" verb="Unteach" danger run=${(call) => unteach(call, row)}>
        <blockquote dir="auto">${shortened(row.text, 600)}</blockquote>
      <//>`,
  };
  const add = html`
    <${Ask} label="Teach…" title="Teach ${info.name}" verb="Teach" run=${teach}>
      <${Field} label="Message" name="text" rows="4" required />
      <${Field} label="It" name="kind" options=${{ "": "Belongs here", counter: "Does not belong here" }} />
    <//>`;
  return html`
    <${Card} id="examples" title="Examples" note="${number(declared.length)} declared, ${number(info.taught)} taught" actions=${add}>
      <${Loaded} query=${query}>${(taught) => html`
        <${More} rows=${[...taught, ...declared]}>${(rows) => html`
          <${Table} rows=${rows} columns=${columns} keyOf=${({ declared, text }) => text && `${declared} ${text}`} wide="Text" empty="It has none." />`}
        <//>`}
      <//>
    <//>`;
}

function Scores({ info }) {
  const query = useQuery((call) => backtest(call, info.agent, info.spec, SCORED), [info.spec, info.taught], 0);
  const draw = ({ examined, histogram, matches, near_misses }) => {
    const scored = [...matches, ...near_misses].filter(({ verdict }) => verdict.score != null && verdict.check !== "semantic_exclude");
    if (!scored.length) return html`<${Empty}>No recent message has a score.<//>`;
    const bin = ({ verdict }) => Math.min(Math.floor(Math.max(verdict.score, 0) * histogram.length), histogram.length - 1);
    const taken = histogram.map((_, index) => matches.filter((row) => row.verdict.score != null && bin(row) === index).length);
    const distance = ({ verdict }) => Math.abs(verdict.score - verdict.threshold);
    const closest = scored.toSorted((a, b) => distance(a) - distance(b)).slice(0, CLOSEST).sort((a, b) => b.verdict.score - a.verdict.score);
    const thresholds = new Set(scored.map(({ verdict }) => verdict.threshold).filter((each) => each != null));
    return html`
      <p class="soft">As it is now, it would take ${number(matches.length)} of the latest ${plural(examined, "message")}.</p>
      <${Histogram} all=${histogram} taken=${taken} threshold=${thresholds.size === 1 ? [...thresholds][0] : null} />
      <${Table} rows=${closest} columns=${scoredColumns(({ verdict }) => verdict)} wide="Message" />`;
  };
  return html`<${Card} id="scores" title="Scores" predicted note="and the closest calls"><${Loaded} query=${query}>${draw}<//><//>`;
}

function Backlog({ info }) {
  const query = useQuery((call) => call("peek", { ...namedBy(info), limit: PEEKED }), [], 3);
  const note = [`${number(info.pending)} unfinished${info.pending > PEEKED ? `, the oldest ${PEEKED} shown` : ""}`, openOf(info)];
  const dead = html`<a href=${href(["queues", "dead"], { agent: info.agent, subscription: info.name })}>Dead letters</a>`;
  return html`
    <${Card} id="backlog" title="Backlog" note=${note.filter(Boolean).join(", ")} actions=${dead}>
      <${Loaded} query=${query}>${({ deliveries }) => html`
        <${Table} rows=${deliveries} columns=${scoredColumns(({ score }) => ({ score }))} keyOf=${({ id }) => id} wide="Message" steady empty="No delivery waits." />`}
      <//>
    <//>`;
}

function End({ info }) {
  const { agent, name, spec, pending, open, taught } = info;
  const end = async (call, values) => {
    const team = chosenTeam(values);
    const query = queryString({ ...ownerOf(agent), move_to: team && keyOf(team) });
    const { moved, dead } = await call(`subscriptions/${name}?${query}`, undefined, { method: "DELETE", seconds: ENDING_SECONDS });
    go("#/subscriptions");
    const places = [
      moved && `Queued ${plural(moved, "delivery", "deliveries")} for ${team.name}.`,
      dead && `Put ${plural(dead, "delivery", "deliveries")} in the dead queue.`,
    ];
    return [`Ended ${name}.`, ...places].filter(Boolean).join(" ");
  };
  const takesAll = ({ types }) => !types || Boolean(spec.type?.every((type) => types.includes(type)));
  const isNear = (team) => team.agent === agent || (spec.group && team.group === spec.group);
  const fits = (team) => keyOf(team) !== keyOf(info) && takesAll(team) && (caller.operator || isNear(team));
  const hasWork = pending > 0 || open > 0;
  return html`
    <${Ask} label="End…" title="End ${agent}/${name}?" verb="End it" danger run=${end}>
      <p>Its declaration and ${plural(taught, "teaching")} go with it. That cannot be undone.</p>
      ${hasWork
        ? html`<${TeamChoice} legend="Who gets its ${plural(pending, "unfinished delivery", "unfinished deliveries")}?" fits=${fits} none="The dead queue" />`
        : html`<p>No delivery waits for it. One that comes meanwhile goes to the dead queue.</p>`}
    <//>`;
}

function Actions({ info }) {
  const { agent, name, paused } = info;
  const toggle = async (call) => (await call(paused ? "resume" : "pause", namedBy(info))) && (paused ? "Resumed." : "Paused: it collects deliveries, and hands out none.");
  return html`
    ${paused && html`<${Badge} tone="warn">paused<//>`}
    <a class="button" href=${href(["artifacts"], { team: keyOf(info) })}>Its messages</a>
    <a class="button" href=${subscriptionHref(agent, name, "edit")}>Edit</a>
    <${Action} run=${toggle}>${paused ? "Resume" : "Pause"}<//>
    <${End} info=${info} />`;
}

export function Subscription({ route }) {
  const [, agent, name] = route.path;
  const query = useQuery((call) => subscription(call, agent, name));
  return html`
    <${Page} title=${name} above=${html`<a href="#/subscriptions">Subscriptions</a> / ${agent}`} actions=${query.data && html`<${Actions} info=${query.data} />`}>
      <${Loaded} query=${query}>${(info) => html`
        <div class="halves">
          <div class="stack"><${Declaration} info=${info} />${learns(info.spec) && html`<${Examples} info=${info} />`}</div>
          <div class="stack">${learns(info.spec) && html`<${Scores} info=${info} />`}<${Backlog} key="backlog" info=${info} /></div>
        </div>`}
      <//>
    <//>`;
}
