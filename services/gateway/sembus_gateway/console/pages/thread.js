// One thread, turn by turn, with who had each and why. Its owner can go on with it.

import { caller } from "../api.js";
import { tracesOf } from "../bus.js";
import { capital, shortened, textOf } from "../format.js";
import { useQuery } from "../hooks.js";
import { SendTo } from "../parts/corrections.js";
import { Badge, Card, Empty, Loaded, Page, Pager, SubscriptionLink, Time, cursorOf } from "../parts/layout.js";
import { Composer, useTalking } from "../parts/talking.js";
import { Recipients, State, isRouted } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html, useEffect } from "../view.js";

const PAGE = 50;
const SHOWN_CHARS = 20_000;

const isAnswer = ({ reply_to, thread_owner }) => Boolean(reply_to || thread_owner);
const Said = ({ text }) => html`<p class="text" dir="auto">${shortened(text, SHOWN_CHARS)}</p>`;

function Routing({ trace }) {
  const delivery = ({ agent, subscription, state, reason, detail }) => html`
    <li>
      <${SubscriptionLink} agent=${agent} name=${subscription} /> <${State} state=${state} />
      <span class="meta">${[reason, detail].filter(Boolean).map(capital).join(". ")}</span>
    </li>`;
  return html`
    <div class="routing">
      ${trace.deliveries.length ? html`<ul>${trace.deliveries.map(delivery)}</ul>` : html`<div><${Recipients} trace=${trace} /></div>`}
      <${SendTo} label="Correct…" off=${!isRouted(trace)} artifact=${trace.artifact} near=${trace.near_misses} />
    </div>`;
}

const Turn = ({ artifact, trace }) => html`
  <li class=${isAnswer(artifact) ? "answer" : "question"}>
    <div class="row">
      <b>${artifact.origin ? `${artifact.producer}/${artifact.origin}` : artifact.producer}</b>
      ${artifact.hold && html`<${Badge} tone="info">holds the next message<//>`}
      <a class="last" href=${artifactHref(artifact)}><${Time} at=${artifact.created_at} /></a>
    </div>
    <${Said} text=${textOf(artifact)} />
    ${trace && html`<${Routing} trace=${trace} />`}
  </li>`;

// What the record does not hold yet: the question until it is read back, and its answer until that is stored.
function Unrecorded({ turn, artifacts }) {
  const isAsked = artifacts.some(({ id }) => id === turn.id);
  const isAnswered = artifacts.some(({ reply_to }) => reply_to?.id === turn.id);
  return html`
    ${!isAsked && html`<li class="question"><b>${caller.agent}</b><${Said} text=${turn.question} /></li>`}
    ${!isAnswered && html`
      <li class="answer" id="streaming">
        <div class="row">
          <b>${turn.subscription}</b>
          ${!turn.answer && html`<${Badge} tone="info">${turn.subscription ? "writing" : "waiting for an answer"}<//>`}
          ${turn.attempt > 1 && html`<${Badge} tone="warn">started again<//>`}
        </div>
        <${Said} text=${turn.text} />
      </li>`}`;
}

export function Thread({ route }) {
  const [, owner, ...parts] = route.path;
  const request = { thread: parts.join("/"), owner, limit: PAGE, before: cursorOf(route) };
  const talking = useTalking(request.thread);
  const query = useQuery(async (call) => {
    const { artifacts } = await call("thread", request);
    return { artifacts, traces: await tracesOf(call, artifacts.filter((artifact) => !isAnswer(artifact))) };
  }, [request]);
  const mayTalk = owner === caller.agent && !request.before;
  // While one writes, the field stays in view, and so does the answer that grows above it.
  useEffect(() => document.querySelector("#composer:focus-within")?.scrollIntoView({ block: "nearest" }), [talking.turn, query.data?.artifacts.length]);
  const draw = ({ artifacts, traces }) => {
    const last = artifacts.findLast((artifact) => !isAnswer(artifact));
    const group = route.query.group ?? [...traces.values()].flatMap(({ deliveries }) => deliveries).findLast((each) => each.group)?.group ?? last?.to;
    return html`
      <${Pager} route=${route} next=${artifacts.length === PAGE ? artifacts[0].revision : null} />
      ${!artifacts.length && !talking.turn && html`<${Empty}>${mayTalk ? "Nothing has been said yet." : "It has no message that you may see."}<//>`}
      <ol class="turns">
        ${artifacts.map((artifact) => html`<${Turn} key=${artifact.revision} artifact=${artifact} trace=${traces.get(artifact.revision)} />`)}
        ${talking.turn && html`<${Unrecorded} turn=${talking.turn} artifacts=${artifacts} />`}
      </ol>
      ${mayTalk && html`<${Composer} key="composer" talking=${talking} group=${group} type=${last?.type} />`}
      ${owner !== caller.agent && html`<p class="empty">Only ${owner} can write to this thread.</p>`}`;
  };
  return html`
    <${Page} title=${shortened(request.thread, 200)} above=${html`<a href="#/conversations">Conversations</a> / ${owner}`}>
      <${Card} id="thread" title="Turns" note="oldest first"><${Loaded} query=${query}>${draw}<//><//>
    <//>`;
}
