"""The article as a Jinja template: which steps it names, and which step each value that it prints comes from."""

import re
import textwrap
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer
from markupsafe import Markup

from innerproduct.base.paths import RESULTS, comparison_folder, layered
from innerproduct.config.article import Article
from innerproduct.report.environment import Environment, naming_the_template
from innerproduct.report.filters import as_node
from innerproduct.report.markdown import Parser
from innerproduct.report.tree import BLOCKS, Node
from innerproduct.results.stored import Numbers, steps_of

# With the space, since Pandoc's {#fig:map} and LaTeX's {#1} are no comments.
COMMENT_START = "{# "
# Makes a value's placeholder as wide as its {{ … }}, so that the columns of a grid table still line up.
PADDING = "\ue002"
NAMED_IN_TEXT = re.compile(r"(?:\A|/)(\w+)(?=\Z|/)|(\w+)\.[a-z]")


class PassageKeeper(Parser):
    """Parses nothing. What a helper is given waits in a `passage` node, until Pandoc has read the whole article."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, Node] = {}  # by placeholder
        self.passages: list[Node] = []

    def hold(self, node: Node) -> Markup:
        placeholder = super().hold(node)
        self.values[str(placeholder).strip()] = node
        return placeholder

    def plain(self, source: str) -> str:
        return super().plain(source).replace(PADDING, "")

    def blocks(self, source: str) -> list[Node]:
        return self._keep(textwrap.dedent(str(source)), is_inline=False)

    def inline(self, source: str) -> list[Node]:
        # After a first character that is no markup, "1. " begins no list.
        return self._keep(PADDING + " ".join(str(source).split()), is_inline=True)

    def _keep(self, source: str, is_inline: bool) -> list[Node]:
        if not self.plain(source).strip() and not self.holds_values(source):
            return []
        self.passages.append(Node("passage", text=self.plain(source), source=source, is_inline=is_inline))
        return self.passages[-1:]

    def holds_values(self, source: str) -> bool:
        return super().plain(source) != source


class ArticleEnvironment(Environment):
    """Each value that comes from a step is printed as a link to that step's code and data."""

    def __init__(self, article: Article, parser: Parser, numbers: Numbers | None = None) -> None:
        super().__init__(parser)
        self.loader = _loader(article)
        self.comment_start_string, self.bytecode_cache = COMMENT_START, None
        self._origins = dict(_origins(numbers)) if numbers else {}
        self._origin: str | None = None

    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        return _Tracer(_widths(self, source)).visit(super()._parse(source, name, filename)).set_environment(self)

    def note_origin(self, value: Any) -> Any:
        self._origin = self._origin or self._origins.get(id(value))
        return value

    def linked(self, value: Any, width: int) -> Markup:
        origin, self._origin = self._origin, None
        if isinstance(value, Markup) or (node := as_node(value))["kind"] in BLOCKS:
            return self.printed(value)
        held = self.parser.hold(Node("value", [node], origin=origin) if origin else node)
        return Markup(str(held).ljust(width, PADDING))


def _loader(article: Article) -> jinja2.BaseLoader:
    """Of the files beside the article, only those that it names outright: a change to another would not be seen."""

    def beside(name: str) -> tuple[str, str, None] | None:
        file = article.beside(name)
        return (article.texts[file], str(file), None) if file in article.texts else None

    templates = jinja2.FileSystemLoader(layered("templates"), encoding="utf-8-sig")
    return jinja2.ChoiceLoader([jinja2.FunctionLoader(beside), templates])


class _Tracer(NodeTransformer):
    def __init__(self, widths: Iterator[int]) -> None:
        self._widths, self._is_printing = widths, False

    def visit_Output(self, output: nodes.Output) -> nodes.Output:
        self._is_printing = True
        output.nodes = [
            part
            if isinstance(part, nodes.TemplateData)
            else _call("linked", self.visit(part), nodes.Const(next(self._widths, 0)))
            for part in output.nodes
        ]
        self._is_printing = False
        return output

    def visit_Name(self, node: nodes.Expr) -> nodes.Node:
        self.generic_visit(node)
        return _call("note_origin", node) if self._is_printing else node

    visit_Getattr = visit_Getitem = visit_Name


def _call(method: str, *arguments: nodes.Expr) -> nodes.Call:
    call = nodes.Call(nodes.EnvironmentAttribute(method), list(arguments), [], None, None)
    call.set_lineno(arguments[0].lineno)
    return call


def _widths(environment: jinja2.Environment, source: str) -> Iterator[int]:
    width = 0
    for _, kind, text in environment.lex(source):
        width = len(text) + width * (kind != "variable_begin")
        if kind == "variable_end":
            yield width


def _origins(numbers: Numbers) -> Iterator[tuple[int, str]]:
    """The step or comparison that each list, dict and float belongs to, by its identity."""
    results: list[tuple[str, Any]] = [pair for model in numbers["models"].values() for pair in steps_of(model).items()]
    results += numbers["foundations"].items()
    results += [(comparison_folder(pair["a"], pair["b"]), pair) for pair in numbers["comparisons"]]
    while results:
        origin, value = results.pop()
        if isinstance(value, dict | list):
            results += [(origin, item) for item in (value.values() if isinstance(value, dict) else value)]
        if isinstance(value, dict | list | float):
            yield id(value), origin


def steps_named(article: Article, known: Collection[str]) -> set[str]:
    """Those that the article's Jinja and its figures' paths name. Its prose names none, so editing that runs none."""
    environment, loader = jinja2.Environment(comment_start_string=COMMENT_START), _loader(article)
    found = set[str]()
    waiting: list[tuple[str, frozenset[str] | None]] = [(article.file.name, None)]
    for name, macros in waiting:
        with naming_the_template(), suppress(jinja2.TemplateNotFound):  # which is an error when the article is filled
            source, file, _ = loader.get_source(environment, name)
            whole = environment.parse(source, name, file)
            for part in _macros(whole, macros) if macros else [whole]:
                found.update(_names_in(part, known))
                waiting += [used for used in _templates_in(part) if used not in waiting]
    figures = (image.relative_to(RESULTS).parts for image in article.images() if image.is_relative_to(RESULTS))
    found.update(name for parts in figures for name in (*parts[:1], *parts[-2:-1]))
    return found & set(known)


def _macros(template: nodes.Template, names: Collection[str]) -> list[nodes.Node]:
    """Those of these names, with those that they call, and what the file does outside its macros."""
    macros = {macro.name: macro for macro in template.body if isinstance(macro, nodes.Macro)}
    called = [name for name in names if name in macros]
    for name in called:
        called += {node.name for node in macros[name].find_all(nodes.Name)} & macros.keys() - set(called)
    rest = [node for node in template.body if not isinstance(node, nodes.Macro)]
    return [nodes.Template(rest), *(macros[name] for name in called)]


def _names_in(part: nodes.Node, known: Collection[str]) -> Iterator[str]:
    methods = {id(call.node) for call in part.find_all(nodes.Call)}
    for constant in part.find_all(nodes.Const):
        yield from ("".join(groups) for groups in NAMED_IN_TEXT.findall(str(constant.value)))
    for node in part.find_all(nodes.Getattr):
        if id(node) not in methods and not any(inner.attr in known for inner in node.find_all(nodes.Getattr)):
            yield node.attr  # of m.split.layer, only the first


def _templates_in(part: nodes.Node) -> Iterator[tuple[str, frozenset[str] | None]]:
    """Each that it uses, with the macros that it takes from it, or None for the whole."""
    for node in part.find_all(nodes.Stmt):
        if isinstance(template := getattr(node, "template", None), nodes.Const):
            names = node.names if isinstance(node, nodes.FromImport) else []
            yield template.value, frozenset(name if isinstance(name, str) else name[0] for name in names) or None
    for call in part.find_all(nodes.Call):
        if isinstance(call.node, nodes.Name) and call.node.name == "moving_figure":
            yield from ((f"moving/{name.value}.md", None) for name in call.find_all(nodes.Const))
