"""The FHIR operation and CDS Hooks, on a real server."""

import copy
import json
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest
from fhir_checks import broken_invariants, causes, extensions, has_empty_element, valid
from fhir_samples import (
    DROP,
    bundle,
    condition,
    hook_call,
    lactate,
    mapped_features,
    page,
    patient,
    temperature,
    usual_bundle,
    write_mapped_model,
)
from markdown_it import MarkdownIt

from handmade import PATIENT, write_model
from server import serve
from sevscore import Scorer
from sevscore.artifact.sidecar import Card
from sevscore.clinical.cds.prefetch import describe_service

SCORE = "/fhir/RiskAssessment/$score?model=ward&conditionsComplete=true"
MARKUP = "1. <img src=x> [a](b) *c* _d_ `e` ~~f~~ &lt; https://g.example www.h.example \\"
FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "timeout"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinical")
    write_mapped_model(folder / "ward", card=Card(horizon_days=30))
    write_model(folder / "unmapped")
    features = mapped_features(temperature={"name": MARKUP, "unit": MARKUP})
    categories = [f"{MARKUP} {letter}" for letter in "abc"]
    write_mapped_model(folder / "markup", features=features, categories=categories, card=Card(demo=True))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--audit", folder / "audit.db") as running:
        yield running


@pytest.fixture(scope="module")
def services(server):
    return {service["id"]: service for service in server.get("/cds-services").json()["services"]}


@pytest.fixture
def call(server, services):
    return lambda name="ward", **given: server.post(f"/cds-services/{name}", json=hook_call(services[name], **given))


def card_of(response):
    assert response.status_code == 200, response.text
    (card,) = response.json()["cards"]
    assert len(card["summary"]) < 140
    assert card["source"]["label"]
    assert not has_empty_element(card)
    return card


def test_the_assessment_agrees_with_score(server):
    assessment = valid(server.post(SCORE, json=usual_bundle()))
    answer = server.post("/models/ward/score", json={"features": PATIENT}).json()
    found = extensions(assessment)
    assert (found["score"], found["category"], found["distance-to-worse"]) == (0.75, "hospital", 0.25)
    assert found["distance-to-threshold"] == answer["distance_to_threshold"]
    assert found["model-version"] == answer["model"]["version"]
    percentages = {p["outcome"]["text"]: p["probabilityDecimal"] for p in assessment["prediction"]}
    assert percentages == pytest.approx({name: 100 * p for name, p in answer["probabilities"].items()}, abs=1e-4)
    period = {end: datetime.fromisoformat(time) for end, time in assessment["prediction"][0]["whenPeriod"].items()}
    assert period["end"] - period["start"] == timedelta(days=30)
    assert assessment["subject"]["reference"] == "Patient/mrn-4711"
    assert assessment["note"][0]["text"].startswith("Risk band 2 of 3: 35% chance of “died” within 30 days.")
    assert assessment["note"][-1]["text"].endswith("applies: diabetes.")
    assert {basis["reference"]: basis["display"] for basis in assessment["basis"]} == {
        "Patient/mrn-4711": "age: 68 years",
        "Observation/t1": "temperature: 38 °C",
        "Observation/l1": "lactate: 1.5",
        "Observation/p1": "pain: Mild",
    }


def test_the_invariants_can_fail(server):
    assessment = valid(server.post(SCORE, json=usual_bundle()))
    assessment["prediction"][0]["probabilityDecimal"] = 250.5
    assessment["prediction"][0]["whenPeriod"]["end"] = "2001-01-01T00:00:00Z"
    assessment["extension"][0]["extension"] = [{"url": "x", "valueCode": ""}]
    assert broken_invariants(assessment) == ["ext-1", "ras-2", "per-1", "ele-1"]


def test_parameters_carry_the_same_inputs(server):
    data = bundle(patient(), temperature(42.5, 1, status="preliminary"), condition())
    parameters = [{"name": "bundle", "resource": data}, {"name": "model", "valueString": "markup"}]
    parameters += [{"name": "conditionsComplete", "valueBoolean": False}]
    body = {"resourceType": "Parameters", "parameter": parameters}
    assessment = valid(server.post(SCORE.partition("?")[0], json=body))
    assert assessment["status"] == "preliminary"
    assert "distance-to-worse" not in extensions(assessment)
    assert "start" not in assessment["prediction"][0]["whenPeriod"]
    notes = " ".join(note["text"] for note in assessment["note"])
    assert all(words in notes for words in ["not for patient care", "lactate is lacking", "outside the training range"])


def test_metadata_leads_to_the_definition(server):
    (operation,) = valid(server.get("/fhir/metadata"))["rest"][0]["resource"][0]["operation"]
    assert operation["definition"] == valid(server.get("/fhir/OperationDefinition/score"))["url"]
    assert "ward" in operation["documentation"]
    assert "unmapped" not in operation["documentation"]


def test_errors_are_operation_outcomes(server):
    stale = valid(server.post(SCORE, json=bundle(patient(), temperature(hours=25))), 422)
    assert causes(stale) == [("temperature", "stale")]
    valid(server.post(SCORE, content="{"), 400)
    valid(server.post(SCORE, content='{"resourceType": "Bundle", "entry": [], "entry": []}'), 422)
    valid(server.post(SCORE, content="<Bundle/>", headers={"content-type": "application/fhir+xml"}), 415)
    valid(server.post(SCORE.replace("model=ward&", ""), json=usual_bundle()), 400)
    valid(server.post(SCORE.replace("ward", "none"), json=usual_bundle()), 404)
    valid(server.post(SCORE.replace("ward", "unmapped"), json=usual_bundle()), 422)
    valid(server.get(SCORE), 405)
    valid(server.get("/fhir/Patient/1"), 404)


def test_discovery_lists_the_mapped_models(server, services):
    assert list(services) == ["markup", "ward"]
    assert not has_empty_element(services)
    assert "not for patient care" in services["markup"]["description"]
    assert list(services["ward"]["prefetch"].values())[:2] == [
        "Patient/{{context.patientId}}",
        "Observation?patient={{context.patientId}}&code=http://loinc.org|8310-5&_sort=-date&_count=20",
    ]
    valid(server.post("/cds-services/unmapped", json={}), 404)


def test_a_card_gives_band_chance_closeness_and_reasons(call):
    card = card_of(call(temperature=bundle(temperature(36.5)), diabetes=bundle(condition())))
    assert card["summary"] == "Risk band 2 of 3: 38% chance of “died” within 30 days."
    assert "0.12 below the threshold to risk band 3 of 3 (highest)" in card["detail"]
    assert card["indicator"] == "warning"
    assert [line for line in card["detail"].splitlines() if line.startswith("- ")] == [
        "- Raises the score by 0.50: diabetes is yes",
        "- Raises the score by 0.25: age is 68 years",
        "- Raises the score by 0.25: pain is Mild",
    ]


def test_only_the_mildest_category_without_warnings_is_calm(call):
    cool = bundle(temperature(34.5))
    assert card_of(call(temperature=cool))["indicator"] == "info"
    card = card_of(call(temperature=cool, lactate=bundle(lactate(hours=13))))
    assert (card["indicator"], card["summary"].endswith("see warnings.")) == ("warning", True)
    assert "lactate is stale" in card["detail"]
    assert "Taken as no, since no Condition with a mapped code applies: diabetes." in card["detail"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"temperature": None}, "temperature is lacking"),
        ({"temperature": bundle(temperature(unit="K"))}, "another unit"),
        ({"temperature": page(temperature(38, 30), temperature(38, 31))}, "temperature is stale"),
        ({"who": patient(id="other")}, "not the one whose chart is open"),
        ({"who": patient(deceasedBoolean=True)}, "deceased"),
    ],
)
def test_cannot_score_is_said_as_such(call, given, cause):
    card = card_of(call(**given))
    assert card["summary"].startswith("Cannot score")
    assert card["indicator"] == "warning"
    assert cause in card["detail"]


@pytest.mark.parametrize(
    "given",
    [
        {"diabetes": DROP},
        {"lactate": DROP},
        {"diabetes": FAILED},
        {"diabetes": bundle(FAILED)},
        {"diabetes": page(condition(verification="refuted"))},
        {"diabetes": bundle(total=1)},
        {"who": FAILED},
        {"temperature": page(temperature())},
        {"temperature": page(temperature(38, 3), temperature(39, 2))},
        {"temperature": page(temperature(38, 1, status="cancelled"), temperature(39, 2))},
    ],
)
def test_data_that_was_not_fetched_gives_412(call, given):
    valid(call(**given), 412)


def test_a_first_page_is_enough_where_it_settles_the_value(call):
    card = card_of(call(temperature=page(temperature(39, 2), temperature(36, 3)), diabetes=page(condition())))
    assert card["summary"] == "Risk band 3 of 3 (highest): 57% chance of “died” within 30 days."
    assert "temperature is 39 °C" in card["detail"]


def test_a_stop_and_its_approval_come_first(tmp_path, cli):
    concerns = [{"level": "stop", "message": "It ranks no better than chance."}]
    folder = write_mapped_model(tmp_path / "ward", metrics={"concerns": concerns}, bands={"home": "green"})
    assert cli("approve", folder, "--by", "the ward lead", "--reason", "A trial")[0] == 0
    with serve(folder) as server:
        (service,) = server.get("/cds-services").json()["services"]
        calls = [hook_call(service, temperature=given) for given in (bundle(temperature(34.5)), None)]
        mild, refused = (card_of(server.post("/cds-services/ward", json=call)) for call in calls)
        notes = [note["text"] for note in valid(server.post(SCORE, json=usual_bundle()))["note"]]
    assert mild["summary"].startswith("Unreliable model: Green: ")
    assert mild["indicator"] == "warning"
    for paragraphs in mild["detail"].split("\n\n"), refused["detail"].split("\n\n"), notes:
        assert "no better than chance" in paragraphs[0]
        assert "the ward lead" in paragraphs[1]
        assert not any("no better than chance" in paragraph for paragraph in paragraphs[1:])


def test_a_search_made_for_other_codes_does_not_count(tmp_path, server, services):
    wider = {"condition": ["http://snomed.info/sct|44054006", "urn:local|a,b&c"], "when": "ever"}
    other = describe_service(
        Scorer.load(write_mapped_model(tmp_path, features=mapped_features(diabetes={"fhir": wider})))
    )
    assert any("urn:local|a%5C%2Cb%26c&" in query for query in other["prefetch"].values())
    valid(server.post("/cds-services/ward", json=hook_call(other)), 412)


def test_labels_stay_text(call):
    markdown = MarkdownIt("commonmark").enable("strikethrough")
    for given in {}, {"temperature": None}, {"temperature": bundle(temperature(42.5))}:
        card = card_of(call("markup", **given))
        assert card["summary"].startswith("Demo: ")
        blocks = markdown.parse(card["detail"])
        inline = [child for block in blocks for child in block.children or []]
        assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
        assert not any(block.type.startswith("ordered") for block in blocks)
        assert MARKUP in "".join(child.content for child in inline)
        assert not any(link in card["detail"] for link in ("https://", "www."))


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def test_no_malformed_request_gives_500_or_repeats_a_value(server, services):
    junk = [None, "", "secret", "\ud800", "9999-12-31", "#x", -1, 10**400, 1e308, float("nan"), True, [], [None], {}]
    full = usual_bundle()
    full["entry"] += [{"fullUrl": "urn:uuid:1", "resource": condition(onsetDateTime="2001")}]
    parameters = {"resourceType": "Parameters", "parameter": [{"name": "bundle", "resource": full}]}
    hook = hook_call(services["ward"], diabetes=page(condition())) | {"fhirServer": "https://ehr.example"}
    chooser, statuses = random.Random(0), set()
    for url, original in (SCORE, parameters), ("/cds-services/ward", hook):
        for index in range(len(list(places(original)))):
            for value in chooser.sample(junk, 4):
                node, key = list(places(body := copy.deepcopy(original)))[index]
                node[key] = value
                response = server.post(url, content=json.dumps(body))
                statuses.add(response.status_code)
                assert response.is_success or not any(word in response.text for word in ("secret", "mrn-4711"))
    assert statuses == {200, 400, 412, 422}
    deep = '{"resourceType": "Bundle", "entry": [{"resource": ' * 300 + "{}" + "}]}" * 300
    valid(server.post(SCORE, content=deep), 400)
    assert not any(word in server.log for word in ("secret", "mrn-4711"))


def test_answers_and_refusals_reach_the_audit_file(server, folder, call):
    def count():
        with closing(sqlite3.connect(folder / "audit.db")) as audit:
            return audit.execute("SELECT count(*) FROM records").fetchone()[0]

    before = count()
    call(), call(temperature=None), server.post(SCORE, json=usual_bundle()), server.post(SCORE, json=bundle())
    assert count() == before + 4
    with closing(sqlite3.connect(folder / "audit.db")) as audit:
        query = "SELECT id, patient, score IS NULL FROM records ORDER BY number LIMIT 4 OFFSET ?"
        found = audit.execute(query, [before]).fetchall()
    assert found == [*(("mrn-4711", "mrn-4711", refused) for refused in (0, 1, 0)), (None, None, 1)]


def test_a_refused_patient_is_recorded_with_what_was_read(folder, call):
    def recorded():
        with closing(sqlite3.connect(folder / "audit.db")) as audit:
            return json.loads(audit.execute("SELECT features FROM records ORDER BY number DESC").fetchone()[0])

    call(temperature=bundle(temperature(99.0)))
    assert recorded() == PATIENT | {"temperature": 99}
    call(temperature=bundle(temperature(unit="kg")))
    assert recorded() == {name: value for name, value in PATIENT.items() if name != "temperature"}


def test_fhir_and_the_hook_feed_the_history(server, call):
    def latest():
        return server.post("/history", json={"patient": "mrn-4711"}).json()["scores"][-1]["score"]

    call(temperature=bundle(temperature(39.0)))
    assert latest() == 1
    server.post(SCORE, json=usual_bundle())
    assert latest() == 0.75
