// What the history records of a group's routing: the trend, the accuracy, and the pairs that it confuses.

import { capital, number, plural, shortened, tenths } from "../format.js";
import { useQuery } from "../hooks.js";
import { artifactHref, href } from "../route.js";
import { html } from "../view.js";
import { SHARES, Trend } from "./charts.js";
import { Card, Empty, Loaded, SubscriptionLink, Table } from "./layout.js";

export const REPORTED_DAYS = 30;
const SAMPLES = 3;

export const Samples = ({ samples }) => samples.slice(0, SAMPLES).map((sample) => html`
  <a class="gist" dir="auto" href=${artifactHref(sample)}>“${shortened(sample.text, 160)}”</a>`);

const DAY_COLUMNS = {
  "Day (UTC)": ({ day }) => day,
  Traffic: ({ traffic }) => number(traffic),
  ...Object.fromEntries(Object.keys(SHARES).map((share) => [capital(share), (day) => tenths(day[share])])),
};

const CONFUSION_COLUMNS = {
  "Went to": ({ went_to }) => html`<${SubscriptionLink} ...${went_to} />`,
  "Belonged to": ({ belongs_to }) => (belongs_to ? html`<${SubscriptionLink} ...${belongs_to} />` : "nobody"),
  Times: ({ count }) => number(count),
  "Such as": ({ examples }) => html`<${Samples} samples=${examples} />`,
};

function Accuracy({ group, accuracy }) {
  const address = href(["review"], { group, sample: "yes" });
  if (!accuracy) return html`<p>Its accuracy is not known. <a href=${address}>Review a random sample</a> to estimate it.</p>`;
  const { estimate, low, high, reviewed } = accuracy;
  return html`
    <p>
      Accuracy is estimated at <b>${tenths(estimate)}</b> (95% interval ${tenths(low)} to ${tenths(high)}), from a random sample
      of ${number(reviewed)}. <a href=${address}>Review more</a> to narrow that.
    </p>`;
}

function Figures({ group, total, days, accuracy }) {
  if (!total.traffic) return html`<${Empty}>It has decided on no message in this time.<//>`;
  const share = ([name, tone]) => html`<li class="dot ${tone}"><b>${tenths(total[name])}</b> ${name}</li>`;
  return html`
    <${Accuracy} group=${group} accuracy=${accuracy} />
    <ul class="shares"><li><b>${plural(total.traffic, "message")}</b></li>${Object.entries(SHARES).map(share)}</ul>
    <${Trend} days=${days} span=${REPORTED_DAYS} />
    <details><summary>Day by day</summary><${Table} rows=${days.toReversed()} columns=${DAY_COLUMNS} wide="Day (UTC)" /></details>`;
}

export function Quality({ group }) {
  const query = useQuery((call) => call("quality", { group, days: REPORTED_DAYS, clusters: false }), [], 15);
  return html`
    <${Card} id="quality" title="Quality" note="as recorded in the last ${REPORTED_DAYS} days">
      <${Loaded} query=${query}>${(report) => html`<${Figures} ...${report} />`}<//>
    <//>
    ${query.data && html`
      <${Card} id="confusions" title="Confused pairs" note="from corrections and declines">
        <${Table} rows=${query.data.confusions} columns=${CONFUSION_COLUMNS} wide="Such as" empty="Nothing was corrected or passed on." />
      <//>`}`;
}
