from datetime import UTC, datetime

import pytest
from served import START, entries
from sqlalchemy import select

from handmade import PATIENT, write_model
from sevscore.artifact.sidecar import Outcome
from sevscore.store.schema import outcomes
from sevscore.store.store import open_store

HEADER = "patient,outcome,time\n"


@pytest.fixture
def load(cli, scorer, tmp_path):
    model = write_model(tmp_path / "ward", outcome=Outcome(column="o", merged={"icu": "hospital"}, excluded=["left"]))

    def run(text, *options, audit=tmp_path / "audit.db"):
        """Gives the command's status, what it said, and the outcomes that the store then has."""
        with open_store(audit, create=True) as store:
            store.add(entries(scorer, [PATIENT] * 3, START, keys=["007", "b", "c"]))
        (tmp_path / "outcomes.csv").write_text(text)
        status, out, messages = cli("outcomes", audit, model, tmp_path / "outcomes.csv", *options)
        with open_store(audit) as store:
            rows = store.rows(select(outcomes))
        stored = {row.patient: f"{row.outcome} {datetime.fromtimestamp(row.time, UTC):%F %R}" for row in rows}
        return status, out + messages, stored

    return run


def test_outcomes_are_loaded_corrected_and_withdrawn(load, audit):
    status, said, stored = load(
        HEADER + "007, Died ,2026-02-01T08:00Z\nb,ICU,2026-02-01T08:00+01:00\nc,,\n", audit=audit
    )
    assert (status, stored) == (0, {"007": "died 2026-02-01 08:00", "b": "hospital 2026-02-01 07:00"})
    assert said == "Outcomes recorded: 2. Passed over, with no outcome: 1.\n"
    correction = HEADER + "007,home,2026-02-03T09:00Z\nb,,\nz,left,2026-02-03T09:00Z\n"
    _, said, stored = load(correction, audit=audit)
    assert stored == {"007": "home 2026-02-03 09:00", "b": "hospital 2026-02-01 07:00", "z": "left 2026-02-03 09:00"}
    assert "1 of these stays have never been scored" in said
    assert load(correction, "--withdraw", audit=audit)[2].keys() == {"007", "z"}


def test_a_date_alone_is_stored_as_the_end_of_its_day_in_the_zone(load):
    text = "Stay;Result;Ended\nb;died;13/07/2026\nc;home;02/07/2026 10:30\n"
    options = ["--patient", "stay", "--outcome", "result", "--time", "ended", "--zone", "Europe/London"]
    ambiguous = text.replace("13/07", "12/07")
    assert "--times day-first" in load(ambiguous, *options)[1]
    assert load(ambiguous, *options, "--times", "day-first")[2]["b"] == "died 2026-07-12 22:59"
    assert load(text, *options)[2] == {"b": "died 2026-07-13 22:59", "c": "home 2026-07-02 09:30"}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("c,Smith,2026-02-01T08:00Z", "row 3, column outcome: the model has no such outcome"),
        ("c,died,", "row 3, column time: the time is missing"),
        ("c,died,2200-01-01T00:00Z", "in the future"),
        ("c,died,2026-02-01 08:00", "--zone"),
        ("c,died,46054.5", "Write it as 2027-01-31T08:30"),
        ("c,died,36h", "since admission"),
        (",died,2026-02-01T08:00Z", "row 3, column patient"),
        ("b,died,2026-02-01T08:00Z", "row 2 gives this stay another outcome"),
    ],
)
def test_one_wrong_row_loads_nothing(load, row, words):
    status, said, stored = load(f"{HEADER}b,home,2026-02-01T08:00Z\n{row}\n")
    assert (status, stored) == (2, {})
    assert words in said
    assert "Smith" not in said
