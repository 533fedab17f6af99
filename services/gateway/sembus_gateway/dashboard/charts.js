import { el, figure } from "./dom.js";

export function histogram(counts, threshold) {
  const width = 200 / counts.length;
  const tallest = Math.max(...counts, 1);
  const bars = counts.map((count, bin) => {
    const height = count ? Math.max(2, (44 * count) / tallest) : 1;
    const side = !count || (bin + 1) / counts.length <= threshold ? "under" : "over";
    return el("rect", { x: 10 + bin * width, y: 46 - height, width: width - 1, height, class: side });
  });
  const x = 10 + 200 * threshold;
  const label = `Scores from 0 to 1: ${counts.join(", ")}. Threshold ${figure(threshold)}`;
  return el("svg", { viewBox: "0 0 220 62", role: "img", "aria-label": label }, bars,
    el("line", { x1: x, x2: x, y1: 0, y2: 49 }), el("text", { x, y: 60, "text-anchor": "middle" }, figure(threshold)));
}

const dot = (a, b) => a.reduce((sum, value, index) => sum + value * b[index], 0);

// The two principal components, by power iteration on the centred vectors' products.
function flatten(vectors) {
  const mean = vectors[0].map((_, axis) => vectors.reduce((sum, vector) => sum + vector[axis], 0) / vectors.length);
  const centred = vectors.map((vector) => vector.map((value, axis) => value - mean[axis]));
  let products = centred.map((a) => centred.map((b) => dot(a, b)));
  return [0, 1].map((component) => {
    let axis = vectors.map((_, index) => Math.sin(index + component + 1));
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

export function map(agents) {
  const [xs, ys] = flatten(agents.map(([, agent]) => agent.state_vector));
  const marks = agents.flatMap(([name, agent], index) => {
    const [x, y] = [280 + 230 * xs[index], 95 + 80 * ys[index]];
    const mood = !agent.active ? "idle" : agent.drifting ? "drifting" : "";
    return [el("circle", { cx: x, cy: y, r: 4 + 12 * agent.share, class: mood }),
      el("text", { x, y: y + 26, "text-anchor": "middle" }, mood ? `${name} (${mood})` : name)];
  });
  return el("svg", { viewBox: "0 0 560 200", role: "img", "aria-label": agents.map(([name]) => name).join(", ") }, marks);
}
