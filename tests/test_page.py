"""The HTML report in real browsers."""

import io
import re

import pytest
import torch
from marionette_driver import By
from marionette_driver.keys import Keys
from playwright.sync_api import expect
from pypdf import PdfReader

from innerproduct.report.build import build_report
from tests.support import tiny
from tests.support.browser import BROKEN, CUT, SHOWN, chromium, firefox
from tests.support.direct import source_of
from tests.support.project import REPO, Project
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

    def open_with(name="report.html", query="?answers=shown", **options):
        page = browser.new_page(**options)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on(
            "request", lambda one: one.is_navigation_request() or one.url[:5] == "data:" or complaints.append(one.url)
        )
        page.goto((run.site.results / name).as_uri() + query)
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
        assert page.evaluate(BROKEN) == []
        assert page.locator(".stacked td .label:visible msqrt").count() > 0


def test_terms_are_defined_on_focus_and_tables_download(open_report, run):
    page = open_report(reduced_motion="reduce")
    term = page.locator("dfn", has_text="embedding").first
    assert not term.locator(".tip").is_visible()
    term.focus()
    assert term.locator(".tip").is_visible()
    page.locator("summary", has_text="steps/flip.py").first.click()
    assert not (run.site.results / "models/tiny/flip/flips.csv").exists()  # so it comes from the page itself
    with page.expect_download() as download:
        page.get_by_role("link", name="models/tiny/flip/flips.csv").click()
    assert download.value.path().read_bytes() == run.folders["models/tiny/flip"].files["flips.csv"]


def test_a_finding_leads_to_its_code_and_its_numbers(open_report, run):
    page = open_report()
    page.locator("#model").select_option(label="gpt2")
    finding = page.locator(".finding:visible", has=page.get_by_role("link", name="split.py")).first
    with page.expect_download() as download:
        finding.get_by_role("link", name="split.csv").click()
    assert f'"lead",{run.numbers["models"]["gpt2"]["split"]["lead"]}\n' in download.value.path().read_text()
    finding.get_by_role("link", name="split.py").click()
    code = page.locator(":target + pre")
    expect(code).to_be_in_viewport()
    assert code.inner_text().strip() == (REPO / "steps" / "split.py").read_text().strip()


def test_an_answer_is_hidden_until_it_is_asked_for(open_report):
    page = open_report(query="")
    guesses, answers = page.locator(".guess:visible"), page.locator(".guess + .answer > summary:visible")
    assert answers.count() == guesses.count() > 10
    answer = page.locator(".answer", has_text="The running total goes")
    assert "The running total goes" not in page.locator("main").inner_text()
    answer.locator("summary").press("Enter")
    assert "The running total goes" in answer.inner_text() and page.locator(".answer[open]").count() == 1
    page.get_by_label("Show every answer").check()
    page.reload()
    assert page.locator(".answer:not([open])").count() == 0


def test_the_opening_follows_the_model(open_report):
    page = open_report()
    for name, other in (("gpt2", "tiny"), ("tiny", "gpt2")):
        page.locator("#model").select_option(label=name)
        opening = page.locator("main > [data-model]:visible").first.inner_text()
        assert name in opening and other not in opening and page.locator("main").inner_text().index(opening) < 600


@pytest.mark.parametrize("width", [1300, 375])
def test_the_contents_mark_the_place_and_the_menus_are_near(open_report, width):
    page = open_report(viewport={"width": width, "height": 500})
    heading = page.locator("#superposition")
    heading.evaluate("heading => heading.scrollIntoView()")
    mark = page.locator("nav [aria-current]" if width > 1100 else "nav .place")
    expect(mark).to_contain_text("Superposition")
    expect(mark).to_be_in_viewport()

    place = page.evaluate("scrollY")
    heading.click()
    for keys in (["Tab", "Enter"], ["m"]):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#model")).to_be_focused()
        page.keyboard.press("Tab")
        expect(page.locator("#theme")).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator("#superposition + .to-menus")).to_be_focused()
    assert page.evaluate("scrollY") == place


def test_the_map_of_heads_has_a_scale_and_names_its_subject_alone(open_report, run):
    page, split = open_report("embed/heads-gpt2.html"), run.numbers["models"]["gpt2"]["split"]
    most = round(abs(split["largest"][0]["share"]), 2)
    assert [float(end.replace("−", "-")) for end in page.locator(".live .scale").inner_text().split()[:2]] == [
        -most,
        most,
    ]
    assert (
        page.locator(".about")
        .inner_text()
        .startswith("Model: gpt2 · Prompt: The capital of France is · Target: ␣Paris")
    )


def test_softmax_follows_the_temperature(browser, run, tmp_path):
    data = {"tokens": ["a", "<b>"], "scores": [1002, 1000], "rest": [[999, 3]]}
    Project(tmp_path).write("templates/report.md", f"{{% call moving('softmax', {data}) %}}Still{{% endcall %}}")
    page = browser.new_page()
    page.set_content(build_report(run.numbers, {}, run.settings)["embed/softmax.html"].decode())
    for temperature in (0.5, 3, 1):
        page.get_by_label("Temperature").fill(str(temperature))
        chances = (torch.tensor([1002.0, 1000, 999, 999, 999]) / temperature).softmax(0)
        assert page.locator(".result").all_inner_texts() == [f"{p:.1%}" for p in (*chances[:2], chances[2:].sum())]
    page.get_by_label("Temperature").press("Home")
    page.get_by_role("button", name="Sample").click()
    assert page.locator(".result").all_inner_texts() == [">99.9%", "<0.1%", "<0.1%"]
    assert page.locator(".readout").inner_text() == "Ten draws:" + " a" * 10
    page.close()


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
    questions = " ".join(other.locator("#check-yourself ~ .follows summary:visible").all_inner_texts())
    assert "gpt2" in questions and "tiny" not in questions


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
    page = open_report(query="")
    page.locator("#model").select_option(label="llama-3-8b")
    page.evaluate("document.querySelectorAll('.searchable, .evidence').forEach((one) => one.remove())")  # for speed
    printed = "".join("".join(one.extract_text().split()) for one in PdfReader(io.BytesIO(page.pdf())).pages)
    [digest] = run.numbers["models"]["tiny"]["checkpoint"]["weight_hashes"].values()
    assert "28,628" in printed and digest in printed and "Thisblock:weights893.35G" in printed
    assert "Thelastsideofxisusedup" in printed and "Therunningtotalgoes" in printed
    assert page.locator("main details[open]").count() == 0


def test_a_claim_is_found_by_its_value_and_leads_to_its_section(open_report):
    page = open_report()
    page.get_by_role("searchbox").fill("neuron 0.707")
    [row] = page.locator(".searchable tbody tr:visible").all()
    assert "the neuron's output" in row.inner_text() and row.locator("td").nth(3).inner_text() == "0.707"
    assert page.locator(".searchable h4:visible").count() == 1
    page.emulate_media(media="print")
    assert page.locator(".searchable tbody tr:visible").count() == page.locator(".searchable tbody tr").count()
    page.emulate_media(media="screen")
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
    address = (run.site.results / "report.html").as_uri() + "?answers=shown"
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
        assert ask("document.querySelectorAll('.searchable tbody tr:not(.unmatched)').length") == 1


def test_a_shipped_section_presents_a_users_step_only_if_it_has_the_keys(built, tmp_path):
    report = Report(built, tmp_path).without_claims()
    results = report.numbers["models"]["tiny"]
    results |= {"flip": {"square": 77.25}, "near": {"words": 3}, "lens": results["lens"] | {"more": 1}}
    report.numbers["inputs"]["words"] = 3
    for name in ("flip", "near", "lens"):
        Project(tmp_path).write(f"steps/{name}.py", f'"""My {name}."""\n\ndef measure(model, words): ...\n')
    site = report.build()
    shipped, own = site.prose.rsplit("Further experiments", 1)
    assert "My flip." in own and "77.25" in own and "My near." in own and "My lens." not in own
    assert "steps/lens.py" in shipped and "steps/flip.py" not in shipped and "77.25" not in shipped
    assert 'id="reading-the-stream-early"' in site.html


def test_the_controls_of_a_report_that_follows_no_model(open_report, run, llama):
    run.site.command("compare", llama, llama, "--report", "results/short")
    page = open_report("short/report.html", color_scheme="light")
    expect(page.locator("#model")).to_be_hidden()
    page.click("#theme")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
