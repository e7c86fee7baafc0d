"""The ward page, in Chromium against a real server."""

import csv
import shutil

import openpyxl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from handmade import FEATURES, WEIGHTS, write_model
from server import serve, wait_for
from sevscore.artifact.sidecar import Card

MARKUP = "<img src=x onerror=alert(1)>"
WARD = [
    ["bed", "age", "temperature", "lactate", "diabetes", "pain"],
    ["1", 68, 38, 1.5, "no", "Mild"],
    ["2", 36, 37, 1.5, "no", "None"],
    [MARKUP, 72, 38, "", "no", "Mild"],
    ["4", 68, 100.4, 1.5, "no", "Mild"],
    ["5", 90, 40, 6, "yes", "Severe"],
    ["6", 64, 37, 1.5, "no", "None"],
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def server(model_folder):
    with serve(model_folder) as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails if the page throws, breaks its content security policy, leaves loopback or stores anything."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "http://127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        assert faults == []
        assert context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
        assert page.evaluate("sessionStorage.length") == 0


def score_patient(page, temperature="38"):
    page.get_by_label("age", exact=True).fill("68")
    page.get_by_label("temperature").fill(temperature)
    page.get_by_label("diabetes").select_option(label="no")
    page.get_by_label("pain").select_option(label="Mild")
    page.get_by_role("button", name="Score").click()


def open_list(page, file):
    page.get_by_role("button", name="A ward").click()
    page.get_by_label("Drop a CSV").set_input_files(file)


def write_list(path):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in WARD:
            book.active.append(row)
        book.save(path)
    else:
        path.write_text("\n".join(";".join(map(str, row)) for row in WARD))
    return path


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").click()
    return [*csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())]


def assert_accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_one_patient_by_keyboard_alone(page, server):
    page.goto(server.url)
    expect(page.get_by_text("25 to 45 °C")).to_be_visible()
    for keys in ["", "", "", "68", "38,0", "1.5", "n", "M", ""]:
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("The score, 0.75, is 0.25 below the threshold for risk band 3")
    expect(page.locator(".category")).to_have_text("Risk band 2 of 3")
    expect(page.locator(".chance")).to_have_text("35% chance of “died”")
    expect(page.get_by_role("row", name="died 35%")).to_be_visible()
    expect(page.get_by_role("row", name="age 68 years 60 +0.25")).to_be_visible()
    expect(page.get_by_role("row", name="age 68 → 76 years Worse: risk band 3 of 3 (highest)")).to_be_visible()
    band, marker = (page.locator(part).bounding_box() for part in [".bands > :nth-child(2)", ".marker"])
    assert (marker["x"] + marker["width"] / 2 - band["x"]) / band["width"] == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("typed", ["100.4", "38,000", "3 8", "0x26", ""])
def test_a_refusal_stands_beside_its_field_and_clears_the_score(page, server, typed):
    page.goto(server.url)
    score_patient(page)
    expect(page.locator("#verdict")).to_contain_text("lactate is missing")
    score_patient(page, typed)
    expect(page.locator("#verdict")).to_contain_text("Cannot score")
    expect(page.locator(".field", has=page.get_by_label("temperature"))).to_contain_text("a number from 25 to 45")
    expect(page.get_by_label("temperature")).to_be_focused()
    expect(page.locator("#result")).to_be_empty()


def test_an_edit_clears_the_score(page, server):
    page.goto(server.url)
    score_patient(page)
    expect(page.locator(".category")).to_be_visible()
    page.get_by_label("temperature").fill("41")
    expect(page.locator(".category")).to_have_count(0)


@pytest.mark.parametrize("name", ["ward.csv", "ward.xlsx"])
def test_a_ward_is_listed_by_score_and_downloads(page, server, tmp_path, name):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / name))
    expect(page.locator("#ward h2")).to_have_text(
        [
            "Cannot score: 1 patient",
            "Risk band 3 of 3 (highest): 1 patient",
            "Risk band 2 of 3: 3 patients",
            "Risk band 1 of 3 (lowest): 1 patient",
        ]
    )
    expect(page.locator("#ward tbody th + td")).to_have_text(["4", "5", MARKUP, "1", "6", "2"])
    expect(page.locator(".refused")).to_contain_text("temperature must be a number from 25 to 45")
    rows = downloaded(page)
    assert [row["bed"] for row in rows] == ["4", "5", MARKUP, "1", "6", "2"]
    assert (rows[0]["score"], rows[3]["score"]) == ("", "0.75")

    page.get_by_label("Order").select_option("closeness")
    by_closeness = ["4", MARKUP, "1", "2", "6", "5"]
    expect(page.locator("#ward tbody th + td")).to_have_text(by_closeness)
    assert [row["bed"] for row in downloaded(page)] == by_closeness


def test_a_list_without_a_column_is_scored_only_once_that_is_confirmed(page, server, tmp_path):
    file = write_list(tmp_path / "ward.csv")
    file.write_text(file.read_text().replace("lactate", "q7"))
    page.goto(server.url)
    for _ in range(2):  # The confirmation does not carry over to the next file.
        open_list(page, file)
        expect(page.locator("#ward-status")).to_contain_text("rename that: bed, q7")
        expect(page.locator("#ward table")).to_have_count(0)
        page.get_by_role("button", name="score without lactate").click()
        expect(page.locator("#ward-status")).to_contain_text("5 scored without lactate")
    assert "lactate is missing" in downloaded(page)[1]["warnings"]


def test_a_number_without_limits_and_a_chance_with_its_horizon(page, tmp_path):
    features = [FEATURES[0], FEATURES[1].model_copy(update={"limits": None, "normal": (36.1, 38)}), *FEATURES[2:]]
    with serve(write_model(tmp_path / "ward", features=features, card=Card(horizon_days=30))) as server:
        page.goto(server.url)
        expect(page.get_by_text("normal 36.1 to 38 °C")).to_be_visible()
        score_patient(page)
        expect(page.locator(".chance")).to_have_text("35% chance of “died” within 30 days")
        score_patient(page, "28")
        expect(page.locator("#verdict")).to_contain_text("assess the patient now")
        expect(page.locator(".field", has=page.get_by_label("temperature"))).to_contain_text("far outside")


def test_a_dropped_file_that_cannot_be_read_clears_the_earlier_list(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / "ward.csv"))
    expect(page.locator("#ward h2")).to_have_count(4)
    files = page.evaluate_handle("t = new DataTransfer(), t.items.add(new File(['bed,age\\n1,50'], 'x.csv')), t")
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})
    expect(page.locator("#ward-status")).to_contain_text("temperature")
    expect(page.locator("#ward")).to_be_empty()


@pytest.mark.parametrize("width", [360, 1280])
def test_every_view_is_accessible(page, server, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(server.url)
    for temperature, shown in [("38", "Risk band 2"), ("100", "Cannot score")]:
        score_patient(page, temperature)
        expect(page.locator("#verdict")).to_contain_text(shown)
        assert_accessible(page)
    open_list(page, write_list(tmp_path / "ward.csv"))
    expect(page.locator("#ward h2")).to_have_count(4)
    assert_accessible(page)


def test_key_choice_of_model_labels_as_text_and_a_replaced_model(page, tmp_path):
    write_model(tmp_path / "first")
    features = [FEATURES[0].model_copy(update={"description": MARKUP}), *FEATURES[1:]]
    write_model(tmp_path / "second", features=features, categories=["low", "mid", MARKUP], bands={"mid": MARKUP})
    key = "a-key-for-the-ward-page"
    with serve(tmp_path, "--api-keys", key) as server:
        page.goto(server.url)
        for attempt in ["wrong", key]:
            page.get_by_label("API key").fill(attempt)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_have_count(int(attempt == "wrong"))
        expect(page.get_by_label("Model")).to_have_text("Choose…firstsecond")
        page.get_by_label("Model").select_option("second")
        score_patient(page)
        expect(page.locator(".category")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)

        def listing():
            return server.get("/models", headers={"Authorization": f"Bearer {key}"}).json()

        before = listing()
        write_model(tmp_path / "second", weights=WEIGHTS[::-1])
        wait_for(lambda: listing() != before)
        score_patient(page)
        expect(page.get_by_role("alert")).to_contain_text("The model was replaced")
        expect(page.locator(".category")).to_have_count(0)


def test_a_stop_and_its_approval_stand_above_the_list_and_in_each_downloaded_score(page, cli, tmp_path):
    concerns = [{"level": "stop", "message": "It ranks no better than chance."}]
    folder = write_model(tmp_path / "ward", metrics={"concerns": concerns})
    assert cli("approve", folder, "--by", MARKUP, "--reason", "A trial")[0] == 0
    with serve(folder) as server:
        page.goto(server.url)
        open_list(page, file := write_list(tmp_path / "ward.csv"))
        expect(page.get_by_role("alert")).to_contain_text(f"no better than chance. Approved for use by {MARKUP}")
        expect(page.locator("#ward")).to_contain_text("lactate is missing")
        refused, *scored = downloaded(page)
    assert refused["warnings"] == ""
    assert all("no better than chance" in row["warnings"] for row in scored)
    assert ["lactate is missing" in row["warnings"] for row in scored] == [False, True, False, False, False]
    assert "no better than chance" in cli("score", folder, file)[2]


def test_the_demo_is_marked_as_not_for_patient_care(page):
    with serve() as server:
        page.goto(server.url)
        expect(page.locator("#demo")).to_have_text("Synthetic demo, not for patient care.")


def test_try_it_out_works_without_the_internet(browser, server):
    with browser.new_context() as context:
        page, requested = context.new_page(), []
        page.on("request", lambda sent: requested.append(sent.url))
        page.goto(f"{server.url}/docs")
        page.locator('[data-path="/score"]').click()
        execute, try_it = page.get_by_role("button", name="Execute"), page.get_by_role("button", name="Try it out")
        expect(execute.or_(try_it)).to_be_visible()
        if try_it.is_visible():
            try_it.click()
        execute.click()
        expect(page.locator(".live-responses-table")).to_contain_text("distance_to_threshold")
        assert all(url.startswith((server.url, "data:")) for url in requested)
