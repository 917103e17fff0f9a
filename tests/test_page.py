"""The HTML report in real browsers."""

import io
import re

import pytest
from marionette_driver import By
from marionette_driver.keys import Keys
from pypdf import PdfReader

from tests.support import tiny
from tests.support.browser import CUT, SHOWN, chromium, firefox
from tests.support.direct import source_of
from tests.support.report import Report


@pytest.fixture(scope="module")
def run(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    report = Report(built, folder).measure("gpt2", source_of(tiny.save(folder / "gpt2", tiny.module("gpt2"))))
    report.measure("llama-3-8b", source_of(architecture="Meta-Llama-3-8B"))
    report.site = report.build()
    return report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_report(browser, run):
    complaints, pages = [], []

    def open_with(name="report.html", **options):
        page = browser.new_page(**options)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "request", lambda one: one.is_navigation_request() or one.url[:5] == "data:" or complaints.append(one.url)
        )
        page.goto((run.site.results / name).as_uri())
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


def test_w_turns_round_x(open_report, run):
    page = open_report()
    figure, stored = live(page, "readings"), run.numbers["foundations"]["readings"]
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


def test_a_layer_by_rows_and_by_columns(open_report, run):
    figure, stored = live(open_report(), "layer"), run.numbers["foundations"]["layer"]
    for way, steps in (("by rows", 4), ("by columns", 5)):
        figure.get_by_label("Read").select_option(label=way)
        assert values(figure.locator(".result")) != pytest.approx(stored["by_rows"])
        for _ in range(steps - 1):
            figure.get_by_role("button", name="Next").press("Enter")
        assert values(figure.locator(".result")) == pytest.approx(stored["by_rows"])


def test_the_shapes_figure_follows_the_page_and_never_leads_it(open_report, run):
    page = open_report()
    figure = live(page, "shapes")
    page.locator("#model").select_option(label="gpt2")
    assert "c_attn" in figure.inner_text()
    figure.get_by_label("Model", exact=True).select_option(label="llama-3-8b")
    assert page.evaluate(SHOWN) == [["gpt2"], "gpt2"]
    figure.get_by_label("B", exact=True).select_option(label="8")
    figure.get_by_label("T", exact=True).select_option(label="128")
    cases = run.numbers["models"]["llama-3-8b"]["shapes"]["cases"]
    [case] = [one for one in cases if (one["batch"], one["tokens"]) == (8, 128)]
    for operation in case["blocks"][0]["operations"]:
        assert f"{operation['flops']:,} FLOPs" in figure.locator(".readout").inner_text()
        assert str(operation["output"]) in figure.locator("tr.lit").inner_text()
        figure.get_by_role("button", name="Next").press("Enter")


def test_cosines_resample(open_report, run):
    figure = live(open_report(), "cosines")
    for case in run.numbers["foundations"]["cosines"]["cases"]:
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
    assert page.locator('[data-figure="readings"] img').is_visible() != scripts
    if scripts:
        page.locator("#model").select_option(label="gpt2")
        assert page.evaluate(CUT) == [] and page.locator(".stacked").count() > 3


def test_terms_are_defined_on_focus_and_tables_download(open_report, run):
    page = open_report(reduced_motion="reduce")
    term = page.locator("dfn", has_text="embedding").first
    assert not term.locator(".tip").is_visible()
    term.focus()
    assert term.locator(".tip").is_visible()
    page.locator("summary", has_text="steps/flip.py").first.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="models/tiny/flip/flips.csv").click()
    assert download.value.path().read_bytes() == run.folders["models/tiny/flip"].files["flips.csv"]


def test_choices_survive_back_a_reload_and_a_shared_link(open_report, run):
    page, chosen = open_report(), [["gpt2"], "gpt2"]
    assert page.evaluate(SHOWN) == [["tiny"], "tiny"]
    page.locator("#model").select_option(label="gpt2")
    page.locator("#theme").click()
    live(page, "layer").get_by_label("Read").select_option(label="by columns")
    page.get_by_role("link", name="Check yourself").click()
    address = page.url
    for leave_and_return in (lambda: (page.goto("about:blank"), page.go_back()), page.reload):
        leave_and_return()
        assert page.evaluate(SHOWN) == chosen and page.locator("html").get_attribute("data-theme") == "dark"
        by_columns = live(page, "layer").get_by_label("Read").input_value() == "1"
        assert by_columns == ("times column" in live(page, "layer").inner_text())
    other = open_report()
    other.goto(address)
    assert other.evaluate(SHOWN) == chosen
    questions = " ".join(other.locator("#check-yourself + .follows summary:visible").all_inner_texts())
    assert "gpt2" in questions and "tiny" not in questions and "What shape is x @ w1?" in questions


def test_w_turns_under_a_finger(open_report, run):
    page = open_report(viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True)
    plane = live(page, "readings").locator("svg")
    plane.scroll_into_view_if_needed()
    box, touch = plane.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    # Straight up from the tip of w, which a browser takes for scrolling unless it is told not to.
    for kind, lift in (("touchStart", 20), *(("touchMove", lift) for lift in range(30, 101, 10))):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x + 57, "y": y - lift}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert int(live(page, "readings").get_by_label("Direction").input_value()) == pytest.approx(60, abs=2)


def test_print_has_folded_parts_and_whole_values(open_report, run):
    page = open_report()
    page.locator("#model").select_option(label="llama-3-8b")
    page.evaluate("document.querySelectorAll('.searchable, .evidence').forEach((one) => one.remove())")  # for speed
    printed = "".join("".join(one.extract_text().split()) for one in PdfReader(io.BytesIO(page.pdf())).pages)
    [digest] = run.numbers["models"]["tiny"]["checkpoint"]["weight_hashes"].values()
    assert "28,628" in printed and digest in printed and "Thisblock:weights893.35G" in printed
    assert "Oneforeachweight:128,256×4,096" in printed
    assert page.locator("main details[open]").count() == 0


def test_a_claim_is_found_by_its_value_and_leads_to_its_section(open_report):
    page = open_report()
    page.get_by_role("searchbox").fill("neuron 0.707")
    [row] = page.locator(".searchable tbody tr:visible").all()
    assert "the neuron's output" in row.inner_text() and row.locator("td").nth(3).inner_text() == "0.707"
    assert page.locator(".searchable h4:visible").count() == 1
    row.get_by_role("link").click()
    assert page.url.endswith("#a-neuron")


def test_the_first_tab_offers_to_skip_the_contents(open_report):
    page = open_report()
    page.keyboard.press("Tab")
    assert page.locator(".skip").bounding_box()["y"] >= 0
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("Boolean(document.activeElement.closest('main'))")


def test_each_moving_figure_works_alone(open_report, run):
    files = sorted((run.site.results / "embed").iterdir())
    assert {"readings", "layer", "shapes", "cosines"} <= {file.stem for file in files}
    for file in files:
        page = open_report(f"embed/{file.name}")
        assert page.locator(".live:visible").count() == 1 and file.stat().st_size < 200_000


def test_the_same_in_firefox(run, tmp_path):
    address = (run.site.results / "report.html").as_uri()
    with firefox(tmp_path) as page:

        def ask(expression):
            return page.execute_script(f"return {expression}", sandbox=None)

        page.set_window_rect(width=500, height=800)  # the narrowest that it allows
        page.navigate(address)
        page.actions.sequence("key", "keys").send_keys(Keys.TAB).perform()
        assert ask("document.activeElement.className") == "skip"
        page.find_element(By.CSS_SELECTOR, '#model [value="1"]').click()
        page.find_element(By.ID, "theme").click()
        theme = ask("document.documentElement.dataset.theme")
        for leave_and_return in (lambda: (page.navigate("about:blank"), page.go_back()), page.refresh):
            leave_and_return()
            assert ask(SHOWN) == [["gpt2"], "gpt2"] and ask("document.documentElement.dataset.theme") == theme
        page.find_element(By.CSS_SELECTOR, '[data-figure="shapes"] [aria-label="Model"] [value="2"]').click()
        assert ask(SHOWN) == [["gpt2"], "gpt2"] and ask(CUT) == []

        plane = page.find_element(By.CSS_SELECTOR, '[data-figure="readings"] svg')
        page.execute_script("arguments[0].scrollIntoView({block: 'center'})", [plane])
        finger = page.actions.sequence("pointer", "finger", {"pointerType": "touch"})
        finger.pointer_move(57, -20, origin=plane).pointer_down().pointer_move(57, -100, origin=plane)
        finger.pointer_up().perform()
        assert int(ask("document.querySelector('[aria-label=Direction]').value")) == pytest.approx(60, abs=2)

        page.find_element(By.CSS_SELECTOR, "[type=search]").send_keys("neuron 0.707")
        assert ask("document.querySelectorAll('.searchable tbody tr:not([hidden])').length") == 1
