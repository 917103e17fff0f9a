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
# Numbers that begin on one line and end on another.
BROKEN = """(() => {
    const texts = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        if (texts.currentNode.parentElement.closest('code, bdi, script, .tag, a')) continue;
        for (const found of texts.currentNode.data.matchAll(/−?\\d[\\d,.]*(e[−+]\\d+|\\d|%)/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, found.index);
            range.setEnd(texts.currentNode, found.index + found[0].length);
            if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(found[0]);
        }
    }
    return broken;
})()"""


def _installed(*names):
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, f"these tests need {names[0]} on the PATH. `make test` installs it."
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
    # Told which application it is, the driver does not look for that beside the program, which may be a launcher.
    files = {"workspace": str(folder), "gecko_log": str(folder / "log")}
    browser = Marionette(port=port, bin=program, app="fxdesktop", headless=True, **files)
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()
