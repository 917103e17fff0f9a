"""Users' text stays text, in every output."""

import csv
import io
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from innerproduct.base.tables import to_csv
from innerproduct.report import filters
from innerproduct.report.html import Writer
from innerproduct.report.markdown import Parser
from innerproduct.report.tree import text_of, walk
from innerproduct.text import visible

HOSTILE = [
    "<script>alert(1)</script>",
    "$x$",
    '#panic("x")',
    "{{7*7}}",
    "=1+1",
    "医師",
    "مرحبا",
    "🦊",
    "a\0b",
    "a\nb",
    "_*a*|",
]
ANY_TEXT = st.text(st.characters() | st.sampled_from("<>&\"'$#*_`|[]()\\{}=+-@\n\0\u202e\ue000\ue0011"), min_size=1)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, text):
        self.text += text


@given(ANY_TEXT)
def test_a_value_never_becomes_markup(text):
    parser = Parser()
    held = parser.hold(filters.as_node(text))
    nodes = parser.blocks(f"| a |\n|---|\n| {held} |\n\n{held}")
    assert {node["kind"] for node in walk(nodes)} == {"table", "row", "cell", "paragraph", "text"}
    assert text_of(nodes) == "a" + 2 * visible(text)
    page = Page(Writer([]).all(nodes[1:]))
    assert page.tags == ["p"] and page.text == visible(text) + "\n"


@given(ANY_TEXT)
def test_nothing_invisible_is_left(text):
    assert not any(unicodedata.category(character)[0] == "C" for character in visible(text))
    assert visible(visible(text)) == visible(text)


@given(ANY_TEXT)
def test_a_csv_cell_is_never_a_formula(text):
    [_, [cell, number]] = csv.reader(io.StringIO(to_csv([{"text": text, "number": -1.5}])))
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell in (visible(text), "'" + visible(text)) and number == "-1.5"


def test_hostile_text_through_a_whole_run(project, llama):
    inputs = {
        "prompt": "".join(HOSTILE[1:5]),
        "target": "医師",  # its first token is half of a character
        "words": HOSTILE,
        "pairs": [[word, "b"] for word in HOSTILE],
        "sentences": HOSTILE,
    }
    report = {"title": HOSTILE[0] + HOSTILE[2], "author": "{{7*7}} 医師"}
    project.configure(models=[{"name": "_tiny", "path": str(llama)}], inputs=inputs, report=report).run()

    assert [one["word"] for one in project.numbers["models"]["_tiny"]["near"]["words"]] == HOSTILE
    assert "<script>alert" not in project.html and "\0" not in project.html
    assert all(visible(text) in project.prose for text in HOSTILE)
    pdf = "".join("".join(page.extract_text().split()) for page in PdfReader(project.results / "report.pdf").pages[:9])
    for text in [*HOSTILE[:5], "[U+533B][U+5E2B]", "[U+1F98A]", "a[U+0000]b", "a⏎b"]:
        assert text in pdf
    labels = [node.text for node in ElementTree.parse(project.results / "models/_tiny/pairs/spelling.svg").iter()]
    assert {"$x$ b", "{{7*7}} b", "a[U+0000]b b"} <= set(labels)
    with (project.results / "models/_tiny/pairs/pairs.csv").open(encoding="utf-8") as table:
        assert "'=1+1" in [row["a"] for row in csv.DictReader(table)]
