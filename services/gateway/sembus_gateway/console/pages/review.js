// The cases that wait for a person, one at a time and by keyboard, beside the record of what people answered.

import { caller } from "../api.js";
import { canHave, countQueue } from "../bus.js";
import { answer, isIn, teamOf, undo } from "../correcting.js";
import { number, percent, plural, shortened, textOf } from "../format.js";
import { useAction, useEvent, useQuery } from "../hooks.js";
import { Score } from "../parts/charts.js";
import { Ask, Button, Check, Field, Filters, notify } from "../parts/controls.js";
import { Answer } from "../parts/corrections.js";
import { Badge, Card, Empty, GroupLink, Loaded, Page, Pager, Predicted, Problem, TeamName, Time, cursorOf } from "../parts/layout.js";
import { TeamChoice, requiredTeam } from "../parts/teams.js";
import { State } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html, useRef, useState } from "../view.js";

const BATCH = 10;
const RECORDS = 10;
const SKIPPED = 10_000;
const REASONS = {
  unmatched: ["warn", "no member took it"],
  fallback: ["warn", "it went to the fallback"],
  doubtful: ["info", "the choice was doubtful"],
  unrouted: ["", "it is older than the subscriptions"],
  sample: ["", "drawn at random"],
};

const idOf = ({ artifact, group, owner }) => `${artifact.revision} ${group} ${owner}`;

// The case on show and its choices stay as they are, whatever the list does, until it is answered or skipped.
function useCases(request) {
  const [handled, setHandled] = useState([]); // each an `item` with its `review`, or `skipped`, or `taken` by another reviewer
  const shown = useRef();
  const skip = handled.filter(({ skipped }) => skipped).map(({ item }) => item.artifact.revision);
  const query = useQuery(async (call) => {
    const page = await call("review", { ...request, limit: BATCH, skip: skip.slice(-SKIPPED) });
    return { ...page, handled: handled.length };
  }, [], 10);
  const handledIds = new Set(handled.map(({ item }) => idOf(item)));
  const open = (query.data?.cases ?? []).filter((item) => !handledIds.has(idOf(item)));
  if (!shown.current || handledIds.has(idOf(shown.current))) shown.current = open[0];
  const latest = open.find((item) => idOf(item) === idOf(shown.current));
  const reopen = (about, item) => {
    shown.current = item ?? shown.current;
    setHandled((all) => all.filter((each) => idOf(each.item) !== idOf(about)));
  };
  return {
    query,
    item: shown.current && { ...shown.current, holders: (latest ?? shown.current).holders },
    isCurrent: query.data?.handled === handled.length,
    skipped: skip.length,
    last: handled.findLast(({ taken }) => !taken),
    close: (item, how) => setHandled((all) => [...all, { item, ...how }]),
    reopen,
  };
}

function Case({ item, busy, decide, skip, decideWith }) {
  const { artifact, group, reason, holders } = item;
  const choices = item.choices.filter(({ check }) => !["type", "visibility"].includes(check));
  const holder = (each) => html`<span><${TeamName} ...${each} /> <${State} state=${each.state} /></span>`;
  const choice = (verdict, index) => html`
    <li>
      <${Button} off=${busy} aria-keyshortcuts=${String(index + 1)} onClick=${() => decide(teamOf(verdict))}>
        <kbd>${index + 1}</kbd> <${TeamName} ...${teamOf(verdict)} />
      <//>
      <span class="row end">
        ${verdict.matched && html`<${Badge} tone="info">would take it<//>`}
        ${verdict.probability != null && html`<span class="soft">${percent(verdict.probability)}</span>`}<${Score} ...${verdict} />
      </span>
    </li>`;
  const other = (call, values) => decideWith(call, requiredTeam(values), Boolean(values.teach));
  return html`
    <div aria-live="polite">
      <p class="row">
        <${Badge} tone=${REASONS[reason][0]}>${REASONS[reason][1]}<//>
        <a href=${artifactHref(artifact)}>${artifact.producer}/${shortened(artifact.id, 40)}</a>
        <span class="soft">${artifact.type} · <${Time} at=${artifact.created_at} /></span>
        ${group && html`<span class="last"><${GroupLink} name=${group} /></span>`}
      </p>
      <blockquote class="case" key=${artifact.revision} dir="auto" tabindex="0">${textOf(artifact)}</blockquote>
      <p id="holders" class="row"><b>Who has it now</b> ${holders.length ? holders.map(holder) : html`<span class="soft">nobody</span>`}</p>
    </div>
    <p class="row spaced"><b>The likeliest today</b> <${Predicted} /></p>
    <ul class="items">${choices.map(choice)}</ul>
    <p class="row">
      <${Ask} label=${html`<kbd>o</kbd> Other…`} shortcut="o" off=${busy} title="Whose is this?" verb="Answer" run=${other}>
        <${TeamChoice} fits=${(team) => isIn(team, item) && canHave(team, artifact)} near=${choices.map(teamOf)} />
        <${Check} label="Teach it too, so that similar messages follow" name="teach" defaultChecked />
      <//>
      <${Button} off=${busy} aria-keyshortcuts="n" onClick=${() => decide(null)}><kbd>n</kbd> Nobody<//>
      <${Button} off=${busy} aria-keyshortcuts="s" onClick=${skip}><kbd>s</kbd> Skip<//>
    </p>`;
}

// Also what is no case can lie unmatched: what a reviewer gave to nobody, and what only filters refused.
function NoCase({ skipped }) {
  const unmatched = useQuery((call) => countQueue(call, { queue: "unmatched", unresolved: true }), [], 5).data;
  return html`
    <${Empty}>${skipped ? `Only what you skipped is left: ${plural(skipped, "case")}.` : "No case waits for an answer."}<//>
    ${unmatched > 0 && html`<p>The <a href="#/queues/unmatched">unmatched queue</a> still holds ${plural(unmatched, "message")}.</p>`}`;
}

function Record({ route, scope, onUndone }) {
  const request = { ...scope, before: cursorOf(route), limit: RECORDS };
  const query = useQuery((call) => call("reviews", request), [request], 5);
  return html`
    <${Card} id="answers" title="Answers" note="everyone's, newest first">
      <${Loaded} query=${query}>${({ reviews }) => html`
        ${!reviews.length && html`<${Empty}>Nobody has answered yet.<//>`}
        <ul class="items">${reviews.map((review) => html`<${Answer} key=${review.sequence} review=${review} quoted onUndone=${onUndone} />`)}</ul>
        <${Pager} route=${route} next=${reviews.length === RECORDS ? reviews.at(-1).sequence : null} />`}
      <//>
    <//>`;
}

function Reviewing({ route }) {
  const { group, sample } = route.query;
  const scope = group ? { group } : { all_agents: caller.operator };
  const cases = useCases({ ...scope, sample: Boolean(sample) });
  const { item, query, last } = cases;
  const acting = useAction((call, step) => step(call));
  const decideWith = async (call, team, teach = true) => {
    try {
      cases.close(item, { review: await answer(call, item, team, { teach, sampled: item.reason === "sample" }) });
    } catch (error) {
      if (error.code !== "conflict") throw error;
      cases.close(item, { taken: true });
      notify(`Your answer was not taken: ${error.message}`, true);
    }
  };
  const undoLast = async (call) => {
    const undone = last.review && (await undo(call, last.review));
    if (undone) notify(undone.text);
    cases.reopen(last.item, { ...last.item, holders: (undone ?? last.item).holders });
  };
  useEvent("keydown", (event) => {
    const isTyping = event.target.matches?.("input, select, textarea") || document.querySelector("dialog[open]");
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
    const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
    if (button) event.preventDefault();
    button?.click();
  }, window);
  const undoButton = html`
    <${Button} aria-keyshortcuts="u" off=${!last || acting.busy} onClick=${() => acting.run(undoLast)}><kbd>u</kbd> Undo<//>`;
  return html`
    <div class="split">
      <${Card} id="case" title="Whose is this?" note=${query.data && `${number(query.data.waiting)} open`} actions=${undoButton}>
        ${item && html`
          <${Case} item=${item} busy=${acting.busy} decideWith=${decideWith}
            decide=${(team) => acting.run((call) => decideWith(call, team))} skip=${() => acting.run(() => cases.close(item, { skipped: true }))} />`}
        <${Problem} error=${acting.error} />
        <${Loaded} query=${query}>${() => !item && (cases.isCurrent ? html`<${NoCase} skipped=${cases.skipped} />` : html`<${Empty}>Loading…<//>`)}<//>
      <//>
      <${Record} route=${route} scope=${scope} onUndone=${(review) => cases.reopen(review)} />
    </div>`;
}

export function Review({ route }) {
  const { group = "", sample = "" } = route.query;
  const groups = useQuery(async (call) => (await call("groups", {})).groups.map(({ name }) => name), [], 0).data ?? [];
  const names = Object.fromEntries([...groups, group].filter(Boolean).map((name) => [name, name]));
  const note = sample
    ? "A random sample, from which the group's accuracy is estimated. Your answer is recorded and teaches, and moves no delivery."
    : "What nobody took or was doubtful, the most instructive first. Your answer is recorded, moves the message, and teaches.";
  return html`
    <${Page} title="Review" note=${note}>
      <${Filters} route=${route} verb="Show">
        <${Field} label="Group" name="group" value=${group} options=${{ "": "All", ...names }} />
        <${Field} label="Cases" name="sample" value=${sample} options=${{ "": "Most instructive", yes: "Random sample" }} />
      <//>
      <${Reviewing} key="${group} ${sample}" route=${route} />
    <//>`;
}
