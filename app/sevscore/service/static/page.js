// The frame of the page: the key, the model, the choice of view, and keeping in touch with the service.

import { Newest, json, modelPath, useKey } from "./api.js";
import { drawBoard, refreshBoard } from "./board.js";
import { button, byId, failure, option } from "./dom.js";
import { clock, edition } from "./format.js";
import { setListModel } from "./list.js";
import { closePatient, openPatient, setPatientModel } from "./patient.js";
import { rowButton } from "./round.js";

const REFRESH_SECONDS = 10;
const VIEWS = ["board", "list", "patient"];
const refreshing = new Newest();
let model = null;
let hasBoard = false;
let lastContact = null;
let lastOpened = null;
let timer = 0;

function showView() {
  const offered = VIEWS.filter((name) => hasBoard || name !== "board");
  const view = offered.find((name) => location.hash === `#${name}`) ?? (hasBoard ? "board" : "patient");
  for (const name of VIEWS) {
    byId(`${name}-view`).hidden = !model || name !== view;
    byId(`show-${name}`).hidden = !model || !offered.includes(name);
    byId(`show-${name}`).setAttribute("aria-current", name === view);
  }
  return view;
}

function setModel(description) {
  const isReplacement = description.name === model?.name;
  model = description;
  byId("demo").textContent = model.notice ?? "";
  byId("notices").textContent = model.notices.map(({ message }) => message).join(" ");
  byId("replaced").textContent = isReplacement ? `The model was replaced at ${clock(Date.now())}. Scores are now those of version ${model.version}.` : "";
  byId("about").textContent = [`${edition(model)}.`, model.card.intended_use, model.threshold_meaning].filter(Boolean).join(" ");
  byId("board").classList.add("outdated");
  setPatientModel(model);
  setListModel(model);
}

function choose(name) {
  byId("model").value = name;
  refresh();
}

// Gives the model that is chosen, if any. One that has gone is never swapped for another unasked.
function offerModels({ models, default: usual }) {
  const picker = byId("model");
  const chosen = picker.value || usual || "";
  const names = [...new Set([...models.map(({ name }) => name), chosen])].sort();
  if (String(names) !== String([...picker.options].map(({ value }) => value))) {
    picker.replaceChildren(...names.map((name) => option(name, name || "Choose…")));
    byId("models").replaceChildren(...models.map(({ name, title }) => button(title ? `${title} (${name})` : name, () => choose(name))));
  }
  picker.value = chosen;
  byId("model-choice").hidden = names.length < 2;
  byId("chooser").hidden = Boolean(chosen);
  return chosen && (models.find(({ name }) => name === chosen) ?? { name: chosen });
}

async function update(signal) {
  const chosen = offerModels(await json("models", { signal }));
  byId("key-form").hidden = true;
  if (chosen && (chosen.name !== model?.name || chosen.version !== model.version)) {
    document.body.classList.add("superseded");
    setModel(await json(modelPath(chosen.name), { signal }));
  }
  document.body.classList.remove("superseded");
  if (model) hasBoard = await refreshBoard(model, signal);
  lastContact = Date.now();
  byId("board").classList.remove("outdated");
  byId("connection").replaceChildren();
  showView();
}

function showLoss({ message }) {
  const since = lastContact ? ` Nothing on this page has been updated since ${clock(lastContact)}.` : "";
  // The key's form speaks for itself until there is something on the page to go out of date.
  const isExplained = !byId("key-form").hidden && !since;
  const said = failure(`${message}${since}`, refresh);
  if (said.textContent !== byId("connection").textContent) byId("connection").replaceChildren(isExplained ? "" : said);
  byId("board").classList.add("outdated");
  drawBoard();
  showView();
}

async function refresh() {
  clearTimeout(timer);
  const isNewest = await refreshing.run(update, showLoss);
  if (!isNewest) return;
  // Until a key has worked, asking again would only fill the service's log.
  if (lastContact || byId("key-form").hidden) timer = setTimeout(refresh, 1000 * REFRESH_SECONDS);
}

byId("model").addEventListener("change", refresh);
byId("ward").addEventListener("change", refresh);
// A ward's first patient must not take the screen from someone who is typing.
byId("patient-form").addEventListener("input", () => history.replaceState(null, "", "#patient"));
byId("show-patient").addEventListener("click", closePatient);
byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  byId("key").value = "";
  refresh();
});
addEventListener("key-needed", ({ detail: message }) => {
  byId("key-error").textContent = message;
  if (!byId("key-form").hidden) return;
  byId("key-form").hidden = false;
  byId("key").focus();
});
addEventListener("model-changed", () => setTimeout(refresh, 500));
addEventListener("row-opened", ({ detail: row }) => {
  lastOpened = row;
  location.hash = "patient";
  showView();
  openPatient(row);
  byId("who").focus();
  scrollTo(0, 0);
});
addEventListener("hashchange", () => {
  if (showView() === lastOpened?.view) rowButton(lastOpened.key)?.focus();
});
// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// The Back button must not bring a patient or the key back from another site.
addEventListener("pagehide", () => {
  useKey("");
  document.body.replaceChildren();
});
addEventListener("pageshow", ({ persisted }) => (persisted ? location.reload() : refresh()));
