import { Newest, json, modelPath, useKey } from "./api.js";
import { byId, element } from "./dom.js";
import { setPatientModel } from "./patient.js";
import { setWardModel } from "./ward.js";

const loading = new Newest();
let model = null;
let view = "patient";

function showView(name = view) {
  view = name;
  for (const each of ["patient", "ward"]) {
    byId(`${each}-view`).hidden = !model || each !== view;
    byId(`show-${each}`).setAttribute("aria-pressed", each === view);
  }
}

function setModel(description) {
  model = description;
  setPatientModel(model);
  setWardModel(model);
  showView();
  byId("demo").textContent = model?.notice ?? "";
  byId("notices").textContent = model?.notices.map(({ message }) => message).join(" ") ?? "";
  const about = model && [`${model.card.title ?? model.name}, version ${model.version}.`, model.card.intended_use, model.threshold_meaning];
  byId("about").textContent = about?.filter(Boolean).join(" ") ?? "";
}

function showError(error) {
  byId("page-error").textContent = error.status === 401 && !byId("key").value ? "" : error.message;
}

async function loadModel(signal) {
  setModel(null);
  if (byId("model").value) setModel(await json(modelPath(byId("model").value), { signal }));
}

async function loadModels(signal) {
  const listing = await json("models", { signal });
  const names = listing.models.map(({ name }) => name);
  const chosen = names.includes(model?.name) ? model.name : (listing.default ?? "");
  const options = names.map((name) => element("option", { value: name }, name));
  byId("model").replaceChildren(chosen ? "" : element("option", { value: "" }, "Choose…"), ...options);
  byId("model").value = chosen;
  byId("key-form").hidden = true;
  byId("key").value = "";
  if (chosen !== model?.name) await loadModel(signal);
}

function load(work, message = "") {
  byId("page-error").textContent = message;
  loading.run(work, showError);
}

byId("show-patient").addEventListener("click", () => showView("patient"));
byId("show-ward").addEventListener("click", () => showView("ward"));
byId("model").addEventListener("change", () => load(loadModel));
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  load(loadModels);
});
addEventListener("key-needed", () => {
  byId("key-form").hidden = false;
  byId("key").focus();
});
addEventListener("model-changed", () => load(loadModel, "The model was replaced, so nothing is shown. Please enter the data again."));
addEventListener("drop", () => showView("ward"));
// The Back button must not bring a patient or the key back.
addEventListener("pagehide", () => {
  useKey("");
  setModel(null);
});
addEventListener("pageshow", () => load(loadModels));
