"""What can be settled only once the whole tree is there: anchors, figure numbers, links and definitions."""

import re
from collections import Counter

from innerproduct.base.errors import UserError, suggest
from innerproduct.report.phrases import read_phrases
from innerproduct.report.tree import Node, text_of, walk


def finish(nodes: list[Node]) -> None:
    every = list(walk(nodes))
    _link_sections(every)
    _number_figures(nodes, 0)
    _define_terms(every)


def _link_sections(every: list[Node]) -> None:
    """A step's section is the one that holds its `evidence`."""
    counts, sections, current = Counter[str](), dict[str, str](), ""
    for node in every:
        if node["kind"] == "heading":
            slug = re.sub("[^a-z0-9]+", "-", text_of(node["children"]).lower()).strip("-") or "section"
            counts[slug] += 1
            node["id"] = slug if counts[slug] == 1 else f"{slug}--{counts[slug]}"
            current = node["id"] if node["level"] <= 2 else current
        elif node["kind"] == "evidence":
            sections = {source["step"]: current for source in node["sources"]} | sections
    for node in (node for node in every if node["kind"] == "reference"):
        section = sections.get(node["step"])
        node |= {"kind": "link", "address": f"#{section}"} if section else {"kind": "span"}


def _number_figures(nodes: list[Node], last: int) -> int:
    for node in nodes:
        if node["kind"] in ("figure", "panels") and node["title"]:
            node["number"] = last = last + 1
        if "follows" in node:  # a reader sees one panel, so each counts from the same place
            last = max(_number_figures(panel["children"], last) for panel in node["children"])
        else:
            last = _number_figures(node["children"], last)
    return last


def _define_terms(every: list[Node]) -> None:
    definitions = read_phrases("glossary.yaml")
    by_lower = {name.lower(): meaning for name, meaning in definitions.items()}
    for node in every:
        if node["kind"] == "glossary":
            node["terms"] = sorted(definitions.items(), key=lambda item: item[0].lower())
        elif node["kind"] == "term":
            if node["name"].lower() not in by_lower:
                hint = suggest(node["name"], definitions)
                raise UserError(f"a template uses the term {node['name']!r}, which glossary.yaml lacks. {hint}")
            node["definition"] = by_lower[node["name"].lower()]
