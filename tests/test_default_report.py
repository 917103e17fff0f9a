"""The default config, on real weights: its numbers, its sentences, and its pages."""

import json
import re

import pytest
from pypdf import PdfReader

from tests.support.browser import CUT, chromium
from tests.support.project import DATA, Project, assert_contains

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
    assert numbers["tally"]["differs"] == 0 and numbers["tally"]["reproduced"] >= 117
    lfm2 = numbers["models"]["lfm2.5-230m"]
    waiting = {claim["reason"] for claim in numbers["claims"] if claim["verdict"] == "not run"}
    if lfm2["status"] == "measured":
        assert not waiting
    else:
        assert waiting == {"the weights of lfm2.5-230m could not be fetched"}
        assert lfm2["source"]["reason"] in default.outcome.stderr
        assert "lfm2.5-230m could not be fetched" in default.prose[:3000]
        assert default.prose.index(lfm2["source"]["reason"]) > default.prose.rindex("Provenance")
    assert default.outcome.stderr.splitlines()[-1].startswith(f"Claims: {numbers['tally']['reproduced']} reproduced")
    assert not (default.folder / "models.lock").exists()


def test_sentences_follow_the_numbers(default):
    prose = default.prose
    assert "In smollm2, the target does not win. It has 9.4% against 26.2% for ␣the" in prose
    assert "In smollm2-instruct, the target comes first" in prose
    assert "its probability does not fall in 19 of 60." in prose
    assert "In gpt2, the cosines do not separate the senses, with or without the mean" in prose
    assert "48 matrices are stored [in, out]" in prose and "3,072 outputs is one column's dot product" in prose
    assert "attention is 7.1% of one attention block, and 6.7% of the whole model" in prose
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
    bookmarks = [entry.title for entry in pdf.outline if not isinstance(entry, list)]
    assert bookmarks[0].endswith("Overview") and bookmarks[-1].endswith("Provenance")
    assert "Contents" in pdf.pages[1].extract_text() and pdf.pages[4].extract_text().endswith("5")
    [glossary] = [entry for entry in pdf.outline if not isinstance(entry, list) and entry.title.endswith("Glossary")]
    assert len(pdf.pages) - pdf.get_destination_page_number(glossary) <= len(pdf.pages) / 5


def test_nothing_is_cut_on_a_phone_or_on_paper(default):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.goto((default.results / "report.html").as_uri())
        assert page.evaluate(CUT) == []
        page.set_viewport_size({"width": 680, "height": 700})  # A4, less its margins
        page.emulate_media(media="print")
        assert page.evaluate(CUT) == []
