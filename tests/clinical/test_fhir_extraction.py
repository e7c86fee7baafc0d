"""Each way in which a record could give a wrong number that looks right."""

import random
from datetime import date

import pytest
from fhir_samples import (
    DIABETES,
    DROP,
    LOINC,
    MAPPINGS,
    NOW,
    SNOMED,
    TEMPERATURE,
    ago,
    bundle,
    coded,
    condition,
    lactate,
    mapped_features,
    observation,
    page,
    pain,
    patient,
    quantity,
    temperature,
    term,
    usual_bundle,
    write_mapped_model,
)

from handmade import PATIENT
from sevscore import InputError, Refused, Scorer
from sevscore.clinical.fhir.operation import Inputs

MODIFIER = [{"url": "http://example.org/negated", "valueBoolean": True}]
ELSEWHERE = {"reference": "Patient/other"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Scorer.load(write_mapped_model(tmp_path_factory.mktemp("mapped") / "ward"))


@pytest.fixture
def variant(tmp_path):
    return lambda **changes: Scorer.load(write_mapped_model(tmp_path / "ward", features=mapped_features(**changes)))


def extract(model, data, **query):
    return Inputs.read(data, {"conditionsComplete": "true"} | query).extract(model)


def refusal_codes(refused, name):
    assert {error["feature"] for error in refused.errors} == {name}
    assert not any(secret in str(refused) for secret in ("4711", "39.5", "38.0", "1984"))
    return " ".join(error["code"] for error in refused.errors)


def result(model, name, data, **query):
    """The feature's value and its warnings' codes, or the codes of the refusal."""
    try:
        found = extract(model, data, **query)
    except Refused as refused:
        return refusal_codes(refused, name)
    return found.features[name], *(warning["code"] for warning in found.patient.warnings if warning["feature"] == name)


def absent(reason, **fields):
    return temperature(valueQuantity=DROP, dataAbsentReason=term("data-absent-reason", reason), **fields)


def test_a_plain_bundle_gives_the_features(model):
    found = extract(model, usual_bundle())
    assert (found.features, found.patient.warnings) == (PATIENT, [])


@pytest.mark.parametrize(
    ("newer", "expected"),
    [
        (temperature(39.5), (39.5,)),
        (temperature(103.1, unit="[degF]"), (39.5,)),
        (temperature(39.5, status="corrected"), (39.5,)),
        (temperature(39.5, status="preliminary"), (39.5, "preliminary")),
        (temperature(39.5, -0.01), (39.5,)),
        (temperature(39.5, effectiveDateTime=DROP, effectiveInstant=ago(1)), (39.5,)),
        (temperature(39.5, effectiveDateTime=DROP, effectivePeriod={"start": ago(9), "end": ago(1)}), (39.5,)),
        (temperature(39.5, subject={"reference": "Patient/mrn-4711/_history/3"}), (39.5,)),
        (temperature(39.5, code=coded(LOINC, "other", TEMPERATURE)), (39.5,)),
        (observation("panel", component=[temperature(39.5)]), (39.5,)),
        (observation(TEMPERATURE, component=[temperature(39.5)]), (39.5,)),
        (temperature(39.5, code=coded(SNOMED, TEMPERATURE)), (38,)),
        (temperature(39.5, 6, issued=ago(0)), (38,)),
        (temperature(39.5, 6, unit="K"), (38,)),
        (temperature(100.4, 5, unit="[degF]"), (38,)),
        (temperature(39.5, effectiveDateTime=DROP, issued=ago(6)), (38,)),
        (temperature(39.5, 6, status="cancelled"), (38,)),
        (temperature(39.5, status="entered-in-error"), (38, "passed_over")),
        (temperature(39.5, status="entered-in-error", subject=ELSEWHERE), (38, "passed_over")),
        (temperature(39.5, status="cancelled"), (38, "passed_over")),
        (temperature(39.5, status="registered"), (38, "passed_over")),
        (temperature(39.5, focus=[{"reference": "RelatedPerson/baby"}]), (38, "passed_over")),
        (absent("not-performed"), (38, "passed_over")),
        (absent("masked"), "no_value"),
        (absent("positive-infinity"), "no_value"),
        (temperature(valueQuantity=DROP, valueRange={}), "no_value"),
        (temperature(39.5, valueInteger=37), "no_value"),
        (temperature(valueQuantity=DROP, valueString="hot"), "unmapped_answer"),
        (temperature(39.5, status="unknown"), "status"),
        (temperature(39.5, status=DROP), "status"),
        (temperature(valueQuantity=quantity(39.5, "Cel", comparator=">")), "not_exact"),
        (temperature(valueQuantity={"code": "Cel"}), "not_exact"),
        (temperature(39.5, unit="K"), "wrong_unit"),
        (temperature(valueQuantity={"value": 39.5}), "wrong_unit"),
        (temperature(valueQuantity={"value": 39.5, "unit": "Cel"}), "wrong_unit"),
        (temperature(valueQuantity=quantity(39.5, "Cel", system=SNOMED)), "wrong_unit"),
        (temperature(valueQuantity=DROP, valueInteger=39), "wrong_unit"),
        (temperature(103.1), "outside_limits"),
        (temperature(1e308, unit="[degF]"), "outside_limits"),
        (temperature(39.5, -2), "future"),
        (temperature(39.5, 5), "conflict"),
        (temperature(39.5, effectiveDateTime=DROP), "conflict"),
        (temperature(39.5, effectiveDateTime=ago(1)[:19]), "conflict"),
        (temperature(39.5, subject=ELSEWHERE), "other_patient"),
        (temperature(39.5, 500, subject=ELSEWHERE), "other_patient"),
        (temperature(39.5, subject=DROP), "other_patient"),
        (temperature(39.5, subject={"reference": "https://other.example/Patient/mrn-4711"}), "other_patient"),
        (temperature(39.5, modifierExtension=MODIFIER), "modified"),
        (temperature(39.5, implicitRules="urn:rules"), "modified"),
        (observation("panel", component=[temperature(39.5, modifierExtension=MODIFIER)]), "modified"),
    ],
)
def test_a_second_temperature_beside_a_good_one(model, newer, expected):
    for pair in [newer, temperature(38.0, 5)], [temperature(38.0, 5), newer]:
        assert result(model, "temperature", bundle(patient(), *pair)) == expected


@pytest.mark.parametrize(
    ("time", "as_of", "expected"),
    [
        ("2020-03-09T12:00:00Z", "2020-03-10T12:00:00Z", (38,)),
        ("2020-03-09T11:59:59.9Z", "2020-03-10T12:00:00Z", "stale"),
        ("2020-03-09T13:00:00+02:00", "2020-03-10T12:00:00Z", "stale"),
        ("2020-03-09T11:00:00-02:00", "2020-03-10T12:00:00Z", (38,)),
        ("2020-03-10T12:00:01Z", "2020-03-10T12:00:00Z", "lacking passed_over"),
        ("2020-03-10", "2020-03-10T12:00:00Z", (38,)),
        ("2020-03-10", "2020-03-10T01:00:00+13:00", (38,)),
        ("2020-03-09", "2020-03-10T12:00:00Z", "undated"),
        ("2020-03-08", "2020-03-10T12:00:00Z", "stale"),
        ("2020-03", "2020-03-10T12:00:00Z", "undated"),
        ("2020-02", "2020-03-10T12:00:00Z", "stale"),
        ("2020-02-30", "2020-03-10T12:00:00Z", "undated"),
        ("2020-03-10T11:00:00", "2020-03-10T12:00:00Z", "undated"),
        ("0001-01-01T00:00:00+14:00", "2020-03-10T12:00:00Z", "stale"),
    ],
)
def test_the_window(model, time, as_of, expected):
    assert result(model, "temperature", bundle(patient(), temperature(effectiveDateTime=time)), asOf=as_of) == expected


def test_the_newest_of_many_wins_in_any_order(model):
    shuffler = random.Random(0)
    for _ in range(20):
        hours = shuffler.sample(range(1, 60), 40)
        data = bundle(*(temperature(35 + hour / 10, hour) for hour in hours), patient())
        assert result(model, "temperature", data) == (35 + min(hours) / 10,)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], (None, "lacking")),
        ([lactate(hours=13)], (None, "stale")),
        ([lactate(status="cancelled")], (None, "lacking", "passed_over")),
        ([lactate(valueQuantity=quantity(15, "mmol/L", comparator=">"))], "not_exact"),
        ([lactate(valueQuantity=quantity(15, "mg/dL"))], "wrong_unit"),
    ],
)
def test_an_optional_feature_may_be_missing_but_never_unreadable(model, given, expected):
    assert result(model, "lactate", bundle(patient(), temperature(), *given)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"valueCodeableConcept": coded(SNOMED, "local", "24484000")}, ("Severe",)),
        ({"valueCodeableConcept": DROP, "valueInteger": 0}, ("None",)),
        ({"valueCodeableConcept": coded(SNOMED, "255604002", "24484000")}, "unmapped_answer"),
        ({"valueCodeableConcept": {"text": "Severe"}}, "unmapped_answer"),
        ({"valueCodeableConcept": DROP, "valueBoolean": False}, "unmapped_answer"),
    ],
)
def test_coded_answers(model, fields, expected):
    assert result(model, "pain", bundle(patient(), temperature(), pain(**fields))) == expected


@pytest.mark.parametrize(
    ("given", "current", "ever"),
    [
        (condition(), (True,), (True,)),
        (condition("relapse", None, abatementString="last spring"), (True,), (True,)),
        (condition(code=coded(SNOMED, f"{DIABETES} ")), (True,), (True,)),
        (condition("resolved"), (False,), (True,)),
        (condition(None, abatementDateTime=ago(99)), (False,), (True,)),
        (condition(None), "uncertain", (True,)),
        (condition(abatementDateTime=ago(99)), "uncertain", (True,)),
        (condition(verification="refuted"), (False,), (False,)),
        (condition(None, "entered-in-error"), (False,), (False,)),
        (condition(verification="provisional"), "uncertain", "uncertain"),
        (condition(verificationStatus={"text": "ruled out"}), "uncertain", "uncertain"),
        (condition("resolved", "differential"), (False,), "uncertain"),
        (condition(onsetDateTime=ago(-99)), "uncertain", "uncertain"),
        (condition(code=coded(SNOMED, "38341003")), (False,), (False,)),
        (condition(code={"text": "Diabetes"}), (False, "unread_conditions"), (False, "unread_conditions")),
        (condition(code=coded(SNOMED, "38341003"), subject=ELSEWHERE), "other_patient", "other_patient"),
        (condition(modifierExtension=MODIFIER), "modified", "modified"),
    ],
)
def test_conditions(model, variant, given, current, ever):
    data = bundle(patient(), temperature(), given)
    assert result(model, "diabetes", data) == current
    assert result(variant(diabetes={"fhir": MAPPINGS["diabetes"] | {"when": "ever"}}), "diabetes", data) == ever


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (condition(onsetDateTime=ago(99)), (True,)),
        (condition(onsetDateTime=ago(9)), (False,)),
        (condition(recordedDate=ago(9)), (False,)),
        (condition(), "uncertain"),
        (condition("resolved", onsetDateTime=ago(99), abatementDateTime=ago(9)), (True,)),
        (condition("resolved", onsetDateTime=ago(99), abatementDateTime=ago(70)), (False,)),
        (condition("resolved", onsetDateTime=ago(99)), "uncertain"),
    ],
)
def test_conditions_as_they_were(model, given, expected):
    assert result(model, "diabetes", bundle(patient(), temperature(hours=51), given), asOf=ago(50)) == expected


def test_conditions_that_were_not_fetched_are_not_no(model, variant):
    unrelated = bundle(patient(), temperature(), condition(code=coded(SNOMED, "38341003")))
    for scorer in model, variant(diabetes={"missing_share": 0.1}):
        assert result(scorer, "diabetes", unrelated, conditionsComplete="false") == "not_fetched"
    with pytest.raises(Refused, match="conditionsComplete=true"):
        Inputs.read(usual_bundle(), {}).extract(model)
    assert Inputs.read(bundle(patient(), temperature(), condition()), {}).extract(model).features["diabetes"] is True


@pytest.mark.parametrize(
    ("born", "changes", "expected"),
    [
        ("1984-03-10", {}, (36,)),
        ("1984-03-11", {}, (35,)),
        ("1984-02-29", {}, (36,)),
        ("1984-07", {}, (35,)),
        ("1984-03", {}, "lacking"),
        ("1984", {}, "lacking"),
        (DROP, {}, "lacking"),
        ("10.03.1984", {}, "birth_date"),
        ("2021-01-01", {}, "birth_date"),
        ("1984-09-10", {"whole": False}, (round((date(2020, 3, 10) - date(1984, 9, 10)).days / 365.25, 3),)),
        ("2018-03-11", {"unit": "months"}, (23,)),
        ("2020-02-10", {"unit": "Days"}, (29,)),
    ],
)
def test_age(variant, born, changes, expected):
    data = bundle(patient(birthDate=born), temperature(effectiveDateTime="2020-03-10"))
    assert result(variant(age=changes), "age", data, asOf="2020-03-10T12:00:00Z") == expected


@pytest.mark.parametrize(
    ("gender", "expected"),
    [("male", (True,)), ("female", (False,)), ("unknown", "lacking"), ("other", "unmapped_answer")],
)
def test_sex(variant, gender, expected):
    scorer = variant(diabetes={"fhir": {"patient": "sex", "values": {"male": True, "female": False}}})
    assert result(scorer, "diabetes", bundle(patient(gender=gender), temperature())) == expected


FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}
CUT_SHORT = {"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": "incomplete"}]}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (bundle(temperature()), "not_one_patient"),
        (bundle(patient(), patient(id="other"), temperature()), "not_one_patient"),
        (bundle(patient(deceasedBoolean=True), temperature()), "deceased"),
        (bundle(patient(deceasedDateTime=str(NOW.year)), temperature()), "deceased"),
        (bundle(patient(deceasedDateTime="unreadable"), temperature()), "deceased"),
        (bundle(patient(link=[{"type": "replaced-by"}]), temperature()), "replaced"),
        (bundle(patient(modifierExtension=MODIFIER), temperature()), "modified"),
        (bundle(patient(), temperature(id="t"), temperature(id="t", status="entered-in-error")), "conflict"),
        (page(patient(), temperature()), "incomplete"),
        (bundle(patient(), page(temperature())), "incomplete"),
        (bundle(patient(), temperature(), total=3), "incomplete"),
        (bundle(patient(), temperature(), link=[{"relation": "previous"}]), "incomplete"),
        (bundle(patient(), temperature(), FAILED), "incomplete"),
        (bundle(patient(), temperature(), CUT_SHORT), "incomplete"),
        (bundle(patient(), temperature(), bundle(entry=[{"response": {"status": "403 Forbidden"}}])), "incomplete"),
    ],
)
def test_a_bundle_that_cannot_be_trusted(model, data, expected):
    assert result(model, "", data) == expected


def test_searches_may_be_nested_and_overlap(model):
    searches = bundle(usual_bundle() | {"total": 4}, usual_bundle(), {"resourceType": "Encounter"})
    assert extract(model, searches).features == PATIENT


def test_a_patient_who_died_later_is_scored_as_of_then(model):
    data = bundle(patient(deceasedDateTime=ago(2), active=False), temperature(hours=6))
    assert extract(model, data, asOf=ago(5)).patient.warnings[0]["code"] == "inactive"


def test_the_same_id_on_another_server_is_another_patient(model):
    data = bundle(patient(), temperature())
    data["entry"][0]["fullUrl"] = "https://a.example/fhir/Patient/mrn-4711"
    for host, expected in ("a", (38,)), ("b", "other_patient"):
        data["entry"][1]["fullUrl"] = f"https://{host}.example/fhir/Observation/1"
        assert result(model, "temperature", data) == expected


def test_a_refusal_names_every_cause(variant):
    scorer = variant(age={"fhir": None})
    with pytest.raises(Refused) as refusal:
        extract(scorer, bundle(patient(), temperature(hours=25), lactate(valueQuantity=quantity(1, "%"))))
    found = {error["feature"]: error["code"] for error in refusal.value.errors}
    assert found == {"age": "unmapped", "temperature": "stale", "lactate": "wrong_unit"}


@pytest.mark.parametrize(
    ("data", "query", "message"),
    [
        (patient(), {}, "body.resourceType is malformed"),
        (bundle(type="history"), {}, "Bundle.type is malformed"),
        (bundle(temperature("38,5")), {}, r"Bundle.entry\[0\].resource.valueQuantity.value is malformed"),
        (bundle(temperature(True)), {}, "value is malformed"),
        (bundle(temperature(float("nan"))), {}, "value is malformed"),
        (bundle(), {"asof": "2020-01-01"}, "unknown or repeated"),
        (bundle(), {"bundle": "x"}, "unknown or repeated"),
        (bundle(), {"asOf": "2020"}, "asOf must be"),
        (bundle(), {"asOf": "2020-01-01T10:00:00"}, "asOf must be"),
        (bundle(), {"asOf": ago(-1)}, "in the future"),
        (bundle(), {"conditionsComplete": "no"}, "true or false"),
        ({"resourceType": "Parameters"}, {}, "must hold a Bundle"),
        ({"resourceType": "Parameters", "parameter": [{"name": "asOf"}]}, {}, "needs one value"),
    ],
)
def test_a_bad_call_is_named(data, query, message):
    with pytest.raises(InputError, match=message):
        Inputs.read(data, query)
