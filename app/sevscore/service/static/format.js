// Numbers, times and the service's names, as a clinician would write them.

const LONGEST_LABEL = 50;
const ABBREVIATIONS = /\b(bp|bmi|crp|gcs|inr|map|sbp|dbp|hr|rr|wbc|icu|copd)\b/gi;
const UNIT_IN_NAME = /_(c|f|mmhg|bpm|kg|cm|pct)$/i;

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const choices = (feature) => (feature.kind === "boolean" ? [false, true] : feature.levels);
export const fixed = (number) => number.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−");
export const signed = (number) => (number >= 0.005 ? "+" : "") + fixed(number);
export const distance = (number) => (number > 0 && number < 0.005 ? "<0.01" : fixed(number));
export const interval = ({ score_low: low, score_high: high }) => (low === null ? "" : `${fixed(low)} to ${fixed(high)}`);

// No estimate is shown as a certainty.
export function percent(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}

// A category's label, such as "died", is an outcome with a chance. The patient is in a risk band.
export const bandOf = (model, category) => model.band_names[model.categories.indexOf(category)];
export const horizon = ({ card: { horizon_days: days } }) => (days ? ` within ${counted(days, "day")}` : " (no time span stated)");
export const edition = (model) => `${model.card.title ?? model.name}, version ${model.version}`;

export function shown(feature, value) {
  if (value === null || value === undefined) return "not known";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? `${+value.toPrecision(7)} ${feature.unit ?? ""}`.trim().replace(/^-/, "−") : String(value);
}

export const span = (feature, [low, high]) => `${shown({}, low)} to ${shown(feature, high)}`;

export function label({ name, description, unit }) {
  if (description && description.length <= LONGEST_LABEL) return description;
  const words = (unit ? name.replace(UNIT_IN_NAME, "") : name).replaceAll("_", " ");
  return capitalised(words.replace(ABBREVIATIONS, (letters) => letters.toUpperCase()));
}

// What is recorded of a patient: the features, with each timed measurement in place of its summaries.
export const subjects = (model) => [...model.features.filter(({ summary }) => !summary), ...(model.observed?.measurements ?? [])];

// Gives a function that rewords the service's messages, each of which starts with a feature's name.
export function rewording(model) {
  const labels = new Map(subjects(model).map((feature) => [feature.name, label(feature)]));
  return (text) =>
    text
      .replace(/(^|\. )([^.]+?)(?= is | must | has )/g, (_, stop, name) => stop + (labels.get(name) ?? name))
      .replaceAll("true or false", "yes or no");
}

// The model's notices stand once, at the top of the page, so that a patient's own warnings are not lost among them.
export function ownWarnings(model, { warnings }) {
  const messages = warnings.map(({ message }) => message);
  return messages.filter((message) => !model.notices.some((notice) => notice.message === message)).join(" ");
}

const DATE_AND_TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });
export const dated = (time) => DATE_AND_TIME.format(time);
export const clock = (time) => (new Date(time).toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(time);

export function duration(milliseconds) {
  const minutes = Math.max(0, Math.floor(milliseconds / 60_000));
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : counted(Math.floor(minutes / 1440), "day");
}
