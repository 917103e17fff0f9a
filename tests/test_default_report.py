"""The default config, on real weights: its numbers, its sentences, and its pages in a real browser."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from tests.support.project import DATA, Project, assert_contains


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("default"))
    project.outcome = project.run()
    return project


def test_real_models_give_the_reference_numbers(default, tmp_path):
    project = default.copy_to(tmp_path / "reference")
    project.run("--configfile", DATA / "real-models.yaml")
    assert_contains(project.numbers, json.loads((DATA / "real-models.json").read_text()))
    assert project.numbers["comparisons"] == []


def test_no_claim_differs_and_only_those_about_absent_weights_are_not_run(default):
    numbers = default.numbers
    assert numbers["tally"]["differs"] == 0 and numbers["tally"]["reproduced"] >= 117
    lfm2 = numbers["models"]["lfm2.5-230m"]
    waiting = {claim["reason"] for claim in numbers["claims"] if claim["verdict"] == "not run"}
    if lfm2["status"] == "measured":
        assert not waiting
    else:
        assert waiting == {"the weights of lfm2.5-230m could not be fetched"}
        assert lfm2["source"]["reason"] in default.outcome.stderr and lfm2["source"]["reason"] in default.prose[:3000]
    assert default.outcome.stderr.splitlines()[-1].startswith(f"Claims: {numbers['tally']['reproduced']} reproduced")
    assert not (default.folder / "models.lock").exists()


def test_sentences_follow_the_numbers(default):
    prose = default.prose
    assert "the target does not win. It has 9.4% against 26.2% for ␣the in smollm2;" in prose
    assert re.search(r"do not lower the target's probability: [^.]*19 of 60 in smollm2\.", prose)
    assert "In gpt2, the cosines do not separate the two senses, with or without the mean" in prose
    assert "stored [in, out], and checked as x @ W, plus any bias: 48 in gpt2." in prose
    assert re.search(r"smollm2-instruct, the target comes first", prose)
    assert not re.search(r"smollm2[^.]*, every flip lowers", prose)
    assert 0.42 < default.numbers["models"]["smollm2-instruct"]["pairs"]["baseline"]["mean"] < 0.47


def test_the_files(default):
    assert len(default.html.encode()) < 3e6
    assert not re.search(r'(src|srcset|<link[^>]*href)="(?!data:)', default.html)
    assert str(default.folder) not in (default.results / "numbers.json").read_text()
    for name in ("models/gpt2/flip/flips.csv", "models/gpt2/flip/flips.svg", "foundations/cosines/histograms.svg"):
        assert (default.results / name).stat().st_size > 500
    pdf = PdfReader(default.results / "report.pdf")
    bookmarks = [entry.title for entry in pdf.outline if not isinstance(entry, list)]
    assert bookmarks[0].endswith("Overview") and bookmarks[-1].endswith("Provenance")
    assert "Contents" in pdf.pages[1].extract_text() and pdf.pages[4].extract_text().endswith("5")


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        assert not os.environ.get("INNERPRODUCT_REQUIRE_BROWSER"), "Chromium is required, and is not installed"
        pytest.skip("there is no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser, default):
    complaints, pages = [], []

    def open_with(**options):
        page = browser.new_page(**options)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "request", lambda one: one.is_navigation_request() or one.url[:5] == "data:" or complaints.append(one.url)
        )
        page.goto((default.results / "report.html").as_uri())
        pages.append(page)
        return page

    yield open_with
    for page in pages:
        page.close()
    assert complaints == []


def live(page, name):
    return page.locator(f'[data-figure="{name}"] .live')


def values(locator):
    return [float(text.replace("−", "-")) for text in locator.all_inner_texts() if text]


def test_w_turns_round_x(open_report, default):
    page = open_report()
    figure, stored = live(page, "readings"), default.numbers["foundations"]["readings"]
    results = figure.locator(".result")
    assert values(results) == [round(stored["by_products"], 3)] * 3
    figure.get_by_label("Length").press("End")
    assert values(results) == [round(stored["doubled"]["by_products"], 3)] * 3
    figure.locator("svg").scroll_into_view_if_needed()
    box = figure.locator("svg").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 5, box["y"] + box["height"] / 2)
    page.mouse.up()
    assert values(results) == pytest.approx([-3 * stored["x"][0]] * 3, abs=0.05)
    dragged = results.first.inner_text()
    figure.get_by_role("button", name="Play").press("Enter")
    page.wait_for_function("before => document.querySelector('.readout .result').textContent !== before", arg=dragged)
    figure.get_by_role("button", name="Pause").press("Enter")
    paused = values(results)
    page.wait_for_timeout(100)
    assert values(results) == paused


def test_a_layer_by_rows_and_by_columns(open_report, default):
    figure, stored = live(open_report(), "layer"), default.numbers["foundations"]["layer"]
    for way, steps in (("by rows", 4), ("by columns", 5)):
        figure.get_by_label("Read").select_option(label=way)
        assert values(figure.locator(".result")) != pytest.approx(stored["by_rows"])
        for _ in range(steps - 1):
            figure.get_by_role("button", name="Next").press("Enter")
        assert values(figure.locator(".result")) == pytest.approx(stored["by_rows"])


def test_shapes_and_the_switcher(open_report, default):
    page = open_report()
    figure = live(page, "shapes")
    page.locator("#model").select_option(label="gpt2")
    assert set(page.locator(".model-name:visible").all_inner_texts()) == {"gpt2"}
    figure.get_by_label("Model", exact=True).select_option(label="llama-3-8b")
    assert set(page.locator(".model-name:visible").all_inner_texts()) == {"llama-3-8b"}
    figure.get_by_label("B", exact=True).select_option(label="8")
    figure.get_by_label("T", exact=True).select_option(label="128")
    cases = default.numbers["models"]["llama-3-8b"]["shapes"]["cases"]
    [case] = [one for one in cases if (one["batch"], one["tokens"]) == (8, 128)]
    for operation in case["blocks"][0]["operations"]:
        assert f"{operation['flops']:,} FLOPs" in figure.locator(".readout").inner_text()
        assert str(operation["output"]) in figure.locator("tr.lit").inner_text()
        figure.get_by_role("button", name="Next").press("Enter")


def test_cosines_resample(open_report, default):
    figure = live(open_report(), "cosines")
    for case in default.numbers["foundations"]["cosines"]["cases"]:
        figure.get_by_label("d", exact=True).select_option(label=str(case["d"]))
        assert f"the spread is {case['std']:.4f}" in figure.inner_text()
    figure.get_by_role("button", name="Resample").press("Enter")
    spread = re.search(r"A new sample at d = 4096: the spread is ([\d.]+\d)", figure.inner_text())
    assert float(spread[1]) == pytest.approx(1 / 64, rel=0.35)


@pytest.mark.parametrize("scripts", [True, False])
def test_a_phone_never_scrolls_sideways(open_report, scripts):
    page = open_report(viewport={"width": 375, "height": 700}, java_script_enabled=scripts, color_scheme="dark")
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator(".moving img:visible").count() == (0 if scripts else 3)


def test_terms_are_defined_on_focus_and_tables_download(open_report, default):
    page = open_report(reduced_motion="reduce")
    term = page.locator("dfn", has_text="embedding").first
    assert not term.locator(".tip").is_visible()
    term.focus()
    assert term.locator(".tip").is_visible()
    page.locator("summary", has_text="steps/flip.py").first.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="models/gpt2/flip/flips.csv").click()
    assert download.value.path().read_bytes() == (default.results / "models/gpt2/flip/flips.csv").read_bytes()
