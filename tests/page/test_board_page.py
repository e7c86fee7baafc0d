"""The live board, in Chromium against a real server with a store."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from ward import MARKUP, PHONE, admit, assert_accessible, beds, downloaded_rows, drop, refresh, send

from handmade import FEATURES, write_model
from server import Server, serve, wait_for
from sevscore.artifact.sidecar import Observed
from sevscore.artifact.timed import Layout, Summary


@pytest.fixture(scope="module")
def ward(model_folder, tmp_path_factory):
    with serve(model_folder, "--audit", tmp_path_factory.mktemp("store") / "audit.db") as server:
        admit(server)
        send(server, MARKUP, 1, 38, ward="South")
        yield server


def history(server, bed):
    return server.post("/history", json={"patient": f"stay of {bed}"}).json()["scores"]


def test_the_board_shows_each_course_in_three_orders(page, ward):
    page.goto(ward.url)
    expect(beds(page)).to_have_text(["Bed 4", "Bed 1", "Bed 3", "Bed 2"])
    row = page.get_by_role("row", name="Bed 2")
    expect(row.locator(".band, .score b, .gap")).to_have_text(["Risk band 2 of 3", "0.50", "0.50"])
    expect(row.locator(".change")).to_contain_text("▲ +0.75in 2 h, new band")
    expect(row.locator(".time")).to_contain_text("30 min ago")
    # The course goes from -0.25, under the threshold at 0, to halfway between that and the one at 1.
    first, last = (dot.bounding_box() for dot in row.locator("circle").all())
    lower, upper = (line.bounding_box()["y"] for line in row.locator(".threshold").all())
    heights = [(lower - dot["y"] - dot["height"] / 2) / (lower - upper) for dot in (first, last)]
    assert heights == pytest.approx([-0.25, 0.5], abs=0.05)
    assert first["x"] < last["x"]
    assert lower - upper <= row.locator(".course").bounding_box()["height"] / 2 + 0.5
    expect(page.locator(".old .who button")).to_have_text(["Bed 3"])
    expect(page.locator(".old .time")).to_contain_text("Old: 6 h ago")
    expect(page.locator(".refused")).to_contain_text("Temperature must be a number from 25 to 45")
    assert_accessible(page)

    for order, expected in [("Nearest to a worse band", "4321"), ("Largest rise", "4231")]:
        page.locator("#board-order").select_option(label=order)
        expect(beds(page)).to_have_text([f"Bed {bed}" for bed in expected])
    page.set_viewport_size(PHONE)
    assert_accessible(page)
    page.get_by_label("Ward", exact=True).select_option("South")
    expect(beds(page)).to_have_text([MARKUP])
    page.reload()
    expect(beds(page)).to_have_text([MARKUP])


def test_a_score_stands_with_its_interval(page, ward):
    def with_intervals(route):
        """The handmade model has none."""
        board = route.fetch().json()
        for patient in board["patients"][1:]:
            patient["answer"] |= {"score_low": -0.125001, "score_high": 1.9}
        route.fulfill(json=board)

    page.route("**/models/ward/ward", with_intervals)
    page.goto(ward.url)
    expect(page.get_by_role("row", name="Bed 2").locator(".score > *")).to_have_text(["0.50", "−0.13 to 1.90"])


def test_a_row_opens_its_patient_and_nothing_on_the_page_adds_to_their_history(page, ward):
    before = history(ward, "Bed 2")
    page.goto(ward.url)
    page.get_by_role("button", name="Bed 2").click()
    expect(page.locator("#verdict")).to_contain_text("Score 0.50")
    expect(page.get_by_label("Temperature")).to_have_value("37")
    expect(page.get_by_role("row", name="Temperature 37 → 39 °C")).to_contain_text("Worse")
    expect(page.get_by_role("table", name="History").locator("th + td")).to_have_text(["0.50", "−0.25"])
    assert_accessible(page)
    page.get_by_label("Temperature").fill("41")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Score 1.50")

    drop(page, "patient,ward,age,temperature,lactate,diabetes,pain\nstay of Bed 2,North,20,37,1,no,None")
    expect(beds(page)).to_have_text(["stay of Bed 2"])
    assert len(downloaded_rows(page)) == 1
    assert history(ward, "Bed 2") == before


def test_the_board_keeps_up_with_new_values_a_new_model_and_a_lost_service(page, tmp_path):
    folder = write_model(tmp_path / "ward")
    with serve(folder, "--audit", tmp_path / "audit.db") as server:
        admit(server)
        page.clock.install()
        page.goto(server.url)
        page.get_by_role("button", name="Bed 2").click()
        expect(page.locator("#verdict")).to_contain_text("Score 0.50")
        send(server, "Bed 2", 0.2, 42)
        refresh(page)
        expect(page.locator("#verdict")).to_contain_text("Score 1.75")
        page.get_by_role("link", name="Back").click()
        expect(page.get_by_role("button", name="Bed 2")).to_be_focused()
        expect(beds(page)).to_have_text(["Bed 4", "Bed 2", "Bed 1", "Bed 3"])

        before = server.get("/models").json()
        write_model(folder, thresholds=(0.0, 0.5))
        wait_for(lambda: server.get("/models").json() != before)
        refresh(page)
        row = page.get_by_role("row", name="Bed 3")
        expect(row.locator(".band, .change")).to_have_text(
            ["Risk band 3 of 3 (highest)", "Scored again by the new model"]
        )
        expect(row.locator(".time")).to_contain_text("Old: 6 h ago")
        expect(page.get_by_role("button", name="Bed 2")).to_be_focused()
        assert len(history(server, "Bed 3")) == 2
    page.clock.fast_forward("05:00:00")
    expect(page.locator("#connection")).to_contain_text("did not answer. Nothing on this page has been updated since")
    expect(page.locator("#connection")).to_be_in_viewport(ratio=1)
    expect(page.locator(".outdated .old")).to_have_count(4)
    with serve(folder, "--audit", tmp_path / "audit.db", "--port", server.port):
        refresh(page)
        expect(page.locator("#connection")).to_be_empty()
        expect(page.locator(".outdated")).to_have_count(0)


def test_a_patient_with_timed_observations_is_shown_by_measurement(page, tmp_path):
    summaries = [
        FEATURES[1].model_copy(
            update={"name": f"temperature {take}", "summary": Summary(of="temperature", take=take, hours=hours)}
        )
        for take, hours in [("latest", None), ("most", 24)]
    ]
    observed = Observed(measurements=[FEATURES[1]], layout=Layout(id="stay", at="at"))
    folder = write_model(
        tmp_path / "icu", features=[FEATURES[0], *summaries], weights=[0.03125, 0.25, 0.25], observed=observed
    )
    with serve(folder, "--audit", tmp_path / "audit.db") as server:
        now = datetime.now(UTC)
        readings = [
            {"name": "temperature", "time": (now - timedelta(hours=hours)).isoformat(), "value": value}
            for hours, value in [(5, 40), (1, 38)]
        ]
        stay = {"patient": "a stay", "ward": "ICU", "time": now.isoformat(), "features": {"age": 68}}
        assert server.post("/score", json=stay | {"observations": readings}).json()["score"] == 1.25
        page.goto(server.url)
        page.get_by_role("button", name="a stay").click()
        expect(page.get_by_role("row", name="Temperature 38 °C highest 40 in 24 h")).to_be_visible()
        expect(page.get_by_role("row", name="Temperature 38 °C 37 +1.00")).to_be_visible()
        expect(page.get_by_text("New ones come through the API")).to_be_visible()
        expect(page.locator("#patient-form")).to_be_hidden()


@pytest.fixture
def demo(tmp_path):
    """`sevscore demo`, on a machine whose variables name a real model and store."""
    command = [sys.executable, "-m", "sevscore", "demo", "--port", "0"]
    variables = os.environ | {"SEVSCORE_AUDIT": str(tmp_path / "real.db"), "SEVSCORE_MODELS": "real"}
    log_file = tmp_path / "log"
    with log_file.open("wb") as log, subprocess.Popen(command, stderr=log, env=variables) as process:
        try:
            yield Server(process, log_file)
        finally:
            process.terminate()


def test_the_demo_command_shows_a_board_and_leaves_a_real_store_alone(page, demo, tmp_path):
    page.goto(demo.url)
    expect(beds(page)).to_have_count(14)
    expect(page.locator("#demo")).to_have_text("Synthetic demo, not for patient care.")
    expect(page.locator(".refused")).to_have_count(1)
    expect(page.locator(".old")).to_have_count(2)
    assert not (tmp_path / "real.db").exists()
