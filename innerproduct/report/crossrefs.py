"""What can be settled only once the whole tree is there: anchors, links, folded answers, numbers and definitions."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from innerproduct.base.errors import UserError, suggest
from innerproduct.report.phrases import read_phrases
from innerproduct.report.tree import Node, text_of, walk


def finish(nodes: list[Node]) -> list[Node]:
    sections = _without_foreign(_sections(nodes))
    nodes = [node for section in sections for node in section]
    _name_anchors(nodes)
    homes = _homes(sections)
    for section in sections:
        _link_findings(section, homes)
    _link_references(nodes, homes)
    _unlink_absent(nodes)
    _number_figures(nodes, 0)
    _define_terms(nodes)
    return _with_answers_folded(nodes)


def _of_kind(kind: str, nodes: list[Node]) -> list[Node]:
    return [node for node in walk(nodes) if node["kind"] == kind]


def _level(node: Node) -> int | None:
    return node["level"] if node["kind"] == "heading" else None


def _sections(nodes: list[Node]) -> list[list[Node]]:
    """Each runs from a heading of the first two levels to the next."""
    sections: list[list[Node]] = []
    for node in nodes:
        if not sections or _level(node) in (1, 2):
            sections.append([])
        sections[-1].append(node)
    return sections


def _without_foreign(sections: list[list[Node]]) -> list[list[Node]]:
    """Less each shipped section that is only about steps to which the user has given another meaning."""
    return [
        section
        for section in sections
        if _level(section[0]) != 2 or not _of_kind("foreign", section) or _of_kind("evidence", section)
    ]


def _name_anchors(nodes: list[Node]) -> None:
    counts = Counter[str](("main", "model", "theme", "contents", "tables"))  # the page's own

    def unique(text: str) -> str:
        slug = re.sub("[^a-z0-9]+", "-", text.lower()).strip("-") or "section"
        counts[slug] += 1
        return slug if counts[slug] == 1 else f"{slug}--{counts[slug]}"

    for node in walk(nodes):
        if node["kind"] == "heading":
            node["id"] = unique(text_of(node["children"]))
        for source in node["sources"] if node["kind"] == "evidence" else ():
            source["id"] = unique(f"steps/{source['file']}")


def _homes(sections: list[list[Node]]) -> dict[str, list[Node]]:
    """A step's section is the first that holds its `evidence`, and a folder's the first that holds its `tables_in`."""
    homes: dict[str, list[Node]] = {}
    for section in (section for section in sections if _level(section[0])):
        for node in _of_kind("evidence", section):
            for target in node["about"]:
                homes.setdefault(target, section)
    return homes


def _link_references(nodes: list[Node], homes: dict[str, list[Node]]) -> None:
    printed = {target: set(_models_on_paper(section)) for target, section in homes.items()}
    for node in _of_kind("reference", nodes):
        if (target := node["target"]) in homes:
            elsewhere = bool(node["model"] and printed[target]) and node["model"] not in printed[target]
            node |= {"kind": "link", "address": f"#{homes[target][0]['id']}", "only_on_screen": elsewhere}
        else:
            node["kind"] = "span"


def _unlink_absent(nodes: list[Node]) -> None:
    """A link to a chapter that the config leaves out is plain text."""
    anchors = {f"#{node['id']}" for node in walk(nodes) if "id" in node}
    for link in _of_kind("link", nodes):
        if link["address"].startswith("#") and link["address"] not in anchors:
            link["kind"] = "span"


def _models_on_paper(section: list[Node]) -> Iterator[str]:
    for node in _of_kind("panels", section):
        panels = [node["children"][node["follows"]]] if "follows" in node else node["children"]
        yield from (panel["name"] for panel in panels)


def _link_findings(section: list[Node], homes: dict[str, list[Node]]) -> None:
    """A finding rests on the evidence of its section, or else on that of the sections that it links to.

    In a panel, it rests only on its own model's tables.
    """
    own = _of_kind("evidence", section)
    owners = {id(note): panel["model"] for panel in _of_kind("panel", section) for note in _of_kind("note", [panel])}
    for note in (note for note in _of_kind("note", section) if note["role"] == "finding"):
        model = owners.get(id(note))
        linked = dict.fromkeys(reference["target"] for reference in _of_kind("reference", [note]))
        evidence = own or [node for target in linked for node in _of_kind("evidence", homes.get(target, []))]
        evidence = list({id(node): node for node in evidence}.values())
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


def _define_terms(nodes: list[Node]) -> None:
    definitions = read_phrases("glossary.yaml")
    by_lower = {name.lower(): meaning for name, meaning in definitions.items()}
    for node in walk(nodes):
        if node["kind"] == "glossary":
            node["terms"] = sorted(definitions.items(), key=lambda item: item[0].lower())
        elif node["kind"] == "term":
            if node["name"].lower() not in by_lower:
                hint = suggest(node["name"], definitions)
                raise UserError(f"a template uses the term {node['name']!r}, which glossary.yaml lacks. {hint}")
            node["definition"] = by_lower[node["name"].lower()]
