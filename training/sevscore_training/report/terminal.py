"""A validation's main figures, for the terminal."""

from collections.abc import Iterator

from sevscore_training.evidence.concerns import has_drifted, or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.evidence.rivals import compared
from sevscore_training.report.formats import figure, interval, table
from sevscore_training.report.in_service import in_service


def summarise(evaluation: Data) -> str:
    model, cohort, before = evaluation["model"], evaluation["cohort"], evaluation["at_training"]
    categories = [entry["category"] for entry in evaluation["categories"]]
    heading = [
        f"{model['name']}, version {model['version']}, on {cohort['rows']:,} rows of {cohort['patients']:,} patients",
        *(f"Left out {rows:,}: {reason}" for reason, rows in cohort["left_out"].items()),
        *cohort["notices"],
    ]
    overall = [
        [key.replace("_", " "), interval(found), interval(before[key]) if before else ""]
        for key, found in evaluation["overall"].items()
    ]
    boundaries = [
        [
            or_worse(entry["category"], categories),
            *(interval(entry[key]) for key in ("auc", "sensitivity", "specificity")),
            *(interval(entry["calibration"][key], ".2f") for key in ("intercept", "slope")),
        ]
        for entry in evaluation["boundaries"]
    ]
    drift = [
        [
            entry["feature"],
            figure(entry["psi"], ".3f"),
            *(figure(entry[key], ".1%") for key in ("missing", "training_missing")),
            "yes" if has_drifted(entry) else "",
        ]
        for entry in evaluation["drift"]
    ]
    parts = [
        "\n".join(heading),
        table(["Figure", "Here (95% interval)", "At training"], overall),
        table(["Boundary", "AUC", "Sensitivity", "Specificity", "Calibration intercept", "Slope"], boundaries),
        table(["Feature", "PSI", "Missing", "At training", "Drifted"], drift),
    ]
    parts += [
        *_study(evaluation),
        *_in_service(evaluation),
        "\n".join(f"{c['level'].capitalize()}: {c['message']}" for c in evaluation["concerns"]),
    ]
    return "\n\n".join(filter(None, parts))


def study(evidence: Data) -> str:
    """The comparisons that the author asked for: across time and sites, with existing scores, and of subgroups."""
    return "\n\n".join(_study(evidence))


def trade_off(rows: list[Data], categories: list[str]) -> str:
    """A table of thresholds for each boundary. The worst comes last, where a terminal leaves it in sight."""
    parts = []
    for position, category in enumerate(categories[1:]):
        lines = [
            [
                figure(row["threshold"]),
                figure(100 * row["alert_rate"]["value"], ".1f"),
                *_caught(row["boundaries"][position]),
            ]
            for row in rows
        ]
        parts.append(f"Alerts for {or_worse(category, categories)}")
        parts.append(table(["From score", "Alerts in 100", "Sensitivity", "PPV"], lines))
    return "\n\n".join(parts)


def _in_service(evaluation: Data) -> Iterator[str]:
    served = in_service(evaluation)
    if served:
        yield "\n".join(served.lines)
        for part in served.parts:
            yield f"{part.title}. {part.note}"
            yield table(part.headings, part.rows) if part.rows else ""


def _study(evidence: Data) -> Iterator[str]:
    categories = [entry["category"] for entry in evidence["categories"]]
    headings = ["Patients", "ORC", f"Sensitivity, {or_worse(categories[-1], categories)}", "PPV"]
    if evidence.get("splits"):
        rows = [
            [
                f"{split['column']}: {split['name']}",
                *_group(split),
                *(interval(split["boundaries"][-1]["calibration"][key], ".2f") for key in ("intercept", "slope")),
            ]
            for split in evidence["splits"]
        ]
        yield table(["Held out", *headings, "Calibration intercept", "Slope"], rows)
    for rival in compared(evidence):
        yield _rival(rival, categories)
    for column, split in evidence["subgroups"].items():
        rows = [[group["name"] or "(other groups)", *_group(group)] for group in split["groups"]]
        yield table([column, *headings], rows)


def _group(group: Data) -> list[str]:
    return [f"{group['patients']:,}", interval(group["overall"]["orc"]), *_caught(group["boundaries"][-1])]


def _caught(boundary: Data) -> list[str]:
    return [interval(boundary[key], ".1%") for key in ("sensitivity", "ppv")]


def _rival(rival: Data, categories: list[str]) -> str:
    measures = {"ORC": rival["orc"]}
    for boundary in rival["boundaries"]:
        name, matched = or_worse(boundary["category"], categories), boundary["same_alert_rate"]
        if matched:
            where = f"{name}, at {100 * matched['alert_rate']['value']:.1f} alerts in 100"
            measures |= {f"Sensitivity, {where}": matched["sensitivity"], f"PPV, {where}": matched["ppv"]}
        if boundary["added"]:
            measures[f"AUC, {name}: both scores, against {rival['column']} alone"] = boundary["added"]
    rows = [[name, *map(interval, found.values())] for name, found in measures.items()]
    return table([f"On {rival['rows']:,} rows", "This model", rival["column"], "Difference"], rows)
