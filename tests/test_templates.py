"""What a template prints is the value, or the report stops with the file and the line."""

import csv
import io
import re
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from innerproduct.base.errors import UserError
from innerproduct.config.schema import default_config
from innerproduct.report import figures, filters, pages
from innerproduct.report.build import build_report
from innerproduct.report.helpers import Helpers
from innerproduct.report.helpers.claims import Claims
from innerproduct.results.outcome import NOT_LISTED, Folder
from tests.support.project import REPO

VALUES = {
    "large": 1234.5678901234,
    "negative": -0.25,
    "whole": 12345,
    "nan": None,
    "words": [" Paris", " paris", "2*3*4"],
    "query": "a&b #c",
    "repo": "openai-community/gpt2",
    "sizes": [9.0, 10.0],
}
MACRO = "{% macro bold(text) %}**{{ text }}**{% endmacro %}"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8")


def build(template, models=None, folders=None, **settings):
    """The template knows VALUES as `v`."""
    write("templates/report.md", "{% set v = numbers.values %}" + template)
    models = {
        name: {"status": "measured", "source": {"series": None}, **results} for name, results in (models or {}).items()
    }
    inputs = default_config()["inputs"]
    numbers = {"inputs": inputs, "models": models, "foundations": {}, "comparisons": [], "claims": [], "values": VALUES}
    return build_report(numbers, folders or {}, default_config()["report"] | settings)


def body(files):
    return re.search("</header>(.*)</main>", files["report.html"].decode(), re.DOTALL)[1].strip()


def text(files):
    return unescape(re.sub("<[^>]+>", "", body(files))).strip()


def paper(files):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(io.BytesIO(files["report.pdf"])).pages).split())


PRINTED = {
    "{{ v.large | round(2) }}": "1234.57",
    "{{ v.large | round(7) }}": "1234.5678901",
    "{{ v.large | round(2, 'floor') }}": "1234.56",
    "{{ (-v.large) | round(2) | abs }}": "1234.57",
    "{{ [v.large] | map('round', 3) }}": "[1234.568]",
    "{{ 98765.4 }}": "98,765.4",
    "{{ v.large }}": "1235",
    "{{ v.nan | round(2) }}, {{ v.nan | int }}, {{ v.nan | float }}": "not finite, not finite, not finite",
    "{% for x in [1] %}{% for n in [2] %}{% set n = n + x %}{% set n = n + 1 %}{{ n }}{% endfor %}{% endfor %} ": "4",
    "{{ 'x' | int(7) }}": "7",
    "{{ v.words | map('token') | join(', ') }}": "␣Paris, ␣paris, 2*3*4",
    "{{ v.words[0] | token ~ '*' ~ v.words[2] ~ '*' }}": "␣Paris*2*3*4*",
    "{{ v.words[0] | token | length }}": "6",
    "{{ '%s!' | format(v.words[0] | token) }}": "␣Paris!",
    "{{ v.words | unique | list | length }}": "3",
    "{{ [['a'], ['A']] | groupby(0) | length }}": "2",
    "{{ v.words[2] | e }} {{ v.words[2:] | tojson }}": '2*3*4 ["2*3*4"]',
    "{{ bold(1) ~ v.words[2] }} {{ bold(1) + v.words[2] }}": "12*3*4 12*3*4",
    "{{ [bold(1), bold(2)] | listed }}": "1 and 2",
    "{% set n %}{{ v.whole }}{% endset %}{{ n | int + 1 }} {{ n | length }}": "12346 5",
    "{% filter replace('1', '0') %}{{ v.whole }}{% endfilter %} ": "12345",
    "{% filter title %}is {{ v.words[2] }}{% endfilter %} ": "Is 2*3*4",
    "{{ [-0.0001, 0.0001, 0.99999, 1.00001, 0, 1] | map('percent') | joined }}": (
        ">−0.1%, <0.1%, >99.9%, <100.1%, 0.0%, 100.0%"
    ),
    "{{ [0.25, 0.012345, 0.0000123, none] | map('chance') | joined }}": "25.0%, 1.23%, 0.00123%, not finite",
    "{{ 0.4 | scaled('B') }}, {{ -1500 | scaled }}": "0.4 B, −1.50 k",
    "{{ [1, none, 2] | span }}": "1.00 to 2.00, or not finite",
}


def test_a_value_is_printed_as_it_is():
    printed = text(build(MACRO + "\n\n".join(PRINTED)))
    assert dict(zip(PRINTED, printed.split("\n"), strict=True)) == PRINTED


def test_joined_tokens_are_still_tokens():
    assert body(build("{{ v.words | map('token') | join(' ') }}")).count('<bdi class="token">') == 3


@given(st.floats(-1e12, 1e12), st.integers(0, 8))
def test_a_rounded_value_reads_back_as_itself(value, places):
    shown = filters.shown(filters.REPLACEMENTS["round"](value, places))
    assert float(shown.replace("−", "-").replace(",", "")) == round(value, places)


def test_a_value_in_an_address_arrives_whole():
    files = build(
        "[a](https://example.org/{{ v.repo }}/{{ v.whole }}?x={{ v.negative }}&y={{ v.large }}&q={{ v.query }})\n"
        "[b]({{ 'https://example.org/?a=1&b=2#c' }}) <https://{{ 'www' }}.example.org/{{ v.whole }}> [d][e]\n\n"
        "[e]: https://example.org/{{ v.query | urlencode }}"
    )
    addresses = [
        "https://example.org/openai-community/gpt2/12345?x=-0.25&y=1234.5678901234&q=a%26b%20%23c",
        "https://example.org/?a=1&b=2#c",
        "https://www.example.org/12345",
        "https://example.org/a%26b%20%23c",
    ]
    assert list(map(unescape, re.findall('href="(.*?)"', body(files)))) == addresses
    links = PdfReader(io.BytesIO(files["report.pdf"])).pages[-1]["/Annots"]
    assert [link.get_object()["/A"]["/URI"] for link in links] == addresses
    assert "https://www.example.org/12345" in text(files)


def test_a_numbered_list_keeps_its_numbers():
    files = build("3. c\n3. d\n\nThen\n\n10. j\n20. t\n")
    assert re.findall(r'<li value="(\d+)">(\w)', body(files)) == [("3", "c"), ("4", "d"), ("10", "j"), ("20", "t")]
    assert "3. c 4. d Then 10. j 20. t" in paper(files)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ 2 * v.whole | count }}", "no longer a number"),
        ("{{ v.whole | count + v.whole | count }}", "no longer a number"),
        ("{{ v.sizes | map('fixed') | max }}", "no longer a number"),
        ("{{ v.whole | count | int }}", "'12,345' is not a number"),
        ("{{ v.negative | fixed | float }}", "is not a number"),
        ("{% set total = 0 %}{% for x in v.sizes %}{% set total = total + x %}{% endfor %}{{ total }}", "`sum`"),
        ("{% set best = -1 %}{% for x in v.sizes if x > best %}{% set best = x %}{% endfor %}{{ best }}", "`max`"),
        ("{{ v.sizes.count }}", "count is a function"),
        ("{{ v.larg }}", "'larg'"),
        ("{# never closed", "end of comment"),
        ("{% raw %} never closed", "end of raw"),
        ("{{ where([v], 'whole >') }}", "is not valid"),
        ("{{ evidence('rnak') }}", "Did you mean 'rank'?"),
        ("{{ shaded(v.words, v.sizes, 'loss') }}", "a value for each token"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(template, cause):
    write("templates/parts/mine.txt", "\n" + template)
    with pytest.raises(UserError, match=r"templates/parts/mine\.txt, line 2: ") as refusal:
        build("{% include 'parts/mine.txt' %}")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("It is {{ 12 }}{% if true %}{% endif %}\n{{ 3 | count }}", "two numbers as one, in 'It is 123'"),
        ("| a |\n|---|\n| $|x|$ | {{ v.whole }} |", "cannot be shown, in '| $|x|$ | 12345 |'"),
        ("So $x = {{ v.whole }}$", "cannot be shown, in 'So $x = 12345$'"),
        ("$x$ and $overline(x)$", "$overline(x)$ in a template is not valid: overline was ignored"),
        ("[a]({{ 'javascript:alert(1)' }})", "not a page's address"),
    ],
)
def test_a_value_that_would_be_lost_or_misread_stops_the_report(template, message):
    with pytest.raises(UserError, match=re.escape(message)):
        build(template)


def test_tokens_are_shaded_by_their_values():
    files = build("{{ shaded(['<b>', ' is', ' ', ' far', ' cut'], [none, 2, -1, 4, 9], 'loss', most=4) }}")
    shades = re.findall(r'background: #(\w{6})(\w\w)" title="(.*?)">(.*?)<', body(files))
    assert [(text, value, int(alpha, 16)) for _, alpha, value, text in shades] == [
        *(("&lt;b&gt;", "no value", 0), (" is", "2", 80), ("␣", "−1", 40), (" far", "4", 160))
    ]
    assert shades[2][0] != shades[3][0]
    assert "<b> is␣ far −1 4 loss, for the first 4 of 5 tokens" in paper(files)


def test_the_title_has_its_credits():
    author = {"name": "A. Author", "affiliation": "A <b> place", "orcid": "0000-0002-1825-0097"}
    files = build("", author=[author], license="CC BY 4.0", doi="10.5281/zenodo.1", date="2026-03-31")
    header = unescape(re.sub("<[^>]+>", "", files["report.html"].decode()))
    for words in ("A <b> place · https://orcid.org/0000-0002-1825-0097", "2026-03-31 · Licence: CC-BY-4.0"):
        assert words in header and words in paper(files)


SECTION = """
## Rank
{% call(m) follow("rank") %}{% call note("finding", "") %}{{ m.rank.lead }}{% endcall %}{% endcall %}
{{ evidence("rank") }}
"""


def test_a_finding_links_to_all_of_its_models_numbers():
    ranks = {"a": {"lead": 13.36, "token": "=1", "long": list(range(501))}, "b": {"lead": 2.0}}
    files = build(SECTION, {name: {"rank": rank} for name, rank in ranks.items()})
    links = [re.findall('href="(.*?)"', note) for note in re.findall("<aside.*?</aside>", body(files), re.DOTALL)]
    assert links == [["#steps-rank-py", f"numbers/models/{name}/rank.csv"] for name in ranks]
    table = dict(csv.reader(io.StringIO(files["numbers/models/a/rank.csv"].decode())))
    assert (table["lead"], table["token"], table["len(long)"]) == ("13.36", "'=1", "501") and "long[0]" not in table


def test_a_section_says_what_a_models_runtime_would_do_otherwise():
    source = {"series": None, "not_run": ["the activations", "the KV cache"]}
    files = build(SECTION, {"a": {"rank": {"lead": 1}, "source": source}, "b": {"rank": {"lead": 2}}})
    for form in (text(files), paper(files)):
        assert form.count("also quantises") == 2
        assert "a (it also quantises the activations and the KV cache, which was not run)" in form
        assert "a also quantises the activations and the KV cache, and that was not run here." in form


def test_a_step_that_a_model_does_not_list_was_not_asked_for():
    shown = text(build(SECTION, {"a": {"rank": {"skipped": NOT_LISTED}}, "b": {"rank": {"skipped": "it has none"}}}))
    assert "rank was not asked for on a." in shown and "rank does not apply to b: it has none." in shown


def test_a_steps_code_includes_the_files_that_it_imports():
    write("steps/mine.py", "from ._outer import twice\n\ndef measure(model): ...\n")
    write("steps/_outer.py", "from ._inner import once\n\ndef twice(): ...\n")
    write("steps/_inner.py", "from ._outer import twice\n\ndef once(): ...\n")
    shown = text(build("{{ listing('mine', 'once') }}{{ evidence('mine') }}", {"a": {"mine": {"x": 1}}}))
    assert shown.startswith("def once(): ...\nCode and data: steps/mine.py, steps/_outer.py, steps/_inner.py")


def test_tables_are_held_only_while_the_page_stays_small(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 20_000)
    large = "\n".join(str(number**7 % 999_983) for number in range(9_000)).encode()
    folders = {"models/a/rank": Folder({"large.csv": large, "small.csv": b"1"})}
    page = build(SECTION, {"a": {"rank": {"lead": 1}}}, folders)["report.html"].decode()
    held = re.search('id="tables".*', page)[0]
    assert "small.csv" in held and "large.csv" not in held and 'href="models/a/rank/large.csv"' in page


def test_on_paper_a_link_never_leads_to_another_models_numbers():
    models = {name: {"rank": {"lead": 1}} for name in "ab"}
    for name, links in (("a", 1), ("b", 0)):
        files = build(SECTION + f"\n{{{{ section_of('rank', 'here', model='{name}') }}}}", models)
        assert f'href="?model={name}&amp;answers=shown#rank"' in body(files)
        assert len(PdfReader(io.BytesIO(files["report.pdf"])).pages[-1].get("/Annots", [])) == links


PLOT = """
from innerproduct.plotting import heat_map

def plot(result):
    return {"map": heat_map(result["values"], xlabel="block", scale="share", **result["options"])[0]}
"""


@pytest.mark.parametrize(
    ("values", "options", "scale"),
    [
        ([[1, None], [-3, 2]], {"centred": True}, ["−3", "0", "3"]),
        ([[0, 1e-4, 1]], {"log": True, "rows": ["q_proj"], "columns": [0, 512, 1000]}, ["0.0001", "0.01", "1"]),
        ([[0.25, 0.5]], {"limits": (0, 1)}, ["0", "0.5", "1"]),
        ([[None]], {}, ["0", "0.5", "1"]),
    ],
)
def test_a_heat_map_has_a_colour_scale(values, options, scale):
    write("steps/plots/mine.py", PLOT)
    svg = figures.draw("mine", "plot", {"values": values, "options": options}).files["map.svg"]
    assert [label.text for label in ElementTree.fromstring(svg).findall(".//{*}text")][-4:] == ["share", *scale]


def test_the_docs_list_every_helper_filter_and_macro():
    tables = "".join(re.findall(r"^\| `.*? \| ", (REPO / "docs" / "templates.md").read_text(), re.MULTILINE))
    files = [(REPO / "templates" / name).read_text() for name in ("macros.md", "teaching.md")]
    names = {*Helpers.OFFERED, *filters.FILTERS, "names", *re.findall(r"{% macro (\w+)", "".join(files))}
    assert names - set(re.findall(r"\w+", tables)) == set()


def test_a_step_is_presented_only_by_a_template_that_the_report_reaches():
    for name in ("drafted", "shown"):
        write(f"steps/{name}.py", "def measure(model): ...")
        write(f"templates/parts/{name}.md", f"{{{{ evidence('{name}') }}}}")
    write("templates/chapters/mine.md", "{% include 'parts/shown.md' %}")
    others = text(build("{{ other_steps() | map(attribute='name') | join(' ') }}", chapters=["mine"])).split()
    assert others == ["drafted"]


def test_claims_are_grouped_by_verdict_and_by_author():
    rows = [("a", "reproduced", False, None), ("b", "not run", False, "x"), ("c", "differs", False, None)]
    rows += [("d", "not run", True, "y"), ("e", "not run", True, "x")]
    claims = Claims(dict(zip(("id", "verdict", "own", "reason"), row, strict=True)) for row in rows)

    def ids(group):
        return "".join(claim["id"] for claim in group)

    groups = (claims.reproduced, claims.differing, claims.judged, claims.not_run.own, claims.not_run.shipped)
    assert list(map(ids, groups)) == ["a", "c", "ac", "de", "b"]
    assert {reason: ids(group) for reason, group in claims.by("reason").items()} == {"x": "be", "y": "d"}
    assert ids(claims.foremost(4)) == "cdea"


def test_models_that_lack_the_same_steps_for_the_same_reason_stand_together():
    none, unlisted = {"skipped": "it has none"}, {"skipped": NOT_LISTED}
    models = {
        "a": {"attention": none, "convolution": none, "rank": unlisted},
        "b": {"attention": none, "convolution": none},
        "c": {"convolution": none},
    }
    each = "{% for s in skipped(rare=['convolution']) %}{{ s.models | names }} {{ s.steps | listed }}; {% endfor %}"
    assert text(build(each, models)) == "a and b attention; a rank;"


def test_a_comparison_in_one_sentence():
    pairs = [{"sentence": "Identical."}, {"failed": "it died"}, {"skipped": "it is absent."}]
    template = "{% from 'macros.md' import verdict %}{% for c in PAIRS %}{{ verdict(c) }} {% endfor %}"
    said = text(build(template.replace("PAIRS", str([{"a": "A", "b": "B", **pair} for pair in pairs]))))
    assert said.split("B against A. ")[1:] == ["Identical. ", "Not compared: it died. ", "Not compared: it is absent."]
