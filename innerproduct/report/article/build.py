"""The article, with its references, its code and data, and its appendix, as HTML and PDF."""

from collections.abc import Iterable
from dataclasses import replace

import typst

from innerproduct.config.article import Article
from innerproduct.config.citation import read_citation
from innerproduct.report.article import links, pandoc
from innerproduct.report.article.convert import Converter, element, text
from innerproduct.report.article.helpers import ArticleHelpers
from innerproduct.report.article.pandoc import Element
from innerproduct.report.article.template import ArticleEnvironment, PassageKeeper, steps_named
from innerproduct.report.build import fill, write
from innerproduct.report.crossrefs import finish
from innerproduct.report.environment import Environment, naming_the_template
from innerproduct.report.findings import Findings
from innerproduct.report.helpers import Helpers, Run
from innerproduct.report.markdown import PLACEHOLDER, Parser
from innerproduct.report.tree import Node, text_of, walk
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import Numbers, steps_of, with_steps

NOT_NEEDED = Outcome(skipped="the article does not need it").stored()
PASSAGE = "innerproduct-passage-"
FRONT = ("title", "subtitle", "date", "abstract")  # what is shown of the front matter, beside the authors


def build_article(article: Article, run: Run) -> dict[str, bytes]:
    measured = steps_named(article, run.steps)
    run = replace(run, numbers=_with_every_step(run))
    title, body = _read(article, run, measured)
    links.number_parts(body)
    nodes = [*fill(run, "article/opening.md"), *body, *links.notes_list(body), *_code_and_data(body, run)]
    nodes = finish([*nodes, *(fill(run, "article/appendix.md") if run.settings.get("appendix", True) else [])])
    links.link_to_evidence(nodes)
    links.resolve_cross_references(nodes, article)
    return write(nodes, replace(run, settings={**run.settings, "title": title}))


def _with_every_step(run: Run) -> Numbers:
    """The helpers look for every step, in every model."""
    alone = {name: NOT_NEEDED for name, step in run.steps.items() if step.is_foundation}
    others = {name: NOT_NEEDED for name in run.steps if name not in alone}
    models = {name: with_steps(model, others | steps_of(model)) for name, model in run.numbers["models"].items()}
    return {**run.numbers, "models": models, "foundations": alone | run.numbers["foundations"]}


def _read(article: Article, run: Run, measured: set[str]) -> tuple[str, list[Node]]:
    """Its title as plain text, and all that follows the title."""
    keeper = PassageKeeper()
    environment = ArticleEnvironment(article, keeper, run.numbers)
    helpers = ArticleHelpers(run, environment, measured)
    environment.globals |= helpers.offered() | {"findings": Findings(environment, run.steps)}
    environment.filters["names"] = helpers.names
    with naming_the_template(*article.texts):
        source = environment.get_template(article.file.name).render()
    # In one document with the article, a caption can use its footnotes, its macros and its bibliography.
    passages = {f"{PASSAGE}{place}": passage for place, passage in enumerate(keeper.passages)}
    source += "".join(f"\n\n::: {{#{name}}}\n{passage['source']}\n\n:::\n" for name, passage in passages.items())
    document, converter = pandoc.parse(article, source), Converter(article, keeper, helpers)

    blocks = []
    for block in document["blocks"]:
        if block["t"] == "Div" and (passage := passages.pop(block["c"][0][0], None)):
            children = converter.inline(block["c"][1]) if passage["is_inline"] else converter.all(block["c"][1])
            passage.clear()
            passage |= Node("span", children)
        else:
            blocks.append(block)
    for passage in passages.values():
        problem = "a code block, a comment or a ::: that is not closed hides this. Close it."
        raise article.mistake(passage["text"].strip().partition("\n")[0], problem)
    front = {key: _front_matter(value, converter) for key, value in document["meta"].items() if key in FRONT}
    body = converter.all(blocks)
    _check_placed(article, source, keeper, converter.placed)
    title, body = _with_front(article, run, front, body)
    _translate_formulas(article, body, document)
    return title, body


def _front_matter(value: Element, converter: Converter) -> list[Node]:
    if value["t"] == "MetaInlines":
        return [Node("paragraph", converter.all(value["c"]))]
    return converter.all(value["c"]) if value["t"] == "MetaBlocks" else [Node("paragraph", [text(str(value["c"]))])]


def _check_placed(article: Article, source: str, keeper: PassageKeeper, placed: set[str]) -> None:
    for found in PLACEHOLDER.finditer(source):
        if found[0] not in placed:
            line = source[: found.start()].rpartition("\n")[2] + source[found.start() :].partition("\n")[0]
            problem = f"the value {keeper.plain(found[0])[:40]!r} would not be shown"
            cause = "It is past a table's last column, in a link's title or an attribute, or in an unused note."
            raise article.mistake(keeper.plain(PLACEHOLDER.sub("{{ }}", line)), f"{problem}. {cause}")


def _with_front(article: Article, run: Run, front: dict[str, list[Node]], body: list[Node]) -> tuple[str, list[Node]]:
    citation = read_citation(run.settings)
    if "title" not in front and body and body[0].get("level") == 1:
        front["title"], *body = body[:1], *body[1:]
    is_the_articles = citation.title == article.title and "title" in front
    headings = links.of_kind(body, "heading")
    highest = min((heading["level"] for heading in headings), default=1)
    for heading in headings:
        heading["level"] -= highest - 1
    for place, node in list(enumerate(body)):
        is_list = node.get("attributes") == {"class": "references"}
        if is_list and not (place and body[place - 1]["kind"] == "heading"):
            body.insert(place, Node("heading", [text("References")], level=1))
    opening = [element("div", front["date"], **{"class": "author"})] if "date" in front and not citation.date else []
    if "abstract" in front:
        opening.append(Node("note", front["abstract"], role="abstract", title=[text("Abstract")]))
    parts = [front[key] for key in ("title", "subtitle") if key in front]
    if any(links.of_kind(part, "footnote") for part in parts):
        raise article.mistake("title:", "the title cannot have a footnote. Move it into the text.")
    title = ": ".join(map(text_of, parts))
    return title if is_the_articles else citation.title, [*opening, *body]


def _translate_formulas(article: Article, body: list[Node], document: Element) -> None:
    nodes = [node for node in links.of_kind(body, "math") if "latex" in node]
    formulas = pandoc.translate(article, [(node["text"], node["block"]) for node in nodes], document) if nodes else []
    all_can_be_set = not _typst_error(formula.typst for formula in formulas if formula)
    for node, formula in zip(nodes, formulas, strict=True):
        cause = "is not valid LaTeX" if formula is None else None if all_can_be_set else _typst_error([formula.typst])
        if formula is None or cause:
            first = node["latex"].strip().partition("\n")[0]
            raise article.mistake(first, f"the formula {' '.join(node['latex'].split())[:80]} {cause}.")
        node |= {"text": formula.typst, "mathml": formula.mathml}


def _typst_error(formulas: Iterable[str]) -> str | None:
    try:
        typst.compile("\n\n".join(f"${formula}$" for formula in formulas).encode(), ignore_system_fonts=True)
    except typst.TypstError as error:
        return f"cannot be set in the PDF ({error}). A later release of Pandoc may translate it better"
    return None


def _code_and_data(body: list[Node], run: Run) -> list[Node]:
    """For each step that a value, a figure, a table or a claim comes from, unless the article shows its evidence."""
    shown = {origin for node in links.of_kind(body, "evidence") for origin in node["about"]}
    claimed = [claim["step"] for claim in run.numbers["claims"] if claim["step"]]
    helpers = Helpers(run, Environment(Parser()))
    parts = [
        helpers.evidence(origin) if origin in run.steps else helpers.tables_in(origin)
        for origin in dict.fromkeys([*links.origins(body), *claimed])
        if origin not in shown
    ]
    evidence = [node for node in walk(parts) if node["kind"] == "evidence" or node.get("role") == "failure"]
    for node in links.of_kind(evidence, "evidence"):
        node["files"] = [table.path for table in node["tables"]]  # for the PDF, which cannot hold them
    return [Node("heading", [text("Code and data")], level=1), *evidence] if evidence else []
