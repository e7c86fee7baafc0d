"""The patients of the page's tests, and what a user does with them."""

import csv
from datetime import UTC, datetime, timedelta

import openpyxl
from axe_playwright_python.sync_playwright import Axe

from handmade import PATIENT

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 640}
WARD = [
    ["bed", "name", "age", "temperature", "lactate", "diabetes", "pain"],
    ["1", "José Núñez", 68, 38, 1.5, "no", "Mild"],
    ["2", "", 36, 37, 1.5, "no", "None"],
    [MARKUP, "", 72, 38, "", "no", "Mild"],
    ["4", "", 68, 38, "high", "no", "Mild"],
    ["5", "", 90, 40, 6, "yes", "Severe"],
    ["6", "", 64, 37, 1.5, "no", "None"],
]
BY_SCORE = ["Bed 4", "Bed 5", MARKUP, "Bed 1", "Bed 6", "Bed 2"]
# Each bed's temperatures, by the hours since they were taken. At 38 °C the score is 0.75, and a degree adds 0.25.
COURSES = {
    "Bed 1": {3: 41.5, 0.5: 41},
    "Bed 2": {3: 34, 0.5: 37},
    "Bed 3": {9: 38, 6.5: 38.8},
    "Bed 4": {3: 38, 0.5: 100},
}


def send(server, bed, hours_ago, temperature, ward="North"):
    time = (datetime.now(UTC) - timedelta(hours=hours_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")
    stay = {"id": bed, "patient": f"stay of {bed}", "ward": ward, "time": time}
    return server.post("/score", json=stay | {"features": PATIENT | {"temperature": temperature}})


def admit(server):
    for bed, course in COURSES.items():
        for hours_ago, temperature in course.items():
            assert send(server, bed, hours_ago, temperature).status_code == (422 if temperature == 100 else 200)


def write_list(path, rows=WARD, sheets=("Sheet",)):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.remove(book.active)
        # Each further sheet has one patient fewer.
        for fewer, name in enumerate(sheets):
            sheet = book.create_sheet(name)
            for row in rows[: len(rows) - fewer]:
                sheet.append(row)
        book.save(path)
    else:
        path.write_text("\n".join(";".join(map(str, row)) for row in rows), encoding="utf-8")
    return path


def long_list(path, count):
    rows = [[bed, f"Name {bed}", 20 + bed % 70, 35 + bed % 6, "", "no", "Mild"] for bed in range(1, count + 1)]
    return write_list(path, [WARD[0], *rows])


def score_patient(page, temperature="38"):
    page.get_by_label("Age (years)").fill("68")
    page.get_by_label("Temperature").fill(temperature)
    page.get_by_label("Diabetes").select_option(label="no")
    page.get_by_label("Pain").select_option(label="Mild")
    page.get_by_role("button", name="Score", exact=True).click()


def open_list(page, file):
    page.get_by_role("link", name="Score a list").click()
    page.get_by_label("Drop a CSV").set_input_files(file)


def drop(page, text):
    script = "text => { const t = new DataTransfer(); t.items.add(new File([text], 'dropped.csv')); return t; }"
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, text)})


def download(page, form):
    with page.expect_download() as started:
        page.get_by_role("button", name=f"Download as {form}").click()
    return started.value.path()


def downloaded_rows(page):
    return [*csv.DictReader(download(page, "CSV").read_text(encoding="utf-8-sig").splitlines())]


def beds(page):
    return page.locator(".round:visible tbody .who button")


def field(page, label):
    return page.locator(".field", has=page.get_by_label(label))


def refresh(page):
    """Let the page's own timer run out. The test must have installed the page's clock."""
    page.clock.fast_forward(10_000)


def assert_accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    cut_off = "[...document.querySelectorAll('td, th, .field')].filter(e => e.scrollWidth > e.clientWidth + 1)"
    assert page.evaluate(f"{cut_off}.filter(e => !e.closest('thead')).map(e => e.textContent)") == []
