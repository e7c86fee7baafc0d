import { Newest, call, checkVersion, json, modelPath } from "./api.js";
import { byId, element, table } from "./dom.js";
import { bandOf, capitalised, distance, fixed, horizon, percent } from "./format.js";

const TYPES = { csv: "text/csv", xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" };
const ROWS_AT_FIRST = 100;
const scoring = new Newest();
const downloading = new Newest();
let model = null;
let list = null;

export function setWardModel(description) {
  model = description;
  byId("list-hint").textContent = model ? `One row a patient, with the columns ${model.features.map(({ name }) => name).join(", ")}. Other columns, such as a bed number, are shown beside the results.` : "";
  clear();
}

function clear(status = "") {
  scoring.cancel();
  downloading.cancel();
  list = null;
  byId("drop").reset();
  byId("ward").replaceChildren();
  byId("ward-status").replaceChildren(status);
  byId("downloads").hidden = true;
}

function request(accept, signal) {
  const headers = { "Content-Type": /\.xlsx$/i.test(list.name) ? TYPES.xlsx : TYPES.csv, Accept: accept };
  const absent = list.absent.map((name) => `"${name.replaceAll('"', '""')}"`).join(",");
  const query = new URLSearchParams({ sort: byId("order").value, absent });
  return [`${modelPath(model.name)}/score/batch?${query}`, { method: "POST", headers, body: list.bytes, signal }];
}

function showFailure(problem) {
  clear(element("span", { class: "alert" }, `Cannot score this list. ${problem.message}`));
}

// Scoring without a column is offered only after the likely names for it, and holds for this one file.
function showRefusal(problem) {
  const { errors = [] } = problem;
  if (!errors.length || errors.some(({ code }) => code !== "absent_column")) return showFailure(problem);
  const absent = errors.map(({ feature }) => feature);
  const confirmed = { ...list, absent };
  showFailure(new Error(errors.map(({ message }) => message).join(" ")));
  const confirm = element("button", { type: "button" }, `Not measured for any of these patients: score without ${absent.join(", ")}`);
  confirm.addEventListener("click", () => score(() => confirmed));
  byId("ward").append(element("p", {}, confirm));
}

function open(file) {
  // Read once, so that the download is of the list shown even if the file is saved again.
  if (file && model) score(async () => ({ name: file.name, bytes: await file.arrayBuffer(), absent: [] }));
}

function score(readList) {
  clear("Scoring…");
  scoring.run(async (signal) => {
    const read = await readList();
    signal.throwIfAborted();
    list = read;
    const scored = await json(...request("application/json", signal));
    checkVersion(model, scored.model.version);
    show(scored);
  }, showRefusal);
}

// The rows keep the order in which the service sent them, which is that of the downloads.
function show({ columns, rows }) {
  const own = columns.lastIndexOf("score");
  const cell = (row, name) => row[columns.lastIndexOf(name)];
  const identity = (row) => row.slice(0, own).map((value) => String(value ?? ""));
  const header = columns.slice(0, own);
  const refused = rows.filter((row) => cell(row, "error"));
  const scored = rows.filter((row) => !cell(row, "error"));
  const outcomes = [...model.categories].reverse();
  const titles = ["Score", "Distance to the next band", ...outcomes.map((name) => `Chance of “${name}”${horizon(model)}`), "Warnings"];
  // The model's notices stand once, above the list, so that a patient's own warnings are not lost among them.
  const notices = byId("notices").textContent;
  const results = (row) => [
    fixed(cell(row, "score")),
    cell(row, "distance_to_worse") === null ? "–" : distance(cell(row, "distance_to_worse")),
    ...outcomes.map((name) => percent(cell(row, `p_${name}`))),
    (cell(row, "warnings") ?? "").replace(notices, ""),
  ];
  const band = (category) => capitalised(bandOf(model, category));
  const ofBand = (category) =>
    section(band(category), "Highest score first.", [...header, ...titles], scored.filter((row) => cell(row, "category") === category), (row) => [...identity(row), ...results(row)]);
  const byCloseness = () =>
    section("Closest to a worse band", "The highest band has no worse one, and comes last.", [...header, "Risk band", ...titles], scored, (row) => [...identity(row), band(cell(row, "category")), ...results(row)]);
  const sections = byId("order").value === "score" ? outcomes.map(ofBand) : [byCloseness()];
  if (refused.length) {
    sections.unshift(section("Cannot score", "This does not mean low risk. Check these rows. If they are right, assess these patients now.", [...header, "Reason"], refused, (row) => [...identity(row), cell(row, "error")]));
    sections[0].classList.add("refused");
  }
  byId("ward").replaceChildren(...sections);
  const without = list.absent.length ? ` without ${list.absent.join(", ")}` : "";
  byId("ward-status").textContent = `${list.name}: ${scored.length} scored${without}, ${refused.length} refused.`;
  byId("downloads").hidden = false;
}

function section(title, hint, header, rows, cells) {
  const panel = element("section", { class: "panel" }, element("h2", {}, `${title}: ${rows.length} ${rows.length === 1 ? "patient" : "patients"}`));
  if (!rows.length) return panel;
  const first = table(title, header, rows.slice(0, ROWS_AT_FIRST).map(cells));
  panel.append(element("p", { class: "hint" }, hint), first);
  if (rows.length > ROWS_AT_FIRST) {
    const more = element("button", { type: "button" }, `Show all ${rows.length}`);
    more.addEventListener("click", () => {
      const all = table(title, header, rows.map(cells));
      first.replaceWith(all);
      more.remove();
      all.focus({ preventScroll: true });
    });
    panel.append(more);
  }
  return panel;
}

function download(format) {
  downloading.run(async (signal) => {
    const response = await call(...request(TYPES[format], signal));
    checkVersion(model, response.headers.get("X-Model-Version"));
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: `${list.name.replace(/\.[^.]*$/, "")}-scored.${format}` }).click();
    URL.revokeObjectURL(href);
  }, showFailure);
}

byId("list").addEventListener("change", (event) => open(event.target.files[0]));
byId("order").addEventListener("change", () => {
  const shown = list;
  if (shown) score(() => shown);
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length > 1) showFailure(new Error("Drop one file at a time."));
  else open(event.dataTransfer.files[0]);
});
for (const button of byId("downloads").children) button.addEventListener("click", () => download(button.dataset.format));
