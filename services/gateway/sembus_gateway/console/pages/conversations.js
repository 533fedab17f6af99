// The latest threads, and the start of a new one.

import { caller } from "../api.js";
import { randomId, shortened, textOf } from "../format.js";
import { useQuery } from "../hooks.js";
import { Button, Field, Filters, submitting } from "../parts/controls.js";
import { Card, Empty, Loaded, Page, Pager, Table, Time, cursorOf } from "../parts/layout.js";
import { firstPage } from "../parts/traffic.js";
import { go, href, threadHref } from "../route.js";
import { html } from "../view.js";

const READ = 100; // messages, among which a page's threads are found

export const newConversationHref = (group) => href(["conversations", caller.agent, `chat-${randomId()}`], { group });

const COLUMNS = {
  Thread: (artifact) => html`<a href=${threadHref(artifact)}>${shortened(artifact.thread, 80)}</a>`,
  Of: ({ thread_owner, producer }) => html`<div>${thread_owner ?? producer}</div>`,
  "Latest message": (artifact) => html`<span class="gist" dir="auto">${shortened(textOf(artifact), 400)}</span><span class="meta">${artifact.producer}</span>`,
  Time: ({ created_at }) => html`<${Time} at=${created_at} />`,
};

function Start() {
  const query = useQuery((call) => call("groups", {}), [], 0);
  const form = (groups) => html`
    <form class="filters" onSubmit=${submitting(({ group }) => go(newConversationHref(group)))}>
      <${Field} label="Group" name="group" value=${groups[0].name} options=${Object.fromEntries(groups.map(({ name }) => [name, name]))} />
      <${Button} type="submit" tone="primary">Start<//>
    </form>`;
  return html`
    <${Card} id="start" title="Talk to a group">
      <${Loaded} query=${query}>${({ groups }) => groups.length
        ? form(groups)
        : html`<${Empty}>There is no group yet. <a href="#/subscribe">Create a subscription</a>, and give it a group.<//>`}
      <//>
    <//>`;
}

function Threads({ route }) {
  const name = route.query.thread?.trim();
  const request = { where: { "@thread": name || { $null: false } }, newest_first: true, limit: READ, cursor: cursorOf(route) };
  const query = useQuery((call) => firstPage(call, "list", request), [request], 5);
  const latest = (artifacts) => [...Map.groupBy(artifacts, threadHref).values()].map(([newest]) => newest);
  return html`
    <${Card} id="threads" title="Threads" note="the latest first">
      <${Filters} route=${route} verb="Find"><${Field} label="Thread's name" name="thread" value=${name} /><//>
      <${Loaded} query=${query}>${({ artifacts, cursor }) => html`
        <${Table} rows=${latest(artifacts)} columns=${COLUMNS} keyOf=${threadHref} wide="Latest message" steady
          empty=${name ? "No thread has that name." : "No message is in a thread yet."} />
        <${Pager} route=${route} next=${cursor} />`}
      <//>
    <//>`;
}

export const Conversations = ({ route }) => html`<${Page} title="Conversations"><${Start} /><${Threads} route=${route} /><//>`;
