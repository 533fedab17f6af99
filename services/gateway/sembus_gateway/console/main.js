// The frame: who is signed in, whether the gateway answers, and which page the address names.

import { caller } from "./api.js";
import { moment } from "./format.js";
import { useEvent, useQuery } from "./hooks.js";
import { Agents } from "./pages/agents.js";
import { Artifact } from "./pages/artifact.js";
import { Conversations } from "./pages/conversations.js";
import { Editor } from "./pages/editor.js";
import { Group } from "./pages/group.js";
import { Groups } from "./pages/groups.js";
import { Health, summary } from "./pages/health.js";
import { Messages } from "./pages/messages.js";
import { Overview } from "./pages/overview.js";
import { Queue } from "./pages/queues.js";
import { Review } from "./pages/review.js";
import { Schedules } from "./pages/schedules.js";
import { Identity, SignIn } from "./pages/sign-in.js";
import { Subscription } from "./pages/subscription.js";
import { Subscriptions } from "./pages/subscriptions.js";
import { Thread } from "./pages/thread.js";
import { Votes } from "./pages/votes.js";
import { Notices, ignoreSecondClick } from "./parts/controls.js";
import { Empty, Loaded, Page } from "./parts/layout.js";
import { useRoute } from "./route.js";
import { html, render, useEffect, useRef, useState } from "./view.js";

const SILENCE_SECONDS = 7;
const MENU = {
  "": "Overview",
  artifacts: "Messages",
  conversations: "Conversations",
  groups: "Groups",
  subscriptions: "Subscriptions",
  queues: "Queues",
  review: "Review",
  schedules: "Schedules",
  agents: "Agents",
  votes: "Votes",
  health: "Health",
};

const Unknown = () => html`<${Page} title="No such page"><${Empty}>Check the address, or go to the <a href="#/">overview</a>.<//><//>`;

function pageOf([section, first, name, verb]) {
  if (section === "artifacts") return name ? Artifact : Messages;
  if (section === "conversations") return name ? Thread : Conversations;
  if (section === "groups") return first ? Group : Groups;
  if (section === "subscriptions") return verb ? Editor : name ? Subscription : Subscriptions;
  const pages = { "": Overview, subscribe: Editor, queues: Queue, review: Review };
  return new Map(Object.entries({ ...pages, schedules: Schedules, agents: Agents, votes: Votes, health: Health })).get(section) ?? Unknown;
}

function Console({ status, restart }) {
  const route = useRoute(caller.agent);
  const [main, address] = [useRef(), route.path.join("/")];
  const section = route.path[0] === "subscribe" ? "subscriptions" : route.path[0];
  const checked = useQuery((call) => call("health"), [], 3);
  const health = { ...checked, error: status.error ?? checked.error };
  const { tone, text } = summary(health);
  useEffect(() => main.current.focus({ preventScroll: true }), [address]);
  useEffect(() => void scrollTo(0, 0), [address, route.query.at]);
  return html`
    <div class="frame" onClickCapture=${ignoreSecondClick}>
      <header class="side">
        <a class="brand" href="#/">sembus</a>
        <nav aria-label="Sections">
          ${Object.entries(MENU).map(([key, name]) => html`<a href="#/${key}" aria-current=${key === section ? "page" : null}>${name}</a>`)}
        </nav>
        <a id="health" class="dot ${tone}" href="#/health">${text}</a>
        <${Identity} restart=${restart} />
      </header>
      <main ref=${main} tabindex="-1">
        <${pageOf(route.path)} key=${address} route=${route} health=${health} />
      </main>
      <div id="stale" role="alert">
        ${status.error && html`<p>Stale: this page shows ${moment(status.time)}. ${status.error.message} Trying again.</p>`}
      </div>
      <${Notices} />
    </div>`;
}

function Session({ restart }) {
  const status = useQuery((call) => call("caller", undefined, { seconds: SILENCE_SECONDS }));
  if (!status.data) return html`<main class="alone"><h1>sembus</h1><${Loaded} query=${status} /></main>`;
  const { agent, operator, trusting } = status.data;
  Object.assign(caller, { agent, operator, trusting });
  return html`<${Console} key=${agent} status=${status} restart=${restart} />`;
}

// Everything that was loaded lives in components under `Session`, and goes with it.
function App() {
  const [state, setState] = useState({ number: 0 });
  const restart = () => setState({ number: state.number + 1 });
  useEvent("refused", ({ detail }) => {
    if (state.signingIn) return;
    const lost = sessionStorage.token && "Your token is no longer accepted. Sign in again.";
    sessionStorage.clear();
    if (history.state?.agent) history.replaceState(null, "", "#/");
    setState({ ...state, signingIn: true, reason: detail.includes("SEMBUS_") ? detail : lost });
  });
  return state.signingIn
    ? html`<${SignIn} reason=${state.reason} restart=${restart} />`
    : html`<${Session} key=${state.number} restart=${restart} />`;
}

render(html`<${App} />`, document.getElementById("app"));
