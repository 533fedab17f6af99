import { caller } from "../api.js";
import { capital, number, percent } from "../format.js";
import { useQuery, useSteady } from "../hooks.js";
import { Ask, Field, ShowNew } from "../parts/controls.js";
import { Badge, Card, Empty, Facts, Loaded, More, Page, Pager, Tabs, Time, cursorOf } from "../parts/layout.js";
import { href } from "../route.js";
import { html, useRef } from "../view.js";

const PAGE = 25;
const TONES = { open: "info", accepted: "good", rejected: "bad", expired: "warn" };
const MARKS = { true: ["good", "✓", "yes"], false: ["bad", "✗", "no"], undefined: ["", "·", "no vote"] };

function Ballot({ proposal, approve }) {
  const word = approve ? "Yes" : "No";
  const vote = async (call, { reason }) => {
    const { counted } = await call("consensus/vote", { id: proposal.id, approve, ...(reason && { reason }) });
    return counted ? `Your ${word} is counted.` : "It was too late, and your vote does not count.";
  };
  const off = proposal.status !== "open" || Object.hasOwn(proposal.votes, caller.agent);
  return html`
    <${Ask} label=${word} title="Vote ${word}?" verb="Vote ${word}" off=${off} run=${vote}>
      <blockquote dir="auto"><b>${proposal.kind}</b> ${proposal.rationale}</blockquote>
      <p>You vote as <b>${caller.agent}</b>. A vote cannot be changed.</p>
      <${Field} label="Reason (optional)" name="reason" rows="2" />
    <//>`;
}

// A vote changes no proposal's height, so nothing moves: reasons and details open on request.
function Proposal({ proposal }) {
  const [votes, pool] = [new Map(Object.entries(proposal.votes)), Object.keys(proposal.pool)];
  const yes = [...votes.values()].filter(Boolean).length;
  const voter = (name) => {
    const [tone, mark, word] = MARKS[votes.get(name)];
    return html`<li><${Badge} tone=${tone}><span class="mark" role="img" aria-label=${word}>${mark}</span>${name}<//></li>`;
  };
  return html`
    <article class="proposal">
      <div>
        <h3 dir="auto">${proposal.kind}</h3>
        <p class="text" dir="auto">${proposal.rationale}</p>
        <${More} rows=${pool}>${(names) => html`<ul class="row" aria-label="Voters">${names.map(voter)}</ul>`}<//>
        <details>
          <summary>By ${proposal.proposer}, deadline <${Time} at=${proposal.deadline} /></summary>
          <${Facts} of=${{
            Id: proposal.id,
            Level: capital(proposal.level.replace("_", " ")),
            Proposed: html`<${Time} at=${proposal.created_at} />`,
            Decided: proposal.decided_at && html`<${Time} at=${proposal.decided_at} />`,
            "Proposed state": proposal.proposed_state != null && html`<pre>${JSON.stringify(proposal.proposed_state, null, 2)}</pre>`,
            ...Object.fromEntries(Object.entries(proposal.reasons ?? {}).map(([name, reason]) => [`${name} says`, reason])),
          }} />
        </details>
      </div>
      <div class="stack">
        <div><${Badge} tone=${TONES[proposal.status]}>${proposal.status}<//></div>
        <b>${number(yes)} yes, ${number(votes.size - yes)} no, of ${number(pool.length)}</b>
        <span class="soft">${percent(proposal.ratio)} by weight; the bar is ${percent(proposal.threshold)}</span>
        ${pool.includes(caller.agent) && html`
          <div class="row"><${Ballot} proposal=${proposal} approve=${true} /><${Ballot} proposal=${proposal} approve=${false} /></div>`}
      </div>
    </article>`;
}

function Proposals({ route }) {
  const request = { status: route.query.status, before: cursorOf(route), limit: PAGE };
  const shown = useRef([]);
  // One that is shown is followed to its outcome, also once it has left the list.
  const query = useQuery(async (call) => {
    const { proposals } = await call("consensus/list", request);
    const left = shown.current.filter((old) => !proposals.some(({ id }) => id === old.id) && old.status === "open");
    const followed = await Promise.all(left.map(({ id }) => call("consensus/get", { id })));
    return { proposals, followed: followed.map(({ proposal }) => proposal) };
  });
  const { proposals = [], followed = [] } = query.data ?? {};
  const { rows, waiting, release } = useSteady([...proposals, ...followed], ({ id }) => id);
  shown.current = rows;
  const empty = html`Nothing is up for a vote. Put something to the voters with <code>sembus propose</code>.`;
  return html`
    <${Card} id="votes" title="Proposals" note="newest first" actions=${html`<${ShowNew} count=${waiting.length} onClick=${release} />`}>
      <${Loaded} query=${query}>${() =>
        rows.length ? rows.map((proposal) => html`<${Proposal} key=${proposal.id} proposal=${proposal} />`) : html`<${Empty}>${empty}<//>`}
      <//>
      <${Pager} route=${route} next=${rows.length >= PAGE ? rows.at(-1).id : null} />
    <//>`;
}

export function Votes({ route }) {
  const voters = useQuery((call) => call("consensus/voters"), [], 10);
  const tabs = [undefined, ...Object.keys(TONES)].map((status) => ({
    name: capital(status ?? "all"),
    address: href(["votes"], { status }),
    current: status === route.query.status,
  }));
  const voter = ({ agent, weight }) => html`<li><${Badge}>${agent}${Number(weight) !== 1 && ` × ${weight}`}<//></li>`;
  return html`
    <${Page} title="Votes">
      <${Tabs} label="Outcome" tabs=${tabs} />
      <${Proposals} key=${JSON.stringify(route.query)} route=${route} />
      <${Card} title="Voters">
        <${Loaded} query=${voters}>${({ voters }) => voters.length
          ? html`<${More} rows=${voters} step=${50}>${(rows) => html`<ul class="row">${rows.map(voter)}</ul>`}<//>`
          : html`<${Empty}>There are none. Add one with <code>sembus voters add NAME</code>.<//>`}
        <//>
      <//>
    <//>`;
}
