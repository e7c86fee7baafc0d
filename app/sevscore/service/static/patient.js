import { Newest, checkVersion, json, modelPath } from "./api.js";
import { byId, element } from "./dom.js";
import { choices, shown, words } from "./format.js";
import { details, verdict } from "./result.js";

const form = byId("patient-form");
const scoring = new Newest();
let model = null;

const control = (index) => byId(`feature-${index}`);

export function setPatientModel(description) {
  model = description;
  byId("fields").replaceChildren(...(model?.features.map(field) ?? []));
  byId("fill-example").hidden = !model?.card.demo;
  clearResult();
}

function field(feature, index) {
  const id = `feature-${index}`;
  const attributes = { id, "aria-describedby": `${id}-hint ${id}-error`, "aria-required": !feature.missing_share };
  // Nothing is preselected: an unanswered question must not count as "no".
  const options = choices(feature).map((choice, value) => element("option", { value }, shown(feature, choice)));
  const input = feature.kind === "number"
    ? element("input", { ...attributes, inputmode: feature.limits?.[0] >= 0 ? "decimal" : "text", spellcheck: false })
    : element("select", attributes, element("option", { value: "" }, "–"), ...options);
  const span = (range) => range && `${shown({}, +range[0].toPrecision(10))} to ${shown(feature, +range[1].toPrecision(10))}`;
  const normal = feature.normal && `normal ${span(feature.normal.map((end) => +end.toPrecision(4)))}`;
  const hint = [feature.description, span(feature.limits) ?? feature.unit, normal, feature.missing_share && "empty only if not known"].filter(Boolean).join(" · ");
  return element(
    "div",
    { class: "field" },
    element("label", { for: id }, words(feature.name)),
    input,
    element("p", { id: `${id}-hint`, class: "hint" }, hint),
    element("p", { id: `${id}-error`, class: "field-error" }),
  );
}

// What is not plainly a number, such as 1,234, is sent as text, for the service to refuse.
function entered(feature, index) {
  const text = control(index).value.trim().replace("−", "-");
  if (text === "") return null;
  if (feature.kind !== "number") return choices(feature)[text];
  const plain = /^[+-]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", ".");
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(plain) && Number.isFinite(+plain) ? +plain : text;
}

function clearResult(message = "Fill in the patient and choose Score.") {
  scoring.cancel();
  byId("verdict").replaceChildren(element("p", { class: "hint" }, message));
  byId("result").replaceChildren();
}

function markFields(errors) {
  model.features.forEach((feature, index) => {
    const error = errors.find(({ feature: name }) => name === feature.name);
    control(index).setAttribute("aria-invalid", Boolean(error));
    byId(`feature-${index}-error`).textContent = error?.message.replace(feature.name, () => words(feature.name)) ?? "";
  });
}

function showRefusal(problem) {
  markFields(problem.errors ?? []);
  const invalid = form.querySelector("[aria-invalid=true]");
  const reason = invalid ? "Check the marked fields. If they are right, assess the patient now." : problem.message;
  byId("verdict").replaceChildren(element("p", { class: "alert" }, `Cannot score. ${reason} This does not mean low risk.`));
  invalid?.focus();
}

async function score(signal) {
  const features = Object.fromEntries(model.features.map((feature, index) => [feature.name, entered(feature, index)]));
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ features }), signal };
  const answer = await json(`${modelPath(model.name)}/explain`, request);
  checkVersion(model, answer.model.version);
  markFields([]);
  byId("verdict").replaceChildren(...verdict(model, answer));
  byId("result").replaceChildren(...details(model, features, answer));
  byId("result-panel").scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearResult("Scoring…");
  scoring.run(score, showRefusal);
});
form.addEventListener("input", () => clearResult());
form.addEventListener("reset", () => {
  markFields([]);
  clearResult();
});
byId("fill-example").addEventListener("click", () => {
  form.reset();
  model.features.forEach((feature, index) => (control(index).value = +feature.typical.toPrecision(2)));
});
