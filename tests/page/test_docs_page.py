import socket
import threading
from contextlib import contextmanager
from zipfile import ZipFile

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect

from server import wait_for
from sevscore.service import create_app
from sevscore.service.routes.tabular import XLSX
from sevscore.service.settings import Settings

KEY = "a-key-for-the-docs"


def behind(placement):
    """The service under `/ward`, in one of the ways that it can get there."""
    app = create_app(Settings(api_keys=KEY, root_path="" if placement == "mounted" else "/ward"))
    if placement == "mounted":
        outer = FastAPI()
        outer.mount("/ward", app)
        return outer

    async def stripping(scope, receive, send):
        assert scope["path"].startswith("/ward/")
        await app(scope | {"path": scope["path"].removeprefix("/ward")}, receive, send)

    return stripping if placement == "stripped" else app


@contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/ward/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.mark.parametrize("placement", ["mounted", "stripped", "unstripped"])
def test_a_key_shows_the_models_and_an_excel_answer_downloads(browser, placement):
    with running(behind(placement)) as url, browser.new_context() as context:
        page, requested, errors = context.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{url}docs")
        page.get_by_role("button", name="Authorize", exact=True).click()
        assert "pathogen-a" not in page.content()
        page.locator(".modal-ux input").fill(KEY)
        page.locator(".modal-ux button.authorize").click()
        page.get_by_text("Model pathogen-a").wait_for()

        batch = page.locator(".opblock", has=page.locator('[data-path="/score/batch"]'))
        batch.locator(".opblock-summary-control").click()
        batch.get_by_role("button", name="Try it out").click()
        batch.get_by_role("button", name="Execute").click()
        expect(batch.locator(".live-responses-table")).to_contain_text("distance_to_threshold")
        batch.get_by_label("Request content type").select_option("text/csv")
        batch.get_by_label("Media Type").first.select_option(XLSX)
        expect(batch.locator("textarea.body-param__text")).to_contain_text("bed-12,")
        batch.get_by_role("button", name="Execute").click()
        with page.expect_download() as started:
            batch.get_by_role("link", name="Download file").click()
        assert started.value.suggested_filename == "scored.xlsx"
        with ZipFile(started.value.path()) as workbook:
            assert any(b"bed-12" in workbook.read(part) for part in workbook.namelist())

        assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
        assert all(each.startswith((url, "blob:", "data:")) and KEY not in each for each in [*requested, page.url])
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".modal-ux").get_by_text("Logout").click()
        page.get_by_text("examples are not shown").wait_for()
        assert "pathogen-a" not in page.content()
        assert not errors
