// The live board of a ward, from the service's store.

import { checkVersion, json, modelPath, post } from "./api.js";
import { byId, element, option } from "./dom.js";
import { clock, ownWarnings } from "./format.js";
import { followPatient } from "./patient.js";
import { showRound } from "./round.js";

const OLD_AFTER_HOURS = 4;
const COURSE_HOURS = 24;
// The service's last answer, and when it came by this computer's clock.
let last = null;
let drawn = "";
let hasStore = true;
// The present version's answers for the patients whose stored score is an earlier version's.
let renewed = new Map();

// Gives whether there is any ward to show.
export async function refreshBoard(model, signal) {
  if (!hasStore) return false;
  const { wards } = await json("wards", { signal }).catch((problem) => {
    if (problem.errors?.[0]?.code !== "no_store") throw problem;
    hasStore = false;
    return { wards: [] };
  });
  const picker = byId("ward");
  // A ward that has emptied stays chosen: its screen must never start to show another ward.
  const chosen = picker.value || new URLSearchParams(location.search).get("ward") || wards[0]?.name;
  if (!hasStore || !chosen) return false;
  const names = [...new Set([...wards.map(({ name }) => name), chosen])];
  if (String(names) !== String([...picker.options].map(({ value }) => value))) picker.replaceChildren(...names.map((name) => option(name, name)));
  picker.value = chosen;
  const ward = await post(`${modelPath(model.name)}/ward`, { ward: chosen }, signal);
  checkVersion(model, ward.model.version);
  const received = Date.now();
  await renew(model, ward.patients, signal);
  last = { model, ward, received };
  drawBoard();
  return true;
}

// Scores of an earlier version lie on another scale, so the same values are scored again, once. The request names no
// patient, so it adds nothing to their history.
async function renew(model, patients, signal) {
  const keyOf = ({ features }) => JSON.stringify([model.version, features]);
  const outdated = patients.filter((entry) => entry.answer && entry.model.version !== model.version);
  const unasked = outdated.filter((entry) => !renewed.has(keyOf(entry)));
  if (unasked.length) {
    const batch = await post(`${modelPath(model.name)}/score/batch`, { patients: unasked.map(({ features }) => ({ features })) }, signal);
    checkVersion(model, batch.model.version);
    unasked.forEach((entry, index) => renewed.set(keyOf(entry), batch.results[index]));
  }
  renewed = new Map(outdated.map((entry) => [keyOf(entry), renewed.get(keyOf(entry))]));
  for (const entry of outdated) {
    const result = renewed.get(keyOf(entry));
    const course = result.error ? [] : [{ time: entry.time, score: result.score }];
    Object.assign(entry, { answer: result.error ? null : result, error: result.error, course, isRenewed: true });
  }
}

function rowOf(entry, now) {
  const time = Date.parse(entry.time);
  // An earlier version's course does not fit the present thresholds.
  const isComparable = entry.isRenewed || entry.model?.version === last.model.version;
  const course = isComparable ? entry.course.map((point) => ({ ...point, time: Date.parse(point.time) })) : [];
  const before = entry.answer && course.findLast((point) => point.time < time);
  return {
    ...entry,
    key: `ward ${entry.patient}`,
    view: "board",
    title: String(entry.id ?? entry.patient),
    detail: entry.id === null ? "" : String(entry.patient),
    notes: entry.error?.detail ?? ownWarnings(last.model, entry.answer),
    features: entry.features ?? {},
    errors: entry.error?.errors,
    time,
    now,
    isOld: now - time >= OLD_AFTER_HOURS * 3_600_000,
    course,
    change: before && { by: entry.answer.score - before.score, over: time - before.time, isNewBand: before.category !== entry.answer.category },
  };
}

// Ages go by the service's clock, and keep growing while the service is lost.
export function drawBoard() {
  if (!last) return;
  const { model, ward, received } = last;
  const time = Date.parse(ward.now);
  const now = time + Date.now() - received;
  const order = byId("board-order").value;
  byId("updated").textContent = `Updated ${clock(time)}`;
  // An unchanged board is left alone within a minute, so that a reader keeps their place in it.
  const state = JSON.stringify([ward.ward, ward.patients, ward.model, order, Math.floor(now / 60_000)]);
  if (state === drawn) return;
  drawn = state;
  const rows = ward.patients.map((entry) => rowOf(entry, now));
  showRound(byId("board"), { model, rows, order, name: ward.ward, time, hours: COURSE_HOURS });
  followPatient("board", rows);
}

byId("board-order").addEventListener("change", drawBoard);
byId("ward").addEventListener("change", ({ target }) => {
  last = null;
  drawn = "";
  byId("board").replaceChildren(element("p", { class: "hint" }, "Loading…"));
  history.replaceState(null, "", `?${new URLSearchParams({ ward: target.value })}#board`);
});
