"""The real command, served on loopback, and a real Chromium."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, Path(__file__).parents[2], "--port", str(port), "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("elsewhere")) as process:
        try:
            _wait_for(port)
            process.port = port
            yield process
        finally:
            process.kill()


def _wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail("the app did not start")


@pytest.fixture(scope="session")
def browser():
    installed = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(installed, None))


@pytest.fixture
def visit(browser, server):
    pages = []

    def open_page(path=""):
        pages.append(page := browser.new_page(viewport={"width": 1280, "height": 1400}))
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(f"http://127.0.0.1:{server.port}/{path}")
        return page

    yield open_page
    for page in pages:
        expect(page.get_by_test_id("stException")).to_have_count(0)
        page.close()
