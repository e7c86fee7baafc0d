"""A round in Firefox. Playwright drives only its own build of that, so these tests use Mozilla's Marionette."""

import gc
import shutil
import socket

import pytest
from ward import BY_SCORE, admit, write_list

from server import serve, wait_for

# Marionette leaves its sockets for the garbage collector to close.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    browser = marionette.Marionette(bin=program, port=port, headless=True, gecko_log=str(tmp_path / "firefox.log"))
    try:
        browser.start_session()
        browser.set_window_rect(width=1366, height=700)
        browser.timeout.implicit = 30
        yield browser
    finally:
        browser.cleanup()
        gc.collect()


def test_a_round_in_firefox(firefox, model_folder, tmp_path):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.innerText)"
        return firefox.execute_script(script, [selector])

    def verdict_says(words):
        wait_for(lambda: words in find("#verdict").text)
        box = firefox.execute_script("return document.getElementById('verdict').getBoundingClientRect().toJSON()")
        assert 0 <= box["top"] < box["bottom"] < 300

    with serve(model_folder, "--audit", tmp_path / "audit.db") as server:
        admit(server)
        firefox.navigate(server.url)
        wait_for(lambda: texts("#board .who button") == ["Bed 4", "Bed 1", "Bed 3", "Bed 2"])
        assert texts(".old .who button") == ["Bed 3"]
        find("#board-order [value=rise]").click()
        assert texts("#board .who button") == ["Bed 4", "Bed 2", "Bed 3", "Bed 1"]
        find("#board tbody tr:nth-child(2) button").click()
        verdict_says("Score 0.50")
        wait_for(lambda: texts("#history th + td") == ["0.50", "−0.25"])
        find("#feature-1").send_keys("9")
        find("#patient-form .primary").click()
        verdict_says("Cannot score")

        find("#show-list").click()
        find("#file").send_keys(str(write_list(tmp_path / "ward.xlsx")))
        wait_for(lambda: texts("#list .who button") == BY_SCORE)
        find("#list tbody tr:nth-child(4) button").click()
        verdict_says("Score 0.75")
    find("#patient-form .primary").click()
    verdict_says("The service did not answer")
