"""Simulated stays, in which a rising pulse and a high lactate go with death."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

LAYOUT = ["--layout", "Time,Parameter,Value", "--id", "RecordID", "--at", "scored_at"]
OUTCOME = ["--outcome", "outcome", "--order", "survived,died"]
ADMITTED = datetime(2024, 5, 13, tzinfo=UTC)


def simulate(count=400):
    """The stays, and their observations with a column of minutes since admission. Some come after 48:00."""
    random, stays, readings = np.random.default_rng(0), [], []
    for stay in range(1, count + 1):
        illness = random.normal()
        died = 2 * illness + random.logistic() > 1
        stays.append((stay, "48:00", "died" if died else "survived"))
        readings.append((stay, 0, "Age", float(random.integers(30, 90))))
        for name, many, usual, rise, noise in [
            ("HR", 16, 85, 18, 8),
            ("Temp", 8, 37.2, 0.6, 0.4),
            ("Lactate", 4, 3, 0.7, 0.4),
        ]:
            for minute in np.sort(random.choice(54 * 60, many, replace=False)).tolist():
                value = usual + rise * illness * minute / 2880 + noise * random.normal()
                readings.append((stay, minute, name, round(max(value, 0.3), 1)))
    observations = pl.DataFrame(readings, ["RecordID", "minute", "Parameter", "Value"], orient="row")
    return pl.DataFrame(stays, ["RecordID", "scored_at", "outcome"], orient="row"), observations


def elapsed(minute):
    return f"{minute // 60:02}:{minute % 60:02}"


def dated(minute, form="%Y-%m-%dT%H:%M:%SZ", admitted=ADMITTED):
    return (admitted + timedelta(minutes=minute)).strftime(form)


def spelt(observations, spell=elapsed):
    times = pl.Series("Time", [*map(spell, observations["minute"])])
    return observations.with_columns(times).select("RecordID", "Time", "Parameter", "Value")


def request(observations, stay, spell=elapsed):
    rows = observations.filter(RecordID=stay).iter_rows()
    return {"time": spell(2880), "observations": [{"name": n, "time": spell(m), "value": v} for _, m, n, v in rows]}


def as_fhir(observations, spell=dated):
    codes = {"HR": ("8867-4", "/min"), "Temp": ("8310-5", "Cel"), "Lactate": ("2524-7", "mmol/L")}
    return [
        {
            "resourceType": "Observation",
            "status": "final",
            "subject": {"reference": f"Patient/{stay}"},
            "code": {"coding": [{"system": "http://loinc.org", "code": codes[name][0]}]},
            "effectiveDateTime": spell(minute),
            "valueQuantity": {"value": value, "system": "http://unitsofmeasure.org", "code": codes[name][1]},
        }
        for stay, minute, name, value in observations.iter_rows()
        if name in codes
    ]
