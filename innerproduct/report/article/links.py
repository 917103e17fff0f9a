"""What is settled once the whole article is there: numbers, cross-references, footnotes, and links to code and data."""

import re
from collections.abc import Iterator
from itertools import count
from urllib.parse import quote

from innerproduct.base.errors import suggest
from innerproduct.config.article import Article
from innerproduct.report.article.convert import element, text
from innerproduct.report.tree import Node, Table, text_of, walk

LABEL_AT_END = re.compile(r"\s*\{#([^{}\s]+)\}\s*\Z")
NAMES = {"figure": "Figure", "panels": "Figure", "table": "Table", "math": "Equation"}


def of_kind(nodes: list[Node], *kinds: str) -> list[Node]:
    return [node for node in walk(nodes) if node["kind"] in kinds]


def number_parts(nodes: list[Node]) -> None:
    """Tables and formulas. The report numbers figures itself."""
    for node in of_kind(nodes, "figure", "panels", "table"):
        last = [part for part in walk(node["title"]) if part["kind"] == "text"][-1:]
        if last and (label := LABEL_AT_END.search(last[0]["text"])):
            node["label"], last[0]["text"] = label[1], last[0]["text"][: label.start()]
    _number_tables(nodes, 0)
    for number, formula in enumerate((node for node in of_kind(nodes, "math") if node.get("label")), start=1):
        formula["number"] = number


def _number_tables(nodes: list[Node], last: int) -> int:
    for node in nodes:
        if node["kind"] == "table" and node["title"]:
            node["number"] = last = last + 1
            node["title"] = [Node("strong", [text(f"Table {last}.")]), text(" "), *node["title"]]
        if node["kind"] == "panels":  # a reader sees one model's, so each counts from the same place
            last = max(_number_tables(panel["children"], last) for panel in node["children"])
        else:
            last = _number_tables(node["children"], last)
    return last


def notes_list(nodes: list[Node]) -> list[Node]:
    """The PDF has each footnote at the foot of its page, and the HTML has them in a list."""
    items = []
    for number, note in enumerate(of_kind(nodes, "footnote"), start=1):
        note["number"] = number
        back = [text(" "), element("a", [text("↩")], href=f"#mark:{number}", **{"aria-label": "Back to the text"})]
        *blocks, last = note["children"] or [Node("paragraph")]
        ending = [Node("paragraph", [*last["children"], *back])] if last["kind"] == "paragraph" else [last, *back]
        items.append(element("li", [*blocks, *ending], id=f"note:{number}"))
    return [Node("screen", [element("ol", items, **{"class": "footnotes"})])] if items else []


def origins(nodes: list[Node]) -> list[str]:
    """The steps, and the folders of the comparisons, that the values, figures and tables come from."""
    return list(dict.fromkeys(node["origin"] for node in walk(nodes) if node.get("origin")))


def resolve_cross_references(nodes: list[Node], article: Article) -> None:
    labelled: dict[str, Node] = {}
    in_panels = {id(node) for panels in of_kind(nodes, "panel") for node in walk([panels])}
    for node in (node for node in walk(nodes) if node.get("label") and node["kind"] != "searchable"):
        if labelled.setdefault(node["label"], node) is not node and id(node) not in in_panels:
            raise article.mistake(f"#{node['label']}", f"two things have the label {node['label']!r}. Rename one.")
    labelled = {node["id"]: node for node in of_kind(nodes, "heading")} | labelled
    places = count(1)
    for reference in of_kind(nodes, "crossref"):
        name = reference["label_of"]
        if name not in labelled:
            written = next((sign + name for sign in "@{#" if sign + name in "".join(article.texts.values())), name)
            raise article.mistake(written, f"nothing has the label {name!r}. {suggest(name, labelled)}")
        target = labelled[name]
        reference["children"] = reference["children"] or [text(_name_of(target, reference["form"], article))]
        if "id" not in target:
            target["id"] = f"label:{next(places)}"
        reference |= {"kind": "link", "address": f"#{target['id']}"}
    for target in [node for node in labelled.values() if "id" in node and node["kind"] != "heading"]:
        anchor = Node("element", tag="span", attributes={"id": target["id"]}, id=target.pop("id"))
        moved = Node(**target)
        target.clear()
        target |= Node("span", [anchor, moved])


def _name_of(target: Node, form: str, article: Article) -> str:
    if target["kind"] == "heading":
        return f"“{text_of(target['children'])}”"
    numbered = next((node for node in of_kind([target], *NAMES) if "number" in node), None)
    if numbered is None:
        raise article.mistake(
            f"#{target['label']}", f"{target['label']!r} has no number to refer to. Give it a caption."
        )
    number = numbered["number"]
    return {"number": f"{number}", "bracketed": f"({number})"}.get(form, f"{NAMES[numbered['kind']]}\xa0{number}")


def link_to_evidence(nodes: list[Node]) -> None:
    """A value links to its step's code and tables. A figure or a table names them after its caption."""
    evidence: dict[str, Node] = {}
    for node in of_kind(nodes, "evidence"):
        for origin in node["about"]:
            evidence.setdefault(origin, node)
    for place, node in enumerate(list({id(node): node for node in evidence.values()}.values())):
        node["id"] = f"evidence:{place}"
    within_links = {id(node) for link in of_kind(nodes, "link", "heading") for node in walk([link])}
    for value in of_kind(nodes, "value"):
        is_link = id(value) not in within_links
        value |= {"kind": "link" if is_link else "span", "address": f"#{evidence[value['origin']]['id']}"}
    for shown in of_kind(nodes, "figure", "panels", "table"):
        parts = [shown, *(node for node in of_kind(shown["children"], "image") if shown["title"])]
        sources = [part for part in parts if part.get("origin")]
        if sources:
            shown["title"] = [*shown["title"], text(shown.get("remark", "")), *_sources(sources, evidence)]


def _sources(parts: list[Node], evidence: dict[str, Node]) -> Iterator[Node]:
    node = evidence[parts[0]["origin"]]
    if node["sources"]:
        code = [text(f"steps/{parts[0]['origin']}.py")]
        yield from (text(" Code:\xa0"), Node("link", code, address=f"#{node['id']}"), text("."))
    tables = [table for table in node["tables"] if any(_is_of(table, part) for part in parts)]
    tables = tables or node["tables"]
    of_one_model = len({table.model for table in tables}) == 1
    for place, table in enumerate(tables):
        link = element("a", [text(table.label if of_one_model else table.path)], href=quote(table.path), download="")
        yield from (text(", " if place else " Data:\xa0"), link, text("." * (place + 1 == len(tables))))


def _is_of(table: Table, part: Node) -> bool:
    if "file" in part:
        return table.path == part["file"]
    return "folder" in part and re.match(rf"(?:numbers/)?{re.escape(part['folder'])}[./]", table.path) is not None
