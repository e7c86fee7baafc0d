"""The words and tables that a report on served answers adds, for the page and the terminal alike."""

from typing import NamedTuple

from sevscore_training.evidence.concerns import or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.report.formats import UNDEFINED, figure, interval

NAMES = {"orc": "ORC", "skill": "Skill (%)", "log_loss": "Log loss"}
BOUNDARY_NAMES = {"auc": "AUC", "sensitivity": "Sensitivity", "ppv": "PPV", "alert_rate": "Alert rate"}


class Part(NamedTuple):
    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]


class InService(NamedTuple):
    lines: list[str]
    parts: list[Part]


def in_service(figures: Data) -> InService | None:
    """None for a validation that is not of served answers."""
    if "stays" not in figures:
        return None
    categories = [entry["category"] for entry in figures["categories"]]
    parts = [_months(figures, categories), _burden(figures["alerts"], categories), _warning(figures, categories)]
    return InService(_lines(figures), parts + [_shadow(shadow, categories) for shadow in figures["shadows"]])


def _lines(figures: Data) -> list[str]:
    stays = figures["stays"]
    lines = [
        f"Of {stays['all']:,} stays, {stays['closed']:,} are judged, each once, by the first score that was served. "
        f"{stays['open']:,} are still open, and count only in the alerts for each patient-day.",
        f"Of this version's {stays['records']:,} records, {stays['records_without_patient']:,} name no patient and "
        f"{stays['records_after_outcome']:,} are from the time of the outcome or later. Those are in no figure.",
    ]
    return lines + [
        f"Version {other['version']} gave {other['records']:,} other answers, which are in no figure here. "
        f"For its report, name the model with `@{other['version']}` after it."
        for other in figures["other_versions"]
    ]


def _stays(count: int | None) -> str:
    return "few" if count is None else f"{count:,}"


def _months(figures: Data, categories: list[str]) -> Part:
    rows = []
    for month in figures["months"]:
        judged = [UNDEFINED] * 5
        if month["overall"]:
            worst = month["boundaries"][-1]
            judged = [
                interval(month["overall"]["orc"], ".2f"),
                *(figure(worst["calibration"][key], ".1%") for key in ("predicted", "observed")),
                *(interval(worst[key], ".0%") for key in ("sensitivity", "ppv")),
            ]
        rate = month["alerts"]["boundaries"][-1]["per_patient_day"]["value"] if month["alerts"] else None
        rows.append([month["month"], _stays(month["patients"]), _stays(month["open"]), *judged, figure(rate)])
    return Part(
        "Month by month",
        f"By the month of a stay's first score. Risks and alerts are those of {or_worse(categories[-1], categories)}.",
        ["Month", "Judged", "Open", "ORC", "Predicted", "Observed", "Sensitivity", "PPV", "Alerts a patient-day"],
        rows,
    )


def _burden(alerts: Data, categories: list[str]) -> Part:
    return Part(
        "Alerts for each patient-day",
        f"From {alerts['scores']:,} scores in {alerts['patient_days']:,} patient-days. "
        "An alert is new if the stay's previous score was none.",
        ["Alert for", "All alerts", "New alerts"],
        [
            [
                or_worse(entry["category"], categories),
                *map(interval, (entry["per_patient_day"], entry["new_per_patient_day"])),
            ]
            for entry in alerts["boundaries"]
        ],
    )


def _warning(figures: Data, categories: list[str]) -> Part:
    rows = []
    for entry in figures["warning"]:
        hours = "{1:g} ({0:g} to {2:g})".format(*entry["hours"]) if entry["hours"] else UNDEFINED
        warned, others = (interval(entry[key], ".1%") for key in ("warned", "alerted_without_outcome"))
        rows.append([or_worse(entry["category"], categories), _stays(entry["stays"]), warned, hours, others])
    return Part(
        "Warning time",
        "The stays with an alert at any time before the outcome, and the median hours (quartiles) from the first one.",
        ["Outcome", "Stays", "Warned", "Hours ahead", "Other stays alerted"],
        rows,
    )


def _shadow(shadow: Data, categories: list[str]) -> Part:
    measures = {NAMES[key]: found for key, found in shadow["overall"].items()}
    for boundary in shadow["boundaries"]:
        name = or_worse(boundary["category"], categories)
        measures |= {f"{words}, {name}": boundary[key] for key, words in BOUNDARY_NAMES.items()}
    note = f"Stays that both scored: {_stays(shadow['patients'])} judged, {_stays(shadow['open'])} open."
    if not measures:
        note += " That is too few to compare."
    elif not shadow["boundaries"]:
        note += " The shadow has other categories, so only its ranking is compared."
    return Part(
        f"The shadow {shadow['model']['version']}",
        note,
        ["Measure", "Live", "Shadow", "Shadow minus live"],
        [[name, *map(interval, found.values())] for name, found in measures.items()],
    )
