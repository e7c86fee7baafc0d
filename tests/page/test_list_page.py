"""A list that is dropped on the page, in Chromium against a real server."""

import codecs
import re
import shutil
import subprocess

import openpyxl
import pytest
from playwright.sync_api import expect
from ward import (
    BY_SCORE,
    MARKUP,
    PHONE,
    WARD,
    assert_accessible,
    beds,
    download,
    downloaded_rows,
    drop,
    long_list,
    open_list,
    write_list,
)


def test_a_list_is_ordered_and_downloads_in_that_order_with_its_row_numbers(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / "ward.csv"))
    expect(beds(page)).to_have_text(BY_SCORE)
    expect(page.locator(".tally > *")).to_have_text(
        ["6 patients", "⚠ 1 cannot be scored", "1 in band 3", "3 in band 2", "1 in band 1"]
    )
    expect(page.locator(".refused")).to_contain_text("Lactate must be a number from 0 to 30")
    expect(page.get_by_role("row", name="Bed 1")).to_contain_text("José Núñez · row 2Risk band 2 of 30.75")
    rows = downloaded_rows(page)
    assert [(row["row"], row["bed"]) for row in rows] == [*zip("564273", ["4", "5", MARKUP, *"162"], strict=True)]
    assert (rows[0]["score"], rows[3]["score"], rows[3]["name"]) == ("", "0.75", "José Núñez")
    assert download(page, "CSV").read_bytes().startswith(codecs.BOM_UTF8 + b"row,")

    page.locator("#list-order").select_option("closeness")
    expect(beds(page)).to_have_text(["Bed 4", MARKUP, "Bed 1", "Bed 2", "Bed 6", "Bed 5"])
    with download(page, "Excel").open("rb") as file:
        assert [row[0] for row in openpyxl.load_workbook(file).active.values] == ["row", 5, 4, 2, 3, 7, 6]

    page.route("**/score/batch?*", lambda route: route.abort())
    page.get_by_role("button", name="Download as CSV").click()
    expect(page.locator("#download-error")).to_contain_text("Cannot download. The service did not answer.")
    expect(beds(page)).to_have_count(6)


def test_a_row_opens_its_patient_and_back_returns_to_it(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / "ward.csv"))
    page.get_by_role("row", name="Bed 1").locator(".score").click()
    expect(page.locator("#headline")).to_contain_text("Bed 1")
    expect(page.locator("#verdict")).to_contain_text("Score 0.75")
    expect(page.get_by_label("Temperature")).to_have_value("38")
    page.get_by_label("Temperature").fill("40")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Score 1.25")
    expect(page.locator("#headline")).to_contain_text("With your changes")
    page.go_back()
    expect(page.get_by_role("button", name="Bed 1")).to_be_focused()

    # An unreadable lactate must not become a missing one, which the model would score.
    page.get_by_role("button", name="Bed 4").press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Cannot score. Lactate must be")
    page.get_by_role("button", name="Score").click()
    expect(page.get_by_label("Lactate")).to_have_attribute("aria-invalid", "true")
    page.get_by_role("link", name="One patient").click()
    expect(page.get_by_label("Temperature")).to_have_value("")


def test_a_sheet_is_picked_on_the_page(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / "ward.xlsx", sheets=["Day, early", "Night"]))
    page.get_by_label("Sheet").select_option("Night")
    expect(beds(page)).to_have_count(5)
    page.get_by_label("Sheet").select_option("Day, early")
    expect(beds(page)).to_have_text(BY_SCORE)


def test_a_column_is_matched_or_declared_absent_for_one_file(page, server, tmp_path):
    header = ["bed", "name", "age", "Fieber, =oral (°F)", "q7", "diabetes", "pain"]
    rows = [[*row[:3], round(row[3] * 1.8 + 32, 1), *row[4:]] for row in WARD[1:]]
    file = write_list(tmp_path / "ward.csv", [header, *rows])
    page.goto(server.url)
    for lactate in ["The column “q7”", "Not measured for any of them"]:
        open_list(page, file)
        form = page.locator("#list form")
        expect(form.get_by_label("Temperature")).not_to_contain_text("Not measured")
        form.get_by_label("Temperature").select_option(label=f"The column “{header[3]}”")
        form.get_by_label("Lactate").select_option(label=lactate)
        page.get_by_role("button", name="Score the list").click()
        expect(page.get_by_role("row", name="Bed 1").locator(".score b")).to_have_text("0.75")
        expect(page.locator("#list-status")).to_contain_text("converted from °F")
        expect(page.locator("#list tbody")).not_to_contain_text("converted")
    expect(page.locator("#list-status")).to_contain_text("scored without Lactate")
    assert "lactate is missing" in downloaded_rows(page)[0]["warnings"]

    drop(page, "Bett,Alter\n1,50")
    expect(page.locator("#list select")).to_have_count(5)
    expect(beds(page)).to_have_count(0)


def test_each_printed_page_has_its_patients_bands_time_and_version(page, server, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    page.goto(server.url)
    open_list(page, long_list(tmp_path / "ward.csv", 300))
    expect(beds(page)).to_have_count(300)
    pdf = page.pdf(prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    assert sorted(map(int, re.findall(r"Bed (\d+)", text))) == [*range(1, 301)]
    assert text.count("Not known: Lactate.") == 300
    version = server.get("/models/ward").json()["version"]
    for sheet in filter(lambda sheet: "Bed " in sheet, text.split("\f")):
        assert re.search(rf"300 patients at \d+ \w+ \d{{4}}, \d\d:\d\d\. ward, version {version}", sheet)
        assert len(re.findall(r"Risk band \d of 3", sheet)) == sheet.count("Bed ")


def test_a_long_list_is_whole_but_lays_out_only_what_is_near_the_view(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, long_list(tmp_path / "ward.csv", 2000))
    expect(page.locator(".tally")).to_contain_text("2,000 patients")
    assert page.evaluate("document.querySelectorAll('.round tbody tr').length") == 2000
    laid_out = (
        "[...document.querySelectorAll('tbody .who')].filter(e => e.checkVisibility({contentVisibilityAuto: true}))"
    )
    assert 10 < page.evaluate(f"{laid_out}.length") < 200


def test_a_list_is_accessible_on_a_laptop_and_a_phone(page, server, tmp_path):
    page.goto(server.url)
    open_list(page, write_list(tmp_path / "ward.csv"))
    expect(beds(page)).to_have_count(6)
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert_accessible(page)
    page.get_by_role("button", name="Bed 5").click()
    page.get_by_role("table", name="Chance of each outcome").scroll_into_view_if_needed()
    expect(page.get_by_role("heading", name="Bed 5")).to_be_in_viewport(ratio=1)
