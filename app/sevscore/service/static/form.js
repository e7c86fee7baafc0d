// The patient's form, which is made from the model's features.

import { byId, element, option, small } from "./dom.js";
import { choices, label, rewording, shown, span } from "./format.js";
import { use } from "./result.js";

let model = null;
let features = [];
// What was entered, for any model. A value passes to another model only if it means the same there.
const entries = new Map();
const meaning = ({ name, kind, unit }) => JSON.stringify([name, kind, unit]);
const control = (index) => byId(`feature-${index}`);

export function buildForm(description) {
  model = description;
  features = model.observed ? [] : model.features;
  byId("fields").replaceChildren(...features.map(field));
  features.forEach((feature, index) => write(index, entries.get(meaning(feature)) ?? ""));
}

function field(feature, index) {
  const id = `feature-${index}`;
  const attributes = { id, "aria-describedby": `${id}-hint ${id}-note`, "aria-required": !feature.missing_share };
  const input = feature.kind === "number"
    ? element("input", { ...attributes, inputmode: feature.limits?.[0] >= 0 ? "decimal" : "text", spellcheck: false })
    : element("select", attributes);
  input.addEventListener("input", () => {
    entries.set(meaning(feature), input.value);
    mark(index, null);
  });
  // A pressure's range is that which scores no early-warning points, and nobody would call 219 mmHg normal.
  const normal = feature.normal && !feature.measure?.endsWith("_bp") && `Normal ${span({}, feature.normal.map((end) => +end.toPrecision(4)))}`;
  const known = feature.training_range && `Model knows ${span({}, feature.training_range)}`;
  const hints = [feature.description !== label(feature) && feature.description, normal, known];
  return element(
    "div",
    { class: "field" },
    element("label", { for: id }, label(feature), feature.unit && element("span", { class: "hint" }, ` (${feature.unit})`)),
    input,
    element("p", { id: `${id}-hint`, class: "hint" }, ...hints.map(small)),
    element("p", { id: `${id}-note`, class: "field-note" }),
  );
}

// A select holds its values as JSON. One that is no choice is kept, for the service to judge, and never dropped.
function write(index, text) {
  const feature = features[index];
  if (feature.kind !== "number") {
    const values = new Set([...choices(feature).map((choice) => JSON.stringify(choice)), text].filter(Boolean));
    // Nothing is preselected: an unanswered question must not count as "no".
    control(index).replaceChildren(option("", "–"), ...[...values].map((value) => option(value, shown({}, JSON.parse(value)))));
  }
  control(index).value = text;
  entries.set(meaning(feature), text);
}

export function fillForm(values) {
  entries.clear();
  features.forEach(({ name, kind }, index) => {
    const value = values[name] ?? "";
    write(index, value === "" || kind === "number" ? String(value) : JSON.stringify(value));
  });
  markFields([]);
}

// What is not plainly a number, such as 1,234, is sent as text, for the service to refuse.
function read(feature, index) {
  const text = control(index).value.trim();
  if (text === "") return null;
  if (feature.kind !== "number") return JSON.parse(text);
  const plain = /^[+−-]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", ".").replace("−", "-");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(plain) && Number.isFinite(+plain) ? +plain : text;
}

export const readForm = () => Object.fromEntries(features.map((feature, index) => [feature.name, read(feature, index)]));

// Puts each error beside its field. Given the values that were scored, it also notes those that were not used.
export function markFields(errors, scored) {
  const reword = rewording(model);
  features.forEach((feature, index) => {
    const error = errors.find(({ feature: name }) => name === feature.name);
    if (error) mark(index, reword(error.message), true);
    else mark(index, scored ? use(feature, scored[feature.name]).note : null);
  });
}

function mark(index, note, isError = false) {
  control(index).setAttribute("aria-invalid", isError);
  byId(`feature-${index}-note`).textContent = note;
}
