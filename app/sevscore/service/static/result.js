import { element, table } from "./dom.js";
import { bandOf, capitalised, choices, distance, fixed, horizon, percent, shown, words } from "./format.js";

const share = (fraction) => `${100 * fraction}%`;

export function verdict(model, answer) {
  const worse = model.band_names[model.categories.indexOf(answer.category) + 1];
  const place = worse === undefined ? "in the highest band" : `${distance(answer.distance_to_worse)} below the threshold for ${worse}`;
  const worst = model.categories.at(-1);
  return [
    element("p", { class: "category" }, capitalised(bandOf(model, answer.category))),
    element("p", { class: "chance" }, `${percent(answer.probabilities[worst])} chance of “${worst}”${horizon(model)}`),
    element("p", {}, `The score, ${fixed(answer.score)}, is ${place}. It is higher than that of ${Math.floor(answer.percentile_in_category)}% of the training patients in this band.`),
    ...uncertainty(answer),
    element("p", { class: "hint" }, model.threshold_meaning),
    ...answer.warnings.map(({ message }) => element("p", { class: "notice" }, message)),
  ];
}

function uncertainty({ score_low: low, score_high: high, category_certainty: certainty }) {
  if (certainty === null) return [];
  const same = `The chance that a model trained on other such patients would give the same band is ${percent(certainty)}.`;
  return [element("p", {}, `Its 90% interval is ${fixed(low)} to ${fixed(high)}. ${same}`)];
}

export function details(model, features, answer) {
  return [
    ruler(model, answer.score),
    element("h3", {}, `Chance of each outcome${horizon(model)}`),
    probabilities(model, answer),
    element("h3", {}, "What moves the score"),
    element("p", { class: "hint" }, `Against a typical training patient, who scores ${fixed(answer.reference_score)}.`),
    contributions(model, features, answer),
    element("h3", {}, "Tipping points"),
    element("p", { class: "hint" }, "How the model behaves when one value alone changes. This is no advice on treatment."),
    tippingPoints(model, features, answer),
  ];
}

// Severity is told by lightness and by position, so the ruler needs no colour vision.
function ruler({ band_names: names, thresholds, score_range: range }, score) {
  const margin = (range[1] - range[0]) / 20 || 1;
  const low = Math.min(range[0], thresholds[0], score) - margin;
  const high = Math.max(range[1], thresholds.at(-1), score) + margin;
  const at = (value) => (value - low) / (high - low);
  const edges = [0, ...thresholds.map(at), 1];
  const shade = (k) => `hsl(209 55% ${88 - (64 * k) / (names.length - 1)}%)`;
  const starts = names.map((name, k) => (k ? `${name}, from ${fixed(thresholds[k - 1])}` : `${name}, below ${fixed(thresholds[0])}`));
  const bands = names.map((_, k) => element("span", { style: { width: share(edges[k + 1] - edges[k]), background: shade(k) } }));
  const marker = element("span", { class: "marker", style: { left: share(at(score)) } }, fixed(score));
  const keys = starts.map((text, k) => element("li", {}, element("span", { class: "swatch", style: { background: shade(k) } }), text));
  return element(
    "div",
    { class: "ruler" },
    element("div", { class: "bands", role: "img", "aria-label": `This patient is at ${fixed(score)} on the scale` }, ...bands, marker),
    element("ul", {}, ...keys),
  );
}

function bar(start, length, kind = "") {
  return element("span", { class: "track" }, element("span", { class: `bar ${kind}`, style: { marginLeft: share(start), width: share(length) } }));
}

const beside = (text, picture) => element("span", { class: "beside" }, element("span", {}, text), picture);

function probabilities(model, answer) {
  const rows = model.categories.map((name) => [name, beside(percent(answer.probabilities[name]), bar(0, answer.probabilities[name]))]);
  return table("Chance of each outcome", ["Outcome", "Chance"], rows);
}

function contributions(model, features, answer) {
  const parts = model.features.map((feature) => [feature, answer.contributions[feature.name]]);
  parts.sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const rows = parts.map(([feature, part]) => {
    const length = Math.abs(part) / (2 * Math.abs(parts[0][1]) || 1);
    const picture = part > 0 ? bar(0.5, length, "worse") : bar(0.5 - length, length);
    const typical = feature.kind === "number" ? +feature.typical.toPrecision(4) : choices(feature)[feature.typical];
    return [words(feature.name), shown(feature, features[feature.name]), shown({}, typical), beside(`${part >= 0.005 ? "+" : ""}${fixed(part)}`, picture)];
  });
  return table("What moves the score", ["Feature", "Value", "Typical", "Effect (+ is worse)"], rows);
}

function tippingPoints(model, features, answer) {
  if (!answer.tipping_points.length) return element("p", {}, "No single value in the training range changes the risk band.");
  const rows = ["worse", "better"].flatMap((direction) =>
    answer.tipping_points
      .filter((point) => point.direction === direction)
      .map(({ feature: name, value, category }) => {
        const feature = model.features.find((each) => each.name === name);
        return [words(name), `${shown({}, features[name])} → ${shown(feature, value)}`, `${capitalised(direction)}: ${bandOf(model, category)}`];
      }),
  );
  return table("Tipping points", ["Feature", "Change", "The model would give"], rows);
}
