// A list that is dropped on the page: scoring it, asking what its file leaves open, and downloading it.

import { Newest, call, checkVersion, json, modelPath } from "./api.js";
import { button, byId, element, failure, option } from "./dom.js";
import { capitalised, label, rewording } from "./format.js";
import { followPatient } from "./patient.js";
import { showRound } from "./round.js";

const TYPES = { csv: "text/csv", xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" };
const PATIENCE_SECONDS = 60;
const DETAILS_SHOWN = 4;
const NAMING = /\b(bed|room|name|patient|id|mrn)\b/i;
// The service ends each row's warnings with how it read the columns, which the page says once.
const READING = /(?<=^|\. )[^.]+ is read from the column .*$/;
const scoring = new Newest();
const downloading = new Newest();
let model = null;
// The file, with what the user has chosen for it: `sheet`, `absent` and `match`.
let list = null;
let round = null;
let filesOpened = 0;

export function setListModel(description) {
  // What was said of one model's features does not hold for another's.
  if (list && description.name !== model?.name) Object.assign(list, { absent: [], match: [] });
  model = description;
  byId("list-hint").textContent = model.observed
    ? "This model takes timed observations, which come through the API and not as a list."
    : `It needs one row a patient, and a column for each of: ${model.features.map(({ name }) => name).join(", ")}. Other columns, such as a bed or a name, are shown as they are.`;
  if (list) score();
}

const say = (...parts) => byId("list-status").replaceChildren(...parts);

function clear() {
  scoring.cancel();
  downloading.cancel();
  round = null;
  byId("list").replaceChildren();
  byId("list-tools").hidden = true;
}

function open(file) {
  clear();
  // The file is read once, so that the download is of the list shown even if the file is saved again.
  list = { name: file.name, number: ++filesOpened, bytes: file.arrayBuffer(), absent: [], match: [] };
  byId("drop").reset();
  byId("sheet-choice").hidden = true;
  if (model) score();
  else byId("waiting").textContent = `${file.name} will be scored once a model is chosen.`;
}

// A list is a snapshot of unknown age, so it must not pass for fresh values on the board.
async function request(accept, signal, more = {}) {
  const quoted = (names) => names.map((name) => `"${name.replaceAll('"', '""')}"`).join(",");
  const query = new URLSearchParams({ details: true, history: false, absent: quoted(list.absent), match: quoted(list.match), ...more });
  if (list.sheet) query.set("sheet", list.sheet);
  const headers = { "Content-Type": /\.xlsx$/i.test(list.name) ? TYPES.xlsx : TYPES.csv, Accept: accept };
  return [`${modelPath(model.name)}/score/batch?${query}`, { headers, body: await list.bytes, signal, seconds: PATIENCE_SECONDS }];
}

function score() {
  downloading.cancel();
  byId("list-tools").hidden = true;
  byId("list").classList.toggle("outdated", Boolean(round));
  say(round ? "These scores are old, from another model or version. Scoring again…" : "Scoring…");
  scoring.run(async (signal) => {
    const scored = await json(...(await request("application/json", signal)));
    checkVersion(model, scored.model.version);
    show(scored);
  }, showRefusal);
}

function showRefusal({ message, errors = [], status }) {
  const offered = (code) => errors.filter((error) => error.code === code).map((error) => error.message);
  if (status !== 422) return say(failure(`${round ? "These scores are old, and cannot be renewed" : "Cannot score this list"}. ${message}`, score));
  clear();
  if (offered("sheet").length) return askForSheet(offered("sheet"));
  const lacking = model.features.filter(({ name }) => errors.some(({ feature }) => feature === name));
  const unused = offered("unused_column");
  if (lacking.length || unused.length) return askForColumns(lacking.length ? lacking : model.features, unused);
  say(failure(`Cannot score this list. ${message}`));
}

function askForSheet(sheets) {
  say(`${list.name} has several sheets. Which one is the list?`);
  byId("sheet").replaceChildren(option("", "Choose…"), ...sheets.map((name) => option(name, name)));
  byId("sheet-choice").hidden = false;
  byId("sheet").focus();
}

// Nothing is preselected, and the answers hold for this one file.
function askForColumns(lacking, unused) {
  say(`${list.name} has no column under these names. Say where each is.`);
  const selects = lacking.map(({ missing_share: mayBeAbsent }, index) =>
    element("select", { id: `match-${index}`, required: "" }, option("", "Choose…"), ...unused.map((name) => option(`=${name}`, `The column “${name}”`)), mayBeAbsent && option("absent", "Not measured for any of them")),
  );
  const fields = lacking.map((feature, index) => {
    const hint = [feature.unit && `In ${feature.unit}, unless the heading names another unit.`, !feature.missing_share && "The model cannot do without it."];
    return element("div", { class: "field" }, element("label", { for: `match-${index}` }, label(feature)), selects[index], element("p", { class: "hint" }, hint.filter(Boolean).join(" ")));
  });
  const form = element("form", { class: "panel" }, element("div", { class: "fields" }, ...fields), element("button", { class: "primary" }, "Score the list"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const answers = lacking.map(({ name }, index) => [name, selects[index].value]);
    list.absent = answers.filter(([, value]) => value === "absent").map(([name]) => name);
    list.match = answers.filter(([, value]) => value !== "absent").map(([name, value]) => name + value);
    score();
  });
  byId("list").replaceChildren(form);
  byId("list").classList.remove("outdated");
}

function show({ columns, rows, features }) {
  // The first column is the row's number, and the file's own columns stand between it and the score.
  const own = columns.slice(1, columns.lastIndexOf("score")).map((name, index) => ({ name, at: index + 1 }));
  // A patient is called by a column whose heading says so, or else by the first that tells most rows apart.
  const isTelling = ({ at }) => new Set(rows.map((cells) => cells[at])).size > 0.7 * rows.length;
  const naming = own.find(({ name }) => NAMING.test(name.replaceAll("_", " "))) ?? own.find(isTelling);
  const others = own.filter((column) => column !== naming).slice(0, DETAILS_SHOWN);
  const notices = model.notices.map(({ message }) => message).join(" ");
  const worst = model.categories.at(-1);
  let reading = "";
  const patients = rows.map((cells, index) => {
    const result = Object.fromEntries(columns.map((name, at) => [name, cells[at]]));
    const warnings = (result.warnings ?? "").replace(notices, "").trim();
    reading ||= warnings.match(READING)?.[0] ?? "";
    const name = String(cells[naming?.at] ?? "");
    const filled = others.filter(({ at }) => cells[at] !== null);
    return {
      key: `list ${list.number} ${list.sheet} ${result.row}`,
      view: "list",
      title: /^\d/.test(name) ? `${capitalised(naming.name)} ${name}` : name || `Row ${result.row}`,
      detail: [...filled.map((column) => `${column.name}: ${cells[column.at]}`), name && `row\u00a0${result.row}`].filter(Boolean).join(" · "),
      features: features[index],
      answer: result.error ? null : { ...result, probabilities: { [worst]: result[`p_${worst}`] } },
      notes: result.error ?? warnings.replace(READING, "").trim(),
    };
  });
  round = { model, rows: patients, name: [list.name, list.sheet].filter(Boolean).join(", "), time: Date.now() };
  const absent = model.features.filter(({ name }) => list.absent.includes(name)).map(label);
  say(`${round.name}: scored${absent.length ? ` without ${absent.join(", ")}` : ""}. ${rewording(model)(reading)}`);
  byId("list").classList.remove("outdated");
  byId("list-tools").hidden = false;
  draw();
  followPatient("list", patients);
}

const draw = () => showRound(byId("list"), { ...round, order: byId("list-order").value });

function download(format) {
  byId("download-error").replaceChildren();
  const save = async (signal) => {
    const { headers, content } = await call(...(await request(TYPES[format], signal, { sort: byId("list-order").value })));
    checkVersion(model, headers.get("X-Model-Version"));
    // Without a byte order mark, Excel reads a CSV file in the computer's own code page and garbles accents.
    const href = URL.createObjectURL(new Blob([format === "csv" ? "\ufeff" : "", content], { type: TYPES[format] }));
    element("a", { href, download: `${list.name.replace(/\.[^.]*$/, "")}-scored.${format}` }).click();
    URL.revokeObjectURL(href);
  };
  downloading.run(save, ({ message }) => byId("download-error").replaceChildren(failure(`Cannot download. ${message}`, () => download(format))));
}

byId("file").addEventListener("change", ({ target }) => target.files[0] && open(target.files[0]));
byId("sheet").addEventListener("change", ({ target }) => {
  Object.assign(list, { sheet: target.value, absent: [], match: [] });
  clear();
  score();
});
byId("list-order").addEventListener("change", draw);
byId("list-tools").append(button("Download as Excel", () => download("xlsx")), button("Download as CSV", () => download("csv")));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const { files } = event.dataTransfer;
  if (!files.length) return;
  location.hash = "list";
  if (files.length === 1) open(files[0]);
  else say(failure("Drop one file at a time."));
});
