"""An evaluation's main figures, for the terminal."""

from sevscore_training.evidence.concerns import has_drifted, or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.report.formats import figure, interval, table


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
    existing = evaluation.get("existing_score")
    if existing:
        orc = ["ORC", *map(interval, existing["orc"].values())]
        parts.append(table([f"On {existing['rows']:,} rows", "This model", existing["column"], "Difference"], [orc]))
    for column, split in evaluation["subgroups"].items():
        rows = [
            [group["name"] or "(other groups)", f"{group['patients']:,}", interval(group["overall"]["orc"])]
            for group in split["groups"]
        ]
        parts.append(table([column, "Patients", "ORC"], rows))
    parts.append("\n".join(f"{c['level'].capitalize()}: {c['message']}" for c in evaluation["concerns"]))
    return "\n\n".join(filter(None, parts))
