"""A table with no column for a feature."""

import pandas as pd
import polars as pl
import pytest
from ward_lists import TABLE, as_csv, records, scores

from handmade import FEATURES, PATIENT, write_model
from sevscore import Scorer
from sevscore.errors import InputError

NO_LACTATE = as_csv([row[:3] + row[4:] for row in TABLE])


def test_it_is_refused_and_the_unused_columns_come_before_the_option(score):
    status, out, message = score(as_csv().replace("lactate", "q7"))
    assert (status, out) == (2, "")
    assert message.index("no column lactate") < message.index("id, q7, note") < message.index("--absent lactate")


def test_a_column_named_as_absent_is_missing_and_said_so(score):
    status, out, messages = score(NO_LACTATE, "--absent", " Lactate")
    assert (status, scores(out)) == (0, [0.875, -0.1875, 2.5])
    assert "no column for lactate" in messages
    assert all("lactate is missing" in row["warnings"] for row in records(out))


@pytest.mark.parametrize(
    ("content", "absent", "cause"),
    [
        (as_csv(), "lactate", "the table has that column"),
        (
            NO_LACTATE,
            "lactate,lactat",
            "is no feature of this model. The features that may be absent are: lactate, pain",
        ),
        (as_csv([row[2:] for row in TABLE]), "age", "cannot do without it"),
        (NO_LACTATE.replace("pain", "x"), "pain", "--absent pain,lactate"),
    ],
    ids=["present", "unknown", "required", "one of two"],
)
def test_a_wrong_naming_is_refused(score, content, absent, cause):
    status, out, message = score(content, "--absent", absent)
    assert (status, out) == (2, "")
    assert cause in message


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_needs_the_argument(scorer, kind):
    frame = kind([{name: value for name, value in PATIENT.items() if name != "lactate"}])
    with pytest.raises(InputError, match=r"absent=\['lactate'\]"):
        scorer.score_table(frame)
    for absent in ["lactate"], "lactate":
        assert scorer.score_table(frame, absent=absent)["score"][0] == 0.75


def test_another_name_of_the_measurement_binds_with_a_warning(tmp_path):
    features = [FEATURES[0], FEATURES[1].model_copy(update={"name": "bt", "measure": "temperature"}), *FEATURES[2:]]
    scorer = Scorer.load(write_model(tmp_path, features=features))
    scored = scorer.score_table(pd.DataFrame([PATIENT]))
    assert scored["score"][0] == scorer.score_table(pl.DataFrame([PATIENT]).rename({"temperature": "bt"}))["score"][0]
    assert scored["warnings"][0] == "bt is read from the column temperature."
    with pytest.raises(InputError, match=r"no column bt \(if that is the column first_temp, rename it\)"):
        scorer.score_table(pl.DataFrame([PATIENT]).rename({"temperature": "first_temp"}))


def test_an_audit_export_needs_no_naming_unless_a_column_is_left_unused(score):
    export = "audit_request_id,age,temperature,diabetes,pain,lactate\nr1,68,38,no,Mild,9\n"
    assert scores(score(export.replace(",lactate", "").replace(",9", ""))[1]) == [0.75]
    assert score(export.replace("lactate", "q7"))[0] == 2
