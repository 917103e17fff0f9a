"""The default config, on real weights: its numbers, its sentences, and its pages."""

import io
import json
import re

import pytest
from pypdf import PdfReader

from tests.support.browser import BROKEN, CUT, SHOWN, chromium
from tests.support.findings import numbers_without_a_table
from tests.support.project import DATA, REPO, Project, assert_contains

pytestmark = pytest.mark.real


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
    [stated] = re.findall(r"Claims: (\d+) reproduced, 0 differ, (\d+) not run", (REPO / "README.md").read_text())
    reproduced, not_run = map(int, stated)
    lfm2 = numbers["models"]["lfm2.5-230m"]
    waiting = {claim["reason"] for claim in numbers["claims"] if claim["verdict"] == "not run"}
    if lfm2["status"] == "measured":
        assert numbers["tally"] == {"reproduced": reproduced + not_run, "differs": 0, "not run": 0}
    else:
        assert numbers["tally"] == {"reproduced": reproduced, "differs": 0, "not run": not_run}
        assert waiting == {"the weights of lfm2.5-230m could not be fetched"}
        assert lfm2["source"]["reason"] in default.outcome.stderr
        assert default.prose.index("lfm2.5-230m could not be fetched") < default.prose.index("How could a program tell")
        assert default.prose.index(lfm2["source"]["reason"]) > default.prose.rindex("Provenance")
    assert default.outcome.stderr.splitlines()[-1].startswith(f"Claims: {numbers['tally']['reproduced']} reproduced")
    assert not (default.folder / "models.lock").exists()


def test_sentences_follow_the_numbers(default):
    prose = default.prose
    assert "In smollm2, the target does not win. It has 9.4% against 26.2% for ␣the" in prose
    assert "In smollm2-instruct, the target comes first" in prose
    assert "its probability does not fall in 19 of 60." in prose
    assert "In gpt2, the cosines do not separate the senses, and removing the mean does not help" in prose
    assert "48 matrices are stored [in, out]" in prose and "3,072 outputs is one such dot product" in prose
    assert "attention is 7.1% of one attention block. It is 6.7% of the whole model" in prose
    nicknames = default.numbers["models"]["smollm2-instruct"]["nicknames"]["nicknames"]
    judged = {one["nickname"]: (one["place"], one["finding"]) for one in nicknames}
    assert judged[" Tom"] == (19, "holds") and judged[" Liz"][1] == "too close to call"
    assert 0.42 < default.numbers["models"]["smollm2-instruct"]["pairs"]["baseline"]["mean"] < 0.47


def test_the_files(default):
    assert len(default.html.encode()) < 4e6
    assert not re.search(r'(src|srcset|<link[^>]*href)="(?!data:)', default.html)
    assert str(default.folder) not in (default.results / "numbers.json").read_text()
    for name in ("models/gpt2/flip/flips.csv", "models/gpt2/flip/flips.svg", "foundations/cosines/histograms.svg"):
        assert (default.results / name).stat().st_size > 500
    pdf = PdfReader(default.results / "report.pdf")
    assert len(pdf.pages) <= 45
    bookmarks = [entry.title for entry in pdf.outline if not isinstance(entry, list)]
    assert bookmarks[0].endswith("Overview") and bookmarks[-1].endswith("Provenance")
    assert "Contents" in pdf.pages[1].extract_text() and pdf.pages[4].extract_text().endswith("5")
    [glossary] = [entry for entry in pdf.outline if not isinstance(entry, list) and entry.title.endswith("Glossary")]
    assert len(pdf.pages) - pdf.get_destination_page_number(glossary) <= len(pdf.pages) / 5


def test_every_number_in_a_finding_is_in_a_table_that_it_links_to(default):
    missing, checked = numbers_without_a_table(default.results, default.numbers["models"])
    assert missing == [] and checked > 100


def test_the_page_says_how_to_run_it_again(default):
    [command] = re.findall(r"innerproduct (run --configfile [\w/.]+yaml)", default.html)
    before = default.outputs()
    default.command(*command.split())
    assert default.outputs() == before


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, default):
    page = browser.new_page()
    page.goto((default.results / "report.html").as_uri())
    yield page
    page.close()


def test_a_models_claims_are_found_by_its_name_and_lead_to_its_numbers(page, default):
    claims = [claim for claim in default.numbers["claims"] if claim["model"] == "gpt2"]
    page.get_by_role("searchbox").fill("GPT-2")
    rows = page.locator(".searchable tbody tr:visible")
    assert rows.count() == len(claims) >= 16
    rows.filter(has_text="3.337").get_by_role("link").click()
    assert page.evaluate(SHOWN) == [["gpt2"], "gpt2"]
    assert re.search(r"3\.34|3\.337", page.locator(":target ~ .answer[open]").first.inner_text())


def test_nothing_is_cut_on_a_phone_or_on_paper(page):
    page.get_by_label("Show every answer").check()
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_selector(".stacked")
    assert page.evaluate(CUT) == [] and page.evaluate(BROKEN) == []
    page.set_viewport_size({"width": 680, "height": 700})  # A4, less its margins
    page.emulate_media(media="print")
    assert page.evaluate(CUT) == []


def test_no_label_is_left_alone_at_the_foot_of_a_page(page):
    page.evaluate("document.querySelectorAll('.evidence').forEach((code) => code.remove())")  # for speed
    labels = "main :is(h2, h3, h4, .caption, .model-name, .note-title, summary, thead tr)"
    page.evaluate(f"document.querySelectorAll('{labels}').forEach((label) => (label.cells?.[0] ?? label).append('¤'))")
    sheets = [sheet.extract_text().strip() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    assert "".join(sheets).count("¤") > 200
    assert [lowest for sheet in sheets if "¤" in (lowest := sheet.rpartition("\n")[2])] == []
