import { Newest, call, checkVersion, json, modelPath } from "./api.js";
import { byId, element, table } from "./dom.js";
import { distance, fixed, percent } from "./format.js";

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
  return [`${modelPath(model.name)}/score/batch?sort=true`, { method: "POST", headers, body: list.bytes, signal }];
}

function showFailure(problem) {
  clear(element("span", { class: "alert" }, `Cannot score this list. ${problem.message}`));
}

function open(file) {
  if (!file || !model) return;
  clear("Scoring…");
  scoring.run(async (signal) => {
    // Read once, so that the download is of the list shown even if the file is saved again.
    const bytes = await file.arrayBuffer();
    signal.throwIfAborted();
    list = { name: file.name, bytes };
    const scored = await json(...request("application/json", signal));
    checkVersion(model, scored.model.version);
    show(scored);
  }, showFailure);
}

function show({ columns, rows }) {
  const own = columns.lastIndexOf("score");
  const cell = (row, name) => row[columns.lastIndexOf(name)];
  const identity = (row) => row.slice(0, own).map((value) => String(value ?? ""));
  const header = columns.slice(0, own);
  const refused = rows.filter((row) => cell(row, "error"));
  const sections = model.categories.map((category, k) => {
    const worse = model.categories[k + 1];
    const results = (row) => [
      fixed(cell(row, "score")),
      ...(worse === undefined ? [] : [distance(cell(row, "distance_to_worse"))]),
      ...model.categories.map((name) => percent(cell(row, `p_${name}`))),
      cell(row, "warnings") ?? "",
    ];
    return section(
      category,
      worse === undefined ? "Highest score first." : `Closest to “${worse}” first.`,
      [...header, "Score", ...(worse === undefined ? [] : [`Distance to ${worse}`]), ...model.categories.map((name) => `Chance: ${name}`), "Warnings"],
      rows.filter((row) => cell(row, "category") === category).sort((a, b) => cell(b, "score") - cell(a, "score")),
      (row) => [...identity(row), ...results(row)],
    );
  });
  if (refused.length) {
    sections.push(section("Cannot score", "This does not mean low risk. Correct these rows, or assess these patients another way.", [...header, "Reason"], refused, (row) => [...identity(row), cell(row, "error")]));
    sections.at(-1).classList.add("refused");
  }
  byId("ward").replaceChildren(...sections.reverse());
  byId("ward-status").textContent = `${list.name}: ${rows.length - refused.length} scored, ${refused.length} refused.`;
  byId("downloads").hidden = false;
}

function section(title, hint, header, rows, cells) {
  const panel = element("section", { class: "panel" }, element("h2", {}, `${title} (${rows.length})`));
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
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length > 1) showFailure(new Error("Drop one file at a time."));
  else open(event.dataTransfer.files[0]);
});
for (const button of byId("downloads").children) button.addEventListener("click", () => download(button.dataset.format));
