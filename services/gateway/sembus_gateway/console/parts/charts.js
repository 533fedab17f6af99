import { figure, percent } from "../format.js";
import { html } from "../view.js";

export function Score({ score, threshold }) {
  if (score == null) return null;
  const side = threshold != null && score < threshold ? "under" : "over";
  const x = (value) => 1 + 70 * Math.min(Math.max(value, 0), 1);
  return html`
    <span class="score ${side}">
      <svg viewBox="0 0 72 12" aria-hidden="true">
        <rect class="track" x="1" y="3" width="70" height="6" rx="3" />
        <rect class=${side} x="1" y="3" width=${x(score) - 1} height="6" rx="3" />
        ${threshold != null && html`<line x1=${x(threshold)} x2=${x(threshold)} y1="0" y2="12" />`}
      </svg>
      ${figure(score, threshold)}${threshold != null && html`<span class="soft"> ${side === "under" ? "<" : "≥"} ${figure(threshold, score)}</span>`}
    </span>`;
}

// A bin's colours say what was decided, since a threshold can fall inside a bin.
export function Histogram({ all, taken, threshold }) {
  const [width, tallest] = [400 / all.length, Math.max(...all, 1)];
  const height = (count) => count && Math.max(2, (80 * count) / tallest);
  const bars = all.map((count, bin) => {
    const [over, under] = [height(taken[bin]), height(count - taken[bin])];
    const place = { x: 10 + bin * width, width: width - 2 };
    return html`
      ${under > 0 && html`<rect class="under" ...${place} y=${98 - under} height=${under} />`}
      ${over > 0 && html`<rect class="over" ...${place} y=${98 - under - over} height=${over} />`}`;
  });
  const x = 10 + 400 * threshold;
  return html`
    <figure class="histogram">
      <svg viewBox="0 0 420 116" role="img" aria-label="Messages in each twentieth of the scores: ${all.join(", ")}. Taken: ${taken.join(", ")}">
        ${bars}<rect class="track" x="10" y="98" width="400" height="1" />
        ${[0, 0.25, 0.5, 0.75, 1].map((at) => html`<text x=${10 + 400 * at} y="112">${at}</text>`)}
        ${threshold != null && html`<line x1=${x} x2=${x} y1="14" y2="101" /><text x=${Math.min(Math.max(x, 50), 370)} y="10">threshold ${figure(threshold)}</text>`}
      </svg>
      <figcaption><span class="dot over">taken</span> <span class="dot under">not taken</span></figcaption>
    </figure>`;
}

const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);

// The two principal components, by power iteration on the centred vectors' products.
function flatten(vectors) {
  const mean = vectors[0].map((_, axis) => vectors.reduce((sum, vector) => sum + vector[axis], 0) / vectors.length);
  const centred = vectors.map((vector) => vector.map((value, axis) => value - mean[axis]));
  let products = centred.map((a) => centred.map((b) => dot(a, b)));
  return [0, 1].map((component) => {
    let axis = vectors.map((_, index) => Math.sin((index + 1) * (component + 1)));
    let strength = 0;
    for (let round = 0; round < 50; round++) {
      const next = products.map((row) => dot(row, axis));
      strength = Math.hypot(...next);
      axis = next.map((value) => value / (strength || 1));
    }
    products = products.map((row, i) => row.map((value, j) => value - strength * axis[i] * axis[j]));
    return axis.map((value) => value * Math.sqrt(strength));
  });
}

// Agents that would overlap share one mark, and their names stand in a list, where none can cover another.
export function AgentMap({ agents }) {
  const [xs, ys] = flatten(agents.map((agent) => agent.state_vector));
  const scale = 1 / Math.max(0.5, ...xs.map(Math.abs), ...ys.map(Math.abs));
  const marks = [];
  for (const [index, { name }] of agents.entries()) {
    const [x, y] = [200 + 170 * scale * xs[index], 110 + 90 * scale * ys[index]];
    const near = marks.find((mark) => Math.hypot(mark.x - x, mark.y - y) < 28);
    if (near) near.names.push(name);
    else marks.push({ x, y, names: [name] });
  }
  return html`
    <figure class="map">
      <svg viewBox="0 0 400 220" role="img" aria-label="Where the numbered agents stand">
        ${marks.map(({ x, y }, index) => html`<circle cx=${x} cy=${y} r="13" /><text x=${x} y=${y + 4}>${index + 1}</text>`)}
      </svg>
      <figcaption><ol>${marks.map(({ names }) => html`<li>${names.join(", ")}</li>`)}</ol></figcaption>
    </figure>`;
}

const DAY_MS = 86_400_000;
export const SHARES = { refused: "warn", declined: "info", judged: "good", corrected: "bad" };

// Each day's traffic as a bar, under the shares of it that took more than the group's first choice.
export function Trend({ days, span }) {
  const today = Math.floor(Date.now() / DAY_MS);
  const [left, width] = [40, 590 / span];
  const x = ({ day }) => left + width * (span - 0.5 - Math.max(today - Date.parse(day) / DAY_MS, 0));
  const dateOf = (daysAgo) => new Date((today - daysAgo) * DAY_MS).toISOString().slice(0, 10);
  const highest = Math.max(...days.flatMap((day) => Object.keys(SHARES).map((share) => day[share])));
  const top = Math.max(Math.ceil(10 * highest), 1) / 10;
  const y = (share) => 110 - (100 * share) / top;
  const busiest = Math.max(...days.map(({ traffic }) => traffic));
  const bar = (day) => {
    const height = Math.max(1, (30 * day.traffic) / busiest);
    return html`<rect class="under" x=${x(day) - 0.4 * width} width=${0.8 * width} y=${152 - height} height=${height} />`;
  };
  const curve = ([share, tone]) => html`
    <g class=${tone}>
      <polyline points=${days.map((day) => `${x(day)},${y(day[share])}`).join(" ")} />
      ${days.map((day) => html`<circle cx=${x(day)} cy=${y(day[share])} r="3" />`)}
    </g>`;
  const rule = (share) => html`<rect class="track" x=${left} y=${y(share)} width="590" height="1" /><text x="18" y=${y(share) + 4}>${percent(share)}</text>`;
  return html`
    <figure class="trend">
      <svg viewBox="0 0 640 172" role="img" aria-label="Each day's traffic and shares, as in the table below">
        ${[0, top / 2, top].map(rule)}${days.map(bar)}${Object.entries(SHARES).map(curve)}
        <text x="24" y="144">traffic</text><text x=${left + 46} y="168">${dateOf(span - 1)}</text><text x="588" y="168">${dateOf(0)}</text>
      </svg>
    </figure>`;
}
