import { plural, shortened } from "../format.js";
import { useQuery } from "../hooks.js";
import { Card, GroupLink, Loaded, More, Page, Table } from "../parts/layout.js";
import { html } from "../view.js";

const COLUMNS = {
  Name: GroupLink,
  Members: ({ members }) => html`${plural(members.length, "member")}<span class="meta">${shortened(members.map(({ name }) => name).join(", "), 200)}</span>`,
  Types: ({ types }) => html`<div>${types?.join(", ") ?? "Every type"}</div>`,
  Fallback: ({ fallback }) => fallback,
  Creator: ({ creator }) => html`<div>${creator}</div>`,
};

export function Groups() {
  const query = useQuery((call) => call("groups", {}), [], 5);
  const empty = html`There are none yet. <a href="#/subscribe">Create a subscription</a>, and give it a group.`;
  return html`
    <${Page} title="Groups" note="In a group, a message goes to the member that fits it best.">
      <${Card} id="groups" title="All" note=${query.data && plural(query.data.groups.length, "group")}>
        <${Loaded} query=${query}>${({ groups }) => html`
          <${More} rows=${groups} step=${50}>${(rows) => html`
            <${Table} rows=${rows} columns=${COLUMNS} keyOf=${({ name }) => name} wide="Members" empty=${empty} />`}
          <//>`}
        <//>
      <//>
    <//>`;
}
