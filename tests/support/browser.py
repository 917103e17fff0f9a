"""Real browsers, and what to ask of the page in either."""

import shutil
import socket
from contextlib import contextmanager

from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

# The models named by the parts that can be seen, and by the menu.
SHOWN = """[
    [...new Set([...document.querySelectorAll('.model-name')].filter((one) => one.offsetParent).map((one) => one.textContent))],
    document.getElementById('model').selectedOptions[0].text,
]"""  # noqa: E501
# Tables and figures that run off to the side.
CUT = """[...document.querySelectorAll('.scroll, .picture, .scroll table')]
    .filter((one) => one.offsetParent)
    .filter((one) => one.scrollWidth > one.clientWidth + 1 || one.getBoundingClientRect().right > innerWidth + 1)
    .map((one) => one.textContent.slice(0, 80) || one.firstChild.alt)"""


def _installed(*names):
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, f"these tests need {names[0]} on the PATH"
    return program


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=_installed("chromium", "chromium-browser", "google-chrome"))


@contextmanager
def firefox(folder):
    """Through Mozilla's own driver: Playwright drives only its own build of Firefox."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = _installed("firefox-esr", "firefox")
    browser = Marionette(port=port, bin=program, headless=True, workspace=str(folder), gecko_log=str(folder / "log"))
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()
