"""What can be settled only once the whole tree is there: anchors, links, folded answers, numbers and definitions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile

from innerproduct.base.errors import UserError, suggest
from innerproduct.report.phrases import read_phrases
from innerproduct.report.tree import Node, text_of, walk


class Part:
    """Some nodes, with all that lies within them sorted by kind."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.every = nodes, list(walk(nodes))
        self.of_kind = defaultdict[str, list[Node]](list)
        for node in self.every:
            self.of_kind[node["kind"]].append(node)


def finish(nodes: list[Node]) -> list[Node]:
    sections = [section for section in _sections(nodes) if not _is_foreign(section)]
    whole = Part([node for section in sections for node in section.nodes])
    _name_anchors(whole)
    homes = _homes(sections)
    for section in sections:
        _link_findings(section, homes)
    _settle_links(whole, homes)
    _number_figures(whole.nodes, 0)
    _define_terms(whole)
    return _with_answers_folded(whole.nodes)


def _level(node: Node) -> int | None:
    return node["level"] if node["kind"] == "heading" else None


def _sections(nodes: list[Node]) -> list[Part]:
    """Each runs from a heading of the first two levels to the next."""
    starts = [place for place, node in enumerate(nodes) if place == 0 or _level(node) in (1, 2)]
    return [Part(nodes[start:end]) for start, end in pairwise([*starts, len(nodes)])]


def _is_foreign(section: Part) -> bool:
    """Whether it is a shipped section that is only about steps to which the user has given another meaning."""
    return _level(section.nodes[0]) == 2 and bool(section.of_kind["foreign"]) and not section.of_kind["evidence"]


def _name_anchors(whole: Part) -> None:
    counts = Counter[str](("main", "model", "theme", "contents", "tables"))  # the page's own

    def unique(text: str) -> str:
        slug = re.sub("[^a-z0-9]+", "-", text.lower()).strip("-") or "section"
        counts[slug] += 1
        return slug if counts[slug] == 1 else f"{slug}--{counts[slug]}"

    for heading in whole.of_kind["heading"]:
        heading["id"] = unique(text_of(heading["children"]))
    for source in (source for node in whole.of_kind["evidence"] for source in node["sources"]):
        source["id"] = unique(f"steps/{source['file']}")


def _homes(sections: list[Part]) -> dict[str, Part]:
    """A step's section is the first that holds its `evidence`, and a folder's the first that holds its `tables_in`."""
    headed = [section for section in reversed(sections) if _level(section.nodes[0])]
    return {target: section for section in headed for node in section.of_kind["evidence"] for target in node["about"]}


def _settle_links(whole: Part, homes: dict[str, Part]) -> None:
    """A link to what the report leaves out becomes plain text."""
    anchors = {f"#{node['id']}" for node in whole.every if "id" in node}
    for link in whole.of_kind["link"]:
        if link["address"].startswith("#") and link["address"] not in anchors:
            link["kind"] = "span"
    for node in whole.of_kind["reference"]:
        if home := homes.get(node["target"]):
            printed = set(_models_on_paper(home))
            elsewhere = bool(node["model"] and printed) and node["model"] not in printed
            node |= {"kind": "link", "address": f"#{home.nodes[0]['id']}", "only_on_screen": elsewhere}
        else:
            node["kind"] = "span"


def _models_on_paper(section: Part) -> Iterator[str]:
    for node in section.of_kind["panels"]:
        panels = [node["children"][node["follows"]]] if "follows" in node else node["children"]
        yield from (panel["name"] for panel in panels)


def _link_findings(section: Part, homes: dict[str, Part]) -> None:
    """A finding rests on the evidence of its section, or else on that of the sections that it links to.

    In a panel, it rests only on its own model's tables.
    """
    owners = {id(node): panel["model"] for panel in section.of_kind["panel"] for node in walk([panel])}
    for note in (note for note in section.of_kind["note"] if note["role"] == "finding"):
        targets = (reference["target"] for reference in Part([note]).of_kind["reference"])
        linked = dict.fromkeys(homes[target] for target in targets if target in homes)
        evidence = section.of_kind["evidence"] or [node for home in linked for node in home.of_kind["evidence"]]
        model = owners.get(id(note))
        tables = [table for node in evidence for table in node["tables"]]
        note["sources"] = [source for node in evidence for source in node["sources"]]
        note["tables"] = [table for table in tables if model is None or table.model in (None, model)]
        note["for_one_model"] = model is not None


def _with_answers_folded(nodes: list[Node]) -> list[Node]:
    """A guess's answer is all that follows it, up to the next heading, guess, evidence, or word of a missing result."""

    def is_answer(node: Node) -> bool:
        return node["kind"] not in ("heading", "evidence") and node.get("role") not in ("guess", "gap", "failure")

    folded: list[Node] = []
    place = 0
    while place < len(nodes):
        folded.append(node := nodes[place])
        node["children"] = _with_answers_folded(node["children"])
        answer = list(takewhile(is_answer, nodes[place + 1 :])) if node.get("role") == "guess" else []
        folded += [Node("answer", _with_answers_folded(answer))] if answer else []
        place += 1 + len(answer)
    return folded


def _number_figures(nodes: list[Node], last: int) -> int:
    for node in nodes:
        if node["kind"] in ("figure", "panels") and node["title"]:
            node["number"] = last = last + 1
        if "follows" in node:  # a reader sees one panel, so each counts from the same place
            last = max(_number_figures(panel["children"], last) for panel in node["children"])
        elif node["kind"] != "screen":  # so that the page and the PDF count alike, and neither has a gap
            last = _number_figures(node["children"], last)
    return last


def _define_terms(whole: Part) -> None:
    definitions = read_phrases("glossary.yaml")
    by_lower = {name.lower(): meaning for name, meaning in definitions.items()}
    for glossary in whole.of_kind["glossary"]:
        glossary["terms"] = sorted(definitions.items(), key=lambda item: item[0].lower())
    for term in whole.of_kind["term"]:
        if term["name"].lower() not in by_lower:
            hint = suggest(term["name"], definitions)
            raise UserError(f"a template uses the term {term['name']!r}, which glossary.yaml lacks. {hint}")
        term["definition"] = by_lower[term["name"].lower()]
