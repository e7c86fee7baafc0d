// Severity is told by words, lightness and position, so that nothing needs colour vision.

import { element, shape } from "./dom.js";
import { capitalised, clock, fixed } from "./format.js";

// In standard deviations of the training scores. On a shorter scale, a patient near a threshold would look far from it.
const LEAST_SPAN = 2;

export const share = (fraction) => `${100 * fraction}%`;

// From pale sand for the mildest band to deep red for the worst. The lightness skips the middle, where no text is legible.
function shade(model, band) {
  const severity = band / (model.categories.length - 1);
  const isDark = severity > 0.6;
  const lightness = isDark ? 65 - 37 * severity : 93 - 42 * severity;
  return { background: `hsl(${52 - 54 * severity} ${band ? 82 : 25}% ${lightness}%)`, color: isDark ? "white" : "black" };
}

export function bandChip(model, category, text) {
  const band = model.categories.indexOf(category);
  return element("span", { class: "chip", style: shade(model, band) }, text ?? capitalised(model.band_names[band]));
}

// Gives the place of a score from 0 to 1, on a scale that holds these scores.
function scale(scores) {
  const [low, high] = [Math.min(...scores), Math.max(...scores)];
  const margin = Math.max((high - low) / 6, (LEAST_SPAN - (high - low)) / 2);
  return (score) => (score - low + margin) / (high - low + 2 * margin);
}

export function ruler(model, { score, score_low: low, score_high: high }) {
  const { band_names: names, thresholds } = model;
  const at = scale([...model.score_range, ...thresholds, score, low ?? score, high ?? score]);
  const edges = [0, ...thresholds.map(at), 1];
  const bands = names.map((_, band) => element("span", { class: "band", style: { width: share(edges[band + 1] - edges[band]), ...shade(model, band) } }, `${band + 1}`));
  const reach = low !== null && element("span", { class: "reach", style: { left: share(at(low)), width: share(at(high) - at(low)) } });
  const marker = element("span", { class: "marker", style: { left: share(at(score)) } }, fixed(score));
  const starts = names.slice(1).map((name, band) => `${capitalised(name)} starts at ${fixed(thresholds[band])}.`);
  return element(
    "div",
    { class: "ruler" },
    element("div", { class: "bands", role: "img", "aria-label": `This patient is at ${fixed(score)} on the scale` }, ...bands, reach, marker),
    element("p", { class: "hint" }, starts.join(" ")),
  );
}

// The scores from `start` to `now` over the bands. The line ends where the scores do, so an old one stops short.
export function courseChart(model, course, start, now) {
  const at = scale([...model.thresholds, ...course.map(({ score }) => score)]);
  const x = (time) => share(0.03 + (0.94 * (time - start)) / (now - start || 1));
  const y = (score) => share(1 - at(score));
  const edges = [0, ...model.thresholds.map(at), 1];
  const bands = model.categories.map((_, band) =>
    shape("rect", { y: share(1 - edges[band + 1]), width: "100%", height: share(edges[band + 1] - edges[band]), fill: shade(model, band).background }),
  );
  const limits = model.thresholds.map((score) => shape("line", { class: "threshold", x2: "100%", y1: y(score), y2: y(score) }));
  const steps = course.slice(1).map((to, from) => shape("line", { x1: x(course[from].time), y1: y(course[from].score), x2: x(to.time), y2: y(to.score) }));
  const dots = course.map((point) => shape("circle", { cx: x(point.time), cy: y(point.score), r: point === course.at(-1) ? 3.5 : 1.5 }));
  const words = `From ${fixed(course[0].score)} at ${clock(course[0].time)} to ${fixed(course.at(-1).score)} at ${clock(course.at(-1).time)}`;
  return shape("svg", { class: "course", role: "img", "aria-label": words }, ...bands, ...limits, ...steps, ...dots);
}
