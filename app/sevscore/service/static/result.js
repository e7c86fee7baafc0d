// One patient's answer, in words and tables.

import { bandChip, courseChart, ruler, share } from "./charts.js";
import { element, small, table } from "./dom.js";
import { bandOf, capitalised, choices, clock, distance, fixed, horizon, interval, label, ownWarnings, percent, rewording, shown, signed, subjects } from "./format.js";

const TAKES = { least: "lowest", most: "highest", mean: "mean", change: "change" };

const section = (title, hint, ...content) => element("section", {}, element("h3", {}, title), element("p", { class: "hint" }, hint), ...content);

// How the model treats a value. `note` is null if the value is used as it is.
export function use(feature, value) {
  if (value === null || value === undefined || feature.missing_codes.includes(String(value))) {
    return { isMissing: true, note: "Not known. If it is abnormal, the score cannot show that." };
  }
  const [low, high] = feature.training_range ?? [];
  if (value < low || value > high) {
    return { note: `Outside what the model knows, so scored as ${shown(feature, value < low ? low : high)}. Judge this value yourself.` };
  }
  return { note: null };
}

export function verdict(model, answer) {
  const worst = model.categories.at(-1);
  return [
    element("p", { class: "category" }, bandChip(model, answer.category)),
    element("p", { class: "chance" }, `${percent(answer.probabilities[worst])} chance of “${worst}”${horizon(model)}`),
    element("p", {}, `Score ${fixed(answer.score)}`, interval(answer) && ` (${interval(answer)})`),
    ownWarnings(model, answer) && element("p", { class: "tag" }, "⚠ See the warnings"),
  ];
}

export function details(model, features, answer) {
  const worse = model.band_names[model.categories.indexOf(answer.category) + 1];
  const place = worse === undefined ? "in the highest band" : `${distance(answer.distance_to_worse)} below the threshold for ${worse}`;
  const certainty = answer.category_certainty !== null && ` The bracket is its 90% interval. The chance that a model trained on other such patients gives the same band is ${percent(answer.category_certainty)}.`;
  const chances = [...model.categories].reverse().map((name) => [name, percent(answer.probabilities[name])]);
  return [
    element("p", { class: "notice" }, rewording(model)(ownWarnings(model, answer))),
    ruler(model, answer),
    element("p", {}, `The score, ${fixed(answer.score)}, is ${place}, and higher than that of ${Math.floor(answer.percentile_in_category)}% of the training patients in this band.`, certainty),
    section("What moves the score", `Against a typical training patient, who scores ${fixed(answer.reference_score)}.`, contributions(model, features, answer)),
    section("Tipping points", "How the model behaves when one value alone changes. This is no advice on treatment.", tippingPoints(model, features, answer)),
    section(`Chance of each outcome${horizon(model)}`, model.threshold_meaning, table("Chance of each outcome", ["Outcome", "Chance"], chances)),
  ];
}

const summariesOf = (model, subject) => model.features.filter(({ summary }) => summary?.of === subject.name);

// The feature that holds a subject's present value. A timed measurement has none if only its course is used.
const presentOf = (model, subject) => model.features.find(({ name, summary }) => (summary ? summary.of === subject.name && summary.take === "latest" : name === subject.name));

function contributions(model, features, answer) {
  const parts = subjects(model).map((subject) => {
    const present = presentOf(model, subject);
    const feature = present ?? summariesOf(model, subject)[0];
    const value = present ? shown(subject, features[present.name]) : "its course";
    return { subject, value, effect: answer.contributions[subject.name], ...use(feature, features[feature.name]) };
  });
  const used = parts.filter(({ note }) => !note).sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect));
  const unused = (isMissing) => parts.filter((part) => part.note && Boolean(part.isMissing) === isMissing);
  const rows = [...unused(false), ...used, ...unused(true)].map(({ subject, value, effect, note, isMissing }) => {
    const typical = subject.kind === "number" ? +subject.typical.toPrecision(3) : choices(subject)[subject.typical];
    return [label(subject), value, shown({}, typical), note ? small(isMissing ? "Not used" : `⚠ ${note}`) : effectBar(effect, used[0].effect)];
  });
  return table("What moves the score", ["Finding", "Value", "Typical", "Effect (+ is worse)"], rows);
}

function effectBar(effect, largest) {
  const length = Math.abs(effect / (2 * largest || 1));
  const bar = element("span", { class: effect > 0 ? "bar worse" : "bar", style: { marginLeft: share(effect > 0 ? 0.5 : 0.5 - length), width: share(length) } });
  return element("span", { class: "effect" }, signed(effect), element("span", { class: "track" }, bar));
}

function tippingPoints(model, features, answer) {
  const rows = ["worse", "better"].flatMap((direction) =>
    answer.tipping_points
      .filter((point) => point.direction === direction)
      .map(({ feature: name, value, category }) => {
        const feature = model.features.find((each) => each.name === name);
        const subject = subjects(model).find((each) => each.name === feature.summary?.of) ?? feature;
        return [label(subject), `${shown({}, features[name])} → ${shown(feature, value)}`, `${capitalised(direction)}: ${bandOf(model, category)}`];
      }),
  );
  if (!rows.length) return element("p", {}, "No single value in the training range changes the risk band.");
  return table("Tipping points", ["Finding", "Change", "The model would give"], rows);
}

// A patient with timed observations, by measurement: the latest reading, and what the model uses of the earlier ones.
export function measurements(model, features) {
  const rows = subjects(model).map((subject) => {
    const present = presentOf(model, subject);
    const course = summariesOf(model, subject)
      .filter(({ name, summary }) => TAKES[summary.take] && Number.isFinite(features[name]))
      .map(({ name, summary }) => `${TAKES[summary.take]} ${shown({}, +features[name].toPrecision(3))}${summary.hours ? ` in ${summary.hours} h` : ""}`);
    return [label(subject), present ? shown(subject, features[present.name]) : "–", small(course.join(", "))];
  });
  return table("Measurements", ["Measurement", "Latest", "Earlier"], rows);
}

// Scores of another model or version lie on another scale, so they are listed and not drawn.
export function history(model, scores, now) {
  const isComparable = (entry) => entry.model.name === model.name && entry.model.version === model.version;
  const course = scores.filter(isComparable);
  const band = (entry) => (isComparable(entry) ? bandChip(model, entry.category) : small(`By ${entry.model.name}, version ${entry.model.version}`));
  const rows = [...scores].reverse().map((entry) => [clock(entry.time), fixed(entry.score), band(entry)]);
  const chart = course.length > 0 && courseChart(model, course, course[0].time, now);
  return section("History", chart ? `From ${clock(course[0].time)} until now. Dashed lines are thresholds.` : "", chart, table("History", ["Time", "Score", "Risk band"], rows));
}
