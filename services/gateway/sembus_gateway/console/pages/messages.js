import { keyOf, tracesOf } from "../bus.js";
import { teamOf } from "../correcting.js";
import { capital, figure, plural, words } from "../format.js";
import { useQuery } from "../hooks.js";
import { parseTyped } from "../json.js";
import { Field, Filters } from "../parts/controls.js";
import { Badge, Card, Loaded, More, Page, Pager, Problem, Table, Time, cursorOf } from "../parts/layout.js";
import { Recipients, Traffic } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html } from "../view.js";

const PAGE = 25;
const HITS = 100;
const MODES = { "": "Both", semantic: "Meaning", lexical: "Words" };
const STATES = ["unmatched", "waiting", "working", "acked", "dead", "expired", "rerouted", "declined", "cancelled", "discarded"];
const WHERE_EXAMPLE = '{"priority": "high"}';

// The start of a day, or of one so many days later, in the reader's time zone.
function midnight(day, later = 0) {
  const date = new Date(`${day}T00:00`);
  if (Number.isNaN(date.getTime())) throw new Error("A date must be written like 2030-01-31.");
  date.setDate(date.getDate() + later);
  return date.toISOString();
}

function selectionOf({ type = "", producer, where, from, until }) {
  const conditions = [
    producer?.trim() && { "@producer": producer.trim() },
    from && { "@created_at": { $gte: midnight(from) } },
    until && { "@created_at": { $lt: midnight(until, 1) } },
    where?.trim() && parseTyped(where, "Where", WHERE_EXAMPLE),
  ].filter(Boolean);
  return {
    type: words(type).length ? words(type) : undefined,
    where: conditions.length > 1 ? { $and: conditions } : conditions[0],
  };
}

// What a message's record must show. Null where nothing is asked of it.
function routingOf({ team, state }) {
  if (team?.trim() && state === "unmatched") throw new Error("An unmatched message went to nobody. Clear Went to, or State.");
  return team?.trim() || state ? { went_to: team?.trim() || undefined, state } : null;
}

function passes(trace, { went_to, state }) {
  if (state === "unmatched") return trace?.status === state;
  const isTheTeam = (delivery) => !went_to || [delivery.subscription, keyOf(teamOf(delivery))].includes(went_to);
  return trace?.deliveries.some((delivery) => isTheTeam(delivery) && (!state || delivery.state === state));
}

// Highlights count code points, which is how a string is spread.
function marked({ passage, highlights }) {
  const points = [...passage.text];
  const cuts = [0, ...highlights.flat(), points.length];
  const parts = cuts.slice(1).map((end, index) => points.slice(cuts[index], end).join(""));
  return parts.map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part));
}

function Hit(hit) {
  const { artifact, passage } = hit;
  const place = [passage.heading, passage.page && `page ${passage.page}`, passage.lines && `lines ${passage.lines.join("–")}`];
  return html`
    <a class="gist long" dir="auto" href=${artifactHref(artifact)}>${passage.text ? marked(hit) : artifact.id}</a>
    <span class="meta">${[artifact.type, `${artifact.producer}/${artifact.id}`, ...place].filter(Boolean).join(" · ")}</span>
    ${hit.superseded_by && html`<a href=${artifactHref(hit.superseded_by)}><${Badge} tone="warn">superseded: see the correction<//></a>`}`;
}

function Search({ request, routing }) {
  const found = useQuery((call) => call("search", { ...request, top_k: HITS }), [], 0);
  const artifacts = found.data?.hits.map(({ artifact }) => artifact) ?? [];
  const traces = useQuery((call) => tracesOf(call, artifacts), [artifacts.length], 10);
  const columns = {
    Message: Hit,
    Similarity: ({ similarity }) => similarity != null && html`<span>${figure(similarity)}</span>`,
    "Went to": ({ artifact }) => html`<${Recipients} trace=${traces.data?.get(artifact.revision)} />`,
    Time: ({ artifact }) => html`<${Time} at=${artifact.created_at} />`,
  };
  const empty = traces.data ? `None of the best ${HITS} passes the filter by team and state.` : "Loading…";
  const table = (hits) => html`
    <${More} rows=${hits.filter(({ artifact }) => !routing || passes(traces.data?.get(artifact.revision), routing))}>
      ${(rows) => html`<${Table} rows=${rows} columns=${columns} wide="Message" empty=${empty} />`}
    <//>`;
  const result = ({ hits, no_match }) => hits.length && !no_match ? table(hits) : html`
    <p class="empty">No real match. Nothing is close in meaning, or has these words.</p>
    ${hits.length > 0 && html`<details><summary>Show the nearest anyway</summary>${table(hits)}</details>`}`;
  return html`
    <${Card} id="hits" title="Found" note=${found.data?.degraded ? "mostly by words: meaning is not available now" : routing ? `among the best ${HITS}` : "best first"}>
      <${Loaded} query=${found}>${result}<//>
    <//>`;
}

function Listing({ route, selection }) {
  // Counting with a filter reads every artifact of the type, so it is done once.
  const count = useQuery((call) => call("count", selection), [], selection.where ? 0 : 5);
  const empty = selection.type || selection.where ? "No message passes this filter." : "Nothing has been published yet.";
  return html`
    <${Traffic} title="Newest first" note=${count.data && plural(count.data.count, "message")} empty=${empty}
      request=${{ ...selection, newest_first: true, limit: PAGE, cursor: cursorOf(route) }} every=${selection.where ? 10 : 2}>
      ${(next) => html`<${Pager} route=${route} next=${next} />`}
    <//>`;
}

const Routed = ({ route, request }) => html`
  <${Traffic} path="find" title="Newest first" note="as far back as the history is kept" empty="No message passes this filter."
    request=${{ ...request, limit: PAGE, cursor: cursorOf(route) }} every=${10}>
    ${(next) => html`<${Pager} route=${route} next=${next} />`}
  <//>`;

function Results({ route }) {
  const { q, mode } = route.query;
  try {
    const [selection, routing] = [selectionOf(route.query), routingOf(route.query)];
    if (q?.trim()) return html`<${Search} request=${{ ...selection, query: q, mode }} routing=${routing} />`;
    if (routing) return html`<${Routed} route=${route} request=${{ ...selection, ...routing }} />`;
    return html`<${Listing} route=${route} selection=${selection} />`;
  } catch (error) {
    return html`<${Problem} error=${error} />`;
  }
}

export function Messages({ route }) {
  const field = (name, label, rest) => html`<${Field} label=${label} name=${name} value=${route.query[name]} ...${rest} />`;
  const states = { "": "Any", ...Object.fromEntries(STATES.map((state) => [state, capital(state)])) };
  return html`
    <${Page} title="Messages">
      <${Filters} route=${route} verb="Show">
        ${field("q", "Search", { type: "search", grow: true })}
        ${field("mode", "By meaning or words", { options: MODES })}
        ${field("where", "Where", { placeholder: WHERE_EXAMPLE })}
        <div class="break" />
        ${field("type", "Type")}
        ${field("producer", "Producer")}
        ${field("team", "Went to", { placeholder: "a subscription" })}
        ${field("state", "State", { options: states })}
        ${field("from", "From", { type: "date" })}
        ${field("until", "Until", { type: "date" })}
      <//>
      <${Results} key=${JSON.stringify(route.query)} route=${route} />
    <//>`;
}
