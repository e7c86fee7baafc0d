// The table of a round, for the board and for a list alike.
//
// A row has `key`, `view`, `title`, `detail`, `features`, `notes`, and an `answer` unless it was refused.
// On the board it also has `patient`, `time`, `now`, `isOld`, `isRenewed`, `course` and `change`.

import { bandChip, courseChart } from "./charts.js";
import { button, element, small } from "./dom.js";
import { clock, counted, dated, distance, duration, edition, fixed, horizon, interval, percent, rewording, signed } from "./format.js";

const ROWS_AT_FIRST = 3000;
// A quarter of the training scores' standard deviation.
const NOTABLE_RISE = 0.25;
const MISSING = /\s*([^.]+) (?:is missing|has no recent reading), so the score cannot show it if it is abnormal\./g;

// What each order sorts by, highest first. The first two are the service's own, so that a download is in the same order.
const ORDERS = {
  score: ({ answer }) => answer.score,
  closeness: ({ answer }) => (answer.distance_to_worse === null ? answer.score - 1e9 : -answer.distance_to_worse),
  rise: ({ change }) => change?.by ?? 0,
};

// The patients who cannot be scored come first, since they may be the sickest.
function sorted(rows, order) {
  const scored = rows.filter(({ answer }) => answer).sort((a, b) => ORDERS[order](b) - ORDERS[order](a));
  return [...rows.filter(({ answer }) => !answer), ...scored];
}

// The many notes of missing values become one, after the warnings that matter more.
function brief(notes) {
  const missing = [...notes.matchAll(MISSING)].map(([, name]) => name);
  const rest = notes.replace(MISSING, "").trim();
  return [rest && element("strong", {}, `⚠ ${rest} `), missing.length > 0 && `Not known: ${missing.join(", ")}.`];
}

function changeOf({ change, isRenewed }) {
  if (!change) return [small(isRenewed ? "Scored again by the new model" : "No earlier score")];
  const arrow = Math.abs(change.by) < 0.005 ? "=" : change.by > 0 ? "▲" : "▼";
  const isNotable = change.by >= NOTABLE_RISE || (change.by > 0 && change.isNewBand);
  return [element("span", { class: isNotable ? "rise" : "" }, `${arrow} ${signed(change.by)}`), small(`in ${duration(change.over)}${change.isNewBand ? ", new band" : ""}`)];
}

const timeOf = ({ time, now, isOld }) => [element("span", { class: isOld ? "tag" : "" }, `${isOld ? "Old: " : ""}${duration(now - time)} ago`), small(clock(time))];

function columnsOf(model, hours) {
  const worst = model.categories.at(-1);
  const reword = rewording(model);
  const chart = ({ course, now }) => {
    const start = now - hours * 3_600_000;
    const recent = course.filter(({ time }) => time >= start);
    return [recent.length > 0 && courseChart(model, recent, start, now)];
  };
  const ifScored = (cell) => (row) => (row.answer ? cell(row.answer, row) : []);
  return [
    ["band", "Risk band", ({ answer }) => [answer ? bandChip(model, answer.category) : element("span", { class: "chip" }, "⚠ Cannot score")]],
    ["score", "Score (90% interval)", ifScored((answer) => [element("b", {}, fixed(answer.score)), small(interval(answer))])],
    ["gap", "To a worse band", ifScored(({ distance_to_worse: gap }) => [gap === null ? "–" : distance(gap)])],
    ["risk", `Chance of “${worst}”${horizon(model)}`, ifScored(({ probabilities }) => [percent(probabilities[worst])])],
    hours && ["trend", `Last ${hours} hours`, chart],
    hours && ["change", "Change", ifScored((_, row) => changeOf(row))],
    hours && ["time", "Last values", timeOf],
    ["notes", "Notes", ({ answer, notes }) => (answer ? brief(reword(notes)) : [element("strong", {}, `${reword(notes)} This does not mean low risk.`)])],
  ].filter(Boolean);
}

function tally(model, rows) {
  const refused = rows.filter(({ answer }) => !answer).length;
  const old = rows.filter(({ isOld }) => isOld).length;
  const bands = model.categories.map((category, band) => {
    const count = rows.filter(({ answer }) => answer?.category === category).length;
    return count > 0 && bandChip(model, category, `${count} in ${model.band_names[band].replace(/^risk (band \d+) of .*/, "$1")}`);
  });
  const chips = [refused > 0 && element("span", { class: "chip" }, `⚠ ${refused} cannot be scored`), ...bands.reverse(), old > 0 && element("span", { class: "tag" }, `${old} old`)];
  return element("p", { class: "tally" }, element("b", {}, counted(rows.length, "patient")), ...chips);
}

// `hours` is how far back the courses go; a list has none.
export function showRound(place, round, most = ROWS_AT_FIRST) {
  const { model, rows, order, name, time, hours } = round;
  const columns = columnsOf(model, hours);
  const shown = sorted(rows, order).slice(0, most);
  const body = element("tbody");
  for (const row of shown) {
    const who = element("th", { scope: "row", class: "who" }, element("button", { type: "button", "data-key": row.key }, row.title), small(row.detail));
    const cells = columns.map(([kind, , cell]) => element("td", { class: kind }, ...cell(row)));
    body.append(element("tr", { class: `${row.answer ? "" : "refused"} ${row.isOld ? "old" : ""}` }, who, ...cells));
  }
  body.addEventListener("click", ({ target }) => {
    const line = target.closest("tr");
    if (line) dispatchEvent(new CustomEvent("row-opened", { detail: shown[line.sectionRowIndex] }));
  });
  // A table's head is printed on each page, so it carries what a loose sheet needs.
  const stamp = [`${name}: ${counted(rows.length, "patient")} at ${dated(time)}.`, `${edition(model)}.`, model.notice, ...model.notices.map(({ message }) => message)];
  const head = element(
    "thead",
    {},
    element("tr", { class: "stamp" }, element("td", { colspan: columns.length + 1 }, stamp.filter(Boolean).join(" "))),
    element("tr", {}, ...[["who", "Patient"], ...columns].map(([kind, title]) => element("th", { scope: "col", class: kind }, title))),
  );
  const more = rows.length > most && button(`Show all ${counted(rows.length, "patient")}`, () => showRound(place, round, Infinity), { class: "more" });
  const focused = place.contains(document.activeElement) && document.activeElement.dataset.key;
  place.replaceChildren(tally(model, rows), element("table", { class: hours ? "round live" : "round", "aria-label": name }, head, body), more || "");
  if (focused) rowButton(focused)?.focus({ preventScroll: true });
}

export const rowButton = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

addEventListener("beforeprint", () => document.querySelector(".more")?.click());
