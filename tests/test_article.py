"""An article of one's own as the report, through the real Pandoc."""

import re
from html import unescape
from pathlib import Path

import pytest
from PIL import Image
from pypdf import PdfReader

from innerproduct.base.errors import UserError
from innerproduct.config.article import Article, article_files
from innerproduct.config.citation import read_citation
from innerproduct.config.settings import load_config
from innerproduct.report.article import pandoc
from innerproduct.report.article.template import steps_named
from tests.support.browser import chromium
from tests.support.direct import STEPS
from tests.support.project import REPO, Project
from tests.support.report import Report

HOSTILE = '<script>$x$ *a* [@b] #panic("x") {{7*7}} \\ | `'
BIBLIOGRAPHY = "@book{one, author={Author, First}, title={On Rows}, year=2020}"
ARTICLE = r"""---
title: Rows *and* columns
subtitle: A trial
author: [{name: First Author, affiliation: A place, email: first@example.org}]
date: Spring 2026
bibliography: sources/all.bib
abstract: It has {{ numbers.models.tiny.rank.scores }} scores.
---
{% from "macros.md" import found %}
{% set m = models[0] %}
\newcommand{\norm}[1]{\lVert #1 \rVert}

## Model {#sec:model}

Prompt: {{ inputs.prompt }} end.[^a] <!-- private {{ m.name }} --> See @sec:model, @fig:own, [@fig:step; @tbl:top],
@eq:norm, \eqref{eq:sum}, number [-@tbl:grid] and [the start](#sec:model), as in [@one, p. 3]. H~2~O, 10<sup>5</sup>,
~~gone~~, [caps]{.smallcaps} and $\norm{x} = {{ (m.rank.scores * 4) | count }}$, for $5 or $6.

[^a]: A note by @one.

Before $$\overline{y} \odot \bigl(\langle a \rangle\bigr) \norm{x}^2 = \sum_i x_i^2$$ {#eq:norm} after.

\begin{align} a &= \frac{1}{2} \label{eq:sum} \\ b &= \begin{pmatrix} 1 & 2 \end{pmatrix} \end{align}

![My own.](<images/my dot.png>){#fig:own width=20%}

![A step's.](results/models/tiny/split/waterfall.svg){#fig:step}

{% call table("models/tiny/rank", "top", rows=2) %}The top, after @one. {#tbl:top}{% endcall %}

+-------------------+--------+
| Both                       |
+===================+========+
| {{ m.name }}      | - item |
+-------------------+--------+

: A grid. {#tbl:grid}

{{ moving_figure("cosines") }}

{% call found() %}
Term
:   Its meaning, $\alpha$.

c.  third
{% endcall %}

{% include "part.md" %}
"""


@pytest.fixture
def publish(built):
    def build(text, **settings):
        Path("paper.md").write_text(text)
        report = Report(built, Path.cwd()).without_claims()
        report.numbers["inputs"]["prompt"] = HOSTILE
        return report.build(article="paper.md", **settings)

    Path("images").mkdir(), Path("sources").mkdir()
    Image.new("RGB", (40, 20), "red").save("images/my dot.png")
    Path("sources/all.bib").write_text(BIBLIOGRAPHY)
    Path("part.md").write_text("An included part.\n")
    return build


def pdf_text(project):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(project.results / "report.pdf").pages).split())


def test_the_page_and_the_pdf_hold_all_of_it_and_none_of_the_lesson(publish):
    project = publish(ARTICLE)
    page, paper = project.prose, pdf_text(project)
    for words in (
        *("Rows and columns", "A trial", "First Author", "A place", "Spring 2026", "It has 512 scores", "My own."),
        *("See “Model”, Figure 1, Figure 2, Table 1, Equation 1, (2), number 2 and the start, as in (Author 2020, 3)",),
        *("A note by Author (2020)", "Table 1. The top, after Author (2020). The first 2 of", "Code: steps/rank.py"),
        *("Its meaning", "An included part.", "References", "On Rows", "Provenance", "for $5 or $6", HOSTILE),
    ):
        assert words in page and words.replace(" ", "") in paper.replace(" ", ""), words
    assert "∑" in paper and "private" not in project.html and "dot product" not in page
    assert "<mover>" in project.html and "⊙" in paper
    assert project.html.count("<math") >= 5 and 'colspan="2"' in project.html and "data:image/png" in project.html
    assert re.search(r'<a href="#evidence:\d">512</a>', project.html) and 'type="a"' in project.html
    ids = re.findall(r' id="([^"]+)"', project.html)
    assert len(ids) == len(set(ids)) and set(re.findall(r'href="#([^"]+)"', project.html)) <= set(ids)
    assert article_files({"article": "paper.md"}) == [
        *map(Path, ("paper.md", "part.md", "sources/all.bib", "images/my dot.png"))
    ]

    with chromium() as browser:
        tab, troubles = browser.new_page(), []
        tab.on("pageerror", troubles.append)
        tab.on("request", lambda request: request.url.startswith(("data:", "blob:")) or troubles.append(request.url))
        tab.goto(address := (project.results / "report.html").as_uri())
        tab.click(".abstract a")
        assert tab.is_visible("text=def measure") and tab.is_visible(".live") and troubles == [address]
        with tab.expect_download() as download:
            tab.click(".caption a[download]")
        assert Path(download.value.path()).read_text().startswith('"')


def test_the_appendix_can_be_left_out_and_a_heading_can_be_the_title(publish):
    project = publish("\ufeff# My title\r\n\r\nOnly words.\r\n", appendix=False, author="Someone")
    assert "<title>My title</title>" in project.html and pdf_text(project) == "My title Someone Only words. 1"


def test_a_claim_that_differs_is_told_before_the_text(built):
    report = Report(built, Path.cwd())
    report.numbers["claims"] = [{**report.numbers["claims"][0], "verdict": "differs", "published": "7", "shown": "8"}]
    report.numbers["models"]["tiny"]["source"]["not_run"] = ["the activations"]
    Path("paper.md").write_text("Words.")
    assert re.search(
        "The text has 7 .* is 8 .*quantises the activations.*Words",
        report.build(article="paper.md", appendix=False).prose,
    )


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("![x](images/absent.png)", "there is no file images/absent.png"),
        ("![x](https://example.org/a.png)", "no network"),
        ("![x](broken.png)", "not a whole PNG"),
        ("![x](results/models/tiny/split/waterfal.svg)", "Did you mean 'models/tiny/split/waterfall.svg'?"),
        ('{% call figure("models/tiny/split", "x", "") %}a{% endcall %}', "no step made"),
        ('{{ table("models/tiny/rank", "top", columns=["scor"]) }}', "Did you mean 'score'?"),
        ('{{ moving_figure("head") }}', "Did you mean 'heads'?"),
        ("As in [@on].", "no entry 'on'"),
        ("See @fig:absent.", "nothing has the label"),
        ("See [it](#absent).", "nothing has the label"),
        ("A note.[^absent]", "is not defined"),
        (r"So $\frac{a}$.", "not valid LaTeX"),
        (r"So $$\nosuch x$$", "not valid LaTeX"),
        (r"So $x^{2$.", "not valid"),
        ("So ${{ inputs.prompt }}$.", "only if it is a number"),
        ('<script src="https://example.org/a.js"></script>', "is HTML or LaTeX"),
        (r"\textbf{bold}", "is HTML or LaTeX"),
        ("[x](javascript:alert(1))", "not the address of a page"),
        ('[x](a "{{ models[0].name }}")', "would not be shown"),
        ("{{ models[0].rank.scors }}", "scors"),
        ("{{ models[0].rank.scores }}{{ 1 }}", "printed as one"),
        ("## Heading^[A note.]", "cannot have a footnote"),
        ('{% include "pa" ~ "rt.md" %}', "TemplateNotFound"),
        ("{{ 1 + }}", "unexpected"),
        ('{{ having("ra" ~ "nk") }}', "does not spell out"),
    ],
)
def test_a_mistake_is_named_with_its_line(publish, written, message):
    Path("broken.png").write_bytes(Path("images/my dot.png").read_bytes()[:50])
    with pytest.raises(UserError) as caught:
        publish(f"---\nbibliography: sources/all.bib\n---\n{{% set a = 1 %}}\nFirst, @one.\n\n{written}\n\nLast.\n")
    assert "paper.md, line 7: " in str(caught.value) and message in str(caught.value)


@pytest.mark.parametrize(
    ("written", "steps"),
    [
        ("The rank of a split. <!-- ![](results/models/m/flip/a.svg) -->", ""),
        ('{{ models[0].split.layer }} {{ "a count of rows".split() }}', "split"),
        ('{% for m in where(having("dot"), "rank.tied") %}{% endfor %}', "dot rank"),
        ('![](results/models/m/flip/a.svg) {{ table("foundations/loop", "a") }}', "flip loop"),
        ('{% from "macros.md" import found %}{{ moving_figure("heads") }}', "attention split"),
    ],
)
def test_the_steps_that_an_article_names(written, steps):
    Path("paper.md").write_text(written)
    assert sorted(steps_named(Article(Path("paper.md")), STEPS)) == steps.split()


def test_the_examples_in_the_docs(publish):
    page = (REPO / "docs" / "publishing.md").read_text()
    write, _, place = re.findall(r"```markdown\n(.*?)```", page, re.DOTALL)
    Path("references.bib").write_text(BIBLIOGRAPHY.replace("one", "wang2022"))
    Image.new("RGB", (40, 20)).save("images/setup.png")
    assert "given by Equation 1, and Figure 1" in publish(write + place.replace("gpt2", "tiny")).prose


def test_the_config_comes_before_the_front_matter():
    Path("paper.md").write_text("---\ntitle: No\nauthor: A\nlicense: MIT\ndate: 2026-01-02\n---\n")
    Path("config.yaml").write_text("report: {article: paper.md, author: B}")
    citation = read_citation(load_config().report)
    assert (citation.title, citation.byline, citation.license, str(citation.date)) == ("No", "B", "MIT", "2026-01-02")


@pytest.mark.parametrize(("program", "message"), [(None, "none on the PATH"), ("echo pandoc 2.17.1", "version 2.17.1")])
def test_a_missing_or_old_pandoc(monkeypatch, tmp_path, program, message):
    if program:
        Path("pandoc").write_text(f"#!/bin/sh\n{program}\n")
        Path("pandoc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    with pytest.raises(UserError, match=f"{message}.*conda install"):
        pandoc.find.__wrapped__()


def test_only_what_is_needed_is_run_and_new_prose_runs_no_step(project, llama):
    project.write(
        "paper.md", text := "It has {{ models[0].rank.scores }} scores, and 10<!-- foundations.loop.result -->."
    )
    export = {"Width": {"model": "tiny", "number": "work.width"}}
    models = [{"name": "tiny", "path": str(llama)}]
    project.configure(models=models, report={"article": "paper.md"}, export=export, strict=True).run()
    assert set(project.numbers["models"]["tiny"]) == {"status", "source", "checkpoint", "rank", "work"}
    assert list(project.numbers["foundations"]) == ["loop"] and len(project.numbers["claims"]) == 1

    project.write("paper.md", text.replace("and 10", "and not the rank, 11"))
    outcome = project.run(status=1)
    assert outcome.jobs == ["judge the claims", "write the report", "publish to results/"]
    assert "The text has 11" in unescape(project.prose)


@pytest.mark.real
@pytest.mark.whole
def test_the_starter_article_holds(tmp_path):
    Project(tmp_path).command("init", "--article", "paper")
    project = Project(tmp_path / "paper")
    project.run()
    assert project.numbers["tally"]["reproduced"] == len(project.numbers["claims"]) > 5
    assert "Wang et al. (2022)" in pdf_text(project)


def test_a_part_that_is_commented_out_is_not_among_the_articles_files():
    Path("draft.md").write_text('# A {#a}\n{% include "kept.md" %}\n{# {% include "private.md" %} #}\n')
    for name in ("kept.md", "private.md"):
        Path(name).write_text("Words.")
    assert article_files({"article": "draft.md"}) == [Path("draft.md"), Path("kept.md")]
