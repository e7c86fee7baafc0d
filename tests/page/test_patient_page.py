"""One patient, the key and the choice of model, in Chromium against a real server."""

import pytest
from playwright.sync_api import expect
from ward import (
    MARKUP,
    PHONE,
    assert_accessible,
    beds,
    downloaded_rows,
    drop,
    field,
    open_list,
    refresh,
    score_patient,
    write_list,
)

from handmade import FEATURES, WEIGHTS, write_model
from server import serve, wait_for
from sevscore.artifact.sidecar import Card, Feature

KEY = "a-key-for-the-ward-page"


def test_one_patient_by_keyboard_alone(page, server):
    page.goto(server.url)
    expect(field(page, "Temperature (°C)").get_by_text("Model knows 34 to 42")).to_be_visible()
    for keys in ["", "", "68", "38,0", "1.5", "n", "M", ""]:
        page.keyboard.press("Tab")
        page.keyboard.type(keys)
    page.keyboard.press("Enter")
    expect(page.locator("#result")).to_contain_text("The score, 0.75, is 0.25 below the threshold for risk band 3")
    expect(page.locator(".category")).to_have_text("Risk band 2 of 3")
    expect(page.locator(".chance")).to_have_text("35% chance of “died” (no time span stated)")
    expect(page.get_by_role("row", name="died 35%")).to_be_visible()
    expect(page.get_by_role("row", name="Age 68 years 60 +0.25")).to_be_visible()
    expect(page.get_by_role("row", name="Age 68 → 76 years Worse: risk band 3 of 3 (highest)")).to_be_visible()
    band, marker = (page.locator(part).bounding_box() for part in [".bands > :nth-child(2)", ".marker"])
    assert (marker["x"] + marker["width"] / 2 - band["x"]) / band["width"] == pytest.approx(0.75, abs=0.02)
    page.get_by_label("Temperature").fill("41")
    expect(page.locator(".category")).to_have_count(0)


def test_a_refusal_stands_beside_its_field_and_clears_the_score(page, server):
    page.goto(server.url)
    for typed in ["100.4", "38,000", "3 8", "0x26", ""]:
        score_patient(page)
        expect(page.locator(".category")).to_be_visible()
        score_patient(page, typed)
        expect(page.locator("#verdict")).to_contain_text("Cannot score")
        expect(field(page, "Temperature")).to_contain_text("a number from 25 to 45")
        expect(page.get_by_label("Temperature")).to_be_focused()
        expect(page.locator("#result")).to_be_empty()
    score_patient(page, "28")
    expect(page.locator("#verdict")).to_contain_text("assess the patient now")
    expect(field(page, "Temperature")).to_contain_text("Temperature is far outside")
    page.get_by_label("Diabetes").select_option("")
    page.get_by_role("button", name="Score").click()
    expect(field(page, "Diabetes")).to_contain_text("give yes or no")


def test_a_value_that_was_not_used_has_a_note_and_no_effect(page, server):
    page.goto(server.url)
    score_patient(page, "33.6")
    expect(field(page, "Temperature")).to_contain_text("Outside what the model knows, so scored as 34 °C")
    expect(field(page, "Lactate")).to_contain_text("Not known. If it is abnormal, the score cannot show that.")
    effects = page.get_by_role("table", name="What moves the score")
    expect(effects.locator("tr:has(.effect) th")).to_have_text(["Age", "Pain", "Diabetes"])
    expect(effects.locator("tbody tr").first).to_contain_text("scored as 34 °C")


def test_the_verdict_stays_in_view_and_the_form_is_in_a_clinicians_words(page, tmp_path):
    levels = ["alert", "responds to pain", "responds to voice"]
    number = {"kind": "number", "training_range": (0, 10), "typical": 3, "missing_share": 0.1}
    more = [
        Feature(name="consciousness", kind="level", levels=levels, typical=0, missing_share=0.1),
        Feature(name="systolic_bp", unit="mmHg", **number),
        Feature(name="resp", description="Breathing rate", unit="/min", normal=(2, 4), **number),
        *(Feature(name=f"sign_{count}", **number) for count in range(12)),
    ]
    model = {"features": FEATURES + more, "weights": WEIGHTS + [0] * len(more), "most_missing": 18}
    with serve(write_model(tmp_path / "ward", **model, card=Card(horizon_days=30))) as server:
        page.goto(server.url)
        expect(field(page, "Breathing rate (/min)")).to_contain_text("Normal 2 to 4")
        expect(page.get_by_text("Systolic BP (mmHg)", exact=True)).to_be_visible()
        for size in [page.viewport_size, PHONE]:
            page.set_viewport_size(size)
            for temperature, said in [("38", "35% chance of “died” within 30 days"), ("100", "Cannot score")]:
                score_patient(page, temperature)
                expect(page.locator("#verdict")).to_contain_text(said)
                expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
                page.get_by_role("button", name="Clear").scroll_into_view_if_needed()
                expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
                assert_accessible(page)
        assert page.get_by_label("Consciousness").bounding_box()["width"] > 300
    score_patient(page)
    expect(page.locator("#verdict").get_by_text("The service did not answer.")).to_be_in_viewport(ratio=1)


def test_a_service_that_hangs_is_given_up_on_and_can_be_tried_again(page, server):
    page.clock.install()
    page.goto(server.url)
    page.route("**/explain", lambda route: None, times=1)
    with page.expect_request("**/explain"):
        score_patient(page)
    page.clock.fast_forward(15_000)
    expect(page.locator("#verdict")).to_contain_text("did not answer within 15 seconds")
    page.locator("#verdict").get_by_role("button", name="Try again").click()
    expect(page.locator(".category")).to_have_text("Risk band 2 of 3")


def test_a_wrong_badly_pasted_or_revoked_key_is_called_wrong(page, model_folder, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text(f"ward:{KEY}")
    with serve(model_folder, "--api-keys-file", keys) as server:
        for attempt in ["wrong", f"“{KEY}”", f"{KEY}\N{ZERO WIDTH SPACE}"]:
            page.goto(server.url)
            expect(page.get_by_role("alert").first).to_have_text("This service needs a key.")
            page.get_by_label("API key").fill(attempt)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert").first).to_contain_text("The key is wrong")
        page.get_by_label("API key").fill(f" {KEY} ")
        page.keyboard.press("Enter")
        score_patient(page)
        expect(page.locator(".category")).to_be_visible()
        expect(page.get_by_label("API key")).to_be_hidden()

        keys.write_text("ward:another-key")
        wait_for(lambda: server.get("/models", headers={"Authorization": f"Bearer {KEY}"}).status_code == 401)
        score_patient(page)
        expect(page.locator("#verdict")).to_contain_text("The key is wrong, or has been revoked")
        expect(page.get_by_label("API key")).to_be_visible()
        expect(page.get_by_label("Temperature")).to_have_value("38")


def test_behind_a_sign_on_proxy_no_key_is_asked_for(page, model_folder):
    sign_on = ["--sign-on-header", "X-User", "--sign-on-proxies", "127.0.0.1"]
    with serve(model_folder, "--api-keys", KEY, *sign_on) as server:
        page.set_extra_http_headers({"X-User": "nurse"})
        page.goto(server.url)
        score_patient(page)
        expect(page.locator(".category")).to_be_visible()
        expect(page.get_by_label("API key")).to_be_hidden()


def test_nothing_is_lost_as_a_model_is_chosen_changed_or_replaced(page, tmp_path):
    models = tmp_path / "models"
    write_model(models / "first")
    fahrenheit = {"unit": "°F", "limits": (70, 115), "training_range": (90, 108), "typical": 98}
    features = [FEATURES[0], FEATURES[1].model_copy(update=fahrenheit | {"description": MARKUP}), *FEATURES[2:]]
    write_model(models / "second", features=features, categories=["low", "mid", MARKUP], bands={"mid": MARKUP})
    with serve(models) as server:
        page.clock.install()
        page.goto(server.url)
        expect(page.get_by_role("heading", name="Which model")).to_be_visible()
        drop(page, write_list(tmp_path / "ward.csv").read_text(encoding="utf-8"))
        expect(page.get_by_text("dropped.csv will be scored once a model is chosen")).to_be_visible()
        page.get_by_role("button", name="first").click()
        expect(beds(page)).to_have_count(6)

        page.get_by_role("link", name="One patient").click()
        score_patient(page)
        page.get_by_label("Model", exact=True).press("ArrowDown")
        # A temperature in °C must not pass to a model that takes °F.
        expect(page.get_by_label(MARKUP)).to_have_value("")
        expect(page.get_by_label("Age (years)")).to_have_value("68")
        page.get_by_label(MARKUP).fill("98")
        page.keyboard.press("Enter")
        expect(page.locator(".category")).to_have_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        page.get_by_label("Model", exact=True).press("ArrowUp")
        expect(page.locator(".category")).to_have_text("Risk band 2 of 3")

        before = server.get("/models").json()
        write_model(models / "first", thresholds=(0.0, 0.5))
        wait_for(lambda: server.get("/models").json() != before)
        held = []
        page.route("**/score/batch?*", lambda route: held.append(route), times=1)
        refresh(page)
        expect(page.locator("#replaced")).to_contain_text("The model was replaced")
        expect(page.locator(".category")).to_have_text("Risk band 3 of 3 (highest)")
        expect(page.get_by_label("Temperature")).to_have_value("38")
        page.get_by_role("link", name="Score a list").click()
        expect(page.locator("#list-status")).to_contain_text("These scores are old")
        expect(page.locator("#list")).to_have_class("outdated")
        held[0].continue_()
        expect(page.get_by_role("row", name="Bed 1")).to_contain_text("Risk band 3 of 3")
        expect(page.locator("#list")).not_to_have_class("outdated")


def test_a_stop_and_its_approval_stand_once_above_the_list(page, cli, tmp_path):
    concerns = [{"level": "stop", "message": "It ranks no better than chance."}]
    folder = write_model(tmp_path / "ward", metrics={"concerns": concerns})
    assert cli("approve", folder, "--by", MARKUP, "--reason", "A trial")[0] == 0
    with serve(folder) as server:
        page.goto(server.url)
        open_list(page, file := write_list(tmp_path / "ward.csv"))
        expect(page.locator("#notices")).to_contain_text(f"no better than chance. Approved for use by {MARKUP}")
        expect(page.locator("#list tbody")).to_contain_text("Not known: Lactate")
        expect(page.locator("#list tbody")).not_to_contain_text("no better than chance")
        refused, *scored = downloaded_rows(page)
    assert refused["warnings"] == ""
    assert all("no better than chance" in row["warnings"] for row in scored)
    assert ["lactate is missing" in row["warnings"] for row in scored] == [False, True, False, False, False]
    assert "no better than chance" in cli("score", folder, file)[2]


def test_a_newcomer_can_try_the_demo_at_once(page):
    with serve() as server:
        page.goto(server.url)
        expect(page.locator("#demo")).to_have_text("Synthetic demo, not for patient care.")
        page.get_by_role("button", name="Try an example").click()
        expect(page.locator(".category")).to_be_in_viewport()
        expect(page.get_by_role("link", name="Ward board")).to_be_hidden()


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
