"""Records as servers send them: panels, contained resources, hierarchies of codes, notices and proxies."""

import pytest
from fhir_samples import (
    DIABETES,
    DROP,
    LOINC,
    MAPPINGS,
    NOW,
    SNOMED,
    ago,
    bundle,
    coded,
    condition,
    hook_call,
    mapped_features,
    observation,
    page,
    patient,
    quantity,
    temperature,
    term,
    write_mapped_model,
)

from sevscore import Refused, Scorer
from sevscore.artifact.measurements import catalogue
from sevscore.clinical.cds.prefetch import describe_service, read_hook
from sevscore.clinical.fhir.chart import Unavailable
from sevscore.clinical.fhir.extraction import is_mapped
from sevscore.clinical.fhir.operation import Inputs
from sevscore.clinical.fhir.times import Moment
from sevscore.observations.units import accepted_unit

ICD_10, ICD_10_CM = "http://hl7.org/fhir/sid/icd-10", "http://hl7.org/fhir/sid/icd-10-cm"
SYSTOLIC, DIASTOLIC, PANEL = "8480-6", "8462-4", "85354-9"
REDACTED = {"security": [{"code": "REDACTED"}]}
ENCOUNTER = [term("condition-category", "encounter-diagnosis")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Scorer.load(write_mapped_model(tmp_path_factory.mktemp("records") / "ward"))


@pytest.fixture
def variant(tmp_path):
    return lambda **changes: Scorer.load(write_mapped_model(tmp_path / "ward", features=mapped_features(**changes)))


def outcome(name, extract):
    """The feature's value and its warnings' codes, or the codes of the refusal."""
    try:
        found = extract()
    except Refused as refused:
        return " ".join(error["code"] for error in refused.errors)
    except Unavailable:
        return 412
    return found.features[name], *(warning["code"] for warning in found.patient.warnings if warning["feature"] == name)


def scored(model, name, *resources, as_of=None, **fields):
    query = {"conditionsComplete": "true"} | ({"asOf": as_of} if as_of else {})
    return outcome(name, lambda: Inputs.read(bundle(patient(), *resources, **fields), query).extract(model))


def hooked(model, name, result, server=None):
    call = hook_call(describe_service(model), **{name: result}) | {"fhirServer": server}
    return outcome(name, lambda: read_hook(model, call, Moment.now()))


def pressure(code, value, system=LOINC):
    return {"code": coded(system, code), "valueQuantity": quantity(value, "mm[Hg]")}


def pressure_model(variant, measure, **changes):
    """Its `lactate` is a blood pressure, with the catalogue's mapping."""
    mapping = catalogue().measurements[measure].scales[0].fhir.model_dump() | changes
    return variant(lactate={"fhir": mapping, "limits": (0, 300), "training_range": (40, 200), "typical": 120})


@pytest.mark.parametrize(
    ("newer", "expected"),
    [
        (observation(PANEL, valueString="70/40"), "unread_panel"),
        (observation(PANEL, component=[pressure("271649006", 70, SNOMED)]), "unread_panel"),
        (observation(PANEL, component=[pressure("8459-0", 70), pressure(DIASTOLIC, 40)]), "unread_panel"),
        (observation(PANEL, component=[pressure(SYSTOLIC, 70)]), (70,)),
        (observation(PANEL, 9, valueString="70/40"), (140,)),
        (observation(PANEL, 5, hasMember=[{"reference": "Observation/1"}]), (140,)),
        (observation(PANEL, status="cancelled"), (140, "passed_over")),
    ],
)
def test_an_old_value_never_stands_in_for_a_newer_panel(variant, newer, expected):
    old = observation(SYSTOLIC, 5, **pressure(SYSTOLIC, 140))
    for changes in {}, {"panels": []}:
        model = pressure_model(variant, "systolic_bp", **changes)
        assert scored(model, "lactate", temperature(), old, newer) == expected
        assert any(
            f"&code={LOINC}|{SYSTOLIC},{LOINC}|{PANEL}" in q for q in describe_service(model)["prefetch"].values()
        )


def test_a_whole_panel_need_not_hold_a_mean_pressure(variant):
    panel = observation(PANEL, component=[pressure(SYSTOLIC, 70), pressure(DIASTOLIC, 40)])
    found = scored(pressure_model(variant, "mean_bp"), "lactate", temperature(), panel)
    assert found == (None, "lacking", "passed_over")


def report(*contained, **fields):
    return {"resourceType": "DiagnosticReport", "status": "final", "contained": list(contained)} | fields


@pytest.mark.parametrize(
    ("newer", "expected"),
    [
        (report(temperature(39.5, 3)), (39.5,)),
        (report(temperature(39.5, 3), status="entered-in-error"), (38,)),
        (report(temperature(39.5, 3), issued=ago(1)), (38, "passed_over")),
        (report(temperature(39.5, 3, subject=DROP)), "other_patient"),
        (temperature(39.5, 3, issued=ago(1)), (38, "passed_over")),
        (temperature(39.5, 3, issued=ago(2.5)), (39.5,)),
        (temperature(39.5, 3, unit="Cel{oral}"), (39.5,)),
        (temperature(39.5, effectiveDateTime=DROP, effectivePeriod={"start": ago(99)}, issued=ago(3)), "conflict"),
    ],
)
def test_what_was_known_two_hours_ago(model, newer, expected):
    assert scored(model, "temperature", temperature(38, 5), newer, as_of=ago(2)) == expected


def test_an_open_period_is_as_old_as_its_issue(model):
    for hours, expected in (3, (38,)), (30, "stale"):
        ongoing = temperature(effectiveDateTime=DROP, effectivePeriod={"start": "2019-05-01"}, issued=ago(hours))
        assert scored(model, "temperature", ongoing) == expected


def test_a_padded_resource_type_is_read(model):
    assert scored(model, "temperature", temperature(resourceType=" Observation ")) == (38,)


def test_a_leap_second_is_a_time(model):
    given = temperature(effectiveDateTime="2016-12-31T23:59:60Z")
    assert scored(model, "temperature", given, as_of="2017-01-01T08:00:00Z") == (38,)


@pytest.mark.parametrize(
    ("code", "expected"),
    [("{beats}/min", "/min"), ("mmol/l", "mmol/L"), ("{score}", "1"), ("ng{DDU}/mL", None), ("", None)],
)
def test_spellings_of_a_unit(code, expected):
    assert accepted_unit(code, ["/min", "mmol/L", "1", "ng{FEU}/mL"]) == expected


@pytest.mark.parametrize(
    ("mapped", "recorded", "expected"),
    [
        ("C34", coded(ICD_10_CM, "C34.90"), (True,)),
        ("C34.9", coded(ICD_10_CM, "c3490"), (True,)),
        ("C34", coded(ICD_10, "C34.9"), (True,)),
        ("C34", coded("urn:oid:2.16.840.1.113883.6.90", "C34.90"), (True,)),
        ("C00-C96", coded(ICD_10_CM, "C96.9"), (True,)),
        ("C00-C96", coded(ICD_10_CM, "D00.1"), (False,)),
        ("C34", coded(ICD_10_CM, "C33"), (False,)),
        ("C34.1", coded(ICD_10_CM, "C34"), "uncertain"),
        ("E11", coded("http://hl7.org/fhir/sid/icd-9-cm", "E110"), (False, "unread_conditions")),
    ],
)
def test_icd_is_matched_by_its_hierarchy(variant, mapped, recorded, expected):
    model = variant(diabetes={"fhir": {"condition": [f"{ICD_10_CM}|{mapped}"], "when": "ever"}})
    assert scored(model, "diabetes", temperature(), condition(code=recorded)) == expected
    assert "Condition?patient={{context.patientId}}&_count=200" in describe_service(model)["prefetch"].values()


def test_snomed_has_no_hierarchy_in_its_digits(model):
    assert scored(model, "diabetes", temperature(), condition(code=coded(SNOMED, f"{DIABETES}1"))) == (False,)


def years(age):
    return quantity(age, "a")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (condition(onsetAge=years(60)), (True,)),
        (condition(onsetAge=years(68)), "uncertain"),
        (condition(onsetAge=years(1e300)), "uncertain"),
        (condition(onsetRange={"low": years(50), "high": years(60)}), (True,)),
        (condition(onsetString="as a child"), "uncertain"),
        (condition(onsetString="as a child", recordedDate=ago(99)), (True,)),
        (condition(onsetAge=years(60), recordedDate=ago(9)), (False, "passed_over")),
        (condition(onsetDateTime=ago(99), recordedDate=ago(9)), (False, "passed_over")),
        (condition("resolved", onsetAge=years(60), abatementAge=years(62)), (False,)),
        (condition("resolved", onsetAge=years(60), abatementRange={"low": years(62)}), "uncertain"),
        (condition("resolved", onsetAge=years(60), abatementPeriod={"start": ago(9)}), (True,)),
        (condition("recurrence", onsetDateTime="2020-01-01", abatementDateTime="2020-02-01"), "uncertain"),
        (condition(None, category=ENCOUNTER, recordedDate=ago(99)), (True, "no_status")),
        (condition(None, category=ENCOUNTER, recordedDate=ago(99), abatementDateTime=ago(70)), (False,)),
        (condition(code=DROP, meta=REDACTED), "withheld"),
    ],
)
def test_a_condition_fifty_hours_ago(model, given, expected):
    assert scored(model, "diabetes", temperature(hours=51), given, as_of=ago(50)) == expected


def notice(code, severity="warning"):
    return {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code}]}


@pytest.mark.parametrize(
    ("name", "result", "expected"),
    [
        ("diabetes", bundle(notice("processing"), total=0), (False, "server_notice")),
        ("diabetes", bundle(condition(), notice("suppressed")), (True, "server_notice")),
        ("temperature", bundle(temperature(), notice("suppressed")), (38, "server_notice")),
        ("diabetes", bundle(notice("informational", "information")), (False,)),
        ("diabetes", bundle(notice("forbidden")), "withheld"),
        ("diabetes", bundle(meta=REDACTED), "withheld"),
        ("diabetes", bundle(notice("transient")), 412),
        ("diabetes", bundle(condition(None, category=ENCOUNTER, recordedDate=NOW.isoformat())), (True, "no_status")),
    ],
)
def test_what_a_server_says_of_its_search(model, name, result, expected):
    assert hooked(model, name, result) == expected


def test_a_redacted_bundle_is_not_complete(model):
    assert scored(model, "diabetes", temperature(), meta=REDACTED) == "withheld"


@pytest.mark.parametrize(("search", "expected"), [("_count=2", 412), ("_sort=date", 412), ("_sort=-date", (39,))])
def test_a_page_counts_as_sorted_only_if_its_self_link_agrees(model, search, expected):
    result = page(temperature(39, 2), temperature(36, 3))
    result["link"].append({"relation": "self", "url": f"https://ehr.example/Observation?{search}"})
    assert hooked(model, "temperature", result) == expected


@pytest.mark.parametrize(
    ("server", "entry_base", "reference_base", "expected"),
    [
        ("https://ehr.example/fhir", "https://ehr.example:443/fhir/", "", (38,)),
        ("https://ehr.example/fhir", "http://inside.example:8080/fhir/", "", (38,)),
        ("https://ehr.example/fhir", "", "https://EHR.example:443/fhir/", (38,)),
        (None, "https://ehr.example/fhir/", "https://ehr.example/fhir/", (38,)),
        (None, "https://ehr.example/fhir/", "https://other.example/fhir/", "other_patient"),
        ("https://ehr.example/fhir", "", "https://other.example/fhir/", "other_patient"),
    ],
)
def test_one_server_may_have_several_addresses(model, server, entry_base, reference_base, expected):
    result = bundle(temperature(subject={"reference": f"{reference_base}Patient/mrn-4711"}))
    result["entry"][0]["fullUrl"] = f"{entry_base}Observation/1"
    assert hooked(model, "temperature", result, server) == expected


@pytest.mark.parametrize(
    ("mapping", "served", "expected"),
    [
        (None, False, "unmapped"),
        ({"absent": True}, True, (None, "unmapped")),
        (MAPPINGS["lactate"], True, (None, "lacking")),
    ],
)
def test_an_optional_feature_is_left_out_only_by_choice(variant, mapping, served, expected):
    model = variant(lactate={"fhir": mapping})
    assert (is_mapped(model.sidecar), scored(model, "lactate", temperature())) == (served, expected)
