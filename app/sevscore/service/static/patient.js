// The view of one patient: one who is typed in, or one who is opened from the board or a list.

import { Newest, checkVersion, modelPath, post } from "./api.js";
import { byId, element, failure } from "./dom.js";
import { buildForm, fillForm, markFields, readForm } from "./form.js";
import { choices, clock, rewording } from "./format.js";
import { details, history, measurements, verdict } from "./result.js";

const form = byId("patient-form");
const scoring = new Newest();
const recalling = new Newest();
let model = null;
// The row that was opened, if any, and whether its values have been changed since.
let opened = null;
let isEdited = false;
let wantsScore = false;

export function setPatientModel(description) {
  model = description;
  buildForm(model);
  form.hidden = Boolean(model.observed);
  byId("timed").hidden = !model.observed;
  if (opened && !isEdited) {
    // The row's values were read for another model, so its board or list must give them afresh.
    opened = { ...opened, features: {}, answer: null };
    clearResult("The model has changed. This patient will be scored again with their board or list.");
  } else if (wantsScore && !model.observed) score();
  else clearResult();
}

export function openPatient(row) {
  opened = row;
  isEdited = false;
  fillForm(row?.features ?? {});
  clearResult();
  recalling.cancel();
  byId("history").replaceChildren();
  byId("measurements").replaceChildren(row && model.observed ? measurements(model, row.features) : "");
  if (!row) return;
  if (row.patient) recall();
  // A refused row is not scored from those of its values that could be read.
  if (row.answer) score();
  else showRefusal({ message: row.notes, errors: row.errors ?? [], status: 422 });
}

export function closePatient() {
  if (opened) openPatient(null);
}

// An open patient keeps up with their row, unless the user is trying other values.
export function followPatient(view, rows) {
  if (opened?.view !== view || isEdited) return;
  const row = rows.find(({ key }) => key === opened.key);
  const state = ({ time, features, answer, notes }) => JSON.stringify([time, features, answer?.score, notes]);
  if (row && state(row) !== state(opened)) return openPatient(row);
  opened = row ?? { ...opened, detail: `⚠ No longer on the ${view}` };
  showName();
}

function showName() {
  byId("who").textContent = opened?.title ?? "New patient";
  const when = opened?.time && `${opened.isOld ? "⚠ Old values, from" : "Values from"} ${clock(opened.time)}`;
  byId("whose").textContent = opened && isEdited ? "With your changes, which are not added to the history" : [opened?.detail, when].filter(Boolean).join(" · ");
  byId("fill-example").hidden = !model.card.demo || Boolean(opened);
  byId("back").hidden = !opened;
  byId("back").href = `#${opened?.view}`;
}

function showVerdict(...parts) {
  byId("verdict").replaceChildren(...parts.filter(Boolean));
}

function clearResult(message = model.observed ? "Open a patient from the ward board." : "Fill in the values and choose Score.") {
  scoring.cancel();
  wantsScore = false;
  showName();
  showVerdict(element("p", { class: "hint" }, message));
  byId("result").replaceChildren();
}

function showRefusal({ message, errors = [], status }) {
  markFields(errors);
  const invalid = form.querySelector("[aria-invalid=true]");
  const isAllMarked = invalid && errors.every(({ feature }) => model.features.some(({ name }) => name === feature));
  const reason = isAllMarked ? "Check the marked fields. If they are right, assess the patient now." : rewording(model)(message);
  showVerdict(failure(`Cannot score. ${reason} This does not mean low risk.`, status !== 422 && score));
  return invalid;
}

// The request names no patient, so it adds nothing to anyone's history.
function score() {
  const features = opened?.answer && !isEdited ? opened.features : readForm();
  clearResult("Scoring…");
  wantsScore = true;
  const explain = async (signal) => {
    const answer = await post(`${modelPath(model.name)}/explain`, { features }, signal);
    checkVersion(model, answer.model.version);
    // The row's warnings say more, such as that a value was given only as a bound.
    if (opened?.notes && !isEdited) answer.warnings = [{ message: opened.notes }];
    markFields([], features);
    showVerdict(...verdict(model, answer));
    byId("result").replaceChildren(...details(model, features, answer));
  };
  return scoring.run(explain, (problem) => showRefusal(problem)?.focus());
}

function recall() {
  const show = async (signal) => {
    const { scores } = await post("history", { patient: opened.patient }, signal);
    const entries = scores.map((entry) => ({ ...entry, time: Date.parse(entry.time) }));
    byId("history").replaceChildren(history(model, entries, opened.now));
  };
  recalling.run(show, ({ message }) => byId("history").replaceChildren(failure(`Cannot show the history. ${message}`, recall)));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  // Scoring the form of a refused row is a trial with other values, since the form may not hold what was refused.
  isEdited ||= !opened?.answer;
  await score();
  if (byId("result").hasChildNodes()) byId("result").scrollIntoView();
});
form.addEventListener("input", () => {
  isEdited = true;
  clearResult();
});
byId("clear").addEventListener("click", () => openPatient(null));
byId("fill-example").addEventListener("click", () => {
  openPatient(null);
  fillForm(Object.fromEntries(model.features.map((feature) => [feature.name, choices(feature)[feature.typical] ?? +feature.typical.toPrecision(2)])));
  form.requestSubmit();
});
