// Unmatched and doubtful messages, one at a time, by keyboard.

import { call, caller } from "../api.js";
import { keyOf, nameOf, ownerOf } from "../bus.js";
import { number, percent, shortened, textOf } from "../format.js";
import { useEvent, useQuery } from "../hooks.js";
import { Assign, TeamName, assign, teamOf } from "../parts/assign.js";
import { Score } from "../parts/charts.js";
import { Button, notify } from "../parts/controls.js";
import { Badge, Card, Empty, Loaded, Page, Problem, Time } from "../parts/layout.js";
import { artifactHref } from "../route.js";
import { html, useLayoutEffect, useRef, useState } from "../view.js";

const BATCH = 10;
const CHOICES = 5;
const SKIPPED = 1000;
// A delivery cannot be called back from a worker, so an answer waits this long before it is sent.
const UNDO_SECONDS = 6;

// The team gets it and learns it. Whoever else took it, or with no team came nearest, learns not to.
function send({ item: { artifact, choices }, team, teach, options }) {
  const wrong = choices.filter((choice) => choice.matched && keyOf(teamOf(choice)) !== (team && keyOf(team)));
  const named = { artifact: nameOf(artifact), revision: artifact.revision, belongs: false };
  const refuse = ({ agent, subscription }) => call("teach", { name: subscription, ...ownerOf(agent), ...named }, options);
  const refusing = !teach ? [] : team || wrong.length ? wrong : choices.slice(0, 1);
  return Promise.all([team && assign(artifact, team, teach, options), ...refusing.map(refuse)]);
}

// Each answer is `held`, then `sending`, then `sent` or `failed`. Leaving the page sends what is held.
function useAnswers() {
  const [answers, [, redraw]] = [useRef([]), useState()];
  const mark = (answer, state, error) => redraw({ ...Object.assign(answer, { state, error }) });
  const release = (answer) => {
    if (answer.state !== "held") return;
    mark(answer, "sending");
    send(answer).then(() => mark(answer, "sent"), (error) => {
      mark(answer, "failed", error);
      notify(`The answer for ${shortened(answer.item.artifact.id, 40)} failed: ${error.message}`, true);
    });
  };
  const releaseAll = () => answers.current.forEach(release);
  useEvent("pagehide", releaseAll, window);
  useLayoutEffect(() => releaseAll, []);
  const add = (item, team, teach = true) => {
    const options = { keepalive: true, token: sessionStorage.token, agent: sessionStorage.agent };
    const answer = { item, team, teach, options };
    answers.current.push(answer);
    mark(answer, team === undefined ? "skipped" : "held");
    setTimeout(release, 1000 * UNDO_SECONDS, answer);
  };
  const last = answers.current.findLast(({ state }) => ["held", "skipped", "failed"].includes(state));
  const undo = () => {
    answers.current = answers.current.filter((answer) => answer !== last);
    mark(last, "undone");
    return last.item;
  };
  return { all: answers.current, add, undo: last && undo };
}

function Answer({ item, team, state, error }) {
  const [tone, word] = { held: ["info", "can be undone"], sent: ["good", "sent"], failed: ["bad", "failed"] }[state] ?? ["", state];
  return html`
    <li>
      <div>
        <a class="gist" dir="auto" href=${artifactHref(item.artifact)}>${shortened(textOf(item.artifact), 200)}</a>
        <span class="meta">${team ? keyOf(team) : team === null && "nobody"}</span>
        <${Problem} error=${error} />
      </div>
      <${Badge} tone=${tone}>${word}<//>
    </li>`;
}

function Case({ item, answer }) {
  const { artifact, unmatched, choices } = item;
  const choice = (verdict, index) => html`
    <li>
      <${Button} aria-keyshortcuts=${String(index + 1)} onClick=${() => answer(teamOf(verdict))}><kbd>${index + 1}</kbd> <${TeamName} ...${teamOf(verdict)} /><//>
      <span class="row end">
        ${verdict.matched && html`<${Badge} tone="info">takes it now<//>`}
        ${verdict.probability != null && html`<span class="soft">${percent(verdict.probability)}</span>`}<${Score} ...${verdict} />
      </span>
    </li>`;
  return html`
    <div aria-live="polite">
      <p class="row">
        <${Badge} tone=${unmatched ? "warn" : "info"}>${unmatched ? "unmatched" : "doubtful"}<//>
        <a href=${artifactHref(artifact)}>${artifact.producer}/${shortened(artifact.id, 40)}</a>
        <span class="soft">${artifact.type} · <${Time} at=${artifact.created_at} /></span>
      </p>
      <blockquote class="case" key=${artifact.revision} dir="auto" tabindex="0">${textOf(artifact)}</blockquote>
    </div>
    <ul class="items">${choices.slice(0, CHOICES).map(choice)}</ul>
    <p class="row">
      <${Assign} label=${html`<kbd>o</kbd> Other…`} shortcut="o" artifact=${artifact} near=${choices} choose=${answer} />
      <${Button} aria-keyshortcuts="n" onClick=${() => answer(null)}><kbd>n</kbd> Nobody<//>
      <${Button} aria-keyshortcuts="s" onClick=${() => answer(undefined)}><kbd>s</kbd> Skip<//>
    </p>`;
}

export function Review() {
  const answers = useAnswers();
  const [[round, setRound], [undone, setUndone]] = [useState(0), useState([])];
  const skip = answers.all.map(({ item }) => item.artifact.revision);
  const query = useQuery((call) => call("review", { limit: BATCH, all_agents: caller.operator, skip: skip.slice(-SKIPPED) }), [round], 0);
  const open = [...undone, ...(query.data?.cases ?? [])].filter(({ artifact }) => !skip.includes(artifact.revision));
  const [item] = open;
  const answer = (team, teach) => {
    answers.add(item, team, teach);
    if (open.every((each) => each.artifact.revision === item.artifact.revision)) setRound(round + 1);
  };
  useEvent("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
    if (button) event.preventDefault();
    button?.click();
  }, window);
  const undo = html`
    <${Button} aria-keyshortcuts="u" off=${!answers.undo} onClick=${() => setUndone([answers.undo(), ...undone])}><kbd>u</kbd> Undo<//>`;
  return html`
    <${Page} title="Review" note="Unmatched and doubtful messages, those that would teach most first. Your answer delivers the message, and teaches.">
      <div class="split">
        <${Card} id="case" title="Whose is this?">
          ${item ? html`<${Case} item=${item} answer=${answer} />` : html`
            <${Loaded} query=${query}>${() => html`
              <${Empty}>Nothing is left to review. <${Button} onClick=${() => setRound(round + 1)}>Look again<//><//>`}
            <//>`}
        <//>
        <${Card} id="answers" title="Your answers" note=${skip.length > 0 && number(skip.length)} actions=${undo}>
          ${skip.length
            ? html`<ul class="items">${answers.all.slice(-8).toReversed().map(Answer)}</ul>`
            : html`<${Empty}>An answer is sent after ${UNDO_SECONDS} seconds. Until then you can undo it.<//>`}
        <//>
      </div>
    <//>`;
}
