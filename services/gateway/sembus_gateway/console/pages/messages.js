import { parse } from "../api.js";
import { tracesOf } from "../bus.js";
import { figure, plural, words } from "../format.js";
import { useQuery } from "../hooks.js";
import { Field, Filters } from "../parts/controls.js";
import { Badge, Card, Loaded, More, Page, Pager, Problem, Table, Time, cursorOf } from "../parts/layout.js";
import { Recipients, Traffic } from "../parts/traffic.js";
import { artifactHref } from "../route.js";
import { html } from "../view.js";

const PAGE = 25;
const HITS = 100;
const MODES = { "": "Both", semantic: "Meaning", lexical: "Words" };

function selectionOf({ type = "", producer, where }) {
  const conditions = [producer?.trim() && { "@producer": producer.trim() }, where?.trim() && parse(where)].filter(Boolean);
  return {
    type: words(type).length ? words(type) : undefined,
    where: conditions.length > 1 ? { $and: conditions } : conditions[0],
  };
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

function Search({ request }) {
  const found = useQuery((call) => call("search", { ...request, top_k: HITS }), [], 0);
  const artifacts = found.data?.hits.map(({ artifact }) => artifact) ?? [];
  const traces = useQuery((call) => tracesOf(call, artifacts), [artifacts.length], 10);
  const columns = {
    Message: Hit,
    Similarity: ({ similarity }) => similarity != null && html`<span>${figure(similarity)}</span>`,
    "Went to": ({ artifact }) => html`<${Recipients} trace=${traces.data?.get(artifact.revision)} />`,
    Time: ({ artifact }) => html`<${Time} at=${artifact.created_at} />`,
  };
  const table = (hits) => html`<${More} rows=${hits}>${(rows) => html`<${Table} rows=${rows} columns=${columns} wide="Message" />`}<//>`;
  const result = ({ hits, no_match }) => hits.length && !no_match ? table(hits) : html`
    <p class="empty">No real match. Nothing is close in meaning, or has these words.</p>
    ${hits.length > 0 && html`<details><summary>Show the nearest anyway</summary>${table(hits)}</details>`}`;
  return html`
    <${Card} id="hits" title="Found" note=${found.data?.degraded ? "mostly by words: meaning is not available now" : "best first"}>
      <${Loaded} query=${found}>${result}<//>
    <//>`;
}

function Listing({ route, selection }) {
  // Counting with a filter reads every artifact of the type, so it is done once.
  const count = useQuery((call) => call("count", selection), [], selection.where ? 0 : 5);
  const empty = selection.type || selection.where ? "No message passes this filter." : "Nothing has been published yet.";
  return html`
    <${Traffic} title="Newest first" note=${count.data && plural(count.data.count, "message")} empty=${empty}
      request=${{ ...selection, limit: PAGE, cursor: cursorOf(route) }} every=${selection.where ? 10 : 2}>
      ${(next) => html`<${Pager} route=${route} next=${next} />`}
    <//>`;
}

function Results({ route }) {
  const { q, mode } = route.query;
  try {
    const selection = selectionOf(route.query);
    return q?.trim()
      ? html`<${Search} request=${{ ...selection, query: q, mode }} />`
      : html`<${Listing} route=${route} selection=${selection} />`;
  } catch (error) {
    return html`<${Problem} error=${{ message: `The filter is not valid JSON (${error.message}).` }} />`;
  }
}

export const Messages = ({ route }) => html`
  <${Page} title="Messages">
    <${Filters} route=${route} verb="Show">
      <${Field} label="Search" name="q" type="search" value=${route.query.q} grow />
      <${Field} label="By meaning or words" name="mode" options=${MODES} value=${route.query.mode} />
      <${Field} label="Type" name="type" value=${route.query.type} />
      <${Field} label="Producer" name="producer" value=${route.query.producer} />
      <${Field} label="Where" name="where" value=${route.query.where} placeholder=${'{"priority": "high"}'} />
    <//>
    <${Results} key=${JSON.stringify(route.query)} route=${route} />
  <//>`;
